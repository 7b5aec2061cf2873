"""Run the whole job on generated hands, and score it against their known joints."""

import argparse

from itk_pgreg.cli import terminal
from itk_pgreg.cli.summary import say_verdicts
from itk_pgreg.errors import InputError
lazy from itk_pgreg.api.demo import write_phantoms
lazy from itk_pgreg.api.evaluate import evaluate
lazy from itk_pgreg.api.register import register


def add_arguments(parser: argparse.ArgumentParser) -> None:
    terminal.add_output(parser, "DIR", "the folder for the images, their true landmarks and the atlas")
    parser.add_argument("--count", type=terminal.positive, default=20, metavar="N", help="images (default: 20)")
    terminal.add_threads(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.count < 2:
        raise InputError("--count must be 2 or more, as registration needs two images")
    folder = arguments.output
    truth = write_phantoms(folder, arguments.count, overwrite=arguments.overwrite)
    with terminal.progress_bars() as observer:
        options = {"overwrite": arguments.overwrite, "threads": arguments.threads, "observer": observer}
        atlas = register(folder / "images", output=folder / "atlas", **options)
    say_verdicts(atlas)
    best = min(atlas.rows, key=lambda row: row.marking_order or len(atlas)).image
    atlas.mark({best: truth[best]})
    terminal.say(f"Marked {best}; every image's landmarks: {folder / 'atlas' / 'landmarks.csv'}")
    errors = evaluate(atlas, truth).errors
    start, end = (errors[f"point_{stage}"].summary["mean"] for stage in ("before", "after"))
    print(f"Mean error at the true joints: {end:.2f} pixels, from {start:.2f} at the start")
