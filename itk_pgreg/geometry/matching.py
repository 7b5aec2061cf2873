"""The exact minimum of equation 3.1, by dynamic programming in ``O(m K**3)``."""

from collections.abc import Callable, Sequence

import numpy as np

from itk_pgreg.compute.jit import kernel
from itk_pgreg.compute.simd import filled, least, load, store
from itk_pgreg.geometry.graph import Graphs
from itk_pgreg.parts.candidates import CANDIDATES, MISSING, Candidates

PAIRS = CANDIDATES * CANDIDATES
LOOSE_ARC = 4.0
"""The cost of an arc to a missing part: about that of an arc two deviations off."""


@kernel
def _arc_table(
    later: np.ndarray, earlier: np.ndarray, offset: np.ndarray, whitener: np.ndarray, alpha: float,
    scratch: np.ndarray, table: np.ndarray,
) -> None:  # fmt: skip
    """Equation 3.2, times `alpha`, for all pairs of candidates."""
    for n in range(PAIRS):
        table[n] = 0
    for row in range(len(offset)):
        for k in range(CANDIDATES):
            a = b = np.float32(0)
            for axis in range(len(offset)):
                a += whitener[row, axis] * (later[k, axis] - offset[axis])
                b += whitener[row, axis] * earlier[k, axis]
            scratch[k], scratch[CANDIDATES + k] = np.sqrt(alpha) * a, np.sqrt(alpha) * b
        for i in range(CANDIDATES):
            gap, at = scratch[i] - load(scratch, CANDIDATES, CANDIDATES), i * CANDIDATES
            store(table, at, CANDIDATES, load(table, at, CANDIDATES) + gap * gap)
    for k in range(CANDIDATES):
        table[MISSING * CANDIDATES + k] = table[k * CANDIDATES + MISSING] = alpha * np.float32(LOOSE_ARC)


@kernel
def _eliminate(costs: np.ndarray, first: np.ndarray, second: np.ndarray, base: np.ndarray) -> None:
    """Add to the parents' table the least that their child costs: a min-plus product. A row is one `Lanes`."""
    for i in range(CANDIDATES):
        best = filled(np.inf)
        for k in range(CANDIDATES):
            best = least(costs[k] + first[k * CANDIDATES + i] + load(second, k * CANDIDATES, CANDIDATES), best)
        store(base, i * CANDIDATES, CANDIDATES, load(base, i * CANDIDATES, CANDIDATES) + best)


@kernel
def _match(
    starts: np.ndarray, parts: np.ndarray, bases: np.ndarray, arcs: np.ndarray, offsets: np.ndarray,
    whiteners: np.ndarray, points: np.ndarray, costs: np.ndarray, alpha: float, tables: np.ndarray,
    choices: np.ndarray, totals: np.ndarray,
) -> None:  # fmt: skip
    scratch = tables[-1]
    for model in range(len(starts) - 1):
        start, count = starts[model], starts[model + 1] - starts[model]
        part, base, first = parts[start:], bases[start:], 2 * start - 3 * model
        for arc in range(2 * count - 3):
            later, earlier = points[part[arcs[first + arc, 0]]], points[part[arcs[first + arc, 1]]]
            _arc_table(later, earlier, offsets[first + arc], whiteners[first + arc], alpha, scratch, tables[arc])
        for node in range(count - 1, 1, -1):
            _eliminate(costs[part[node]], tables[2 * node - 3], tables[2 * node - 2], tables[base[node]])
        totals[model] = np.inf
        for i in range(CANDIDATES):
            for j in range(CANDIDATES):
                total = tables[0, i * CANDIDATES + j] + costs[part[1], i] + costs[part[0], j]
                if total < totals[model]:
                    totals[model], choices[start + 1], choices[start] = total, i, j
        for node in range(2, count):
            i, j = choices[start + arcs[first + base[node], 0]], choices[start + arcs[first + base[node], 1]]
            lowest = np.inf
            for k in range(CANDIDATES):
                row = k * CANDIDATES
                total = costs[part[node], k] + tables[2 * node - 3, row + i] + tables[2 * node - 2, row + j]
                if total < lowest:
                    lowest, choices[start + node] = total, k


def match(graphs: Graphs, points: np.ndarray, costs: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """Match every model to one image's candidates. Returns the candidate at each node, and each model's cost."""
    tables = np.empty((2 * np.diff(graphs.starts).max() - 2, PAIRS), np.float32)
    choices, totals = np.zeros(len(graphs.parts), np.int64), np.empty(len(graphs.starts) - 1, np.float32)
    _match(
        graphs.starts, graphs.parts, graphs.bases, graphs.arcs, graphs.offsets, graphs.whiteners, points, costs,
        np.float32(alpha), tables, choices, totals,
    )  # fmt: skip
    return choices, totals


def match_set(
    graphs: Graphs, candidates: Candidates, alpha: float, mapper: Callable = map
) -> tuple[np.ndarray, np.ndarray]:
    """`match` for every image: ``(images, nodes)`` and ``(images, models)``."""
    found = mapper(lambda points, costs: match(graphs, points, costs, alpha), candidates.points, candidates.costs)
    choices, totals = map(np.array, zip(*found))
    return choices, totals


def train(subsets: Sequence[np.ndarray], candidates: Candidates, alpha: float, mapper: Callable = map) -> Graphs:
    """Link each subset, match it, and re-estimate its arcs from the better half of the images (3.1.2)."""
    slack = 0.12 * float(candidates.radii.max())
    graphs = Graphs.link(subsets, candidates.sites, slack)
    choices, totals = match_set(graphs, candidates, alpha, mapper)
    better = np.repeat(totals <= np.median(totals, 0), np.diff(graphs.starts), 1)
    return graphs.re_estimated(candidates.chosen(choices, graphs.parts), 1.0 * (better & (choices != MISSING)), slack)
