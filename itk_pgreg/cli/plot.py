"""Draw landmarks, curves and labels on the original images.

If PATH ends in .png, .svg or .pdf, it gets one picture, or a contact sheet of several. Any other PATH is a folder,
and gets a file for each image.
"""

import argparse
from dataclasses import fields
from pathlib import Path

from itk_pgreg.cli import terminal
lazy from itk_pgreg.api.atlas import load
lazy from itk_pgreg.report.style import Style


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, either = parser.add_argument, argparse.BooleanOptionalAction
    add("result", type=Path, metavar="RESULT")
    add("images", nargs="*", metavar="IMAGE", help="names of images, or 'atlas' (default: every image)")
    terminal.add_output(parser, "PATH", "a .png, .svg or .pdf file, or a folder")
    add("--format", choices=("png", "svg", "pdf"), help="of the files in a folder (default: png)")
    add("--sources", type=Path, metavar="DIR", help="where the originals are, if they have moved")

    add = parser.add_argument_group("what is drawn").add_argument
    add("--landmarks", nargs="*", metavar="NAME", help="only these landmarks or curves; none if no NAME follows")
    add("--names", action=either, help="write the landmarks' names (default: on a picture of one image)")
    add("--closed", action=either, help="close every curve (default: those whose ends lie close together)")
    add("--plain", action="store_true", help="draw all points alike, whether placed by hand or doubtful")
    for name, what in ("labels", "the label maps"), ("titles", "the images' names"), ("scale_bar", "the scale bar"):
        add(f"--no-{name.replace('_', '-')}", dest=name, action="store_false", help=f"leave out {what}")
    add("--crop", action="store_true", help="show only the surroundings of what is drawn")
    add("--window", nargs=2, type=float, metavar=("BLACK", "WHITE"), help="the range of values to show")

    add = parser.add_argument_group("size").add_argument
    add("--columns", type=terminal.positive, metavar="N", help="of a contact sheet")
    add("--width", type=float, metavar="MM", help="of the figure (default: 120 for one image, 180 or more for a sheet)")
    add("--dpi", type=float, default=300, metavar="N", help="default: 300")


def run(arguments: argparse.Namespace) -> None:
    style = {field.name: getattr(arguments, field.name) for field in fields(Style)}
    options = {name: getattr(arguments, name) for name in ("format", "overwrite", "sources")}
    with terminal.progress_bars() as observer:
        atlas = load(arguments.result)
        files = atlas.export_plots(arguments.output, *arguments.images, observer=observer, **options, **style)
    terminal.say(f"Wrote {files[0]}" if len(files) == 1 else f"Wrote {len(files):,} pictures into {arguments.output}")
