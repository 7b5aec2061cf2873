"""Bring new images into a study.

They are fitted to its atlas, and join its tables and its report. Its ids, transforms and marks stay as they are.
Images that it holds already are known by their content, so a whole folder can be given again.
"""

import argparse
from pathlib import Path

from itk_pgreg.cli import terminal
from itk_pgreg.cli.summary import say_marks, say_verdicts, some
from itk_pgreg.errors import InputError
lazy from itk_pgreg.api.atlas import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="RESULT")
    parser.add_argument("images", nargs="*", type=Path, metavar="IMAGES", help="files and folders")
    parser.add_argument("--rebuild", action="store_true", help="learn the atlas again from all the images")
    parser.add_argument("--sources", type=Path, metavar="DIR", help="where the study's own images have moved to")
    terminal.add_scale(parser)
    terminal.add_threads(parser)
    terminal.add_scheduler(parser)


def run(arguments: argparse.Namespace) -> None:
    if not (arguments.images or arguments.rebuild or arguments.sources):
        raise InputError("give IMAGES to add, or --rebuild, or --sources DIR")
    atlas = load(arguments.result)
    if arguments.sources:
        missing = atlas.locate(arguments.sources)
        terminal.say(f"Still missing: {some(missing)}" if missing else "Every image of the study has been found")
    if not (arguments.images or arguments.rebuild):
        return
    with terminal.running(arguments) as run_with:
        added = atlas.add(arguments.images, rebuild=arguments.rebuild, scale=arguments.scale, **run_with)
    terminal.say(f"{len(added.new)} new" + f", and {len(added.found)} of its own found again" * bool(added.found))
    if added.replaced and not arguments.rebuild:
        terminal.say(
            f"Warning: these are not the pictures that were registered, and the study keeps the old fits: "
            f"{some(added.replaced)}. Pass --rebuild to take in the new ones"
        )
    say_verdicts(atlas)
    say_marks(atlas)
