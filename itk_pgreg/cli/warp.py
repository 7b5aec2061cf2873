"""Move an image, a label map or points to or from the atlas, or between two images.

FILE lies on the grid of --from, and the output on the grid of --to. Each is an image's name, or 'atlas'.
"""

import argparse
from pathlib import Path

from itk_pgreg.cli import terminal
from itk_pgreg.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="RESULT")
    parser.add_argument("file", type=Path, metavar="FILE", help="an image, a label map or a landmark file")
    text = "default: the image that FILE is, or marks; or else the atlas"
    parser.add_argument("--from", dest="source", metavar="IMAGE", help=text)
    parser.add_argument("--to", dest="target", default="atlas", metavar="IMAGE", help="default: the atlas")
    parser.add_argument("--labels", action="store_true", help="FILE is a label map: take the nearest pixel")
    terminal.add_output(parser, "OUT", "the file to write; its suffix gives the format")


def run(arguments: argparse.Namespace) -> None:
    from itk_pgreg.api.atlas import load
    from itk_pgreg.api.warping import is_landmark_file, warp_image_file, warp_landmark_file
    from itk_pgreg.io.folder import refuse_existing
    from itk_pgreg.io.itk_files import writable

    atlas = load(arguments.result)
    if not arguments.file.exists():
        raise InputError(f"{arguments.file}: no such file")
    refuse_existing(writable(arguments.output), arguments.overwrite)
    if is_landmark_file(arguments.file):
        warp_landmark_file(atlas, arguments.file, arguments.source, arguments.target, arguments.output)
    else:
        warp_image_file(atlas, arguments.file, arguments.source, arguments.target, arguments.output, arguments.labels)
