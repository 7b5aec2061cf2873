"""Errors against annotations, by the protocol of the thesis's section 3.5.1."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
lazy from scipy.stats import ttest_ind

from itk_pgreg.imaging.contrast import energy_of
from itk_pgreg.imaging.filters import gradient
from itk_pgreg.model.fit import Fit
from itk_pgreg.transforms.mapping import Mapping
from itk_pgreg.transforms.tps import coefficients, design_matrix

PointMap = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Errors:
    """The error of each landmark in each image, ``(images, landmarks)``; NaN where it is not annotated.

    For label maps the `landmarks` are structures, and Dice is an `overlap`, of which more is better.
    """

    images: Sequence[str]
    landmarks: Sequence[str]
    values: np.ndarray
    overlap: bool = False

    @property
    def by_image(self) -> dict[str, float]:
        return dict(zip(self.images, mean_of_known(self.values, 1).tolist()))

    @property
    def by_landmark(self) -> dict[str, float]:
        return dict(zip(self.landmarks, mean_of_known(self.values, 0).tolist()))

    @property
    def summary(self) -> dict[str, float]:
        """Statistics over the images' mean errors. Nine in ten are no worse than ``p90``."""
        means = mean_of_known(self.values, 1)
        means = means[np.isfinite(means)] if np.isfinite(means).any() else means
        spread = means.std(ddof=1) / np.sqrt(len(means)) if len(means) > 1 else np.nan
        figures = means.mean(), spread, *np.percentile(means, [50, 10, 0] if self.overlap else [50, 90, 100])
        return dict(zip(("mean", "standard_error", "median", "p90", "worst"), map(float, figures)))

    def welch(self, other: Errors) -> tuple[float, float]:
        """Welch's t for the difference in mean error from `other`, and its two-tailed p."""
        test = ttest_ind(
            mean_of_known(self.values, 1), mean_of_known(other.values, 1), equal_var=False, nan_policy="omit"
        )
        return float(test.statistic), float(test.pvalue)


@dataclass(frozen=True)
class Evaluation:
    """How good a result is.

    Attributes
    ----------
    description_length : equation 3.3, as a share of the length without an atlas. Lower is better.
    sharpness : the atlas's mean slope over its contrast, ``before`` and ``after`` the dense stage.
    errors : with annotations, ``point_before`` and ``point_after``; with curves, ``curve_before`` and ``curve_after``;
        with label maps, ``dice``, ``surface_distance``, ``hausdorff_95`` and ``hausdorff``.
    unit : of the errors, ``mm`` if every annotated image is calibrated and otherwise ``pixels``.
    left_out : why each true label map that was not scored was not.
    voted : whether the result had no label maps, so that the vote of the true ones was scored.
    """

    description_length: float
    sharpness: dict[str, float]
    errors: dict[str, Errors]
    unit: str
    left_out: dict[str, str] = field(default_factory=dict)
    voted: bool = False


def mean_of_known(values: np.ndarray, axis: int) -> np.ndarray:
    count = np.isfinite(values).sum(axis)
    return np.nansum(values, axis) / np.where(count, count, np.nan)


def distance_to_curve(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """From each of `points` ``(n, D)`` to the closed polygon through `corners`."""
    sides, offsets = np.roll(corners, -1, 0) - corners, points[:, None] - corners
    along = np.clip((offsets * sides).sum(-1) / ((sides**2).sum(-1) + 1e-12), 0, 1)
    return np.linalg.norm(offsets - along[..., None] * sides, axis=-1).min(1)


def in_order_around(corners: np.ndarray) -> np.ndarray:
    """Plane points in order of their angle about their centre: corners are often listed row by row."""
    return corners[np.argsort(np.arctan2(*(corners - corners.mean(0)).T[-2:]))]


def _solved(source: np.ndarray, target: np.ndarray) -> PointMap:
    fitted = coefficients(source, target - source, 0.0)
    return lambda points: points + design_matrix(points, source) @ fitted


def stage_maps(fit: Fit) -> dict[str, tuple[PointMap, PointMap]]:
    """To the frame and back, at each stage. The start is inverted by a reversed spline and a correction."""
    spline, mapping = fit.matches.spline, Mapping(fit.warp)
    forward, reverse = _solved(spline.source, spline.target), _solved(spline.target, spline.source)

    def to_frame(points: np.ndarray) -> np.ndarray:
        guess = reverse(points)
        return 2 * guess - reverse(forward(guess))

    return {"before": (to_frame, forward), "after": (mapping.to_frame, mapping.to_image)}


def sharpness_of(mean: np.ndarray, region: np.ndarray) -> float:
    inside = region > 0.99
    return float(np.sqrt(energy_of(gradient(mean[None])[:, 0]))[0][inside].mean() / (mean[inside].std() + 1e-9))


def group_errors(
    maps: Sequence[tuple[PointMap, PointMap]],
    truth: np.ndarray,
    steps: np.ndarray,
    curves: list[list[int]],
    corners: bool,
) -> dict[str, np.ndarray]:
    """Send the `truth` ``(images, landmarks, D)`` to the frame, average it, bring the mean back and measure the misses.

    They are ``point`` and, if there are `curves` of landmark numbers, ``curve``; in units of each image's `steps`.
    With `corners`, the landmarks of a curve are in no order.
    """
    mean = mean_of_known(np.array([to_frame(points) for (to_frame, _), points in zip(maps, truth)]), 0)
    found, wanted = steps * np.array([to_image(mean) for _, to_image in maps]), steps * truth
    errors, misses = {"point": np.linalg.norm(found - wanted, axis=-1)}, np.full(found.shape[:2], np.nan)
    for k, members in itertools.product(range(len(truth)), curves):
        outline = in_order_around(wanted[k, members]) if corners else wanted[k, members]
        errors["curve"], misses[k, members] = misses, distance_to_curve(found[k, members], outline)
    return errors
