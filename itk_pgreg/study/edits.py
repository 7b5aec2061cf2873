"""Hand work in a result's own files: edited cells of its tables, and label maps painted in place."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from itk_pgreg.errors import InputError
from itk_pgreg.io.label_maps import read_label_map
from itk_pgreg.io.text import Layout, folded, read_table
from itk_pgreg.landmarks.marks import ATLAS
from itk_pgreg.study.given_marks import given_marks
from itk_pgreg.study.intake import Intake, Manner
from itk_pgreg.study.journal import Journal, file_digest
from itk_pgreg.study.marked import Marked
from itk_pgreg.study.rows import COLUMNS

TABLE, ATLAS_MAP = "landmarks.csv", "atlas_labels.nrrd"
IMAGE_TABLES = ("images.csv", "shape.csv")
_OURS = "|".join([*map(folded, COLUMNS), "centroidsize", "unit", r"mode\d+"])
_BY_IMAGE = Layout({"image": ("image",)}, {}, bool, "image,id,status")


def map_file(marked: Marked, name: str) -> str:
    return ATLAS_MAP if name == ATLAS else f"labels/{marked.by_name[name].id}.nrrd"


def is_edited(folder: Path, marked: Marked, name: str) -> bool:
    """Whether a file that we wrote has been saved by someone else."""
    written = marked.published.written
    return name in written and (folder / name).is_file() and file_digest(folder / name) != written[name]


def take_table_edits(folder: Path, intake: Intake, journal: Journal, new: Collection[str] = ()) -> None:
    marked = intake.marked
    if is_edited(folder, marked, TABLE):
        try:
            found = given_marks(folder / TABLE, marked.geometries)
            intake.take_marks(found, str(folder / TABLE), journal.editions, Manner(new=new))
        except InputError as error:
            raise InputError(f"{error}. Mend the table, or move it away to have it written anew") from error
    for name in (name for name in IMAGE_TABLES if is_edited(folder, marked, name)):
        with suppress(InputError):  # nothing depends on these tables, and a copy is kept before one is replaced
            for row in read_table(folder / name, _BY_IMAGE):
                if (image := marked.images.find(row.text["image"])) in marked.geometries:
                    cells = {
                        heading: text
                        for heading, text in row.others.items()
                        if not re.fullmatch(_OURS, folded(heading))
                    }
                    intake.take_notes((str(image), ""), cells)


def take_painted_maps(folder: Path, intake: Intake, journal: Journal) -> None:
    marked = intake.marked
    for name in (name for name in marked.geometries if is_edited(folder, marked, map_file(marked, name))):
        label_map = read_label_map(folder / map_file(marked, name), marked.geometries[name], name)
        if intake.take_map(name, label_map, journal.editions):
            journal.add_map(label_map)
