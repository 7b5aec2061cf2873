"""The default method: spots vote for a short list, parts+geometry matches them, and the cascade scores the rest."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from itk_pgreg.cascade.scoring import Curve
from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.retrieval.comparison import Comparison, compare
from itk_pgreg.retrieval.correspondence import Bend, Shared, as_rows, grow
from itk_pgreg.retrieval.neighbours import Cells, InvertedFile
from itk_pgreg.retrieval.pattern import Pattern
from itk_pgreg.retrieval.ranking import Hit, merge
from itk_pgreg.retrieval.recipes import SpotRecipe
from itk_pgreg.retrieval.spots import Spots, at_spot_size, find_spots
from itk_pgreg.retrieval.votes import Votes
from itk_pgreg.transforms.warp import Warp, grid_shape

DIRECTIONS = 3
"""A query asks with each spot facing this many ways; the gallery keeps only the brightest."""
NEIGHBOURS = 10
MOST_COUNTED = 100
"""Only this many images, those with the most votes, have their votes checked against each other."""
MOST_VOTES = 400
RIVAL, FEWEST_COMPARED = 0.2, 3
"""Beyond the first few, an image is compared in full only if it has this share of the leader's support."""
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
    THRESHOLD: ClassVar[float] = 4.5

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

    @cached_property
    def _index(self) -> InvertedFile:
        return InvertedFile(self.spots.codes, self.cells, self.recipe.code_scale)

    def rank(self, query: Marked, count: int, shortlist: int, curve: Curve) -> list[Hit]:
        """The best `count` images, of which at most `shortlist` are compared in full."""
        votes, support = self._vote(query.spots)
        order = np.argsort(-support, kind="stable")
        rivals = np.count_nonzero(support >= RIVAL * support[order[0]])
        shortlist = min(shortlist, max(FEWEST_COMPARED, int(rivals)))
        compared = [self._compare(query, image, votes.get(image), curve) for image in order[:shortlist].tolist()]
        rest = order[shortlist:count]
        return merge(compared, rest, support[rest] / (1 + support[rest]))[:count]

    def _vote(self, spots: Spots) -> tuple[dict[int, Votes], np.ndarray]:
        """The votes for the likeliest images, and the support of every image."""
        asking = spots.facing_brightest(DIRECTIONS, self.recipe)
        found, cosines = self._index.search(asking.codes, NEIGHBOURS + 1)
        # A vote weighs what it has over the next neighbour (McCann and Lowe, 2012): a common spot says little.
        askers, places = np.nonzero(cosines[:, :-1])
        margins = (cosines[askers, places] - cosines[askers, -1]).astype(np.float32)
        found = found[askers, places]
        images = np.searchsorted(self.spot_starts, found, "right") - 1
        totals = np.bincount(images, margins, len(self.shapes))
        votes, support = {}, 1e-3 * totals  # the small share orders the images whose votes are not checked
        for image in np.argsort(-totals, kind="stable")[: min(MOST_COUNTED, np.count_nonzero(totals))].tolist():
            own = np.flatnonzero(images == image)
            own = own[np.argsort(-margins[own], kind="stable")[:MOST_VOTES]]
            votes[image] = Votes(asking[askers[own]], self.spots[found[own]], np.sqrt(margins[own] + np.float32(0.01)))
            support[image] += votes[image].support()
        return votes, support

    def _compare(self, query: Marked, image: int, votes: Votes | None, curve: Curve) -> Hit:
        """The score is the number of shared spots, times how well the skin around them correlates."""
        if votes is None:
            return Hit(image, 0.0)
        seeds = votes.seeds()
        here, there = votes.here[seeds], votes.there[seeds]
        start = Shared(here.points, there.points, np.zeros(len(seeds)), float(np.median(np.abs(here.frames))))
        shared = grow(query.spots, self.spots[slice(*self.spot_starts[image : image + 2])], start, self.recipe)
        if shared is None:
            return Hit(image, 0.0)
        pixels = np.frombuffer(
            zlib.decompress(self.pixels[slice(*self.pixel_starts[image : image + 2])].data), np.uint8
        )
        comparison = _compare_around(query.pattern, Pattern(pixels.reshape(self.shapes[image]), np.eye(3)), shared)
        return Hit(image, shared.evidence * max(0.0, 1 - float(curve(comparison.errors))), comparison)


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
