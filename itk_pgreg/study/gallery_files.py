"""Saved galleries: their components, and those of format version 1."""

from dataclasses import dataclass
from pathlib import Path

from itk_pgreg.errors import InputError
from itk_pgreg.io.folder import write_bytes
from itk_pgreg.retrieval.by_spots import SpotGallery
from itk_pgreg.retrieval.by_strips import StripGallery
from itk_pgreg.retrieval.neighbours import Cells
from itk_pgreg.retrieval.spots import Spots
from itk_pgreg.study.components import Component, Kind, NewerFormat, from_archive, part_of_result, to_archive
from itk_pgreg.study.migrations import Arrays, arrays_at, component, values_at


@dataclass(frozen=True)
class SavedGallery:
    method: str
    names: tuple[str, ...]
    content: SpotGallery | StripGallery


SPOTS = Kind("spots", 1, Spots, arrays=("points", "frames", "codes"))
CELLS = Kind("code_cells", 1, Cells, arrays=("centres", "of_code"))
SPOT_GALLERY = Kind(
    "spot_gallery",
    1,
    SpotGallery,
    arrays=("spot_starts", "pixels", "pixel_starts", "shapes"),
    parts={"spots": SPOTS, "cells": CELLS},
)
STRIP_GALLERY = Kind("strip_gallery", 1, StripGallery, {"examples": int}, ("strips", "axes", "projections"))
GALLERY = Kind(
    "gallery",
    1,
    SavedGallery,
    {"method": str, "names": tuple[str, ...]},
    parts={"content": (SPOT_GALLERY, STRIP_GALLERY)},
)


def write_gallery(path: Path, gallery: SavedGallery) -> None:
    write_bytes(path, to_archive(GALLERY.encode(gallery)))


def read_gallery(path: Path) -> SavedGallery:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with part_of_result(path):
            return GALLERY.decode(from_archive(path, _of_version_1))
    except NewerFormat:
        raise
    except InputError as error:
        raise InputError(f"{path}: not a saved gallery, or a damaged one") from error


def _of_version_1(stored: Arrays) -> Component:
    """The parameters are those that version 1 left in the code. They belong to the format, and never change."""
    if (version := stored["gallery_version"].item()) != 1:
        raise NewerFormat(f"format version {version}")
    if (method := stored["method"].item()) == "spots":
        content = component(
            "spot_gallery",
            (),
            arrays_at(stored, "content", "spot_starts pixels pixel_starts shapes"),
            spots=component("spots", (), arrays_at(stored, "content.spots", "points frames codes")),
            cells=component("code_cells", (), arrays_at(stored, "content.cells", "centres of_code")),
        )
    else:
        content = component(
            "strip_gallery",
            values_at(stored, "content", "examples"),
            arrays_at(stored, "content", "strips axes projections"),
        )
    return component("gallery", {"method": method, "names": stored["names"].tolist()}, content=content)
