"""The files that the page hands out. Each is written as the command line would write it."""

import shutil
import tempfile
from pathlib import Path

from itk_pgreg.api.atlas import load
from itk_pgreg.errors import InputError
from itk_pgreg.io.tables import write_table
from itk_pgreg.review.workbench import Workbench
from itk_pgreg.study.edits import IMAGE_TABLES, TABLE
from itk_pgreg.study.intake import some
from itk_pgreg.study.measuring import COLUMNS

EXPORTS = {
    "wide": "landmarks_wide.csv", "tps": "landmarks.tps", "dlib": "landmarks.xml", "coco": "landmarks.json",
    "mrk.json": "markups", "fcsv": "fcsv", "pts": "pts",
}  # fmt: skip
"""The file of each format, or the folder that goes into a zip archive."""


def download(bench: Workbench, kind: str) -> tuple[str, bytes, str]:
    """A file's name, its content, and what it leaves out. It holds every change that has been saved."""
    atlas, definitions = load(bench.folder), bench.marked.work.measurements
    if bench.is_behind:
        atlas.mark()
    if kind in (TABLE, *IMAGE_TABLES):
        if not (bench.folder / kind).is_file():
            raise InputError(f"there is no {kind} yet; mark an image first")
        return kind, (bench.folder / kind).read_bytes(), ""
    with tempfile.TemporaryDirectory() as scratch:
        path, left_out = Path(scratch, EXPORTS.get(kind, "table")), dict[str, str]()
        if kind in EXPORTS:
            left_out = atlas.export_landmarks(path, kind)
            path = Path(shutil.make_archive(str(path), "zip", path)) if path.is_dir() else path
        elif kind not in ("measurements.csv", "definitions.csv"):
            raise InputError(f"there is no download called {kind}")
        elif not definitions:
            raise InputError("there are no measurements yet; make one with the Length or the Angle tool")
        elif kind == "measurements.csv":
            write_table(path, COLUMNS, atlas.measure(definitions))
        else:
            rows = (
                {"name": n, "from": own[0], "to": own[-1], "via": "".join(own[1:-1])} for n, own in definitions.items()
            )
            write_table(path, ("name", "from", "to", "via"), rows)
        note = some([f"{image} ({reason[:200]})" for image, reason in left_out.items()])
        return path.name if kind in EXPORTS else kind, path.read_bytes(), note
