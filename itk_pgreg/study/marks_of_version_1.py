"""The marks of a result of format version 1, as a journal. It is made in memory, and saved with the first change."""

import json
from pathlib import Path

import msgspec
import numpy as np
lazy from scipy import ndimage

from itk_pgreg.io.folder import listed_files
from itk_pgreg.io.label_maps import read_label_map
from itk_pgreg.landmarks.editions import Edition
from itk_pgreg.landmarks.hand_work import Coordinate, Entry, Painting, Point
from itk_pgreg.landmarks.label_maps import LabelMap
from itk_pgreg.landmarks.marks import ATLAS
from itk_pgreg.landmarks.transfer import AtlasPoints
from itk_pgreg.study.components import part_of_result
from itk_pgreg.study.edits import ATLAS_MAP, IMAGE_TABLES, TABLE, map_file
from itk_pgreg.study.images import FittedImages
from itk_pgreg.study.intake import map_key
from itk_pgreg.study.journal import Journal, new_change
from itk_pgreg.study.marked import Marked
from itk_pgreg.study.schema import Published
from itk_pgreg.study.store import MARKS

SUMMARY = "the marks of an earlier release"


class _Mark(msgspec.Struct):
    image: str
    landmark: str
    point: list[Coordinate]
    curve: str = ""


class _Points(msgspec.Struct):
    names: tuple[str, ...]
    curves: tuple[str, ...]
    points: list[list[float]]
    errors: list[float]


class _Marking(msgspec.Struct, forbid_unknown_fields=True):
    manual: list[_Mark] = []
    inherited: _Points | None = None
    points: _Points | None = None
    drawn: list[str] = []
    table: str = ""


def is_of_version_1(content: bytes) -> bool:
    return not content.startswith(b'{"kind"')


def migrate_marks(folder: Path, images: FittedImages, journal: Journal) -> Published:
    """Put the marks into the `journal`, unless an upgrade that was cut short has done so."""
    marked = Marked(images, (), Published(), journal.label_map)
    with part_of_result(folder / MARKS):
        old = msgspec.convert(json.loads((folder / MARKS).read_bytes()), _Marking)
        if any(len(mark.point) != len(marked.geometries[mark.image].shape) for mark in old.manual):
            raise ValueError("the marks do not fit the images")
        files = {name: "fits/atlas_drawn.nrrd" if name == ATLAS else map_file(marked, name) for name in old.drawn}
        points, inherited = (_atlas_points(each) if each else None for each in (old.points, old.inherited))

    def stored_map(file: str, name: str) -> str:
        with part_of_result(folder / file):
            return journal.add_map(read_label_map(folder / file, marked.geometries[name], name))

    voted = stored_map(ATLAS_MAP, ATLAS) if old.drawn or (folder / ATLAS_MAP).exists() else ""
    if not journal.changes and (old.manual or old.drawn):
        entries: list[Entry] = [
            Point(
                image=mark.image,
                content=images.content(mark.image),
                landmark=mark.landmark,
                state="placed",
                place=tuple(mark.point[::-1]),
                curve=mark.curve,
            )
            for mark in old.manual
        ]
        entries += [Painting(image=n, content=images.content(n), digest=stored_map(f, n)) for n, f in files.items()]
        journal.changes.append(new_change(SUMMARY, entries))
    # Only the table's hash was kept, so any other file may have been edited.
    listed = listed_files(folder)
    written = {name: "" for name in listed if name in (*IMAGE_TABLES, ATLAS_MAP) or name.startswith("labels/")}
    written |= {TABLE: old.table} if TABLE in listed else {}
    after = int(bool(old.manual or old.drawn))
    published = Published(after, len(images.rows), points, inherited, "" if old.drawn else voted, written)
    then = Marked(images, journal.changes[:after], published, journal.label_map)
    journal.recall(lambda: _editions(folder, then))
    return published


def _atlas_points(old: _Points) -> AtlasPoints:
    return AtlasPoints(old.names, old.curves, np.array(old.points), np.array(old.errors))


def _editions(folder: Path, marked: Marked) -> list[Edition]:
    """What the earlier release last wrote, worked out again."""
    editions = [marked.edition(list(marked.transferred(marked.fitted)))] if marked.points else []
    keys = []
    for name in (name for name in (*marked.with_maps, ATLAS) if marked.atlas_map and name not in marked.work.maps):
        ours, path = marked.label_map(name), folder / map_file(marked, name)
        found = read_label_map(path, marked.geometries[name], name) if path.exists() else ours
        keys += [map_key(marked, name, ours)] + [map_key(marked, name, found)] * _differs_by_rounding(ours, found)
    if ATLAS in marked.work.maps and marked.atlas_map:
        keys.append(map_key(marked, ATLAS, marked.atlas_map))
    return editions + [Edition.of_files(len(marked.changes), keys)] * bool(keys)


def _differs_by_rounding(ours: LabelMap, found: LabelMap) -> bool:
    """Another machine may settle a tie the other way, at a lone pixel on an outline. No brush paints only those."""
    if ours.layers.shape != found.layers.shape or not found.is_plain:
        return False
    differs = ours.layers[0] != found.layers[0]
    on_outline = ndimage.morphological_gradient(ours.layers[0], 3) > 0
    return bool(on_outline[differs].all() and not ndimage.binary_opening(differs, np.ones((2,) * differs.ndim)).any())
