"""From marks to landmark files."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.io.folder import refuse_existing, write_bytes
from itk_pgreg.io.landmarks import coco, dlib, fcsv, markups, pts, table, tps, wide
from itk_pgreg.io.raster import Geometry
from itk_pgreg.io.scan import ids_of
from itk_pgreg.landmarks.marks import ATLAS, Mark

FORMATS = ("csv", "mrk.json", "fcsv", "pts", "tps", "wide", "dlib", "coco")
FORMAT_BY_SUFFIX = {f".{format}": format for format in FORMATS[:5]} | {".xml": "dlib", ".json": "coco"}
_ONE_IMAGE = {"mrk.json": markups.text_of, "fcsv": fcsv.text_of, "pts": pts.text_of}
_STRICT = ("tps", "dlib", "coco")  # these go straight into statistics or training, where no one sees a doubt


class Export(dict[str, str]):
    """Each image that was left out, with the reason. `files` has each file that was written, with its images."""

    def __init__(self, left_out: Mapping[str, str], files: dict[Path, list[str]]) -> None:
        super().__init__(left_out)
        self.files = files


def format_of(path: Path) -> str | None:
    return next((format for suffix, format in FORMAT_BY_SUFFIX.items() if path.name.lower().endswith(suffix)), None)


def write_marks(
    path: Path,
    marks: Sequence[Mark],
    geometries: Mapping[str, Geometry],
    statuses: Mapping[str, str],
    format: str,
    *,
    overwrite: bool = False,
    reasons: Mapping[str, str] | None = None,
    flags: Mapping[tuple[str, str], str] | None = None,
    extra: table.Extra | None = None,
    before: Callable[[list[Path]], None] | None = None,
) -> Export:
    """Write `marks` in the stored grid, and say which images of `marks` and `statuses` were left out, and why.

    ``tps``, ``dlib`` and ``coco`` hold the ``ok`` images without a doubtful point, and ``tps`` only those that have
    every landmark. The other formats hold the ``ok`` and ``doubtful`` images that have any.

    Parameters
    ----------
    path : a folder for ``mrk.json``, ``fcsv`` and ``pts``, and for ``csv`` unless it ends in ``.csv``. It gets a file
        for each image, named by its id. Otherwise one file.
    statuses, reasons : the verdict on each image, and its cause. An image without one counts as ``ok``.
    flags : the status of each ``(image, landmark)``, such as ``doubtful`` or ``out_of_view``.
    extra : more columns for ``csv``.
    before : is given the files that are about to be written.
    """
    if format not in FORMATS:
        raise InputError(f"'{format}' is not a landmark format; choose from {', '.join(FORMATS)}")
    by_image: dict[str, list[Mark]] = defaultdict(list)
    for mark in marks:
        by_image[mark.image].append(mark)
    if format in _STRICT and any(len(mark.point) != 2 for mark in marks):
        raise InputError(f"{path}: the {format} format holds points of plane images, and these are volumes")
    if format in ("pts", "wide", *_STRICT):
        by_image = _in_one_order(by_image, marks)
    left_out = {}
    for image in {**statuses, **by_image}:
        if (status := statuses.get(image, "ok")) not in ("ok", *["doubtful"] * (format not in _STRICT)):
            left_out[image] = ": ".join(filter(None, [f"its status is {status}", (reasons or {}).get(image)]))
        elif reason := _fault(by_image.get(image, ()), flags or {}, format):
            left_out[image] = reason
    kept = {image: own for image, own in by_image.items() if image not in left_out}
    if not kept:
        first = "".join(f", as every image is left out ({i}: {reason})" for i, reason in list(left_out.items())[:1])
        raise InputError(f"{path}: nothing to write{first}")
    names = [name for name in {**statuses, **geometries} if name != ATLAS]
    ids = dict(zip(names, ids_of(names)))
    ids[ATLAS] = ATLAS if "atlas" in map(str.casefold, ids.values()) else "atlas"
    each = format in _ONE_IMAGE or (format == "csv" and path.suffix.lower() != ".csv")
    files = {path / f"{ids[image]}.{format}": [image] for image in kept} if each else {path: list(kept)}
    for file in files:  # before any is written, so that a refusal changes nothing
        refuse_existing(file, overwrite)
    if before:
        before(list(files))
    for file, images in files.items():
        _write(file, {image: kept[image] for image in images}, geometries, ids, format, extra)
    return Export(left_out, files)


def _fault(marks: Sequence[Mark], flags: Mapping[tuple[str, str], str], format: str) -> str:
    """Why an image's points cannot be written, or nothing."""
    if not any(np.isfinite(mark.point).all() for mark in marks):
        return "it has no landmarks"
    faults: dict[str, list[str]] = defaultdict(list)
    for mark in marks:
        flag = flags.get((mark.image, mark.landmark), "ok")
        if np.isfinite(mark.point).all():
            if flag == "doubtful" and format in _STRICT:
                faults[flag].append(mark.landmark)
        elif format == "tps":
            faults["missing" if flag == "ok" else flag.replace("_", " ")].append(mark.landmark)
    return "; ".join(
        f"landmarks {', '.join(names)} are {fault}" if len(names) > 1 else f"landmark {names[0]} is {fault}"
        for fault, names in faults.items()
    )


def numbering(curves: Mapping[str, str], format: str = "") -> list[str]:
    """The landmarks, given with their `curves`, in the order in which a format without names holds them."""
    # Such a file is read back as landmarks 0, 1, 2 and so on, so those keep their places.
    names = sorted(curves, key=int) if set(curves) == set(map(str, range(len(curves)))) else list(curves)
    order = list(dict.fromkeys(["", *(curves[name] for name in names)]))
    return sorted(names, key=lambda name: order.index(curves[name])) if format == "tps" else names


def _in_one_order(by_image: Mapping[str, Sequence[Mark]], marks: Sequence[Mark]) -> dict[str, list[Mark]]:
    """Every landmark on every image, because a format without names knows a point only by its place."""
    curves = {mark.landmark: mark.curve for mark in marks}
    absent, ordered = np.full(len(marks[0].point) if marks else 0, np.nan), {}
    names = numbering(curves)
    for image, own in by_image.items():
        points = {mark.landmark: mark.point for mark in own}
        ordered[image] = [Mark(image, name, points.get(name, absent), curves[name]) for name in names]
    return ordered


def _write(
    file: Path,
    specimens: Mapping[str, Sequence[Mark]],
    geometries: Mapping[str, Geometry],
    ids: Mapping[str, str],
    format: str,
    extra: table.Extra | None,
) -> None:
    match format:
        case "csv":
            table.write(file, [mark for marks in specimens.values() for mark in marks], geometries, extra)
        case "wide":
            wide.write(file, specimens)
        case "tps":
            write_bytes(file, tps.text_of(specimens, geometries, ids).encode())
        case "dlib":
            write_bytes(file, dlib.text_of(specimens).encode())
        case "coco":
            write_bytes(file, coco.text_of(specimens, geometries).encode())
        case _:
            [(image, marks)] = specimens.items()
            write_bytes(file, _ONE_IMAGE[format](marks, geometries[image]).encode())
