"""Choosing a model from voted parts (thesis, 4.1.2), which also decides how many parts it has."""

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.parts.candidates import Correspondences
from itk_pgreg.selection.utility import Utility

BATCH = 8


def _apart(matches: Correspondences, parts: np.ndarray, chosen: list[int]) -> np.ndarray:
    """Those of `parts` that overlap none of `chosen`: their discs barely meet."""
    gaps = np.linalg.norm(matches.sites[parts, None] - matches.sites[chosen], axis=-1)
    return parts[(gaps > 0.8 * (matches.radii[parts, None] + matches.radii[chosen])).all(1)]


def _spread_out(matches: Correspondences, ranked: np.ndarray) -> list[int]:
    chosen: list[int] = []
    while len(ranked):
        chosen.append(int(ranked[0]))
        ranked = _apart(matches, ranked[1:], chosen[-1:])
    return chosen


def select_greedy(matches: Correspondences, utility: Utility, workers: Workers, most: int | None = None) -> np.ndarray:
    """The reliable parts that do not overlap, then each further one that shortens the description.

    The thesis's two thresholds on ``Q`` are set for each data set; here they are its median and lower decile.
    """
    reliability = matches.confidence.mean(0)
    ranked = np.argsort(-reliability, kind="stable")
    chosen = _spread_out(matches, ranked[: len(ranked) // 2 + 1])[:most]
    chosen += [int(part) for part in ranked if part not in chosen][: max(0, 2 - len(chosen))]
    waiting = np.array(_spread_out(matches, _apart(matches, ranked[: int(0.9 * len(ranked))], chosen)), int)

    def length(parts: list[int]) -> float:
        return utility(np.array(parts), matches.points[:, parts], matches.confidence[:, parts] ** 4)

    # Parts that are apart barely interact, so a batch is judged against the same model.
    for batch in np.split(waiting, range(BATCH, len(waiting), BATCH)):
        now, *trials = workers.map(length, [chosen] + [[*chosen, part] for part in batch])
        chosen += [int(batch[k]) for k in np.argsort(trials) if trials[k] < now]
    return np.array(chosen[:most])
