"""What may come with the photographs of animals: masks, midlines and known identities."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.io.grids import mask_weights
from itk_pgreg.io.images.reading import SUFFIXES
from itk_pgreg.io.landmarks.headings import IMAGE_HEADINGS, UNSAFE
from itk_pgreg.io.scan import NameIndex, printable
from itk_pgreg.io.text import Layout, naming, read_table
from itk_pgreg.retrieval.answers import Spare
from itk_pgreg.retrieval.pattern import Pattern
from itk_pgreg.retrieval.recipes import WorkingSize
from itk_pgreg.study.sources import Source, sources_of

_MIDLINES = Layout(
    {"image": IMAGE_HEADINGS}, {"x": ("x",), "y": ("y",)}, lambda columns: len(columns) == 3, "image,x,y", UNSAFE
)
_IDENTITIES = Layout(
    {"image": IMAGE_HEADINGS, "individual": ("individual", "identity", "animal", "id")},
    {},
    lambda columns: len(columns) == 2,
    "image,individual",
)


@dataclass(frozen=True)
class Photograph:
    """An input with its mask and its midline ``(n, 2)`` of ``(x, y)`` pixels, if it has them."""

    source: Source
    mask: Source | None
    midline: np.ndarray | None

    def read(self, size: WorkingSize) -> tuple[Pattern, np.ndarray | None]:
        """The body, and its midline in the same pixels. An `InputError` gives the cause but not the name."""
        picture, raster = self.source.open(trim=False)
        if len(picture.shape) != 2:
            raise InputError("it is a volume, and only photographs can be matched")
        body = None
        if self.mask:
            with naming(what := f"its mask {self.mask.name}"):
                mask = self.mask.read()
            body = mask_weights(mask, picture, raster.geometry, what, "the photograph") > 0.5
        pattern = Pattern.cut_out(picture, size, body)
        if self.midline is None:
            return pattern, None
        return pattern, affine.apply(np.linalg.inv(pattern.to_stored), self.midline[:, ::-1])


class Guides:
    """The masks and midlines of one job, which may serve both its gallery and its queries."""

    def __init__(self, masks: Any = None, midlines: Any = None) -> None:
        found = [] if masks is None else [mask for mask in sources_of(masks) if _may_be_image(mask)]
        self._masks, self._lines = (
            {mask.name: mask for mask in found},
            {} if midlines is None else _read_midlines(midlines),
        )
        if masks is not None and not self._masks:
            raise InputError(f"no masks were found in {_spelt(masks)}")
        self._used: dict[str, set[str | None]] = {"mask": set(), "midline": set()}

    def photographs(self, images: Any) -> list[Photograph]:
        """Give each input the mask and the midline that bear its name."""
        sources = sources_of(images)
        if not sources:
            raise InputError(f"no images were found in {_spelt(images)}")
        mask_of, line_of, found = _finder(self._masks), _finder(self._lines), []
        for source in sources:
            mask, line = mask_of(*names_of(source)), line_of(*names_of(source))
            self._used["mask"].add(mask)
            self._used["midline"].add(line)
            found.append(Photograph(source, self._masks.get(mask or ""), self._lines.get(line or "")))
        return found

    def spare(self, gallery: Sequence[str]) -> tuple[Spare, ...]:
        """Those that name no photograph seen so far, and none of the `gallery`, which may have been saved with them."""
        spare = []
        for role, names in ("mask", self._masks), ("midline", self._lines):
            used = self._used[role] | _named(names, gallery if names else ())
            spare += [Spare(name, role) for name in names if name not in used]
        return tuple(spare)


def names_of(source: Source) -> list[str]:
    """An input's whole path, if it has one, and then its name."""
    return [*(printable(file.as_posix()) for file in source.files[:1]), source.name]


def _named(keys: Iterable[str], images: Sequence[str]) -> set[str | None]:
    find, found = _finder(keys), set()
    for image in images:
        with suppress(InputError):  # a bare name may fit several keys, where its whole path fitted one
            found.add(find(image))
    return found


def _may_be_image(source: Source) -> bool:
    return not source.files or source.name.lower().endswith(SUFFIXES) or not PurePosixPath(source.name).suffix


def _spelt(images: Any) -> str:
    paths = images if isinstance(images, list | tuple) else [images]
    return ", ".join(str(path) for path in paths if isinstance(path, str | os.PathLike)) or "the list"


def _finder(keys: Iterable[str]) -> Callable[..., str | None]:
    """Finds the key for an image by the names that it goes by. The suffix need not be the same."""
    index = NameIndex(list(keys))

    def find(*names: str) -> str | None:
        for name in names:
            if key := index.find(name) or index.find(name.removesuffix(PurePosixPath(name).suffix)):
                return key
        return None

    return find


def _read_midlines(midlines: Any) -> dict[str, np.ndarray]:
    """A table ``image,x,y`` with each image's points in order, or a mapping from names to points."""
    with naming("the midlines" if isinstance(midlines, Mapping) else midlines):
        if not isinstance(midlines, Mapping):
            rows, midlines = read_table(Path(midlines), _MIDLINES), defaultdict(list)
            for row in rows:
                midlines[row.text["image"]].append((row.numbers["x"], row.numbers["y"]))
        lines = {}
        for name, points in midlines.items():
            with suppress(ValueError, TypeError):
                lines[name] = np.array(points, float)
            line = lines.get(name, np.empty(0))
            if line.shape[1:] != (2,) or len(line) < 2 or not np.isfinite(line).all():
                raise InputError(f"{name} needs two or more points, each with an x and a y")
    return lines


def read_identities(identities: str | os.PathLike | Mapping[str, Any]) -> dict[str, str]:
    """A table ``image,individual``, or the same as a mapping. An image with a blank individual is unknown."""
    if isinstance(identities, Mapping):
        return {str(name): str(individual) for name, individual in identities.items()}
    known: dict[str, str] = {}
    with naming(identities):
        for row in read_table(Path(identities), _IDENTITIES):
            image, individual = row.text["image"], row.text["individual"]
            if individual and known.setdefault(image, individual) != individual:
                raise InputError(f"line {row.line}: {image} is both {known[image]} and {individual}")
    return known


def individuals_of(identities: Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    """The individual of each of `names` that has one."""
    find = _finder(identities)
    return {name: identities[key] for name in names if (key := find(name))}
