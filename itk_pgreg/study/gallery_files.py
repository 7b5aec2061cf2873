"""Saved galleries: their components, and those of format version 1."""

from dataclasses import dataclass
from pathlib import Path

from itk_pgreg.errors import InputError
from itk_pgreg.io.folder import write_bytes
from itk_pgreg.retrieval.by_spots import SpotGallery
from itk_pgreg.retrieval.by_strips import StripGallery
from itk_pgreg.retrieval.neighbours import Cells
from itk_pgreg.retrieval.recipes import SpotRecipe, StripRecipe
from itk_pgreg.retrieval.spots import Spots
from itk_pgreg.study.components import Component, Kind, NewerFormat, from_archive, part_of_result, to_archive
from itk_pgreg.study.migrations import Arrays, arrays_at, component, values_at


@dataclass(frozen=True)
class SavedGallery:
    method: str
    names: tuple[str, ...]
    content: SpotGallery | StripGallery


_WORKING_SIZE = {
    **dict.fromkeys(("body_pixels", "frame_pixels"), int),
    **dict.fromkeys(("most_enlargement", "edge", "glare"), float),
    "any_backdrop": bool,
}
SPOT_RECIPE = Kind(
    "spot_recipe",
    2,
    SpotRecipe,
    {
        **_WORKING_SIZE,
        **dict.fromkeys(("fewest_spots", "pixels_per_spot", "octaves", "steps", "angles", "harmonics"), int),
        **dict.fromkeys(("small_spot", "surround", "local_contrast", "finest_scale", "facing_harmonics"), float),
        **dict.fromkeys(("power", "polarity", "code_scale"), float),
        **dict.fromkeys(("radii", "ring_blur"), tuple[float, ...]),
    },
)
STRIP_RECIPE = Kind(
    "strip_recipe",
    2,
    StripRecipe,
    {
        **_WORKING_SIZE,
        **dict.fromkeys(("trunk", "width_quantile", "slimmest"), float),
        "shape": tuple[int, int],
        "texture": tuple[float, float, float, float],
        "scales": tuple[int, ...],
    },
)
SPOTS = Kind("spots", 1, Spots, arrays=("points", "frames", "codes"))
CELLS = Kind("code_cells", 1, Cells, arrays=("centres", "of_code"))
SPOT_GALLERY = Kind(
    "spot_gallery",
    1,
    SpotGallery,
    arrays=("spot_starts", "pixels", "pixel_starts", "shapes"),
    parts={"spots": SPOTS, "cells": CELLS, "recipe": SPOT_RECIPE},
)
STRIP_GALLERY = Kind(
    "strip_gallery", 1, StripGallery, {"examples": int}, ("strips", "axes", "projections"), {"recipe": STRIP_RECIPE}
)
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
            return GALLERY.decode(_with_present_recipe(from_archive(path, _of_version_1)))
    except NewerFormat:
        raise
    except InputError as error:
        raise InputError(f"{path}: not a saved gallery, or a damaged one") from error


def _with_present_recipe(gallery: Component) -> Component:
    """A recipe of version 1 removed only a plain backdrop, and left the edge and the glare."""
    for content in gallery.parts.get("content", ()):
        for recipe in content.parts.get("recipe", ()):
            if recipe.version == 1:
                recipe.version = 2
                recipe.parameters |= {"any_backdrop": False, "edge": 0.0, "glare": 0.0}
    return gallery


# The parameters that version 1 left in the code. They belong to the format, and never change.
_SIZE_1 = {"body_pixels": 180**2, "frame_pixels": 420**2, "most_enlargement": 2.0}
_SPOTS_1 = {
    "small_spot": 2.3, "fewest_spots": 250, "pixels_per_spot": 350, "surround": 6.0, "local_contrast": 0.3,
    "finest_scale": 1.2, "octaves": 3, "steps": 3, "radii": (1.8, 3.3, 5.0, 7.0, 9.3),
    "ring_blur": (-1.0, -0.5, 0.0, 0.5, 1.2), "angles": 24, "harmonics": 8, "facing_harmonics": 3.0, "power": 0.6,
    "polarity": 0.15, "code_scale": 300.0,
}  # fmt: skip
_STRIPS_1 = {
    "shape": (128, 40), "trunk": 0.5, "width_quantile": 0.75, "slimmest": 5.0, "texture": (0.8, 3.5, 4.0, 0.3),
    "scales": (2, 3, 5),
}  # fmt: skip


def _of_version_1(stored: Arrays) -> Component:
    if (version := stored["gallery_version"].item()) != 1:
        raise NewerFormat(f"format version {version}")
    if (method := stored["method"].item()) == "spots":
        content = component(
            "spot_gallery",
            (),
            arrays_at(stored, "content", "spot_starts pixels pixel_starts shapes"),
            spots=component("spots", (), arrays_at(stored, "content.spots", "points frames codes")),
            cells=component("code_cells", (), arrays_at(stored, "content.cells", "centres of_code")),
            recipe=component("spot_recipe", _SIZE_1 | _SPOTS_1),
        )
    else:
        content = component(
            "strip_gallery",
            values_at(stored, "content", "examples"),
            arrays_at(stored, "content", "strips axes projections"),
            recipe=component("strip_recipe", _SIZE_1 | _STRIPS_1),
        )
    return component("gallery", {"method": method, "names": stored["names"].tolist()}, content=content)
