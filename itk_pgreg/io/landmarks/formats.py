"""Which reader a landmark file gets: its suffix gives the kind of file, and its content the tool that wrote it."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks import (
    coco,
    deeplabcut,
    dlib,
    fcsv,
    fiji_results,
    fiji_rois,
    labelme,
    markups,
    napari,
    pts,
    table,
    tps,
    wide,
)
from itk_pgreg.io.landmarks.frames import Placed
from itk_pgreg.io.text import read_any_table, read_text

_TABLES = (deeplabcut, napari, fiji_results, table, wide)
"""The most particular first."""
_DOCUMENTS = {"markups": markups.read, "shapes": labelme.read, "annotations": coco.read}


def _read_table(path: Path) -> Iterable[Placed]:
    found = read_any_table(path, [module.LAYOUT for module in _TABLES])
    return next(module for module in _TABLES if module.LAYOUT is found.layout).read(found) if found.rows else ()


def _read_json(path: Path) -> Iterable[Placed]:
    text = read_text(path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}") from error
    for key, read in _DOCUMENTS.items():
        if isinstance(document, dict) and key in document:
            return read(document)
    raise InputError("not a Slicer markups file, a LabelMe file or a COCO data set")


READERS: dict[str, Callable[[Path], Iterable[Placed]]] = {
    ".mrk.json": _read_json,
    ".json": _read_json,
    ".fcsv": fcsv.read,
    ".pts": pts.read,
    ".tps": tps.read,
    ".csv": _read_table,
    ".tsv": _read_table,
    ".xml": dlib.read,
    ".roi": fiji_rois.read,
    ".zip": fiji_rois.read,
}


def suffix_of(path: Path) -> str:
    return next((suffix for suffix in READERS if path.name.lower().endswith(suffix)), "")


def read_points(path: Path) -> list[Placed]:
    """A file with an unknown suffix is a table."""
    return list(READERS.get(suffix_of(path), _read_table)(path))
