"""From a landmark file, or a folder of them, to marks on the stored grids of known images."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks import fcsv, markups, pts, table, tps
from itk_pgreg.io.landmarks.frames import Frame, Placed, to_grid
from itk_pgreg.io.raster import Geometry
from itk_pgreg.io.scan import NameIndex, printable, visible_files
from itk_pgreg.io.text import naming
from itk_pgreg.landmarks.marks import ATLAS, Mark

_READERS: dict[str, Callable[[Path], Iterator[Placed]]] = {
    ".mrk.json": markups.read,
    ".json": markups.read,
    ".fcsv": fcsv.read,
    ".pts": pts.read,
    ".tps": tps.read,
    ".csv": table.read,
    ".tsv": table.read,
}


@dataclass(frozen=True)
class MarkFile:
    """What a landmark file holds.

    Attributes
    ----------
    marks : the points that a person placed.
    unknown : the image names in the file that match no image.
    transferred : the rows of a result's ``landmarks.csv`` whose source is ``transferred``.
    """

    marks: list[Mark]
    unknown: list[str]
    transferred: list[Mark]


def _suffix(path: Path) -> str:
    return next((suffix for suffix in _READERS if path.name.lower().endswith(suffix)), "")


def read_marks(path: Path, geometries: Mapping[str, Geometry], image: str | None = None) -> MarkFile:
    """Read a landmark file, or every one below a folder.

    A file that names no image belongs to `image`, or else to the image or id that its own name matches.
    Points are not checked against the edges of their image.
    """
    images, atlas = (
        NameIndex([name for name in geometries if name != ATLAS]),
        NameIndex([ATLAS] * (ATLAS in geometries)),
    )

    def find(wanted: str) -> str | None:
        return images.find(wanted) or atlas.find(wanted)

    def owner(file: Path) -> str:
        if image is not None:
            if (name := find(image)) is None:
                raise InputError(f"there is no image called {image}")
            return name
        bare = file.absolute().with_name(file.name[: -len(_suffix(file) or file.suffix) or None] or file.name)
        if (name := find(printable(bare.as_posix())) or find(printable(bare.name))) is None:
            raise InputError("it does not say which image it marks; name it after the image, or use mark --image")
        return name

    files = [file for file in visible_files(path) if _suffix(file)] if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path}: holds no landmark files ({', '.join(_READERS)})")
    found: dict[tuple[str, str], tuple[Mark, Placed, Path]] = {}
    unknown: dict[str, None] = {}
    for file in files:
        with naming(file):
            groups: dict[tuple[str | None, Frame], list[Placed]] = defaultdict(list)
            for placed in _READERS.get(_suffix(file), table.read)(file):
                groups[placed.image, placed.frame].append(placed)
            for (spelling, frame), points in groups.items():
                with naming(points[0].where):
                    name = owner(file) if spelling is None else find(spelling)
                    if name is None:
                        unknown[str(spelling)] = None
                        continue
                    with naming(name):
                        coordinates = np.array([(*placed.coordinates, math.nan)[:3] for placed in points])
                        indices = to_grid(geometries[name], coordinates, frame)
                for placed, point in zip(points, indices):
                    _add(found, Mark(name, placed.landmark, point, placed.curve), placed, file)
    if not found and not unknown:
        raise InputError(f"{path}: holds no points")
    return MarkFile(
        [mark for mark, placed, _ in found.values() if not placed.transferred],
        list(unknown),
        [mark for mark, placed, _ in found.values() if placed.transferred],
    )


def _add(found: dict[tuple[str, str], tuple[Mark, Placed, Path]], mark: Mark, placed: Placed, file: Path) -> None:
    """A point may be given twice only at the same place, or by hand as well as transferred: then the hand wins."""
    first, first_placed, first_file = found.setdefault((mark.image, mark.landmark), (mark, placed, file))
    if first is mark:
        return
    if first_placed.transferred != placed.transferred:
        if first_placed.transferred:
            found[mark.image, mark.landmark] = mark, placed, file
    elif not np.allclose(first.point, mark.point, rtol=0, atol=0.01, equal_nan=True):
        earlier = first_placed.where + f" of {first_file.name}" * (first_file != file)
        raise InputError(f"{placed.where}: landmark {mark.landmark} of {mark.image} is at another place in {earlier}")
