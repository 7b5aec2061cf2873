"""Finding the candidates of patch parts: a coarse correlation, then the L1 fit on the survivors."""

import math
from functools import lru_cache

import numpy as np

from itk_pgreg.compute.jit import kernel
from itk_pgreg.compute.simd import LANES, filled, load, load_fours, most, store, total
from itk_pgreg.imaging.affine import side_of
from itk_pgreg.imaging.contrast import energy_of
from itk_pgreg.imaging.correlation import correlate, correlate_into, row_starts
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.parts.candidates import CANDIDATES, MISSING
from itk_pgreg.parts.patch import SCALES, PatchParts, PatchRecipe, part_poses

COMPONENTS = 48
WHITENING = 0.35
REACH = 0.17
"""How far from its usual place a part is sought, as a share of the frame's side."""
ABSENT = 4.0
"""The cost of leaving a part unmatched, in deviations of a true match's cost."""
CLIMB = 5


@kernel
def _search_tile(
    projected: np.ndarray, taps: np.ndarray, members: np.ndarray, templates: np.ndarray, starts: np.ndarray, width: int,
    around: np.ndarray, places: np.ndarray, poses: np.ndarray,
) -> None:  # fmt: skip
    """The highest local maxima of each member's scores over the tile's window, with the best pose at each."""
    size, turns = len(starts) * width, len(templates) // len(members)
    scores, best = np.empty((len(templates), size), np.float32), np.empty((4, size + CANDIDATES), np.float32)
    correlate_into(templates, projected, taps, starts, width, scores)
    own, near, other, top = best[0], best[1], best[2], best[3]
    for member in range(len(members)):
        part = members[member]
        for i in range(0, size, LANES):
            value = filled(-np.inf)
            for pose in range(turns):
                value = most(value, load(scores, (member * turns + pose) * size + i, size - i))
            store(own, i, size - i, value)
            store(near, i, size - i, value)
        for stride in around:  # a running maximum along each axis suppresses overlapping candidates
            for i in range(0, size, LANES):
                left, ahead = size - i, size - stride - i
                value = load(near, i, left)
                store(other, i, left, value)
                store(other, i, ahead, most(value, load(near, i + stride, ahead)))
            for i in range(0, size - stride, LANES):
                left = size - stride - i
                store(other, i + stride, left, most(load(other, i + stride, left), load(near, i, left)))
            near, other = other, near
        top[:MISSING] = -np.inf
        for i in range(size):
            if (own[i] > top[MISSING - 1]) & (own[i] == near[i]) and own[i] != 0:
                k = MISSING - 1
                while k > 0 and top[k - 1] < own[i]:
                    top[k], places[part, k] = top[k - 1], places[part, k - 1]
                    k -= 1
                top[k], places[part, k] = own[i], i
        for k in range(MISSING):
            at = places[part, k]
            places[part, k] = starts[at // width] + at % width
            for pose in range(turns):
                if scores[member * turns + pose, at] == top[k]:
                    poses[part, k] = pose


@kernel
def _fit(
    image: np.ndarray, place: int, offsets: np.ndarray, pose: int, counts: tuple[int, int], means: np.ndarray,
    weights: np.ndarray, first: int, values: np.ndarray,
) -> np.float32:  # fmt: skip
    """Equation 3.5 at one place and pose. `counts` are the patch's numbers, with their padding and without."""
    count, share = counts[0], np.float32(1 / counts[1])
    sums = squares = cost = filled(0)
    for i in range(0, count, LANES):
        store(values, i, LANES, load_fours(image, place, offsets, pose * offsets.shape[1] + i // 4))
        value = load(values, i, count - i)
        sums, squares = sums + value, squares + value * value
    centre = total(sums) * share
    scale = np.float32(1) / np.sqrt(max(total(squares) * share - centre * centre, np.float32(0)) + np.float32(0.01))
    for i in range(0, count, LANES):
        miss = (load(values, i, LANES) - centre) * scale - load(means, first + i, LANES)
        cost += load(weights, first + i, LANES) * most(miss, 0 - miss)
    return total(cost)


@kernel
def _climb(
    image: np.ndarray, offsets: np.ndarray, strides: np.ndarray, nearby: np.ndarray, counts: np.ndarray,
    means: np.ndarray, weights: np.ndarray, values: np.ndarray, places: np.ndarray, poses: np.ndarray,
    costs: np.ndarray,
) -> None:  # fmt: skip
    """Fit each candidate; the leading ones also try a step along each axis, then the nearest poses."""
    for part in range(len(places)):
        first, count = part * means.shape[1], (counts[part, 0], counts[part, 1])
        for k in range(MISSING):
            place, pose = places[part, k], poses[part, k]
            cost = _fit(image, place, offsets, pose, count, means, weights, first, values)
            if k < CLIMB:
                for stride in strides:
                    for trial in (place - stride, place + stride):
                        other = _fit(image, trial, offsets, pose, count, means, weights, first, values)
                        if other < cost:
                            cost, place = other, trial
                            break
                for trial in nearby[pose]:
                    other = _fit(image, place, offsets, trial, count, means, weights, first, values)
                    if other < cost:
                        cost, pose = other, trial
            places[part, k], poses[part, k], costs[part, k] = place, pose, cost


def _in_fours(array: np.ndarray, axes: int) -> np.ndarray:
    """With zeros after each of the last `axes`, up to a multiple of four."""
    return np.pad(array, [(0, 0)] * (array.ndim - axes) + [(0, -n % 4) for n in array.shape[-axes:]])


@lru_cache(16)
def _patch_offsets(recipe: PatchRecipe, strides: tuple[int, ...]) -> np.ndarray:
    """``(poses, lattice points)``, with the points padded to a multiple of four."""
    turned = np.rint(recipe.lattice @ part_poses(len(strides))[0].transpose(0, 2, 1)).astype(int)
    return _in_fours(turned @ strides, 1)


class Canvas:
    """A feature image, padded and with its channels last and in fours, so that a patch is a list of flat offsets."""

    def __init__(self, recipe: PatchRecipe, features: np.ndarray) -> None:
        self.recipe = recipe
        dimension, self.channels, depth = features.ndim - 1, len(features), len(features) + -len(features) % 4
        self.border = math.ceil(max(SCALES) * (recipe.radius + 1)) + 2
        self.shape = tuple(n + 2 * self.border for n in features.shape[1:])
        padded = np.zeros((*self.shape, depth), np.float32)
        inner = padded[(slice(self.border, -self.border),) * dimension]
        for channel, values in enumerate(features):  # one copy of all would move three numbers at a time
            inner[..., channel] = values
        self.pixels, self.strides = padded.ravel(), np.array(padded.strides[:-1]) // padded.itemsize
        self.offsets = _patch_offsets(recipe, tuple(self.strides.tolist()))

    def places(self, points: np.ndarray) -> np.ndarray:
        inner = np.clip(np.rint(points).astype(int), 0, np.array(self.shape) - 2 * self.border - 1)
        return (inner + self.border) @ self.strides

    def points(self, places: np.ndarray) -> np.ndarray:
        return np.stack(np.unravel_index(places // self.strides[-1], self.shape), -1) - self.border

    def patches(self, points: np.ndarray, poses: np.ndarray | int = 0) -> np.ndarray:
        """``(points, lattice points, channels)``."""
        places = self.places(points)[:, None] + self.offsets[poses, : len(self.recipe.lattice)]
        return self.pixels.reshape(-1, self.strides[-1]).take(places // self.strides[-1], 0)[..., : self.channels]


class PartFinder:
    """Searches views of one `shape`, from the source of the parts' recipe, for those parts."""

    def __init__(self, parts: PatchParts, shape: tuple[int, ...], reach: np.ndarray | float = REACH) -> None:
        """`reach` may differ from part to part."""
        self.parts, dimension, stride = parts, len(shape), parts.recipe.stride
        self.plain = parts.mean.shape[2] - parts.recipe.source.derived_channels(dimension)
        squares, poses = parts.squares()[:, : self.plain], part_poses(dimension)[0]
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
        basis = _whitened_directions(rows)
        self.filters = np.ascontiguousarray(np.moveaxis(basis.T.reshape(-1, *window.shape[1:], channels), -1, 1))
        templates = (rows @ basis).reshape(count, fields.shape[1], -1)
        self.means, self.weights = (_in_fours(array, 2).reshape(count, -1) for array in (parts.mean, parts.weight))
        widths = parts.mean.shape[2] + -parts.mean.shape[2] % 4, parts.mean.shape[2]
        self.counts = np.outer(parts.recipe.sample_count(parts.radii), widths)
        # Neighbouring parts share one search window, and so the loads from it.
        coarse, side = -(-np.array(shape) // stride), side_of(shape) / stride
        sites = np.clip(parts.sites / stride, 0, coarse - 1)
        tiles = np.unique(sites // (0.8 * REACH * side), axis=0, return_inverse=True)[1].ravel()
        self.tiles, spans = [], side * np.broadcast_to(reach, len(sites))[:, None]
        for tile in range(tiles.max() + 1):
            members = np.flatnonzero(tiles == tile)
            low = np.maximum((sites - spans)[members].min(0), 0).astype(int)
            high = np.minimum((sites + spans)[members].max(0) + 1, coarse).astype(int)
            rows = templates[members].reshape(-1, templates.shape[-1])
            around = np.array([math.prod((high - low)[axis + 1 :]) for axis in range(dimension)])
            self.tiles.append((members, rows, row_starts(low, high, coarse), int(high[-1] - low[-1]), around))

    def __call__(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Points ``(parts, CANDIDATES, D)``, costs and pose numbers, each part's best fit first."""
        parts, canvas, dimension = self.parts, Canvas(self.parts.recipe, features), features.ndim - 1
        points, poses = self._coarse(features[: self.plain])
        places, costs = canvas.places(points), np.zeros(poses.shape, np.float32)
        fours = (canvas.offsets[..., None] + np.arange(0, canvas.strides[-1], 4)).astype(np.int32)
        _climb(
            canvas.pixels, fours.reshape(len(fours), -1), canvas.strides, part_poses(dimension)[1], self.counts,
            self.means, self.weights, np.empty(self.means.shape[1], np.float32), places, poses, costs,
        )  # fmt: skip
        costs -= parts.usual[:, None]
        costs[:, MISSING] = np.inf
        order = np.argsort(costs, kind="stable")
        places, costs, poses = (np.take_along_axis(array, order, 1) for array in (places, costs, poses))
        costs[:, MISSING] = ABSENT
        return canvas.points(places).astype(np.float32), costs, poses

    def _coarse(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        stride = self.parts.recipe.stride
        small = features[(slice(None), *(slice(None, None, stride),) * (features.ndim - 1))]
        shape = small.shape[1:]
        projected = correlate(self.filters, small, [0] * len(shape), shape)
        power = energy_of(projected)
        projected *= 1 / np.sqrt(power + 0.3 * power.mean() + 1e-12)
        places, poses = np.zeros((2, len(self.parts.sites), CANDIDATES), int)
        for tile in self.tiles:
            _search_tile(projected.ravel(), np.arange(0, projected.size, power.size), *tile, places, poses)
        return stride * np.stack(np.unravel_index(places, shape), -1), poses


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
