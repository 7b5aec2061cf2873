"""Finding the candidates of patch parts: a coarse matrix product, then the L1 fit on the survivors."""

import math

import numpy as np
from numba import uint32
from numpy.lib.stride_tricks import sliding_window_view

from itk_pgreg.core.affine import side_of
from itk_pgreg.core.jit import kernel
from itk_pgreg.core.records import CANDIDATES, MISSING
from itk_pgreg.core.sampling import sample
from itk_pgreg.parts.patch import RADIUS, SCALES, STRIDE, PatchParts, lattice, part_poses, sample_count

COMPONENTS = 48
WHITENING = 0.35
REACH = 0.17
"""How far from its usual place a part is sought, as a share of the frame's side."""
ABSENT = 4.0
"""The cost of leaving a part unmatched, in deviations of a true match's cost."""
CLIMB = 5


@kernel
def _peaks(scores: np.ndarray, best: np.ndarray, around: np.ndarray, places: np.ndarray, poses: np.ndarray) -> None:
    """The highest local maxima of each part's `scores` ``(parts, poses, window)``, with the best pose at each."""
    size, top = scores.shape[2], best[2]
    for part in range(len(scores)):
        own, near, other = best[0], best[1], best[3]
        for i in range(size):
            own[i] = scores[part, 0, i]
        for pose in range(1, scores.shape[1]):
            for i in range(size):
                own[i] = max(own[i], scores[part, pose, i])
        for i in range(size):
            near[i] = own[i]
        for stride in around:  # a running maximum along each axis suppresses overlapping candidates
            for i in range(size):
                other[i] = near[i]
            for i in range(size - stride):
                other[i] = max(other[i], near[uint32(i + stride)])
            for i in range(size - stride):
                other[uint32(i + stride)] = max(other[uint32(i + stride)], near[i])
            near, other = other, near
        top[:MISSING] = -np.inf
        for i in range(size):
            if own[i] == near[i] and own[i] > top[MISSING - 1] and own[i] != 0:
                k = MISSING - 1
                while k > 0 and top[k - 1] < own[i]:
                    top[k], places[part, k] = top[k - 1], places[part, k - 1]
                    k -= 1
                top[k], places[part, k] = own[i], i
        for k in range(MISSING):
            for pose in range(scores.shape[1]):
                if scores[part, pose, places[part, k]] == top[k]:
                    poses[part, k] = pose


@kernel
def _fit(
    image: np.ndarray, place: int, offsets: np.ndarray, count: int, mean: np.ndarray, weight: np.ndarray,
    values: np.ndarray,
) -> np.float32:  # fmt: skip
    """Equation 3.5 at one place and pose."""
    total = power = cost = np.float32(0)
    for i in range(count):
        value = image[uint32(place + offsets[i])]
        values[i] = value
        total += value
        power += value * value
    centre = total / np.float32(count)
    scale = np.float32(1) / np.sqrt(max(power / np.float32(count) - centre * centre, np.float32(0)) + np.float32(0.01))
    for i in range(count):
        cost += weight[i] * abs((values[i] - centre) * scale - mean[i])
    return cost


@kernel
def _climb(
    image: np.ndarray, offsets: np.ndarray, strides: np.ndarray, nearby: np.ndarray, counts: np.ndarray,
    means: np.ndarray, weights: np.ndarray, values: np.ndarray, places: np.ndarray, poses: np.ndarray,
    costs: np.ndarray,
) -> None:  # fmt: skip
    """Fit each candidate; the leading ones also try a step along each axis, then the nearest poses."""
    for part in range(len(places)):
        mean, weight, count = means[part], weights[part], counts[part]
        for k in range(MISSING):
            place, pose = places[part, k], poses[part, k]
            cost = _fit(image, place, offsets[pose], count, mean, weight, values)
            if k < CLIMB:
                for stride in strides:
                    for trial in (place - stride, place + stride):
                        other = _fit(image, trial, offsets[pose], count, mean, weight, values)
                        if other < cost:
                            cost, place = other, trial
                            break
                for trial in nearby[pose]:
                    other = _fit(image, place, offsets[trial], count, mean, weight, values)
                    if other < cost:
                        cost, pose = other, trial
            places[part, k], poses[part, k], costs[part, k] = place, pose, cost


