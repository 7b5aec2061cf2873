"""Generalised Procrustes analysis (Gower, 1975), on shapes ``(images, landmarks, D)``.

Every shape keeps a centroid size of 1 and is never mirrored, so distances are partial Procrustes distances.
"""

from dataclasses import dataclass

import numpy as np

from itk_pgreg.transforms.tps import Spline

THIN = 0.15
"""Landmarks that spread less than this across, for their length, cannot tell a mirror image from a bend."""


def centroid_sizes(shapes: np.ndarray) -> np.ndarray:
    return np.linalg.norm(shapes - shapes.mean(-2, keepdims=True), axis=(-2, -1))


def normalised(shapes: np.ndarray) -> np.ndarray:
    return (shapes - shapes.mean(-2, keepdims=True)) / centroid_sizes(shapes)[..., None, None]


def turns(shapes: np.ndarray, onto: np.ndarray) -> np.ndarray:
    """The rotations R for which each ``shape @ R`` is nearest to `onto`. Both are centred."""
    left, _, right = np.linalg.svd(shapes.mT @ onto)
    left[..., -1] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right


def distances(shapes: np.ndarray, other: np.ndarray) -> np.ndarray:
    """From each of the `normalised` shapes to one `other`."""
    return np.linalg.norm(shapes @ turns(shapes, other) - other, axis=(-2, -1))


def superimpose(shapes: np.ndarray, upright: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The aligned shapes and their mean of size 1, which is turned to lie as the shape `upright` does."""
    shapes = normalised(shapes)
    mean = shapes[0]
    for _ in range(1000):
        before, mean = mean, normalised((shapes @ turns(shapes, mean)).mean(0))
        if np.linalg.norm(mean - before) < 1e-12:
            break
    mean = mean @ turns(mean, upright - upright.mean(0))
    return shapes @ turns(shapes, mean), mean


def is_mirror_image(points: np.ndarray, reference: np.ndarray) -> bool:
    """Whether `points`, of which some may be NaN, are plainly those of `reference` turned over."""
    known = np.isfinite(points[:, 0])
    if known.sum() < points.shape[1] + 2 or not (centroid_sizes(points[known]) and centroid_sizes(reference[known])):
        return False
    own, other = normalised(points[known]), normalised(reference[known])
    spread = np.linalg.svdvals(other)
    return bool(spread[-1] > THIN * spread[0] and 2 * distances(own[:, ::-1], other) < distances(own, other))


def completed(shapes: np.ndarray, upright: np.ndarray) -> np.ndarray:
    """With each NaN point where a thin-plate spline from the mean shape puts it (Gunz et al., 2009).

    The mean is that of the points which are there, so that it needs no complete shape.
    """
    known, shapes, mean = np.isfinite(shapes[..., 0]), shapes.copy(), normalised(upright)
    if known.all():
        return shapes
    for _ in range(5):
        fitted = np.zeros_like(shapes)
        for shape, has, onto in zip(shapes, known, fitted):
            onto[has] = _laid_on(shape[has], mean[has])
        mean = normalised(fitted.sum(0) / known.sum(0)[:, None])
    for shape, has in zip(shapes, known):
        if not has.all():
            laid = _laid_on(mean, shape[has], has)  # or the spline would have to turn it, which few points cannot tell
            centre, size = laid.mean(0), centroid_sizes(laid)
            laid = (laid - centre) / size
            shape[~has] = Spline(laid[has], (shape[has] - centre) / size)(laid[~has]) * size + centre
    return shapes


def _laid_on(shape: np.ndarray, onto: np.ndarray, which: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Moved so that the points `which` have the centre, size and turn of `onto`."""
    centred = (shape - shape[which].mean(0)) * centroid_sizes(onto) / centroid_sizes(shape[which])
    return centred @ turns(centred[which], onto - onto.mean(0)) + onto.mean(0)


def tangent_coordinates(aligned: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """``(images, landmarks * D)``: the orthogonal projection on the plane that touches shape space at `mean`."""
    flat, pole = aligned.reshape(len(aligned), -1), mean.ravel()
    return flat - np.outer(flat @ pole, pole)


@dataclass(frozen=True)
class Components:
    """Principal components: `scores` ``(images, k)``, `modes` ``(k, landmarks, D)`` of length 1, and `variances`."""

    scores: np.ndarray
    modes: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, aligned: np.ndarray, mean: np.ndarray) -> Components:
        """All that have any variance. The largest entry of each mode is positive."""
        flat = tangent_coordinates(aligned, mean)
        flat -= flat.mean(0)
        _, singular, modes = np.linalg.svd(flat, full_matrices=False)
        modes = modes[singular > 1e-8 * np.sqrt(len(flat))]
        modes *= np.sign(modes[np.arange(len(modes)), np.abs(modes).argmax(1)])[:, None]
        return cls(flat @ modes.T, modes.reshape(-1, *mean.shape), singular[: len(modes)] ** 2 / (len(flat) - 1))

    @property
    def explained(self) -> np.ndarray:
        return self.variances / self.variances.sum()


def outliers(from_mean: np.ndarray) -> np.ndarray:
    """Tukey's upper fence on the distances from the mean."""
    low, high = np.percentile(from_mean, [25, 75])
    return from_mean > high + 1.5 * (high - low) + 1e-9
