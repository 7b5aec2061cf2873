"""What a result says of each input, and its tables with a row for each."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from itk_pgreg.io.raster import Geometry
from itk_pgreg.io.tables import write_table
from itk_pgreg.model.fit import FOUND, Fit

USABLE = ("ok", "doubtful")
COLUMNS = (
    "image", "id", "status", "reason", "fit", "marking_order", "width", "height", "depth", "mm_per_pixel",
    "calibration", "turn_degrees", "mirrored", "inverted", "scale", "kind_found",
)  # fmt: skip


@dataclass(frozen=True)
class ImageRow:
    """One input. Without a `geometry` it was not fitted, and has only a status and a reason.

    Attributes
    ----------
    status : ``ok``, ``doubtful``, ``failed``, ``unreadable`` or ``skipped``.
    fit : its correlation with the atlas.
    turn_degrees : how far the object is turned from the atlas, anticlockwise, after any mirroring.
    scale : the object's size in pixels, over the set's median.
    centroid_size : of its dense points, in mm if it is calibrated and otherwise in pixels.
    scores : its place along the shape modes, in standard deviations.
    marking_order : 1 for the image most worth marking. Only ``ok`` and ``doubtful`` images have one.
    kind_found : in a set of several kinds of object, the number of this one. The atlas is of the first.
    library : of the object that it was given as.
    content, digest : hashes of its pixels and of its working copy. A result of format version 1 lists neither.
    """

    image: str
    id: str
    status: str
    reason: str
    geometry: Geometry | None = None
    fit: float = math.nan
    description_length: float = math.nan
    turn_degrees: float = math.nan
    mirrored: bool | None = None
    inverted: bool | None = None
    scale: float = math.nan
    centroid_size: float = math.nan
    scores: tuple[float, ...] = ()
    marking_order: int | None = None
    library: str = "SimpleITK"
    content: str = ""
    digest: str = ""
    kind_found: int | None = None


def _cells(row: ImageRow) -> dict[str, object]:
    cells = dict(vars(row))
    if row.geometry:
        cells.update(zip(("width", "height", "depth"), row.geometry.shape[::-1]))
        cells.update(mm_per_pixel=float(row.geometry.spacing_mm[-1]), calibration=row.geometry.calibration)
    return cells


def write_images_table(path: Path, rows: Sequence[ImageRow], notes: Mapping[str, Mapping[str, str]]) -> None:
    """`notes` are the user's own cells for each image."""
    own = list(dict.fromkeys(column for cells in notes.values() for column in cells if column not in COLUMNS))
    volumes = any(row.geometry and len(row.geometry.shape) == 3 for row in rows)
    needed = {"depth": volumes, "kind_found": any(row.kind_found for row in rows)}
    columns = [column for column in COLUMNS if needed.get(column, True)] + own
    write_table(
        path, columns, (_cells(row) | {name: notes.get(row.image, {}).get(name) for name in own} for row in rows)
    )


def write_shape_table(path: Path, rows: Sequence[ImageRow], modes: int) -> None:
    """A failed image has no size or shape."""
    names = [f"mode_{k + 1}" for k in range(modes)]

    def cells(row: ImageRow) -> dict[str, object]:
        found: dict[str, object] = {"image": row.image, "status": row.status}
        if row.geometry and row.status in USABLE:
            unit = "pixels" if row.geometry.calibration == "none" else "mm"
            found.update(zip(names, row.scores), mirrored=row.mirrored, centroid_size=row.centroid_size, unit=unit)
        return found

    write_table(path, ["image", "status", "mirrored", "centroid_size", "unit", *names], map(cells, rows))


def correspondence_table(
    rows: Sequence[ImageRow], fit_of: Callable[[str], Fit], dimension: int
) -> tuple[list[str], Iterator[dict[str, object]]]:
    """Each image's match of each selected part. One that is more likely absent than found has no place."""
    axes = "xyz"[:dimension]

    def cells() -> Iterator[dict[str, object]]:
        for row in (row for row in rows if row.status in USABLE):
            matches = fit_of(row.image).matches
            for part, (point, confidence) in enumerate(zip(matches.points.tolist(), matches.confidence.tolist())):
                place = dict(zip(axes, point[::-1])) if confidence >= FOUND else {}
                yield {"image": row.image, "part": part, **place, "confidence": round(min(confidence, 1.0), 3)}

    return ["image", "part", *axes, "confidence"], cells()
