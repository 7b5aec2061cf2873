"""The score of two patterns. It depends on those two alone, and not on which of them is the query."""

from dataclasses import dataclass, replace

import numpy as np

from itk_pgreg.cascade.scoring import Curve
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.retrieval.comparison import Comparison, compare
from itk_pgreg.retrieval.correspondence import Bend, Shared, as_rows, grow
from itk_pgreg.retrieval.pattern import Pattern
from itk_pgreg.retrieval.recipes import SpotRecipe
from itk_pgreg.retrieval.spots import Spots
from itk_pgreg.retrieval.votes import Votes
from itk_pgreg.transforms.warp import Warp, grid_shape

DIRECTIONS = 3
"""A pattern asks with each spot facing this many ways, and answers with the brightest alone."""
NEIGHBOURS, MOST_VOTES = 5, 200
UNLIKE = 0.3
"""A cosine this low is worth no vote."""
LOOK_ALIKE = 4
"""A match counts for what it has over its spot's fourth best anywhere on the other animal."""
CLEAR = 0.25
"""What a clear match has over that."""
SPOT_PIXELS = 1.6
"""The scale of a typical shared spot on the grid where the cascade runs."""
SURROUND = 7.0
"""The cascade compares the skin within this many spot scales of a shared spot."""
RINGS, ITERATIONS = 4, 2


@dataclass(frozen=True)
class Marked:
    """A pattern and its spots."""

    pattern: Pattern
    spots: Spots


def score_pair(
    query: Marked, other: Marked, recipe: SpotRecipe, curve: Curve, least: float = 0.0
) -> tuple[float, Comparison | None]:
    """The number of clear matches among their spots, times how well the skin around those correlates.

    It is NaN for a pair that is not aligned because it cannot reach `least`.
    """
    # Growing and aligning are not symmetric, so the pixels decide which of the two leads.
    leader, led = sorted((query, other), key=_precedence)
    shared = _shared_spots(leader.spots, led.spots, recipe)
    if shared is None:
        return 0.0, None
    matched = leader.spots[np.abs(shared.here[:, None] - leader.spots.points).argmin(1)]
    look_alikes = np.sort(_cosines(matched, led.spots, recipe), 1)[:, -LOOK_ALIKE:][:, 0]
    clear = float(np.maximum(shared.cosines - look_alikes, 0).sum() / CLEAR)
    if clear < least:
        return np.nan, None
    comparison = _compare_around(leader.pattern, led.pattern, shared)
    if leader is not query:
        comparison = replace(comparison, query=comparison.candidate, candidate=comparison.query)
    return clear * max(0.0, 1 - float(curve(comparison.errors))), comparison


def _precedence(marked: Marked) -> tuple[int, tuple[int, ...], bytes]:
    pixels = marked.pattern.pixels
    return int(np.count_nonzero(pixels)), pixels.shape, pixels.tobytes()


def _shared_spots(leader: Spots, led: Spots, recipe: SpotRecipe) -> Shared | None:
    votes = _votes(leader.facing_brightest(DIRECTIONS, recipe), led, recipe)
    seeds = votes.seeds()
    here, there = votes.here[seeds], votes.there[seeds]
    start = Shared(here.points, there.points, np.zeros(len(seeds)), float(np.median(np.abs(here.frames))))
    return grow(leader, led, start, recipe)


def _cosines(asking: Spots, other: Spots, recipe: SpotRecipe) -> np.ndarray:
    return asking.codes.astype(np.float32) @ other.codes.T.astype(np.float32) / np.float32(recipe.code_scale**2)


def _votes(asking: Spots, other: Spots, recipe: SpotRecipe) -> Votes:
    """The nearest spots, each weighed by what it has over the next after them."""
    cosines = _cosines(asking, other, recipe)
    count = min(NEIGHBOURS, len(other.points) - 1)
    nearest = np.argpartition(-cosines, count, 1)[:, : count + 1]
    cosines = np.take_along_axis(cosines, nearest, 1)
    margins = (cosines[:, :-1] - cosines[:, -1:]) * np.maximum(cosines[:, :-1] - np.float32(UNLIKE), 0)
    best = np.unravel_index(np.argsort(-margins, None, kind="stable")[:MOST_VOTES], margins.shape)
    return Votes(asking[best[0]], other[nearest[best]], np.sqrt(margins[best] + np.float32(0.01)))


def _compare_around(query: Pattern, other: Pattern, shared: Shared) -> Comparison:
    """Bend `other` onto the query around their shared spots, and run the cascade there."""
    sites, step = as_rows(shared.here), shared.unit / SPOT_PIXELS
    low, high = sites.min(0) - SURROUND * shared.unit, sites.max(0) + SURROUND * shared.unit
    shape, spacing = ((high - low) / step + 1).astype(int).tolist(), 6.0
    nodes = affine.grid_field(affine.matrix(step * spacing * np.eye(2), low), grid_shape(shape, spacing))
    points = nodes[1] + 1j * nodes[0]
    bend = Bend.through(shared.here, shared.there, shared.unit)
    bent = np.moveaxis(as_rows(bend(points)), -1, 0)
    nearness = np.clip(SURROUND - np.abs(points[..., None] - shared.here).min(-1) / shared.unit, 0, 2) / 2
    here = query.view(Warp.from_positions(nodes, spacing, np.eye(3)).field(shape), step)
    there = other.view(Warp.from_positions(bent, spacing, np.eye(3)).field(shape), abs(bend.turn) / SPOT_PIXELS)
    weights = sample(nearness[None], affine.grid_field(affine.scaling(1 / spacing, 2), shape))[0] * here[1] * there[1]
    return compare(here, there, weights, RINGS, ITERATIONS)
