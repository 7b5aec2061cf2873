"""Fit new images to an atlas, and give them its marks."""

import argparse
from pathlib import Path

from itk_pgreg.cli import terminal
from itk_pgreg.cli.summary import say_marks, say_verdicts
from itk_pgreg.settings import METHODS
lazy from itk_pgreg.api.atlas import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("atlas", type=Path, metavar="ATLAS", help="a result of register, or its shareable part")
    parser.add_argument("images", nargs="+", type=Path, metavar="IMAGES", help="files and folders")
    terminal.add_output(parser, "OUT", "the result folder")
    parser.add_argument("--landmarks", type=Path, metavar="FILE", help="marks on some of the atlas's images")
    terminal.add_frame(parser)
    parser.add_argument("--method", choices=METHODS, default=METHODS[0], help="how to fit (default: mesh)")
    terminal.add_scale(parser)
    terminal.add_threads(parser)
    terminal.add_scheduler(parser)


def run(arguments: argparse.Namespace) -> None:
    given = {
        name: getattr(arguments, name) for name in ("output", "overwrite", "landmarks", "frame", "method", "scale")
    }
    atlas = load(arguments.atlas)
    with terminal.running(arguments) as run_with:
        result = atlas.label(arguments.images, **given, **run_with)
    say_verdicts(result)
    say_marks(result)
