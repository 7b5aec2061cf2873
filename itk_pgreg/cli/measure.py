"""Tabulate lengths, angles, formulas and the sizes of structures.

Lengths are in mm where DICOM or --scale calibrates the image, and otherwise in pixels. Without any definitions, it
gives the length from each landmark to the next.
"""

import argparse
import sys
from pathlib import Path
lazy from decimal import Decimal

from itk_pgreg.cli import terminal
from itk_pgreg.cli.findings import say_left_out
from itk_pgreg.errors import InputError
lazy from itk_pgreg.api.atlas import load
lazy from itk_pgreg.io.landmarks.measurements import shipped_definitions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("result", nargs="?", type=Path, metavar="RESULT")
    add("--length", nargs=3, action="append", default=[], metavar=("NAME", "FROM", "TO"))
    add("--angle", nargs=4, action="append", default=[], metavar=("NAME", "FROM", "VIA", "TO"))
    text = 'such as ANB "angle(S,N,A) - angle(S,N,B)"'
    add("--formula", nargs=2, action="append", default=[], metavar=("NAME", "TEXT"), help=text)
    text = "a table name,formula or name,from,to,via; or one of cardiothoracic, cephalometric, cobb and fingers"
    add("--measurements", action="append", default=[], metavar="FILE", help=text)
    add("--show", metavar="NAME", help="print one of those four tables, to copy and edit")
    add("--structures", action="store_true", help="the size, extents and mean intensity of each labelled structure")
    add("--wide", action="store_true", help="a row for each image")
    add("--groups", type=Path, metavar="FILE", help="your table of images, whose columns join a --wide table")
    terminal.add_scale(parser)
    terminal.add_output(parser, "TABLE", "the CSV file to write (default: standard output)", required=False)


def run(arguments: argparse.Namespace) -> None:
    if bool(arguments.show) == bool(arguments.result) or (arguments.show and arguments.output):
        raise InputError("give a RESULT to measure, or --show alone")
    if arguments.show:
        if arguments.show not in (shipped := shipped_definitions()):
            raise InputError(f"--show takes one of {', '.join(shipped)}")
        sys.stdout.write(shipped[arguments.show].read_text(encoding="utf-8"))
        return
    named = [{name: landmarks} for name, *landmarks in arguments.length + arguments.angle]
    definitions = arguments.measurements + named + [{name: text} for name, text in arguments.formula]
    options = {name: getattr(arguments, name) for name in ("structures", "wide", "groups")}
    table = load(arguments.result).measure(definitions or None, arguments.scale, **options)
    # The user's own numbers keep all their digits.
    rows = (row | {c: Decimal(repr(row[c])) for c in table.joined if isinstance(row[c], float)} for row in table)
    terminal.put_table(arguments, table.columns, rows)
    say_left_out(table.left_out, table.notes)
