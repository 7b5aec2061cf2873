"""Measure a result's errors against annotations, or its quality without any."""

import argparse
from pathlib import Path
from typing import Any

from itk_pgreg.cli import terminal
from itk_pgreg.cli.findings import say_left_out
from itk_pgreg.errors import InputError
lazy from itk_pgreg.api.evaluate import evaluate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="RESULT")
    parser.add_argument("--landmarks", type=Path, metavar="FILE", help="annotations on two or more of its images")
    parser.add_argument("--labels", type=Path, metavar="DIR", help="true label maps, each named after its image")
    terminal.add_frame(parser)
    terminal.add_scale(parser)
    text = "every N landmarks are the corners of a closed curve (default: the file's curves)"
    parser.add_argument("--curve-size", type=terminal.positive, metavar="N", help=text)
    parser.add_argument(
        "--by", choices=("image", "landmark", "structure"), help="list the error of each, not the summary"
    )
    parser.add_argument("--compare", type=Path, metavar="OTHER", help="test against another result, by Welch's test")
    terminal.add_output(parser, "TABLE", "the CSV file to write (default: standard output)", required=False)


def run(arguments: argparse.Namespace) -> None:
    if not (arguments.landmarks or arguments.labels) and (arguments.by or arguments.compare):
        raise InputError("--by and --compare need --landmarks or --labels")
    if not arguments.landmarks and (arguments.curve_size or arguments.by == "landmark"):
        raise InputError("--curve-size and --by landmark need --landmarks")
    if not arguments.labels and arguments.by == "structure":
        raise InputError("--by structure needs --labels")
    if arguments.by and arguments.compare:
        raise InputError("--by lists one result's errors, so it contradicts --compare")
    options = {name: getattr(arguments, name) for name in ("labels", "frame", "scale", "curve_size")}
    found = evaluate(arguments.result, arguments.landmarks, **options)
    rows: list[dict[str, Any]]
    if not found.errors:
        rows = [{"measure": "description_length", "value": found.description_length}]
        rows += [{"measure": f"sharpness_{stage}", "value": value} for stage, value in found.sharpness.items()]
    elif arguments.by:
        columns = {
            n: each.by_image if arguments.by == "image" else each.by_landmark for n, each in found.errors.items()
        }
        keys = next(iter(columns.values()))
        rows = [{arguments.by: k, **{n: values[k] for n, values in columns.items()}, "unit": found.unit} for k in keys]
    else:
        rows = [
            {"error": n, **each.summary, "unit": "ratio" if each.overlap else found.unit}
            for n, each in found.errors.items()
        ]
        if arguments.compare:
            other = evaluate(arguments.compare, arguments.landmarks, **options)
            if other.unit != found.unit:
                raise InputError(f"one result is in {found.unit} and the other in {other.unit}; pass --scale")
            if other.voted != found.voted:
                raise InputError("only one of the results has label maps, so their scores do not compare")
            for row, ours, theirs in zip(rows, found.errors.values(), other.errors.values()):
                row.update(zip(("other_mean", "welch_t", "welch_p"), (theirs.summary["mean"], *ours.welch(theirs))))
    terminal.put_table(arguments, list(rows[0]), rows)
    voted = "The result has no label maps, so this scores the vote of the true ones, carried back to each image"
    say_left_out(found.left_out, [voted] * found.voted)
