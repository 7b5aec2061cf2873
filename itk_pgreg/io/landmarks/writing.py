"""From marks to landmark files."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.io.folder import refuse_existing, write_bytes
from itk_pgreg.io.landmarks import fcsv, markups, pts, table, tps
from itk_pgreg.io.raster import Geometry
from itk_pgreg.io.scan import ids_of
from itk_pgreg.landmarks.marks import ATLAS, Mark

FORMATS = ("csv", "mrk.json", "fcsv", "pts", "tps")
_TEXTS = {"mrk.json": markups.text_of, "fcsv": fcsv.text_of, "pts": pts.text_of}


def write_marks(
    path: Path,
    marks: Sequence[Mark],
    geometries: Mapping[str, Geometry],
    statuses: Mapping[str, str],
    format: str,
    *,
    overwrite: bool = False,
) -> list[str]:
    """Write `marks`, and return the images of `marks` and `statuses` that were left out.

    `path` is one file for ``tps``, and for ``csv`` if it ends in ``.csv``. Otherwise it is a folder, which gets a
    file for each image, named by its id. A ``tps`` file holds the ``ok`` images that have every landmark; the
    other formats hold the ``ok`` and ``doubtful`` images that have any. An image without a status counts as ``ok``.
    """
    if format not in FORMATS:
        raise InputError(f"'{format}' is not a landmark format; choose from {', '.join(FORMATS)}")
    by_image: dict[str, list[Mark]] = defaultdict(list)
    for mark in marks:
        by_image[mark.image].append(mark)
    wanted = ("ok",) if format == "tps" else ("ok", "doubtful")
    kept = {image: own for image, own in by_image.items() if statuses.get(image, "ok") in wanted}
    if format in ("pts", "tps"):
        kept = _in_one_order(kept, marks)
    enough = all if format == "tps" else any
    kept = {image: own for image, own in kept.items() if enough(np.isfinite(mark.point).all() for mark in own)}
    if not kept:
        cause = "is ok and has every landmark" if format == "tps" else "has a landmark"
        raise InputError(f"{path}: nothing to write, as no image {cause}")
    names = [name for name in {**statuses, **geometries} if name != ATLAS]
    ids = dict(zip(names, ids_of(names)))
    ids[ATLAS] = ATLAS if "atlas" in map(str.casefold, ids.values()) else "atlas"
    if format == "tps":
        text = tps.text_of(kept, geometries, ids)
        refuse_existing(path, overwrite)
        write_bytes(path, text.encode())
    elif format == "csv" and path.suffix.lower() == ".csv":
        refuse_existing(path, overwrite)
        table.write(path, [mark for own in kept.values() for mark in own], geometries)
    else:
        _write_folder(
            {path / f"{ids[image]}.{format}": own for image, own in kept.items()}, geometries, format, overwrite
        )
    return [image for image in {**statuses, **by_image} if image not in kept]


def _in_one_order(by_image: Mapping[str, Sequence[Mark]], marks: Sequence[Mark]) -> dict[str, list[Mark]]:
    """Every landmark on every image, because a format without names knows a point only by its place."""
    curves = {mark.landmark: mark.curve for mark in marks}
    absent, ordered = np.full(len(marks[0].point) if marks else 0, np.nan), {}
    # Such a file is read back as landmarks 0, 1, 2 and so on, so those keep their places.
    numbered = set(curves) == set(map(str, range(len(curves))))
    for image, own in by_image.items():
        points = {mark.landmark: mark.point for mark in own}
        names = sorted(curves, key=int) if numbered else curves
        ordered[image] = [Mark(image, name, points.get(name, absent), curves[name]) for name in names]
    return ordered


def _write_folder(
    files: Mapping[Path, Sequence[Mark]], geometries: Mapping[str, Geometry], format: str, overwrite: bool
) -> None:
    for file in files:  # before any is written, so that a refusal changes nothing
        refuse_existing(file, overwrite)
    for file, marks in files.items():
        if format == "csv":
            table.write(file, marks, geometries)
        else:
            write_bytes(file, _TEXTS[format](marks, geometries[marks[0].image]).encode())
