"""Measure a result's errors against annotations, or its quality without any."""

import argparse
from pathlib import Path
from typing import Any

from itk_pgreg.cli import terminal
from itk_pgreg.errors import InputError
lazy from itk_pgreg.api.evaluate import evaluate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="RESULT")
    parser.add_argument("--landmarks", type=Path, metavar="FILE", help="annotations on two or more of its images")
    terminal.add_frame(parser)
    terminal.add_scale(parser)
    text = "every N landmarks are the corners of a closed curve (default: the file's curves)"
    parser.add_argument("--curve-size", type=terminal.positive, metavar="N", help=text)
    parser.add_argument("--by", choices=("image", "landmark"), help="list the error of each, not the summary")
    parser.add_argument("--compare", type=Path, metavar="OTHER", help="test against another result, by Welch's test")
    terminal.add_output(parser, "TABLE", "the CSV file to write (default: standard output)", required=False)


def run(arguments: argparse.Namespace) -> None:
    if not arguments.landmarks and (arguments.by or arguments.compare or arguments.curve_size):
        raise InputError("--by, --compare and --curve-size need --landmarks")
    if arguments.by and arguments.compare:
        raise InputError("--by lists one result's errors, so it contradicts --compare")
    options = {"frame": arguments.frame, "scale": arguments.scale, "curve_size": arguments.curve_size}
    found = evaluate(arguments.result, arguments.landmarks, **options)
    rows: list[dict[str, Any]]
    if not found.errors:
        rows = [{"measure": "description_length", "value": found.description_length}]
        rows += [{"measure": f"sharpness_{stage}", "value": value} for stage, value in found.sharpness.items()]
    elif arguments.by:
        columns = {name: getattr(errors, f"by_{arguments.by}") for name, errors in found.errors.items()}
        keys = columns["point_after"]
        rows = [{arguments.by: k, **{n: values[k] for n, values in columns.items()}, "unit": found.unit} for k in keys]
    else:
        rows = [{"error": name, **errors.summary, "unit": found.unit} for name, errors in found.errors.items()]
        if arguments.compare:
            other = evaluate(arguments.compare, arguments.landmarks, **options)
            if other.unit != found.unit:
                raise InputError(f"one result is in {found.unit} and the other in {other.unit}; pass --scale")
            for row, ours, theirs in zip(rows, found.errors.values(), other.errors.values()):
                row.update(zip(("other_mean", "welch_t", "welch_p"), (theirs.summary["mean"], *ours.welch(theirs))))
    terminal.put_table(arguments, list(rows[0]), rows)
