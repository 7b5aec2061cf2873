"""Move an image, a label map or points to or from the atlas, or between two images.

FILE lies on the grid of --from, and the output on the grid of --to. Each is an image's name, or 'atlas'.
With --jacobian and no FILE, it writes maps of how much larger each place of the atlas is in the images.
"""

import argparse
from dataclasses import replace
from pathlib import Path
lazy import tempfile

lazy import numpy as np
lazy import SimpleITK as sitk

from itk_pgreg.cli import terminal
from itk_pgreg.cli.findings import say_left_out
from itk_pgreg.errors import InputError
lazy from itk_pgreg.api.atlas import Atlas, load
lazy from itk_pgreg.io.folder import refuse_existing, write_bytes
lazy from itk_pgreg.io.images.itk_files import writable
lazy from itk_pgreg.io.images.writing import write_image
lazy from itk_pgreg.io.landmarks.formats import suffix_of
lazy from itk_pgreg.io.landmarks.writing import FORMAT_BY_SUFFIX, format_of, write_marks
lazy from itk_pgreg.io.scan import find_inputs
lazy from itk_pgreg.landmarks.marks import ATLAS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="RESULT")
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="an image, a label map or a landmark file")
    text = "default: the image that FILE is, or marks; or else the atlas"
    parser.add_argument("--from", dest="source", metavar="IMAGE", help=text)
    parser.add_argument("--to", dest="target", default="atlas", metavar="IMAGE", help="default: the atlas")
    parser.add_argument("--labels", action="store_true", help="FILE is a label map: take the nearest pixel")
    terminal.add_frame(parser)
    text = "write the log-Jacobian map of --from, or a folder with that of every image"
    parser.add_argument("--jacobian", action="store_true", help=text)
    parser.add_argument("--relative", action="store_true", help="leave the size of the whole object out of those maps")
    terminal.add_scale(parser)
    terminal.add_output(parser, "OUT", "the file to write; its suffix gives the format")


def run(arguments: argparse.Namespace) -> None:
    if arguments.jacobian == bool(arguments.file):
        raise InputError("give either a FILE to move, or --jacobian")
    if not arguments.jacobian and (arguments.relative or arguments.scale is not None):
        raise InputError("--relative and --scale need --jacobian")
    atlas = load(arguments.result)
    if arguments.jacobian:
        return write_jacobians(atlas, arguments)
    if not arguments.file.exists():
        raise InputError(f"{arguments.file}: no such file")
    refuse_existing(writable(arguments.output), arguments.overwrite)
    if is_landmark_file(arguments.file):
        warp_landmark_file(atlas, arguments.file, arguments.source, arguments.target, arguments.output, arguments.frame)
    else:
        warp_image_file(atlas, arguments.file, arguments.source, arguments.target, arguments.output, arguments.labels)


_EIGHT_BITS, _SIXTEEN_BITS = (".jpg", ".jpeg", ".bmp"), (".png",)
_ANY_PIXELS = (".nrrd", ".nii", ".nii.gz", ".mha", ".tif", ".tiff")


def write_jacobians(atlas: Atlas, arguments: argparse.Namespace) -> None:
    output, options = arguments.output, {"relative": arguments.relative, "scale": arguments.scale}
    if arguments.target != "atlas" or arguments.labels or arguments.frame:
        raise InputError("a Jacobian map lies on the atlas's grid, and takes no --to, --labels or --frame")
    if bool(arguments.source) != output.name.lower().endswith(_ANY_PIXELS):
        raise InputError(f"{output}: give a folder for all images, or --from IMAGE and one of {', '.join(_ANY_PIXELS)}")
    if arguments.source:
        refuse_existing(writable(output), arguments.overwrite)
        write_image(output, atlas.log_jacobian(arguments.source, library="SimpleITK", **options))
    else:
        left_out = atlas.save_log_jacobians(output, overwrite=arguments.overwrite, **options)
        say_left_out(left_out, listed_in=output / "jacobians.csv")


def is_landmark_file(path: Path) -> bool:
    return bool(suffix_of(path)) or path.suffix.lower() == ".txt"


def _key(atlas: Atlas, name: str) -> str | None:
    found = atlas.name_or_atlas(name)
    return None if found == ATLAS else found


def _image_at(atlas: Atlas, path: Path) -> str | None:
    """The image that a file is, or that a folder holds: a DICOM series is named after its first file."""
    files = [path / entry.name for entry in find_inputs([path])] if path.is_dir() else [path]
    return next(filter(None, map(atlas.find, files)), None)


def warp_image_file(atlas: Atlas, file: Path, source: str | None, target: str, output: Path, labels: bool) -> None:
    name = output.name.lower()
    if not name.endswith(_ANY_PIXELS + _SIXTEEN_BITS + _EIGHT_BITS) or (labels and name.endswith(_EIGHT_BITS)):
        raise InputError(f"{output}: use one of {', '.join(_ANY_PIXELS + _SIXTEEN_BITS + _EIGHT_BITS * (not labels))}")
    start, end = _key(atlas, source or _image_at(atlas, file) or ATLAS), _key(atlas, target)
    if start is None and end is None:
        raise InputError(f"{file} is not one of the result's images; say which it lies on with --from, or give --to")
    moved = atlas.warp_image(file, start, end, labels=labels)
    kind = sitk.GetArrayViewFromImage(moved).dtype
    allowed = [np.uint8] + [np.uint16] * name.endswith(_SIXTEEN_BITS)
    if not name.endswith(_ANY_PIXELS) and (kind not in allowed or moved.GetDimension() > 2):
        raise InputError(f"{output}: this format cannot hold {moved.GetDimension()}D pixels of type {kind}; use .nrrd")
    write_image(output, moved)


def warp_landmark_file(
    atlas: Atlas, file: Path, source: str | None, target: str, output: Path, frame: str | None
) -> None:
    if (format := format_of(output)) is None:
        raise InputError(f"{output}: points are written as {', '.join(FORMAT_BY_SUFFIX)}")
    end, start = atlas.name_or_atlas(target), source and atlas.name_or_atlas(source)
    found = atlas.read_marks(file, start, frame)
    marks = [mark for mark in found.marks + found.transferred if start in (None, mark.image)]
    images = list(dict.fromkeys(mark.image for mark in marks))
    if len(images) != 1:
        raise InputError(f"{file} marks {len(images)} images; choose one with --from")
    points = atlas.warp_points([mark.point[::-1] for mark in marks], _key(atlas, images[0]), _key(atlas, end))
    moved = [replace(mark, image=end, point=point[::-1]) for mark, point in zip(marks, points)]
    with tempfile.TemporaryDirectory() as folder:  # some formats are written as a folder, with a file for each image
        write_marks(Path(folder, f"points.{format}"), moved, atlas.geometries, {}, format)
        write_bytes(output, next(path for path in Path(folder).rglob("*") if path.is_file()).read_bytes())