class Canvas:
    """A feature image, padded and with its channels last, so that a patch is a list of flat offsets."""

    def __init__(self, features: np.ndarray) -> None:
        dimension, channels = features.ndim - 1, len(features)
        self.border = math.ceil(max(SCALES) * (RADIUS[dimension] + 1)) + 2
        padded = np.pad(np.moveaxis(features, 0, -1), [(self.border, self.border)] * dimension + [(0, 0)])
        self.pixels, self.shape = np.ascontiguousarray(padded).ravel(), padded.shape[:-1]
        self.strides = channels * np.array([math.prod(self.shape[axis + 1 :]) for axis in range(dimension)])
        turned = np.rint(lattice(dimension) @ part_poses(dimension)[0].transpose(0, 2, 1)).astype(int)
        self.offsets = (
            ((turned @ self.strides)[..., None] + np.arange(channels)).reshape(len(turned), -1).astype(np.int32)
        )

    def places(self, points: np.ndarray) -> np.ndarray:
        inner = np.clip(np.rint(points).astype(int), 0, np.array(self.shape) - 2 * self.border - 1)
        return (inner + self.border) @ self.strides

    def points(self, places: np.ndarray) -> np.ndarray:
        return np.stack(np.unravel_index(places // self.strides[-1], self.shape), -1) - self.border

    def patches(self, points: np.ndarray, poses: np.ndarray | int = 0) -> np.ndarray:
        """``(points, lattice points, channels)``."""
        values = self.pixels[self.places(points)[:, None] + self.offsets[poses]]
        return values.reshape(len(points), -1, self.strides[-1])


class PartFinder:
    """Searches images from `describe_for_patches`, of one `shape`, for a set of parts."""

    def __init__(self, parts: PatchParts, shape: tuple[int, ...], reach: np.ndarray | float = REACH) -> None:
        """`reach` may differ from part to part."""
        self.parts, dimension = parts, len(shape)
        squares, poses = parts.squares()[:, :-dimension], part_poses(dimension)[0]  # the slopes wait for the fine fit
        count, channels, self.half = len(squares), squares.shape[1], squares.shape[-1] // 2 - 1
        window = np.indices((2 * self.half + 1,) * dimension) - self.half
        fields = np.stack(
            [np.tensordot(np.linalg.inv(pose), window, 1) for pose in poses[: len(poses) // len(SCALES)]], 1
        )
        turned = sample(squares.reshape(-1, *squares.shape[2:]), fields + self.half + 1)
        rows = np.moveaxis(turned.reshape(count, channels, fields.shape[1], -1), 1, -1).reshape(
            count * fields.shape[1], -1
        )
        rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9
        self.basis = _whitened_directions(rows)
        templates = (rows @ self.basis).reshape(count, fields.shape[1], -1)
        # Neighbouring parts share one search window, and so one matrix product.
        coarse, side = -(-np.array(shape) // STRIDE), side_of(shape) / STRIDE
        sites = np.clip(parts.sites / STRIDE, 0, coarse - 1)
        tiles = np.unique(sites // (0.8 * REACH * side), axis=0, return_inverse=True)[1].ravel()
        self.tiles, spans = [], side * np.broadcast_to(reach, len(sites))[:, None]
        for tile in range(tiles.max() + 1):
            members = np.flatnonzero(tiles == tile)
            low = np.maximum((sites - spans)[members].min(0), 0).astype(int)
            high = np.minimum((sites + spans)[members].max(0) + 1, coarse).astype(int)
            self.tiles.append((members, low, high, templates[members].reshape(-1, templates.shape[-1])))

    def __call__(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Points ``(parts, CANDIDATES, D)``, costs and pose numbers, each part's best fit first."""
        parts, canvas, dimension = self.parts, Canvas(features), features.ndim - 1
        points, poses = self._coarse(features[:-dimension])
        places, costs = canvas.places(points), np.zeros(poses.shape, np.float32)
        mean, weight = (array.reshape(len(array), -1) for array in (parts.mean, parts.weight))
        counts, nearby = sample_count(parts.radii, dimension) * len(features), part_poses(dimension)[1]
        values = np.empty(mean.shape[1], np.float32)
        _climb(
            canvas.pixels, canvas.offsets, canvas.strides, nearby, counts, mean, weight, values, places, poses, costs
        )
        costs -= parts.usual[:, None]
        costs[:, MISSING] = np.inf
        order = np.argsort(costs, kind="stable")
        places, costs, poses = (np.take_along_axis(array, order, 1) for array in (places, costs, poses))
        costs[:, MISSING] = ABSENT
        return canvas.points(places).astype(np.float32), costs, poses

    def _coarse(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        dimension = features.ndim - 1
        small = np.moveaxis(features, 0, -1)[(slice(None, None, STRIDE),) * dimension]
        padded = np.ascontiguousarray(np.pad(small, [(self.half, self.half)] * dimension + [(0, 0)]))
        windows = sliding_window_view(padded, (*(2 * self.half + 1,) * dimension, len(features)))
        projected = (windows.reshape(-1, len(self.basis)) @ self.basis).reshape(*small.shape[:-1], -1)
        power = np.einsum("...k,...k->...", projected, projected)
        projected /= np.sqrt(power + 0.3 * power.mean() + 1e-12)[..., None]
        points = np.zeros((len(self.parts.sites), CANDIDATES, dimension), int)
        poses = np.zeros(points.shape[:2], int)
        for members, low, high, templates in self.tiles:
            window, shape = projected[tuple(map(slice, low, high))].reshape(-1, projected.shape[-1]), high - low
            scores = (templates @ window.T).reshape(len(members), -1, len(window))
            places, turns = np.zeros((2, len(members), CANDIDATES), int)
            around = np.array([math.prod(shape[axis + 1 :]) for axis in range(dimension)])
            _peaks(scores, np.empty((4, len(window) + CANDIDATES), np.float32), around, places, turns)
            points[members], poses[members] = STRIDE * (np.stack(np.unravel_index(places, shape), -1) + low), turns
        return points, poses


def _whitened_directions(rows: np.ndarray) -> np.ndarray:
    """The rows' first principal components, by subspace iteration, with the commonest played down.

    Plain edges make up the first few, and would otherwise fill the candidates with places along one edge.
    """
    basis = np.random.default_rng(0).standard_normal((rows.shape[1], min(COMPONENTS, *rows.shape)), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    scores = rows @ basis
    variances, axes = np.linalg.eigh(scores.T @ scores)
    return basis @ (axes * (variances / (variances[-1] + 1e-12) + 1e-3) ** -WHITENING).astype(np.float32)
