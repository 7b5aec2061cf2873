"""The unsupervised start: parts from a reference, a selector, and one or more models."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.errors import InputError
from itk_pgreg.features.defaults import first_source
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.contrast import energy_of
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.parts.candidates import Candidates, Correspondences
from itk_pgreg.parts.learning import agreed_region, find_patches, grid_sites
from itk_pgreg.parts.patch import PatchParts, PatchRecipe
from itk_pgreg.parts.search import Canvas
from itk_pgreg.pose.group import PosedSet
from itk_pgreg.pose.search import view_posed
from itk_pgreg.selection import genetic, voting
from itk_pgreg.selection.greedy import select_greedy
from itk_pgreg.selection.multimodel import best_patterns
from itk_pgreg.selection.utility import JUDGES, Utility
from itk_pgreg.settings import Settings
from itk_pgreg.starts.spline import Start, firmness, in_frame_of
lazy from itk_pgreg.parts import sift

PARTS = 340
UTILITY_SIDE = {2: 80, 3: 20}
MODELS_PER_REFERENCE = 4


class PartSearch:
    """The views of a posed set, and the candidates of parts in them."""

    def __init__(self, posed: PosedSet, mask: Picture | None, rng: np.random.Generator, workers: Workers) -> None:
        self.posed, self.mask, self.rng, self.workers = posed, mask, rng, workers
        self.recipe, self.broad = PatchRecipe.usual(len(posed.frame)), first_source(len(posed.frame))
        self.step, self.numbers = self.recipe.step, range(len(posed.pictures))

    @cached_property
    def images(self) -> list[np.ndarray]:
        return self.workers.map(lambda k: self.posed.features(self.recipe.source, k, self.step), self.numbers)

    @cached_property
    def region(self) -> np.ndarray:
        """Where parts may lie, at every pixel of the frame: the user's mask, or where typical images agree."""
        posed, coarse = self.posed, affine.side_of(self.posed.frame) / 48
        if self.mask:
            return view_posed(self.mask, posed.poses[posed.typical[0]], posed.frame, 1)[0][0] > 0.5
        typical = posed.typical[: max(2, min(24, len(posed.typical) // 2))]
        region = agreed_region(np.mean([posed.features(self.broad, k, coarse) for k in typical], 0), 2.0)
        # The tip of a limb moves too much to show in that mean, so the reference's structure nearby counts too.
        own = smooth(energy_of(posed.features(self.broad, posed.typical[0], coarse)), 1.5)[0]
        region = (smooth(region[None], 3.0)[0] > 0.06) & (own >= 0.3 * np.percentile(own, 90))
        fields = (affine.grid_field(posed.poses[k] @ affine.scaling(coarse, own.ndim), own.shape) for k in typical)
        region &= np.mean([posed.pictures[k].clear_of_edge(field) for k, field in zip(typical, fields)], 0) > 0.3
        return sample(region[None], affine.grid_field(affine.scaling(1 / coarse, region.ndim), posed.frame))[0] > 0.5

    @cached_property
    def _keypoints(self) -> list[list]:
        def of(image: int) -> list:
            return [sift.keypoints(*self.posed.view(image, step)) for step in sift.STEPS]

        return list(map(list, zip(*self.workers.map(of, self.numbers))))

    def utility(self, sites: np.ndarray) -> Utility:
        step = affine.side_of(self.posed.frame) / UTILITY_SIDE[len(self.posed.frame)]
        return Utility([self.posed.features(self.broad, k, step) for k in self.numbers[:JUDGES]], sites, step)

    def patches(self, parts: PatchParts) -> Candidates:
        """The candidates of patch parts whose sites are in pixels of `images`."""
        subsets = voting.random_subsets(len(parts.sites), voting.QUICK_VOTES, self.rng)

        def choose(found: Candidates) -> np.ndarray:
            return voting.vote(found, subsets, voting.ALPHAS[0], self.workers)[0]

        return find_patches(parts, self.images, choose, self.workers).scaled(self.step)

    def candidates(self, kind: str, reference: int) -> Candidates:
        if kind == "sift":
            found = sift.find_sift(self._keypoints, reference, self.region, PARTS, self.workers)
            _check_enough(found.sites)
            return found
        sites, radii = grid_sites(
            self.region[(slice(None, None, int(self.step)),) * self.region.ndim], PARTS, self.recipe.radius
        )
        _check_enough(sites)
        example = Canvas(self.recipe, self.images[reference]).patches(sites)
        return self.patches(PatchParts.learn(self.recipe, sites, radii, [example]))


def _check_enough(sites: np.ndarray) -> None:
    if len(sites) < 4:
        raise InputError("the images, or the region of the mask, hold too little structure to place parts on")


def _models(search: PartSearch, reference: int, count: int, settings: Settings) -> list[Correspondences]:
    """`count` models from one reference: the selector's own, then the best genetic ones that differ."""
    rng, workers, candidates = search.rng, search.workers, search.candidates(settings.parts, reference)
    utility = search.utility(candidates.sites)
    alpha, models = voting.geometry_weight(candidates, utility, rng, workers), []
    if settings.select == "voting":
        subsets = voting.random_subsets(len(candidates.sites), settings.votes, rng)
        voted = voting.voted_matches(candidates, subsets, alpha, workers)
        selected = select_greedy(voted, utility, workers, settings.part_count)
        voted = replace(voted, confidence=voted.confidence * firmness(candidates.localisability))
        if settings.part_count:  # otherwise the spline takes every voted match, which measures better
            voted = replace(voted, confidence=voted.confidence * np.isin(voted.selected, selected))
        models.append(replace(voted, selected=selected))
    if len(models) < count:
        subsets = genetic.evolve(candidates, alpha, utility, settings.part_count, rng, workers)
        best = genetic.differing(subsets, count - len(models))
        models += [genetic.model_matches(subset, candidates, alpha, workers) for subset in best]
    return models


def start_from_parts(search: PartSearch, settings: Settings, fewest_references: int = 1) -> Start:
    posed, workers = search.posed, search.workers
    references = posed.typical[: max(fewest_references, -(-settings.models // MODELS_PER_REFERENCE))]
    counts = map(len, np.array_split(range(max(settings.models, len(references))), len(references)))
    models = [model for row in zip(references, counts) for model in _models(search, *row, settings)]
    first, *others = (Start.from_matches(model, posed.poses, posed.frame, workers) for model in models)
    if not others:
        return first
    patterns = [first.warps, *(in_frame_of(first.warps, other.warps) for other in others)]
    best = best_patterns(posed.pictures, patterns, posed.frame, workers)
    warps = [patterns[model][k] for k, model in enumerate(best)]
    points = np.array([row if model == 0 else w(first.sites) for row, model, w in zip(first.points, best, warps)])
    return replace(first, warps=warps, points=points)
