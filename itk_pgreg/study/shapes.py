"""The shape analysis of a result's landmarks."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from itk_pgreg.analysis import procrustes
from itk_pgreg.analysis.sliding import slid
from itk_pgreg.errors import InputError
from itk_pgreg.study.intake import some
from itk_pgreg.study.marked import Marked
from itk_pgreg.study.specimens import Specimen, specimens, unfitted
from itk_pgreg.study.wide_table import usual_unit

SLIDING, LEAVING = ("bending", "distance", "none"), ("doubtful", "incomplete", "outliers")
MOST_LANDMARKS = 2000
MOST_ESTIMATED = 1 / 3
"""The share of a specimen's landmarks that may be estimated."""


@dataclass(frozen=True)
class Shapes:
    """Specimens in their Procrustes fit. Points have x first, and lie as the atlas does.

    Attributes
    ----------
    numbers : of the `landmarks`, among all of the result's.
    curves : places in `landmarks`.
    upright : the `landmarks` on the atlas, in its pixels.
    placed : the `landmarks` on each specimen, after estimating and sliding.
    aligned, mean : ``(images, landmarks, D)`` and ``(landmarks, D)``, each of centroid size 1.
    sizes : the centroid size of each before any sliding, in its own unit.
    """

    specimens: list[Specimen]
    landmarks: list[str]
    numbers: list[int]
    curves: list[list[int]]
    slide: str
    upright: np.ndarray
    placed: np.ndarray
    aligned: np.ndarray
    mean: np.ndarray
    sizes: np.ndarray
    left_out: dict[str, str]

    @property
    def images(self) -> list[str]:
        return [each.row.image for each in self.specimens]

    @cached_property
    def components(self) -> procrustes.Components:
        return procrustes.Components.of(self.aligned, self.mean)

    @cached_property
    def from_mean(self) -> np.ndarray:
        return np.linalg.norm(self.aligned - self.mean, axis=(1, 2))

    @cached_property
    def outliers(self) -> np.ndarray:
        return procrustes.outliers(self.from_mean)

    @cached_property
    def unit(self) -> str:
        """Of most sizes."""
        return usual_unit(each.unit for each in self.specimens)

    def with_status(self, specimen: Specimen, statuses: Collection[str]) -> list[str]:
        return [name for name, k in zip(self.landmarks, self.numbers) if specimen.statuses[k] in statuses]


def fit_shapes(
    marked: Marked,
    scales: Mapping[str, float],
    curves: Sequence[Sequence[Any]],
    omit: Collection[Any],
    slide: str,
    leave_out: Collection[str],
) -> Shapes:
    """Choose the specimens, estimate what they lack, slide, and superimpose."""
    assert marked.points
    if wrong := [each for each in leave_out if each not in LEAVING]:
        raise InputError(f"what can be left out is {', '.join(LEAVING)}, not {wrong[0]!r}")
    if slide not in SLIDING:
        raise InputError(f"slide must be one of {', '.join(SLIDING)}, not {slide!r}")
    names, dimension = marked.points.names, len(marked.model.frame)
    omitted = set(_numbers_of(omit, names))
    numbers = [k for k in range(len(names)) if k not in omitted]
    if not dimension < len(numbers) <= MOST_LANDMARKS:
        raise InputError(f"shape needs {dimension + 1} to {MOST_LANDMARKS:,} landmarks, and there are {len(numbers)}")
    outlines = _curves(marked.points.curves, [_numbers_of(curve, names) for curve in curves], numbers, names)
    slide, landmarks = slide if outlines else "none", [names[k] for k in numbers]
    upright, left_out, kept = marked.points.points[numbers, ::-1].astype(float), unfitted(marked), []
    for specimen in specimens(marked, scales):
        if reason := _obstacle(specimen, numbers, names, leave_out):
            left_out[specimen.row.image] = reason
        else:
            kept.append(specimen)

    def fitted(chosen: list[Specimen]) -> Shapes:
        if len(chosen) < 3:
            common = "".join(f"; {count} left out: {why}" for why, count in Counter(left_out.values()).most_common(2))
            raise InputError(f"shape needs three or more images, and {len(chosen)} can be used{common}")
        points = np.array([each.points[numbers] for each in chosen], float)
        if nowhere := [name for name, known in zip(landmarks, np.isfinite(points[..., 0]).any(0)) if not known]:
            raise InputError(f"no usable image has {some(nowhere)}; leave that out with --omit")
        points = procrustes.completed(points, upright)
        placed = points if slide == "none" else slid(points, outlines, slide)
        aligned, mean = procrustes.superimpose(placed, upright)
        reasons = {row.image: left_out[row.image] for row in marked.rows if row.image in left_out}
        sizes = procrustes.centroid_sizes(points)
        return Shapes(chosen, landmarks, numbers, outlines, slide, upright, placed, aligned, mean, sizes, reasons)

    shapes = fitted(kept)
    if "outliers" in leave_out and shapes.outliers.any():
        for k in np.flatnonzero(shapes.outliers):
            left_out[kept[k].row.image] = f"an outlier, {shapes.from_mean[k]:.3g} from the mean shape"
        shapes = fitted([each for each, far in zip(kept, shapes.outliers) if not far])
    if not len(shapes.components.variances):
        raise InputError("every image has the same shape")
    return shapes


