"""A result's label maps against true ones."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from itk_pgreg.analysis.evaluation import Errors
from itk_pgreg.analysis.structures import SCORES, compare
from itk_pgreg.compute.workers import Workers
from itk_pgreg.errors import InputError
from itk_pgreg.io.images.reading import SUFFIXES
from itk_pgreg.io.label_maps import read_label_map
from itk_pgreg.io.scan import stem_of, visible_files
from itk_pgreg.landmarks.label_maps import LabelMap, Segment
from itk_pgreg.landmarks.label_votes import vote
from itk_pgreg.study.marked import Marked, common_unit
from itk_pgreg.study.specimens import calibrated, unregistered

type TrueMaps = str | os.PathLike | Mapping[str, Any]
"""A file or a folder of files that are named after their images, or a mapping from images to paths or image objects."""


def score_maps(
    marked: Marked, maps: TrueMaps, scales: Mapping[str, float]
) -> tuple[dict[str, Errors], str, dict[str, str]]:
    """The `SCORES` by image and structure, the unit of the distances, and why each other true map was left out.

    A result that has no label maps is given the vote of the true ones, so that the registration alone is scored.
    """
    sources, left_out = _usable(marked, maps)
    if len(sources) < (1 if marked.atlas_map else 2):
        cause = "".join(f"; {name}: {reason}" for name, reason in list(left_out.items())[:3])
        raise InputError(f"too few true label maps are of images that can be scored{cause}")
    geometries = {name: calibrated(marked.by_name[name], scales) for name in sources}
    unit = common_unit(list(geometries.values()))

    def truth(name: str) -> LabelMap:
        return read_label_map(sources[name], marked.geometries[name], name)

    voters = ((truth(name), marked.fit(name).warp, 1.0) for name in sources)
    atlas_map = marked.atlas_map or vote(voters, marked.model.frame)

    def scores(name: str) -> dict[str, tuple[float, ...]]:
        true, own = truth(name), {}
        found = marked.label_map(name) if marked.atlas_map else marked.from_atlas(atlas_map, name)
        axes = (geometries[name] if unit == "mm" else geometries[name].scaled(1.0)).axes
        for segment in true.segments:
            ours = _counterpart(segment, found.segments)
            region = found.region(ours) if ours else np.zeros(0, bool)
            own[(ours or segment).name_or_number] = compare(region, true.region(segment), axes)
        return own

    with Workers() as workers:
        each = workers.map(scores, sources)
    structures = sorted({name for own in each for name in own}, key=lambda name: (len(name) * name.isdigit(), name))
    known = [segment.name_or_number for segment in atlas_map.segments]
    if not set(structures) & set(known):
        theirs, ours = (", ".join(names[:20]) or "nothing" for names in (structures, known))
        raise InputError(f"the true label maps hold {theirs}, and the result's hold {ours}")
    table = np.array([[own.get(name, (np.nan,) * len(SCORES)) for name in structures] for own in each])
    errors = {name: Errors(list(sources), structures, table[..., k], name == "dice") for k, name in enumerate(SCORES)}
    return errors, unit, left_out


def _counterpart(segment: Segment, segments: Sequence[Segment]) -> Segment | None:
    """By name where both have one, and otherwise by number."""
    for other in segments:
        if segment.name and other.name:
            if segment.name.casefold() == other.name.casefold():
                return other
        elif (segment.layer, segment.value) == (other.layer, other.value):
            return other
    return None


def _usable(marked: Marked, maps: TrueMaps) -> tuple[dict[str, Any], dict[str, str]]:
    if isinstance(maps, Mapping):
        given = [(str(key), str(key), source) for key, source in maps.items()]
    else:
        if not (path := Path(maps)).exists():
            raise InputError(f"{path}: no such file or folder")
        files = (
            [file for file in visible_files(path) if file.name.lower().endswith(SUFFIXES)] if path.is_dir() else [path]
        )
        given = [(str(f), f.with_name(stem_of(f.name).removesuffix(".seg")).as_posix(), f) for f in files]
    sources, left_out, unusable = {}, {}, unregistered(marked)
    for shown, key, source in given:
        if (name := marked.images.find(key)) is None:
            left_out[shown] = "of no image in the result"
        elif name in unusable:
            left_out[name] = unusable[name]
        elif name in marked.work.maps:
            left_out[name] = "its label map was drawn by hand"
        elif name in sources:
            raise InputError(f"{shown}: {name} already has a true label map")
        else:
            sources[name] = source
    return sources, left_out
