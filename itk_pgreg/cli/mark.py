"""Transfer marks to every image of a result, with no refitting.

FILE holds landmarks, or is a label map, or is a folder of either with a file for each marked image. Points
placed by hand stay as they are. Without FILE, it takes up edits to the result's own landmarks.csv.
"""

import argparse
from pathlib import Path

from itk_pgreg.cli.summary import say_marks
from itk_pgreg.cli.terminal import say
from itk_pgreg.errors import InputError
lazy from itk_pgreg.api.atlas import load
lazy from itk_pgreg.io.images.reading import SUFFIXES
lazy from itk_pgreg.io.landmarks.writing import format_of
lazy from itk_pgreg.io.scan import stem_of, visible_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="RESULT")
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE")
    parser.add_argument("--image", metavar="NAME", help="the image that FILE marks, or 'atlas', if FILE does not say")
    parser.add_argument("--replace", action="store_true", help="forget the earlier marks")
    parser.add_argument("--export", type=Path, metavar="PATH", help="also write every image's landmarks here")
    formats = ("csv", "mrk.json", "fcsv", "pts", "tps", "wide", "dlib", "coco")
    parser.add_argument("--format", choices=formats, help="of the export (default: from the suffix of PATH)")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing export")


def run(arguments: argparse.Namespace) -> None:
    format = arguments.format or (arguments.export and format_of(arguments.export))
    if bool(arguments.export) != bool(format):
        raise InputError("--export needs --format, unless its suffix is that of a format, and --format needs --export")
    atlas, path = load(arguments.result), arguments.file or arguments.result / "landmarks.csv"
    if not path.exists():
        raise InputError(f"{path}: no such file or folder" + "; give a FILE of marks" * (not arguments.file))
    files = list(visible_files(path)) if path.is_dir() else [path]
    if files and all(file.name.lower().endswith(SUFFIXES) for file in files):
        names = [
            arguments.image or file.with_name(stem_of(file.name).removesuffix(".seg")).as_posix() for file in files
        ]
        maps = {"atlas" if Path(name).name == "atlas" else name: file for name, file in zip(names, files)}
        atlas.mark_labels(maps, replace_all=arguments.replace)
        say(f"Label maps: {arguments.result / 'labels'}")
    else:
        atlas.mark(path, arguments.image, replace_all=arguments.replace)
        say_marks(atlas)
    if format:
        left_out = atlas.export_landmarks(arguments.export, format, overwrite=arguments.overwrite)
        say(f"Exported to {arguments.export}" + f"; {len(left_out)} left out:" * bool(left_out))
        for image, reason in left_out.items():
            say(f"  {image}: {reason}")
