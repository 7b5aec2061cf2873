"""Parts+geometry models: graphs in which each part has two parents."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from itk_pgreg.compute.jit import kernel

SLACK = 0.25
PRIOR = 2.0
WIDEN = 2.0
"""The better half of the matches understates how much an arc varies."""


@kernel
def _link(distances: np.ndarray, order: np.ndarray, arcs: np.ndarray, bases: np.ndarray) -> None:
    """Grow the graph from the closest pair, each time joining the nearest part to both ends of an arc."""
    count = len(order)
    best, nearest, linked = np.full(count, np.inf), np.zeros(count, np.int64), np.zeros(count, np.bool_)
    first, second = 0, 1
    for i in range(count):
        for j in range(i):
            if distances[i, j] < distances[first, second]:
                first, second = j, i
    order[0], order[1], arcs[0, 0], arcs[0, 1] = first, second, 1, 0
    linked[first] = linked[second] = True
    for node in range(2, count):
        pick = -1
        for part in range(count):
            if not linked[part]:
                for arc in range(max(2 * node - 5, 0), 2 * node - 3):
                    length = distances[part, order[arcs[arc, 0]]] + distances[part, order[arcs[arc, 1]]]
                    if length < best[part]:
                        best[part], nearest[part] = length, arc
                if pick < 0 or best[part] < best[pick]:
                    pick = part
        order[node], bases[node], linked[pick] = pick, nearest[pick], True
        for end in range(2):
            arcs[2 * node - 3 + end, 0], arcs[2 * node - 3 + end, 1] = node, arcs[nearest[pick], end]


@dataclass(frozen=True)
class Graphs:
    """One or more models, stored end to end so that one kernel call matches them all.

    A model of ``m`` nodes has ``2m - 3`` arcs. Arc 0 joins nodes 1 and 0. Arcs ``2n - 3`` and ``2n - 2``
    join node ``n`` to the two ends of the earlier arc ``bases[n]``, which is what keeps the matching exact.

    Attributes
    ----------
    starts : ``(models + 1,)``, where each model's nodes begin.
    parts : ``(nodes,)``, the part at each node.
    bases : ``(nodes,)``, an arc number within the model.
    arcs : ``(arcs, 2)``, the later and the earlier node, numbered within the model.
    offsets, whiteners : ``(arcs, D)`` and ``(arcs, D, D)``: ``d`` of equation 3.2, and ``W`` with ``W' W = S^-1``.
    """

    starts: np.ndarray
    parts: np.ndarray
    bases: np.ndarray
    arcs: np.ndarray
    offsets: np.ndarray
    whiteners: np.ndarray

    @classmethod
    def link(cls, subsets: Sequence[np.ndarray], sites: np.ndarray, least: float) -> Graphs:
        """A model for each subset of two or more parts. An arc may vary by a quarter of its length, plus `least`."""
        parts, bases, arcs = [], [], []
        for subset in subsets:
            order, base, arc = *np.zeros((2, len(subset)), np.int64), np.zeros((2 * len(subset) - 3, 2), np.int64)
            _link(np.linalg.norm(sites[subset, None] - sites[subset], axis=-1), order, arc, base)
            parts.append(subset[order])
            bases.append(base)
            arcs.append(arc)
        ends = np.concatenate([part[arc] for part, arc in zip(parts, arcs)])
        offsets = sites[ends[:, 0]] - sites[ends[:, 1]]
        whiteners = np.eye(sites.shape[1]) / (SLACK * np.linalg.norm(offsets, axis=1) + least)[:, None, None]
        starts = np.cumsum([0, *map(len, subsets)])
        nodes, joined = np.concatenate(parts), np.concatenate(arcs)
        return cls(
            starts, nodes, np.concatenate(bases), joined, offsets.astype(np.float32), whiteners.astype(np.float32)
        )

    @property
    def ends(self) -> np.ndarray:
        """``(arcs, 2)``: the nodes of each arc, numbered across all models."""
        return self.arcs + np.repeat(self.starts[:-1], 2 * np.diff(self.starts) - 3)[:, None]

    def re_estimated(self, points: np.ndarray, weights: np.ndarray, least: float) -> Graphs:
        """Fit the arcs to matches `points` ``(images, nodes, D)``, each counting by `weights` ``(images, nodes)``.

        The present arcs count as a couple of images, so that a small set cannot make them rigid.
        """
        later, earlier = self.ends.T
        spans, weight = points[:, later] - points[:, earlier], np.minimum(weights[:, later], weights[:, earlier])
        total = weight.sum(0)[:, None] + PRIOR
        mean = (np.einsum("ia,iad->ad", weight, spans) + 0.1 * self.offsets) / (total - PRIOR + 0.1)
        spans -= mean
        scatter = (spans * weight[..., None]).transpose(1, 2, 0) @ spans.transpose(1, 0, 2)
        eye = np.eye(points.shape[2])
        prior = (0.4 * SLACK * np.linalg.norm(mean, axis=1))[:, None, None] ** 2 * eye
        covariance = (WIDEN * scatter + PRIOR * prior) / total[..., None] + least**2 * eye
        whiteners = np.linalg.inv(np.linalg.cholesky(covariance))
        return replace(self, offsets=mean.astype(np.float32), whiteners=whiteners.astype(np.float32))
