"""Parts and geometry relearnt from an atlas, which find its object in any posed image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.features.source import posed_view, view_of
from itk_pgreg.geometry.graph import Graphs
from itk_pgreg.geometry.matching import match
from itk_pgreg.geometry.shape_prior import ShapePrior
from itk_pgreg.groupwise.group import GroupState, shape_modes
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import reduced_shape
from itk_pgreg.imaging.grid_interpolation import spread
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.parts.candidates import MISSING
from itk_pgreg.parts.learning import agreed_region, grid_sites
from itk_pgreg.parts.patch import PatchParts, PatchRecipe
from itk_pgreg.parts.search import REACH, Canvas, PartFinder
from itk_pgreg.selection.voting import ALPHAS, QUICK_VOTES, random_subsets, tally
from itk_pgreg.starts.spline import SplineStart, firmness, start_spacing
from itk_pgreg.transforms.warp import Warp, pose_modes

PARTS = 340
BORDER = 0.08
"""The search looks this share of the frame's side beyond it: a limb may be spread wider than the mean's."""
POSE_ERROR = 0.07
"""How far a part may be from its place, as a share of the side, beyond what the shape modes allow."""
DISSENT = 5
"""With this many firm votes against the shape model, a looser one is worth a try."""
TRUSTED = 0.9
"""The share of the set, by agreement, to learn from."""
EXAMPLES = 48
MODES = 24
TRIES = 8
"""How many of the best graphs each give the shape model a guess to improve, beside the votes and the mean shape."""
USUAL, LOOSE = (1.0, 1.0), (2.0, 1.7)
"""Factors on the modes and the noise: as learnt, and for an unusual shape."""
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
    modes : ``(k, D, *grid)`` displacements, one deviation long, on nodes that are `spacing` frame pixels apart.
    noise : ``(parts,)``, how far each part strays from the shape model, in pixels of the view.
    """

    frame: tuple[int, ...]
    parts: PatchParts
    graphs: Graphs
    spacing: float
    modes: np.ndarray
    noise: np.ndarray

    @classmethod
    def learn(
        cls,
        state: GroupState,
        kept: np.ndarray,
        rng: np.random.Generator,
        workers: Workers,
        veils: Sequence[np.ndarray] = (),
    ) -> PartDetector:
        """Learn from the images that agree best. The first parts lie at the frame points `kept`.

        With `veils` at the state's level, each image counts only where its own is above 0.
        """
        group, template, frame = state.group, state.target.template, state.group.frame
        recipe, spacing = PatchRecipe.usual(len(frame)), start_spacing(frame)
        step, radius = recipe.step, recipe.radius
        best = np.argsort(-state.agreements)[: max(2, round(TRUSTED * np.count_nonzero(group.shares)))]
        shape, ratio, examples = reduced_shape(frame, step), step / template.level.step, np.sort(best)[:EXAMPLES]
        mean = sample(template.mean, np.indices(shape) * ratio)
        sites, radii = grid_sites(agreed_region(mean, radius / 4), max(PARTS - len(kept), PARTS // 2), radius)
        sites, radii = np.r_[np.rint(kept / step), sites], np.r_[np.full(len(kept), radius), radii]

        def patches(k: int) -> np.ndarray:
            features = view_of(recipe.source, group.pictures[k], group.warps[k], frame, step).features
            return Canvas(recipe, features * spread(veils[k], shape, ratio) if veils else features).patches(sites)

        hidden = None
        if veils:
            seen = spread(np.mean([veils[k] for k in examples], 0)[None], shape, ratio)
            hidden = Canvas(recipe, 1 - seen).patches(sites)
        parts = PatchParts.learn(recipe, sites, radii, workers.map(patches, examples), workers.map, hidden)
        warps = [group.warps[k].regrid(frame, spacing) for k in best]
        structure = sample(template.structure[None], warps[0].nodes() / template.level.spacing)[0]
        modes = shape_modes(warps, np.ones(len(best)), structure, min(MODES, len(best) // 2))
        moves = _at_sites(np.array([warp.displacement for warp in warps]), parts, spacing)
        graphs = Graphs.link(random_subsets(len(sites), QUICK_VOTES, rng), sites, NOISE)
        graphs = graphs.re_estimated((sites + moves)[:, graphs.parts], np.ones((len(best), len(graphs.parts))), NOISE)
        basis, flat = _at_sites(modes, parts, spacing).reshape(len(modes), sites.size), moves.reshape(len(moves), -1)
        left = (flat - flat @ np.linalg.pinv(basis) @ basis).reshape(moves.shape)
        # The set's own scatter understates that of new images, the more so the smaller it is.
        noise = np.sqrt((2 + 20 / len(best)) * (left**2).mean((0, 2)) + NOISE**2)
        return cls(frame, parts, graphs, spacing, np.float32(1.3) * modes, noise)

    @property
    def sites(self) -> np.ndarray:
        """The parts' places in the frame."""
        return self.parts.sites * self.parts.recipe.step

    @cached_property
    def anchors(self) -> np.ndarray:
        """The sites, each once."""
        return np.unique(self.sites, axis=0)

    @cached_property
    def spline(self) -> SplineStart:
        return SplineStart(self.sites, self.frame, self.spacing)

    @cached_property
    def _finder(self) -> PartFinder:
        shape = tuple(n + 2 * self._border for n in reduced_shape(self.frame, self.parts.recipe.step))
        strays = np.sqrt((_at_sites(self.modes, self.parts, self.spacing) ** 2).sum((0, 2)))
        reach = np.minimum(POSE_ERROR + 3 * strays / affine.side_of(shape), REACH) if len(self.modes) >= 8 else REACH
        return PartFinder(replace(self.parts, sites=self.parts.sites + self._border), shape, reach)

    @cached_property
    def _border(self) -> int:
        return round(BORDER * affine.side_of(self.frame) / self.parts.recipe.step)

    @cached_property
    def priors(self) -> dict[tuple[float, float], tuple[np.ndarray, ShapePrior]]:
        """The usual and the loose shape models, each after its fields: the errors of a pose, and the modes."""
        priors = {}
        for freedom, slack in USUAL, LOOSE:
            basis = np.concatenate([pose_modes(self.spline.nodes), np.float32(freedom) * self.modes])
            at_sites = _at_sites(basis, self.parts, self.spacing)
            priors[freedom, slack] = basis, ShapePrior(self.parts.sites, at_sites, slack * self.noise)
        return priors

    @cached_property
    def firmness(self) -> np.ndarray:
        return firmness(self.parts.localisability())

    def along(self, warp: Warp, found: Detection) -> Detection:
        """The start that is `warp`. Of the matches `found`, those that it denies give way to its own places."""
        to_posed, known = np.linalg.inv(warp.affine), len(found.points)
        places = affine.apply(to_posed, warp(self.sites[:known]))
        points = affine.apply(to_posed @ found.warp.affine, found.points)
        near = np.linalg.norm(points - places, axis=1) < 2 * self.parts.recipe.step * self.noise[:known]
        return Detection(warp, np.where(near[:, None], points, places), near * found.confidence)

    def search(self, picture: Picture, pose: np.ndarray) -> Votes:
        """Find the candidates of every part near its place under `pose`, and let the graphs vote on them."""
        recipe = self.parts.recipe
        border = recipe.step * self._border
        wide, frame = pose @ affine.matrix(np.eye(len(self.frame)), -border), [n + 2 * border for n in self.frame]
        points, costs, _ = self._finder(posed_view(recipe.source, picture, wide, frame, recipe.step))
        points -= self._border
        costs[:, :MISSING] -= np.median(costs[:, 0])  # an unusual exposure raises every cost alike
        return Votes(self, pose, points, costs)


class Votes:
    """One posed image's candidates, and the starts that can be made of them."""

    def __init__(self, detector: PartDetector, pose: np.ndarray, points: np.ndarray, costs: np.ndarray) -> None:
        self._detector, self._pose, self._points, self._costs = detector, pose, points, costs
        choices, totals = match(detector.graphs, points, costs, ALPHAS[0])
        winners, self._shares = tally(detector.graphs, choices)
        self._voted = points[np.arange(len(points)), winners]
        self._guesses = self._first_guesses(choices, totals, winners)
        self._usual = self._settled(USUAL)

    @property
    def dissent(self) -> bool:
        """Whether firm votes deny the usual shape model, which knows only the shapes that it has seen."""
        _, predicted, _, found = self._usual
        far = np.linalg.norm(self._voted - predicted, axis=1) > 2 * self._detector.noise
        return bool(((self._shares > 0.7) & (found < 0.5) & far).sum() >= DISSENT)

    def usual(self) -> Detection:
        """The shape model's start."""
        return self._detection(*self._usual)

    def looser(self) -> Detection:
        return self._detection(*self._settled(LOOSE))

    def _settled(self, factors: tuple[float, float]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """A shape model's field and its places for the parts, and under it their matches and chances."""
        basis, prior = self._detector.priors[factors]
        scores, places, found = prior.settle(self._points, self._costs, prior.fit(*self._guesses))
        return np.tensordot(scores.astype(np.float32), basis, 1), prior.predict(scores), places, found

    def _detection(self, base: np.ndarray, predicted: np.ndarray, places: np.ndarray, found: np.ndarray) -> Detection:
        parts, spline = self._detector.parts, self._detector.spline
        fitted = spline.fit(parts.recipe.step * (places - predicted + parts.sites), found * self._detector.firmness)
        warp = Warp(self._pose, base + spline.displacement(fitted), spline.spacing)
        return Detection(warp.unfolded(), parts.recipe.step * places, found)

    def _first_guesses(
        self, choices: np.ndarray, totals: np.ndarray, winners: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Matches and their precisions to start from: the votes', none, and those of each of the best graphs."""
        graphs, points = self._detector.graphs, self._points
        picks, weights = np.tile(winners, (TRIES + 2, 1)), np.zeros((TRIES + 2, len(points)))
        weights[0] = self._shares**2
        for row, graph in enumerate(np.argsort(totals / np.diff(graphs.starts))[:TRIES], 2):
            nodes = slice(*graphs.starts[graph : graph + 2])
            picks[row, graphs.parts[nodes]] = choices[nodes]
            weights[row, graphs.parts[nodes]] = choices[nodes] != MISSING
        return points[np.arange(len(points)), picks], weights / (3 * self._detector.noise) ** 2


def _at_sites(fields: np.ndarray, parts: PatchParts, spacing: float) -> np.ndarray:
    """Displacement fields ``(n, D, *grid)`` at the parts, ``(n, parts, D)``, in pixels of the view."""
    sites, step = parts.sites, parts.recipe.step
    values = sample(fields.reshape(-1, *fields.shape[2:]), sites.T * (step / spacing))
    return values.reshape(len(fields), *sites.shape[::-1]).transpose(0, 2, 1) / step