def _numbers_of(wanted: Collection[Any], names: Sequence[str]) -> list[int]:
    numbers = {name.casefold(): k for k, name in enumerate(names)} | {name: k for k, name in enumerate(names)}
    if unknown := [str(name) for name in wanted if not {str(name), str(name).casefold()} & numbers.keys()]:
        raise InputError(f"there is no landmark called {unknown[0]}; the landmarks are {', '.join(names[:40])}")
    return [numbers[name if name in numbers else name.casefold()] for name in map(str, wanted)]


def _curves(own: Sequence[str], given: list[list[int]], numbers: list[int], names: Sequence[str]) -> list[list[int]]:
    """Those `given`, or else the result's `own`, as places in `numbers`. Two points have nothing between to slide."""
    if any(len(curve) < 3 for curve in given):
        raise InputError("a curve needs three or more landmarks: its ends stay, and those between them slide")
    curves = given or [[k for k in numbers if own[k] == name] for name in dict.fromkeys(filter(None, own))]
    places = {number: place for place, number in enumerate(numbers)}
    curves = [kept for curve in curves if len(kept := [k for k in curve if k in places]) > 2]
    uses = Counter(k for curve in curves for k in curve)
    if twice := [names[k] for curve in curves for k in curve[1:-1] if uses[k] > 1]:
        raise InputError(f"{twice[0]} cannot slide, as it is on two curves or twice on one; end the curves there")
    return [[places[k] for k in curve] for curve in curves]


def _obstacle(specimen: Specimen, numbers: list[int], names: Sequence[str], leave_out: Collection[str]) -> str:
    points, statuses = specimen.points[numbers], [specimen.statuses[k] for k in numbers]
    known = np.isfinite(points[:, 0])
    if "failed" in statuses:
        return f"failed: {specimen.row.reason}"
    if lacking := [names[k] for k, has in zip(numbers, known) if not has]:
        if len(lacking) > MOST_ESTIMATED * len(numbers) or known.sum() <= points.shape[1]:
            return f"lacks too many landmarks to estimate them: {some(lacking)}"
        if "incomplete" in leave_out:
            return f"lacks {some(lacking)}"
    if "doubtful" in leave_out and "doubtful" in statuses:
        return f"doubtful: {some([names[k] for k, status in zip(numbers, statuses) if status == 'doubtful'])}"
    return "" if np.ptp(points[known], axis=0).any() else "all its landmarks lie in one place"
