"""A gallery searched against itself: what chance reaches in it, and the pairs that may show one animal."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from itk_pgreg.cascade.scoring import Curve
from itk_pgreg.compute.workers import Workers
from itk_pgreg.retrieval.by_spots import SpotGallery
from itk_pgreg.retrieval.calibration import Calibration, Chance
from itk_pgreg.retrieval.grouping import LIKELY, Link, join
from itk_pgreg.retrieval.pairs import Marked, score_pair
from itk_pgreg.retrieval.spots import find_spots

FEWEST_DECOYS, MOST_DECOYS, PER_DECOY = 12, 100, 3
"""There is a decoy for every few photographs that are looked up, within these limits."""
ROUNDS, ASKING_AGAIN = 4, 3
"""A group whose members met only each other looks beyond itself, through this many of them in each round."""


@dataclass(frozen=True)
class Search:
    """A gallery, and how it is searched. Each method is a job for one worker."""

    gallery: SpotGallery
    shortlist: int
    curve: Curve

    def decoy(self, image: int) -> float:
        """The best score of an image's mirror image among the others."""
        pattern = self.gallery[image].pattern
        pattern = replace(pattern, pixels=pattern.pixels[:, ::-1].copy())
        decoy, best = Marked(pattern, find_spots(pattern, self.gallery.recipe)), 0.0
        for other in (
            self.gallery.short_list(decoy.spots, self.shortlist, [image])[0] if len(decoy.spots.codes) > 2 else ()
        ):
            best = np.fmax(best, score_pair(decoy, self.gallery[other], self.gallery.recipe, self.curve, best)[0])
        return float(best)

    def rivals(self, asking: tuple[int, Sequence[int]]) -> list[int]:
        """The short list of an image, without those that are barred."""
        image, barred = asking
        return self.gallery.short_list(self.gallery[image].spots, self.shortlist, barred)[0]

    def score(self, asked: tuple[Link, float]) -> float:
        """That of a pair, or NaN if it is sure to be below the given one."""
        (first, second), least = asked
        return score_pair(self.gallery[first], self.gallery[second], self.gallery.recipe, self.curve, least)[0]


def decoy_count(queries: int, gallery: int) -> int:
    return min(max(queries // PER_DECOY, FEWEST_DECOYS), MOST_DECOYS, gallery) if gallery > 1 else 0


def measure_chance(search: Search, decoys: int, workers: Workers) -> Chance:
    images = np.linspace(0, len(search.gallery) - 1, decoys).astype(int).tolist()
    with workers.stage("chance", decoys):
        return Chance.of(list(workers.distribute(search.decoy, images)))


def score_pile(search: Search, workers: Workers) -> tuple[dict[Link, float], Calibration]:
    """The score of each pair that stands out from chance, and what a score means in this pile."""
    count = len(search.gallery)
    chance = measure_chance(search, decoy_count(count, count), workers)
    scores: dict[Link, float] = {}
    listed: dict[int, list[int]] = {}
    asking: dict[int, list[int]] = {image: [image] for image in range(count)}
    for _ in range(ROUNDS):
        with workers.stage("search", len(asking)):
            listed.update(zip(asking, workers.distribute(search.rivals, asking.items())))
        pairs = sorted(
            {(min(a, b), max(a, b)) for a in asking for b in listed[a] if (min(a, b), max(a, b)) not in scores}
        )
        with workers.stage("pairs", len(pairs)):
            scores.update(zip(pairs, workers.distribute(search.score, [(pair, chance.usual) for pair in pairs])))
        found = {pair: score for pair, score in scores.items() if score >= chance.usual}
        calibration = Calibration.of(chance, 2 * list(found.values()), count)
        least = calibration.score_at(LIKELY)
        groups = join(count, [pair for pair, score in found.items() if score >= least])
        if not (asking := _hemmed_in(groups, {image: listed[image] for image in asking})):
            break
    return found, calibration


def _hemmed_in(groups: Sequence[int], listed: dict[int, list[int]]) -> dict[int, list[int]]:
    """A few images of each group whose short lists held only that group, as after a burst, with the group."""
    members, inward = defaultdict(list), defaultdict(list)
    for image, group in enumerate(groups):
        members[group].append(image)
    for image, rivals in listed.items():
        if rivals and all(groups[rival] == groups[image] for rival in rivals):
            inward[groups[image]].append(image)
    return {
        image: members[group]
        for group, images in inward.items()
        for image in images[:: -(-len(images) // ASKING_AGAIN)]
    }
