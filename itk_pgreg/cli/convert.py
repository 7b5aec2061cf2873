"""Convert DICOM files to NRRD or NIfTI, without their headers.

DIR gets a file for each image or series, and converted.csv, which says what was done with every input.
"""

import argparse
from collections import Counter

from itk_pgreg.cli.terminal import add_output, add_scheduler, add_threads, running, say
lazy from itk_pgreg.api.convert import TABLE, convert

_FILTERS = {"modality": "CR,DX", "body_part": "HAND", "view": "PA,AP", "laterality": "L"}
_MOST_LISTED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILES", help="DICOM files and folders")
    add_output(parser, "DIR", "the folder to write")
    parser.add_argument("--format", choices=("nrrd", "nifti"), default="nrrd", help="(default: nrrd)")
    for name, example in _FILTERS.items():
        text = f"keep only images with this {name.replace('_', ' ')}, such as {example}"
        parser.add_argument(f"--{name.replace('_', '-')}", action="append", metavar="CODES", help=text)
    parser.add_argument("--numbered", action="store_true", help="name the new files by number, not after their sources")
    add_threads(parser)
    add_scheduler(parser)


def run(arguments: argparse.Namespace) -> None:
    settings = {name: getattr(arguments, name) for name in (*_FILTERS, "format", "numbered", "overwrite")}
    with running(arguments) as run_with:
        rows = convert(arguments.files, arguments.output, **run_with, **settings)
    for row in [row for row in rows if row.status == "unreadable"][:_MOST_LISTED]:
        say(f"{row.image}: {row.reason}")
    counts = Counter(row.status for row in rows)
    say(
        ", ".join(f"{count} {status}" for status, count in sorted(counts.items())) + f"; see {arguments.output / TABLE}"
    )
    if uncalibrated := sum(row.calibration == "none" for row in rows):
        say(f"{uncalibrated} with no pixel spacing, which cannot be measured in mm without --scale")
