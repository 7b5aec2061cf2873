"""The default method: spots vote for a short list, parts+geometry matches them, and the cascade scores the rest."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from itk_pgreg.cascade.scoring import Curve
from itk_pgreg.errors import InputError
from itk_pgreg.retrieval.neighbours import Cells, InvertedFile
from itk_pgreg.retrieval.pairs import DIRECTIONS, Marked, score_pair
from itk_pgreg.retrieval.pattern import Pattern
from itk_pgreg.retrieval.ranking import Hit, merge
from itk_pgreg.retrieval.recipes import SpotRecipe
from itk_pgreg.retrieval.spots import Spots, at_spot_size, find_spots
from itk_pgreg.retrieval.votes import Votes

NEIGHBOURS = 10
MOST_COUNTED = 100
"""Only this many images, those with the most votes, have their votes checked against each other."""
MOST_VOTES = 400
RIVAL, FEWEST_COMPARED = 0.2, 3
"""Beyond the first few, an image is compared in full only if it has this share of the leader's support."""


@dataclass(frozen=True)
class SpotGallery:
    """The spots and the compressed pixels of all images, end to end; image ``k`` begins at ``starts[k]``."""

    spots: Spots
    spot_starts: np.ndarray
    pixels: np.ndarray
    pixel_starts: np.ndarray
    shapes: np.ndarray
    cells: Cells
    recipe: SpotRecipe = SpotRecipe()

    SHORTLIST: ClassVar[int] = 12
    CURVE: ClassVar[Curve] = Curve(0.6, 4.0)

    @staticmethod
    def describe(pattern: Pattern, midline: np.ndarray | None, recipe: SpotRecipe) -> Marked:
        """Spots are matched wherever they lie, so a midline is of no use here."""
        pattern = at_spot_size(pattern, recipe)
        spots = find_spots(pattern, recipe)
        if len(spots.points) < 3:
            raise InputError("blank: it has fewer than three spots")
        return Marked(pattern, spots)

    @classmethod
    def build(cls, added: Sequence[Marked], recipe: SpotRecipe, earlier: SpotGallery | None = None) -> SpotGallery:
        """The `added` images were described by `recipe`, as were those of an `earlier` gallery."""
        packed = [np.frombuffer(zlib.compress(item.pattern.pixels.tobytes(), 1), np.uint8) for item in added]
        lists = [item.spots for item in added]
        counts = np.array([(len(spots.points), len(pixels)) for spots, pixels in zip(lists, packed)])
        shapes = np.array([item.pattern.pixels.shape for item in added])
        if earlier:
            lists, packed, shapes = [earlier.spots, *lists], [earlier.pixels, *packed], np.r_[earlier.shapes, shapes]
            counts = np.r_[np.diff([earlier.spot_starts, earlier.pixel_starts]).T, counts]
        spots = Spots(*map(np.concatenate, zip(*((one.points, one.frames, one.codes) for one in lists))))
        spot_starts, pixel_starts = np.r_[[[0, 0]], counts].cumsum(0).T
        cells = earlier.cells.extended(spots.codes) if earlier else Cells.learn(spots.codes)
        return cls(spots, spot_starts, np.concatenate(packed), pixel_starts, shapes, cells, recipe)

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, image: int) -> Marked:
        packed = self.pixels[slice(*self.pixel_starts[image : image + 2])]
        pixels = np.frombuffer(zlib.decompress(packed.data), np.uint8).reshape(self.shapes[image])
        return Marked(Pattern(pixels, np.eye(3)), self.spots[slice(*self.spot_starts[image : image + 2])])

    def is_image(self, query: Marked, image: int) -> bool:
        return np.array_equal(query.pattern.pixels, self[image].pattern.pixels)

    def rank(self, query: Marked, count: int, shortlist: int, curve: Curve, barred: Sequence[int] = ()) -> list[Hit]:
        """The best `count` images but for the `barred`, of which at most `shortlist` are compared in full."""
        listed, rest = self.short_list(query.spots, shortlist, barred)
        compared = [Hit(image, *score_pair(query, self[image], self.recipe, curve)) for image in listed]
        return merge(compared, rest[:count])[:count]

    def short_list(self, spots: Spots, most: int, barred: Sequence[int] = ()) -> tuple[list[int], np.ndarray]:
        """The images that are worth comparing in full, and the others that are not `barred`, likeliest first."""
        allowed = np.ones(len(self), bool)
        allowed[list(barred)] = False
        support = self._support(spots, allowed)
        order = np.argsort(-support, kind="stable")
        order = order[allowed[order]]
        length = min(most, max(FEWEST_COMPARED, int(np.count_nonzero(support >= RIVAL * support.max()))))
        return order[:length].tolist(), order[length:]

    @cached_property
    def _index(self) -> InvertedFile:
        owners = np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.spot_starts))
        return InvertedFile(self.spots.codes, owners, self.cells, self.recipe.code_scale)

    def _support(self, spots: Spots, allowed: np.ndarray) -> np.ndarray:
        """How well the votes for each image agree."""
        asking = spots.facing_brightest(DIRECTIONS, self.recipe)
        found, cosines = self._index.search(asking.codes, NEIGHBOURS + 1, allowed)
        # A vote weighs what it has over the next neighbour (McCann and Lowe, 2012): a common spot says little.
        askers, places = np.nonzero(cosines[:, :-1])
        margins = (cosines[askers, places] - cosines[askers, -1]).astype(np.float32)
        found = found[askers, places]
        images = self._index.owners[found]
        totals = np.bincount(images, margins, len(self))
        support = 1e-3 * totals  # the small share orders the images whose votes are not checked
        for image in np.argsort(-totals, kind="stable")[: min(MOST_COUNTED, np.count_nonzero(totals))].tolist():
            own = np.flatnonzero(images == image)
            own = own[np.argsort(-margins[own], kind="stable")[:MOST_VOTES]]
            weights = np.sqrt(margins[own] + np.float32(0.01))
            support[image] += Votes(asking[askers[own]], self.spots[found[own]], weights).support()
        return support
