"""From a few sure matches to all the spots that two patterns share, by parts+geometry."""

from dataclasses import dataclass

import numpy as np

from itk_pgreg.geometry.graph import Graphs
from itk_pgreg.geometry.matching import match
from itk_pgreg.parts.candidates import CANDIDATES, MISSING
from itk_pgreg.retrieval.recipes import SpotRecipe
from itk_pgreg.retrieval.spots import Spots
from itk_pgreg.transforms.tps import coefficients, design_matrix

ROUNDS = 3
REACH = 14.0
"""How far the match may grow in a round, in spot scales."""
CHANCE, SPREAD = 0.5, 0.1
"""The cosine that an unrelated spot in about the right place often reaches, and a cosine's deviation."""
GEOMETRY = 0.3
"""The weight of the arcs against the parts: alpha in the thesis's equation 3.1."""
SLACK = 30.0
"""How loosely a bend follows its points, with lengths in spot scales."""


def as_rows(points: np.ndarray) -> np.ndarray:
    """Complex points as ``(..., 2)`` in NumPy's axis order."""
    return np.stack([points.imag, points.real], -1)


@dataclass(frozen=True)
class Bend:
    """A smooth map between complex points: a similarity, and a stiff thin-plate spline for what is left."""

    centre: complex
    unit: float
    turn: complex
    shift: complex
    sites: np.ndarray
    fitted: np.ndarray

    @classmethod
    def through(cls, source: np.ndarray, target: np.ndarray, unit: float) -> Bend:
        """`unit` is the size of a spot in the source. It needs two distinct points."""
        centre, shift = source.mean(), target.mean()
        sites = (source - centre).astype(complex) / unit
        turn = np.vdot(sites, target - shift) / np.vdot(sites, sites)
        # Distant, loose anchors hold the spline to the similarity where the points say nothing, as across a line.
        anchors = (np.abs(sites).max() + REACH) * np.array([2, 2j, -2, -2j])
        moves = np.r_[target - shift - turn * sites, np.zeros(4)]
        slack = SLACK * np.r_[np.ones(len(sites)), np.full(4, 100)]
        rows = as_rows(np.r_[sites, anchors])
        return cls(centre, unit, turn, shift, rows, coefficients(rows, as_rows(moves), slack))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        places = (points.ravel() - self.centre) / self.unit
        moves = design_matrix(as_rows(places).astype(float), self.sites) @ self.fitted @ np.array([1j, 1])
        return (self.shift + self.turn * places + moves).reshape(points.shape)


@dataclass(frozen=True)
class Shared:
    """Matched spots: their points in the query and in the other pattern, and the cosine of each pair.

    `unit` is their typical scale in the query.
    """

    here: np.ndarray
    there: np.ndarray
    cosines: np.ndarray
    unit: float


def grow(query: Spots, other: Spots, shared: Shared, recipe: SpotRecipe) -> Shared | None:
    """Match the spots near the `shared` ones, bend `other` to fit, and go on outward. None if that fails."""
    upright = query.descriptors(np.ones(1), recipe)
    for _ in range(ROUNDS):
        if len(shared.here) < 2:
            return None
        back = Bend.through(shared.there, shared.here, shared.unit * np.std(shared.there) / np.std(shared.here))
        moved, right, down = back(other.points + np.array([[0], [1], [1j]]))
        turns = ((right - moved) + (down - moved) / 1j) / 2  # the conformal part of the Jacobian
        gaps = np.abs(query.points[:, None] - shared.here).min(1) / shared.unit
        parts = np.flatnonzero(gaps < REACH)
        cosines = upright[parts] @ other.descriptors(1 / turns, recipe).T
        doubt = shared.unit * (1.5 + 0.3 * gaps[parts, None])
        costs = (CHANCE - cosines) / SPREAD + 0.5 * (np.abs(query.points[parts, None] - moved) / doubt) ** 2
        rows, columns = _choose(query.points[parts], moved, costs, shared.unit)
        here = query[parts[rows]]
        unit = float(np.median(np.abs(here.frames))) if len(rows) else shared.unit
        grown = len(rows) > len(shared.here)
        shared = Shared(here.points, other.points[columns], cosines[rows, columns], unit)
        if not grown:
            break
    return shared if len(shared.here) >= 3 else None


def _choose(sites: np.ndarray, points: np.ndarray, costs: np.ndarray, unit: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of `costs` that are matched by the best fit of one graph over the `sites`."""
    hopeful = np.flatnonzero(costs.min(1) < 0)
    if len(hopeful) < 2:
        return hopeful[:0], hopeful[:0]
    nearest = np.argsort(costs[hopeful], 1)[:, np.minimum(np.arange(CANDIDATES), len(points) - 1)]
    unary = np.take_along_axis(costs[hopeful], nearest, 1).astype(np.float32)
    unary[:, MISSING] = 0
    graph = Graphs.link([np.arange(len(hopeful))], as_rows(sites[hopeful]), 0.5 * unit)
    choices, _ = match(graph, as_rows(points[nearest]).astype(np.float32), unary, GEOMETRY)
    cost = unary[graph.parts, choices]
    order = np.argsort(cost, kind="stable")[: (cost < 0).sum()]
    rows, columns = hopeful[graph.parts[order]], nearest[graph.parts[order], choices[order]]
    once = np.unique(columns, return_index=True)[1]
    return rows[once], columns[once]
