"""Tabulate lengths and angles between landmarks.

Lengths are in mm where DICOM or --scale calibrates the image, and otherwise in pixels.
"""

import argparse
from pathlib import Path

from itk_pgreg.cli import terminal
from itk_pgreg.errors import InputError
lazy from itk_pgreg.api.atlas import load
lazy from itk_pgreg.study.measuring import COLUMNS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="RESULT")
    parser.add_argument("--length", nargs=3, action="append", default=[], metavar=("NAME", "FROM", "TO"))
    parser.add_argument("--angle", nargs=4, action="append", default=[], metavar=("NAME", "FROM", "VIA", "TO"))
    text = "a table name,from,to,via (default, without --length or --angle: each landmark to the next)"
    parser.add_argument("--measurements", type=Path, metavar="FILE", help=text)
    terminal.add_scale(parser)
    terminal.add_output(parser, "TABLE", "the CSV file to write (default: standard output)", required=False)


def run(arguments: argparse.Namespace) -> None:
    named = {name: landmarks for name, *landmarks in arguments.length + arguments.angle}
    if named and arguments.measurements:
        raise InputError("give either --measurements, or --length and --angle")
    if len(named) < len(arguments.length + arguments.angle):
        raise InputError("two measurements have the same name")
    rows = load(arguments.result).measure(named or arguments.measurements, arguments.scale)
    terminal.put_table(arguments, COLUMNS, rows)
