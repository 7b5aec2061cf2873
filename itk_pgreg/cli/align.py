"""Align a template to a target, from translation to turbulence.

Writes the transform in both directions, each band's field and image, the error sequence and a figure.
"""

import argparse
from pathlib import Path

from itk_pgreg.cli.terminal import add_output, positive, progress_bars, say
lazy from itk_pgreg.api.align import OUTPUTS, align
lazy from itk_pgreg.io.folder import OutputFolder
lazy from itk_pgreg.report.align_figure import draw_alignment

FIGURE = "figure.png"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("template", type=Path, metavar="TEMPLATE", help="the image to deform")
    parser.add_argument("target", type=Path, metavar="TARGET", help="the image that it should become")
    add_output(parser, "DIR", "the folder for the result")
    add = parser.add_argument
    add("--method", choices=("cascade", "viscous"), default="cascade", help="one band at a time (default), or all")
    add("--rings", type=int, metavar="N", help="stop after this ring; 0 only translates (default: all)")
    add("--iterations", type=positive, default=20, metavar="N", help="the most steps for a ring (default: 20)")
    add("--divergence", type=float, default=1.0, metavar="W", help="viscous: resistance to change of area (default: 1)")
    add("--initial", type=Path, metavar="FILE", help="an ITK transform from points of the target to the template")
    add("--mask", type=Path, metavar="FILE", help="compare only where this image, on the target's grid, is not 0")


def run(arguments: argparse.Namespace) -> None:
    names = ("method", "rings", "iterations", "divergence", "initial", "mask")
    settings = {name: getattr(arguments, name) for name in names}
    with OutputFolder(arguments.output, (*OUTPUTS, FIGURE), arguments.overwrite) as output:
        with progress_bars() as observer:
            found = align(arguments.template, arguments.target, observer=observer, **settings)
        draw_alignment(found).savefig(output.staging / FIGURE)
        found.write(output)
    say(f"The error went from {found.errors[0]:.3g} to {found.errors[-1]:.3g}. See {arguments.output / FIGURE}")
