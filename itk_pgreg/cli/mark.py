"""Take marks and corrections, and transfer them to every image of a result.

FILE holds landmarks, or is a label map, or is a folder of either with a file for each marked image. Points
placed by hand stay as they are. Edits to the result's own landmarks.csv and label maps are taken up on every run.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from itk_pgreg.cli import terminal
from itk_pgreg.cli.summary import say_findings, say_marks
from itk_pgreg.cli.terminal import say
from itk_pgreg.errors import InputError
lazy from itk_pgreg.api.atlas import Atlas, load
lazy from itk_pgreg.io.images.reading import SUFFIXES
lazy from itk_pgreg.io.landmarks.writing import format_of
lazy from itk_pgreg.io.scan import stem_of, visible_files
lazy from itk_pgreg.io.tables import print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("result", type=Path, metavar="RESULT")
    add("file", nargs="?", type=Path, metavar="FILE")
    add("--image", metavar="NAME", help="the image that FILE marks, or 'atlas', if FILE does not say")
    terminal.add_frame(parser)
    add("--new", action="append", default=[], metavar="NAME", help="a new landmark whose name looks like another's")
    add("--replace", action="store_true", help="take back the earlier marks; they stay in the history")
    add("--export", type=Path, metavar="PATH", help="also write every image's landmarks here")
    formats = ("csv", "mrk.json", "fcsv", "pts", "tps", "wide", "dlib", "coco")
    add("--format", choices=formats, help="of the export (default: from the suffix of PATH)")
    add("--overwrite", action="store_true", help="replace an existing export")

    add = parser.add_argument_group("other hand work", "Without a LANDMARK, all of the image's are meant.").add_argument
    for name, text in (
        ("accept", "vouch for automatic points, which then stay where they are"),
        ("absent", "say that a specimen lacks these landmarks"),
        ("reset", "make points automatic again"),
    ):
        add(f"--{name}", nargs="+", action="append", default=[], metavar=("IMAGE", "LANDMARK"), help=text)
    add("--exclude", nargs="+", default=[], metavar="IMAGE", help="leave images out of the study")
    add("--include", nargs="+", default=[], metavar="IMAGE", help="take excluded images back")
    terminal.add_scale(parser)
    text = "X1 Y1 X2 Y2 MM: two points on --image that lie MM apart, which calibrates it. A volume's also have Z"
    add("--ruler", nargs="+", type=float, metavar="NUMBER", help=text)
    add("--all", action="store_true", help="the ruler calibrates every image")
    add(
        "--undo", nargs="?", type=terminal.positive, const=0, metavar="N", help="take back the last change, or change N"
    )
    add("--history", action="store_true", help="list the changes")


def run(arguments: argparse.Namespace) -> None:
    format = arguments.format or (arguments.export and format_of(arguments.export))
    if bool(arguments.export) != bool(format):
        raise InputError("--export needs --format, unless its suffix is that of a format, and --format needs --export")
    if arguments.replace and not arguments.file:
        raise InputError("--replace needs the FILE of marks to put in their place")
    atlas = load(arguments.result)
    steps = list(_steps(atlas, arguments))
    for step in steps or [partial(atlas.mark, new=arguments.new)] * (not arguments.history):
        step()
        say_findings(atlas)
    if not (steps or arguments.history or atlas.history() or atlas.landmark_names):
        raise InputError(f"{arguments.result} has no landmarks yet; give a FILE of marks")
    if arguments.history:
        print_table(sys.stdout, ("change", "time", "what", "entries", "undone"), atlas.history())
    else:
        say_marks(atlas, findings=False)
    if format:
        left_out = atlas.export_landmarks(arguments.export, format, overwrite=arguments.overwrite)
        say(f"Exported to {arguments.export}" + f"; {len(left_out)} left out:" * bool(left_out))
        for image, reason in left_out.items():
            say(f"  {image}: {reason}")


def _steps(atlas: Atlas, arguments: argparse.Namespace) -> Iterator[Callable[[], object]]:
    """Each is one change. The calibration comes before any marks, which may be in mm."""
    if arguments.undo is not None:
        yield partial(atlas.undo, arguments.undo or None)
    if arguments.scale is not None:
        yield partial(atlas.calibrate, arguments.scale)
    if arguments.ruler or arguments.all:
        *ends, millimetres = arguments.ruler or [0]
        if not arguments.image or len(ends) not in (4, 6):
            raise InputError("--ruler takes X1 Y1 X2 Y2 MM and needs --image, and --all needs --ruler")
        scale = atlas.ruler(arguments.image, ends[: len(ends) // 2], ends[len(ends) // 2 :], millimetres)
        say(f"The ruler gives {scale:.6g} mm per pixel")
        yield partial(atlas.calibrate, scale if arguments.all else {arguments.image: scale})
    if arguments.file:
        yield partial(_take_file, atlas, arguments)
    if any(len(words) < 2 for words in arguments.absent):
        raise InputError("--absent needs the landmarks that the image lacks; to leave out all of it, use --exclude")
    for name in ("reset", "absent", "accept"):
        yield from (partial(getattr(atlas, name), *words) for words in getattr(arguments, name))
    for name in ("include", "exclude"):
        yield from [partial(getattr(atlas, name), *getattr(arguments, name))] * bool(getattr(arguments, name))


def _take_file(atlas: Atlas, arguments: argparse.Namespace) -> None:
    path = arguments.file
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    files = list(visible_files(path)) if path.is_dir() else [path]
    if files and all(file.name.lower().endswith(SUFFIXES) for file in files):
        names = [
            arguments.image or each.with_name(stem_of(each.name).removesuffix(".seg")).as_posix() for each in files
        ]
        maps = {"atlas" if Path(n).name in ("atlas", "atlas_labels") else n: file for n, file in zip(names, files)}
        atlas.mark_labels(maps, replace_all=arguments.replace)
        say(f"Label maps: {arguments.result / 'labels'}")
    else:
        atlas.mark(path, arguments.image, replace_all=arguments.replace, frame=arguments.frame, new=arguments.new)
