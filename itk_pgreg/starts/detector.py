"""Parts and geometry relearnt from an atlas, which find its object in any posed image."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.features.band_pass import describe_for_patches
from itk_pgreg.geometry.graph import Graphs
from itk_pgreg.geometry.matching import match
from itk_pgreg.geometry.shape_prior import ShapePrior
from itk_pgreg.groupwise.driver import GroupState, shape_modes
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import reduced_shape
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.parts.candidates import MISSING
from itk_pgreg.parts.learning import agreed_region, grid_sites
from itk_pgreg.parts.patch import RADIUS, STEP, PatchParts
from itk_pgreg.parts.search import REACH, Canvas, PartFinder
from itk_pgreg.pose.search import view_posed
from itk_pgreg.selection.voting import ALPHAS, QUICK_VOTES, random_subsets, tally
from itk_pgreg.starts.spline import SplineStart, firmness, start_spacing
from itk_pgreg.transforms.warp import Warp, pose_modes

PARTS = 340
BORDER = 0.08
"""The search looks this share of the frame's side beyond it: a limb may be spread wider than the mean's."""
POSE_ERROR = 0.07
"""How far a part may be from its place, as a share of the side, beyond what the shape modes allow."""
DISSENT = 5
"""With this many firm votes against the shape model, a looser model makes a rival start."""
TRUSTED = 0.9
"""The share of the set, by agreement, to learn from."""
EXAMPLES = 48
MODES = 24
TRIES = 8
"""How many of the best graphs each start a hypothesis, beside the votes and the mean shape."""
LOOSE, TIGHT = (2.0, 1.7), (0.4, 1.0)
"""Factors on the modes and the noise: for an unusual shape, and for an unusual look."""
NOISE = 2.0
"""The least spread of a part about its predicted place, in pixels of the view."""


@dataclass(frozen=True)
class Detection:
    """One image's start.

    Attributes
    ----------
    warp : the shape model's prediction, and a spline through what that leaves.
    points, confidence : each part's match in the posed frame ``(parts, D)``, and the chance that it is one.
    """

    warp: Warp
    points: np.ndarray
    confidence: np.ndarray


@dataclass(frozen=True)
class PartDetector:
    """Patch parts, the graphs that vote on them, and the shape model that has the last word.

    Attributes
    ----------
    modes : ``(k, D, *grid)`` displacements, one deviation long.
    noise : ``(parts,)``, how far each part strays from the shape model, in pixels of the view.
    """

    frame: tuple[int, ...]
    parts: PatchParts
    graphs: Graphs
    modes: np.ndarray
    noise: np.ndarray

    @classmethod
    def learn(cls, seen: GroupState, kept: np.ndarray, rng: np.random.Generator, workers: Workers) -> PartDetector:
        """Learn from the images that agree best. The first parts lie at the frame points `kept`."""
        group, template, frame = seen.group, seen.target.template, seen.group.frame
        dimension, spacing, shape = len(frame), start_spacing(frame), reduced_shape(frame, STEP)
        best = np.argsort(-seen.agreements)[: max(2, round(TRUSTED * np.count_nonzero(group.shares)))]
        mean = sample(template.mean, np.indices(shape) * (STEP / template.level.step))
        sites, radii = grid_sites(agreed_region(mean, RADIUS[dimension] / 4), max(PARTS - len(kept), PARTS // 2))
        sites, radii = np.r_[np.rint(kept / STEP), sites], np.r_[np.full(len(kept), RADIUS[dimension]), radii]

        def patches(k: int) -> np.ndarray:
            return Canvas(describe_for_patches(*group.warps[k].view(group.pictures[k], shape, STEP))).patches(sites)

        parts = PatchParts.learn(sites, radii, workers.map(patches, np.sort(best)[:EXAMPLES]), workers.map)
        warps = [group.warps[k].regrid(frame, spacing) for k in best]
        structure = sample(template.structure[None], warps[0].nodes() / template.level.spacing)[0]
        modes = shape_modes(warps, np.ones(len(best)), structure, min(MODES, len(best) // 2))
        moves = _at_sites(np.array([warp.displacement for warp in warps]), sites, spacing)
        graphs = Graphs.link(random_subsets(len(sites), QUICK_VOTES, rng), sites, NOISE)
        graphs = graphs.re_estimated((sites + moves)[:, graphs.parts], np.ones((len(best), len(graphs.parts))), NOISE)
        basis, flat = _at_sites(modes, sites, spacing).reshape(len(modes), sites.size), moves.reshape(len(moves), -1)
        left = (flat - flat @ np.linalg.pinv(basis) @ basis).reshape(moves.shape)
        # The set's own scatter understates that of new images, the more so the smaller it is.
        noise = np.sqrt((2 + 20 / len(best)) * (left**2).mean((0, 2)) + NOISE**2)
        return cls(frame, parts, graphs, np.float32(1.3) * modes, noise)

    @property
    def sites(self) -> np.ndarray:
        """The parts' places in the frame."""
        return self.parts.sites * STEP

    @cached_property
    def anchors(self) -> np.ndarray:
        """The sites, each once."""
        return np.unique(self.sites, axis=0)

    @cached_property
    def spline(self) -> SplineStart:
        return SplineStart(self.sites, self.frame)

    @cached_property
    def _finder(self) -> PartFinder:
        shape = tuple(n + 2 * self._border for n in reduced_shape(self.frame, STEP))
        strays = np.sqrt((_at_sites(self.modes, self.parts.sites, self.spline.spacing) ** 2).sum((0, 2)))
        reach = np.minimum(POSE_ERROR + 3 * strays / affine.side_of(shape), REACH) if len(self.modes) >= 8 else REACH
        return PartFinder(replace(self.parts, sites=self.parts.sites + self._border), shape, reach)

    @cached_property
    def _border(self) -> int:
        return round(BORDER * affine.side_of(self.frame) / STEP)

    @cached_property
    def _priors(self) -> list[tuple[np.ndarray, ShapePrior]]:
        """The usual, loose and tight shape models, each after its fields: the errors of a pose, and the modes."""
        priors = []
        for freedom, slack in (1.0, 1.0), LOOSE, TIGHT:
            basis = np.concatenate([pose_modes(self.spline.nodes), np.float32(freedom) * self.modes])
            at_sites = _at_sites(basis, self.parts.sites, self.spline.spacing)
            priors.append((basis, ShapePrior(self.parts.sites, at_sites, slack * self.noise)))
        return priors

    def __call__(self, picture: Picture, pose: np.ndarray, thorough: bool = False) -> Iterator[Detection]:
        """The shape model's start, and a looser model's if the votes differ: it knows only the shapes it has seen.

        A `thorough` search also gives a tighter model's start, and the votes' own.
        """
        wide = pose @ affine.matrix(np.eye(len(self.frame)), -STEP * self._border)
        view = view_posed(picture, wide, [n + 2 * STEP * self._border for n in self.frame], STEP)
        points, costs, _ = self._finder(describe_for_patches(*view))
        points -= self._border
        costs[:, :MISSING] -= np.median(costs[:, 0])  # an unusual exposure raises every cost alike
        choices, totals = match(self.graphs, points, costs, ALPHAS[0])
        winners, shares = tally(self.graphs, choices)
        voted, guesses = (
            points[np.arange(len(points)), winners],
            self._guesses(points, choices, totals, winners, shares),
        )

        def settled(basis: np.ndarray, model: ShapePrior) -> tuple[np.ndarray, ...]:
            scores, places, found = model.settle(points, costs, model.fit(*guesses))
            return np.tensordot(scores.astype(np.float32), basis, 1), model.predict(scores), places, found

        def located(base: np.ndarray, predicted: np.ndarray, matches: np.ndarray, confidence: np.ndarray) -> Detection:
            fitted = self.spline.fit(STEP * (matches - predicted + self.parts.sites), confidence * self._firmness)
            warp = Warp(pose, base + self.spline.displacement(fitted), self.spline.spacing)
            return Detection(warp.unfolded(), STEP * matches, confidence)

        base, predicted, places, found = settled(*self._priors[0])
        denied = (shares > 0.7) & (found < 0.5) & (np.linalg.norm(voted - predicted, axis=1) > 2 * self.noise)
        dissent = denied.sum() >= DISSENT
        yield located(base, predicted, places, found)
        if dissent and thorough:
            yield located(base, predicted, voted, shares)
        for prior in self._priors[1 : 3 if thorough else 1 + dissent]:
            yield located(*settled(*prior))

    @cached_property
    def _firmness(self) -> np.ndarray:
        return firmness(self.parts.localisability())

    def _guesses(
        self, points: np.ndarray, choices: np.ndarray, totals: np.ndarray, winners: np.ndarray, shares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Matches and their precisions to start from: the votes', none, and those of each of the best graphs."""
        graphs = self.graphs
        picks, weights = np.tile(winners, (TRIES + 2, 1)), np.zeros((TRIES + 2, len(points)))
        weights[0] = shares**2
        for row, graph in enumerate(np.argsort(totals / np.diff(graphs.starts))[:TRIES], 2):
            nodes = slice(*graphs.starts[graph : graph + 2])
            picks[row, graphs.parts[nodes]], weights[row, graphs.parts[nodes]] = (
                choices[nodes],
                choices[nodes] != MISSING,
            )
        return points[np.arange(len(points)), picks], weights / (3 * self.noise) ** 2


def _at_sites(fields: np.ndarray, sites: np.ndarray, spacing: float) -> np.ndarray:
    """Displacement fields ``(n, D, *grid)`` at the parts, ``(n, parts, D)``, in pixels of the view."""
    values = sample(fields.reshape(-1, *fields.shape[2:]), sites.T * (STEP / spacing))
    return values.reshape(len(fields), *sites.shape[::-1]).transpose(0, 2, 1) / STEP
