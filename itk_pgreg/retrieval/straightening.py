"""A body laid straight along its midline, as section 4 of the paper does before it compares two."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra
lazy from scipy.interpolate import CubicSpline

from itk_pgreg.errors import InputError
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.retrieval.pattern import Pattern
from itk_pgreg.retrieval.recipes import StripRecipe


def _depth(pattern: Pattern) -> np.ndarray:
    """How far each pixel lies inside the body."""
    return ndimage.distance_transform_edt(np.pad(pattern.pixels > 0, 1))[1:-1, 1:-1]


def find_midline(pattern: Pattern, recipe: StripRecipe) -> np.ndarray:
    """Points ``(n, 2)`` along the middle of the trunk. A crop without a backdrop is taken to be straight."""
    if pattern.pixels.all():
        axis = np.tile((np.array(pattern.pixels.shape) - 1) / 2, (2, 1))
        axis[:, np.argmax(pattern.pixels.shape)] *= (0, 2)
        return axis
    depth = _depth(pattern)
    trunk = depth >= recipe.trunk * depth.max()
    pixels = np.argwhere(trunk)
    number = np.full(np.add(depth.shape, 2), -1)
    number[1:-1, 1:-1][trunk] = range(len(pixels))
    steps = np.array([(0, 1), (1, -1), (1, 0), (1, 1)])
    neighbours = number[tuple(np.moveaxis(pixels[:, None] + steps + 1, -1, 0))]
    first, step = np.nonzero(neighbours >= 0)
    links, lengths = (first, neighbours[first, step]), np.linalg.norm(steps, axis=1)[step]
    plain = sparse.csr_matrix((lengths, links), (len(pixels),) * 2)
    ends = [int(depth[trunk].argmax())]
    for _ in range(2):  # the point furthest from any point is one end
        ends.append(int(np.nan_to_num(dijkstra(plain, False, ends[-1]), posinf=-1).argmax()))
    central = sparse.csr_matrix((lengths / depth[trunk][first] ** 2, links), plain.shape)
    before, path = dijkstra(central, False, ends[1], return_predecessors=True)[1], [ends[2]]
    while path[-1] != ends[1]:
        path.append(before[path[-1]])
    # A few points, from a path smoothed over the body's own width: its wiggles come from the limbs.
    margin = int(2 * depth.max())
    line = np.pad(pixels[path].astype(float), [(margin, margin), (0, 0)], "reflect", reflect_type="odd")
    line = ndimage.gaussian_filter1d(line, 0.6 * depth.max(), 0)[margin : margin + len(path)]
    return line[np.linspace(0, len(path) - 1, 9).astype(int)]


def straighten(pattern: Pattern, recipe: StripRecipe, midline: np.ndarray | None = None) -> np.ndarray:
    """The pixels of a strip whose middle column follows `midline`, points ``(n, 2)`` of the pattern in order."""
    points = find_midline(pattern, recipe) if midline is None else midline
    gaps = np.linalg.norm(np.diff(points, axis=0), axis=1)
    if not gaps.sum() > 4:
        raise InputError("its midline has no length; give two or more points along the body")
    curve = CubicSpline(np.r_[0, gaps[gaps > 0].cumsum()], points[np.r_[True, gaps > 0]], bc_type="natural")
    places = np.linspace(0, gaps.sum(), recipe.shape[0])
    centres, tangents = curve(places).T, curve(places, 1).T
    normals = np.array([-tangents[1], tangents[0]]) / np.linalg.norm(tangents, axis=0)
    half_width = np.quantile(sample(_depth(pattern)[None], centres), recipe.width_quantile)
    if midline is not None and pattern.pixels.all():
        half_width = min(half_width, gaps.sum() / (2 * recipe.slimmest))
    field = centres[..., None] + normals[..., None] * np.linspace(-half_width, half_width, recipe.shape[1])
    grey, inside = pattern.view(field, gaps.sum() / recipe.shape[0])
    if not (inside > 0.9).any():
        raise InputError("its midline lies off the body")
    return np.where(inside > 0.9, np.clip(255 * grey / np.maximum(inside, 0.9), 1, 255), 0).astype(np.uint8)
