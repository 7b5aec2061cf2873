"""Errors against annotations, by the protocol of the thesis's section 3.5.1."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from itk_pgreg.api import batch
from itk_pgreg.api.atlas import Atlas, load
from itk_pgreg.api.marking import Landmarks, by_image, common_unit, load_marks
from itk_pgreg.core.errors import InputError
from itk_pgreg.core.features import energy_of
from itk_pgreg.core.filters import gradient
from itk_pgreg.core.records import ATLAS
from itk_pgreg.core.workers import Workers
from itk_pgreg.labelling.model import Fit
from itk_pgreg.transforms.mapping import Mapping
from itk_pgreg.transforms.tps import coefficients, design_matrix

PointMap = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Errors:
    """The error of each landmark in each image, ``(images, landmarks)``; NaN where it is not annotated."""

    images: Sequence[str]
    landmarks: Sequence[str]
    values: np.ndarray

    @property
    def by_image(self) -> dict[str, float]:
        return dict(zip(self.images, _mean(self.values, 1).tolist()))

    @property
    def by_landmark(self) -> dict[str, float]:
        return dict(zip(self.landmarks, _mean(self.values, 0).tolist()))

    @property
    def summary(self) -> dict[str, float]:
        """Statistics over the images' mean errors."""
        means = _mean(self.values, 1)
        means = means[np.isfinite(means)]
        figures = means.mean(), means.std(ddof=1) / np.sqrt(len(means)), *np.percentile(means, [50, 90, 100])
        return dict(zip(("mean", "standard_error", "median", "p90", "worst"), map(float, figures)))

    def welch(self, other: "Errors") -> tuple[float, float]:
        """Welch's t for the difference in mean error from `other`, and its two-tailed p."""
        from scipy.stats import ttest_ind

        test = ttest_ind(_mean(self.values, 1), _mean(other.values, 1), equal_var=False, nan_policy="omit")
        return float(test.statistic), float(test.pvalue)


@dataclass(frozen=True)
class Evaluation:
    """How good a result is.

    Attributes
    ----------
    description_length : equation 3.3, as a share of the length without an atlas. Lower is better.
    sharpness : the atlas's mean slope over its contrast, ``before`` and ``after`` the dense stage.
    errors : with annotations, ``point_before`` and ``point_after``; with curves, ``curve_before`` and ``curve_after``.
    unit : of the errors, ``mm`` if every annotated image is calibrated and otherwise ``pixels``.
    """

    description_length: float
    sharpness: dict[str, float]
    errors: dict[str, Errors]
    unit: str


def _mean(values: np.ndarray, axis: int) -> np.ndarray:
    count = np.isfinite(values).sum(axis)
    return np.nansum(values, axis) / np.where(count, count, np.nan)


def distance_to_curve(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """From each of `points` ``(n, D)`` to the closed polygon through `corners`."""
    sides, offsets = np.roll(corners, -1, 0) - corners, points[:, None] - corners
    along = np.clip((offsets * sides).sum(-1) / ((sides**2).sum(-1) + 1e-12), 0, 1)
    return np.linalg.norm(offsets - along[..., None] * sides, axis=-1).min(1)


def _around(corners: np.ndarray) -> np.ndarray:
    """Plane points in order of their angle about their centre: corners are often listed row by row."""
    return corners[np.argsort(np.arctan2(*(corners - corners.mean(0)).T[-2:]))]


def _solved(source: np.ndarray, target: np.ndarray) -> PointMap:
    fitted = coefficients(source, target - source, 0.0)
    return lambda points: points + design_matrix(points, source) @ fitted


def _maps(fit: Fit) -> dict[str, tuple[PointMap, PointMap]]:
    """To the frame and back, at each stage. The start is inverted by a reversed spline and a correction."""
    spline, mapping = fit.sparse.spline, Mapping(fit.warp)
    forward, reverse = _solved(spline.source, spline.target), _solved(spline.target, spline.source)

    def to_frame(points: np.ndarray) -> np.ndarray:
        guess = reverse(points)
        return 2 * guess - reverse(forward(guess))

    return {"before": (to_frame, forward), "after": (mapping.to_frame, mapping.to_image)}


def _sharpness(mean: np.ndarray, region: np.ndarray) -> float:
    inside = region > 0.99
    return float(np.sqrt(energy_of(gradient(mean[None])[:, 0]))[0][inside].mean() / (mean[inside].std() + 1e-9))


def evaluate(
    result: Atlas | str | os.PathLike,
    landmarks: Landmarks | None = None,
    *,
    scale: batch.Scale = None,
    curve_size: int | None = None,
) -> Evaluation:
    """Send each image's annotations to the atlas, average them, bring the mean back, and measure the misses.

    Parameters
    ----------
    scale : mm per pixel, for images that the result has no calibration for, or in place of it.
    curve_size : every so many landmarks in turn are the corners of one closed curve, such as a vertebra.
        Without it, curves come from the file.
    """
    atlas = result if isinstance(result, Atlas) else load(result)
    model, step = atlas.model, atlas.model.coarse.template.level.step
    means = {"before": atlas.means.before, "after": atlas.means.after[(slice(None, None, step),) * len(model.frame)]}
    sharpness = {stage: _sharpness(mean, model.region) for stage, mean in means.items()}
    length = float(np.mean([row.description_length for row in atlas.fitted] or np.nan))
    if landmarks is None:
        return Evaluation(length, sharpness, {}, "pixels")

    marks = [
        m for m in load_marks(landmarks, atlas.geometries).marks if m.image != ATLAS and np.isfinite(m.point).all()
    ]
    curve_of = {mark.landmark: mark.curve for mark in marks}
    truth, names, scales = by_image(marks, list(curve_of)), list(curve_of), batch.scales_of(scale, atlas.names)
    if len(truth) < 2:
        raise InputError("evaluation needs annotations on at least two of the result's images")
    if curve_size and (curve_size < 2 or len(names) % curve_size):
        raise InputError(f"the {len(names)} landmarks do not divide into curves of {curve_size}")
    curves: dict[Any, list[int]] = defaultdict(list)
    for k, curve in enumerate(curve_of.values()):
        if curve_size or curve:
            curves[k // curve_size if curve_size else curve].append(k)
    geometries = [atlas.geometries[n].scaled(scales[n]) if n in scales else atlas.geometries[n] for n in truth]
    unit, errors = common_unit(geometries), {}
    steps = np.array([g.spacing_mm if unit == "mm" else np.ones(len(g.shape)) for g in geometries])[:, None]
    with Workers() as workers:
        stages = workers.map(lambda image: _maps(atlas.fit(image)), truth)
    for stage in ("before", "after"):
        maps = [own[stage] for own in stages]
        mean = _mean(np.array([to_frame(points) for (to_frame, _), points in zip(maps, truth.values())]), 0)
        found, wanted = steps * np.array([to_image(mean) for _, to_image in maps]), steps * np.array([*truth.values()])
        errors[f"point_{stage}"] = Errors(list(truth), names, np.linalg.norm(found - wanted, axis=-1))
        if curves:
            misses = np.full(found.shape[:2], np.nan)
            for k, members in ((k, members) for k in range(len(truth)) for members in curves.values()):
                corners = _around(wanted[k, members]) if curve_size else wanted[k, members]
                misses[k, members] = distance_to_curve(found[k, members], corners)
            errors[f"curve_{stage}"] = Errors(list(truth), names, misses)
    return Evaluation(length, sharpness, errors, unit)
