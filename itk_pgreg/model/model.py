"""All that is learnt from a set, and the fit of one image to it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.foreground.cut_out import Foreground
from itk_pgreg.groupwise.driver import Target, escape
from itk_pgreg.groupwise.levels import Level, schedule_for
from itk_pgreg.groupwise.template import FeatureView
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.model.appearance import AppearanceModel
from itk_pgreg.model.shape import ShapeModel, centroid_size
from itk_pgreg.model.verdict import DOUBTFUL, SECOND_OBJECT, FitStatistics, local_correlation
from itk_pgreg.pipeline.start_search import Attempt, Contest
from itk_pgreg.pose.framing import Framing
from itk_pgreg.pose.search import PoseModel
from itk_pgreg.selection.utility import volume_ratios
from itk_pgreg.starts.detector import PartDetector
from itk_pgreg.transforms.tps import Spline
from itk_pgreg.transforms.warp import Warp


@dataclass(frozen=True)
class PartMatches:
    """An image's start as a spline from the frame, and its matches ``(m, D)`` of the selected parts."""

    spline: Spline
    points: np.ndarray
    confidence: np.ndarray

    def moved(self, matrix: np.ndarray) -> PartMatches:
        spline = Spline(self.spline.source, affine.apply(matrix, self.spline.target))
        return PartMatches(spline, affine.apply(matrix, self.points), self.confidence)


@dataclass(frozen=True)
class Fit:
    """One image fitted to a model. Image points are indices of its stored grid.

    Attributes
    ----------
    agreement : its correlation with the mean.
    description_length : equation 3.3 over its object, as a share of the length without a mean.
    local : its correlation around each node of the model's judge, relative to what is usual there.
    turn : the orthogonal map from the frame's axes to the image's physical ones.
    size : the object's centroid size, over the atlas's, in pixels of the stored image's mean width.
    scores : its place along the shape modes.
    digest : a hash of its pixels, which finds duplicates.
    thumbnail : the object alone, warped into the frame, as bytes of grey.
    """

    warp: Warp
    sparse: PartMatches
    status: str
    reason: str
    agreement: float
    description_length: float
    local: np.ndarray
    turn: np.ndarray
    inverted: bool
    size: float
    scores: np.ndarray
    digest: str
    thumbnail: np.ndarray


@dataclass(frozen=True)
class Model:
    """What a set has taught. It holds averages and a few modes, and nothing of any one image.

    Attributes
    ----------
    bold, coarse, fine : the mean for the last far-reaching search, at half size, and at full size.
    region : from 0 to 1 at each pixel of `coarse`: where the object is.
    radii : of the selected model's parts, which are the locator's first, in frame pixels.
    pixel_size, calibrated : the side of a frame pixel, and whether that is in mm or in typical image pixels.
    """

    pose: PoseModel
    locator: PartDetector
    bold: Target
    coarse: Target
    fine: Target
    standard: FitStatistics
    shape: ShapeModel
    appearance: AppearanceModel
    region: np.ndarray
    radii: np.ndarray
    pixel_size: float
    calibrated: bool
    cutter: Foreground = Foreground()
    framing: Framing = Framing()

    @property
    def frame(self) -> tuple[int, ...]:
        return self.locator.frame

    @cached_property
    def _contest(self) -> Contest:
        return Contest(self.pose, self.locator, self.coarse, self.framing, self.standard.typical - self.standard.spread)

    @cached_property
    def _targets(self) -> list[list[Target]]:
        """The final, the bold and the fine levels of the groupwise stage, with their means fixed."""

        def fixed(level: Level) -> Target:
            source = self.coarse if level.step == self.coarse.template.level.step else self.fine
            level = replace(level, iterations=level.rounds * level.iterations)
            return Target(replace(source.template, level=level), source.modes[: None if level.guided else 0])

        schedule = schedule_for(self.frame, bool(self.framing))
        bold = [*map(fixed, schedule.bold[:-1]), self.bold] if schedule.bold else []
        return [list(map(fixed, schedule.final)), bold, list(map(fixed, schedule.fine))]

    def fit(self, picture: Picture, method: str = "mesh") -> Fit:
        """Find, fit and judge a new image."""
        if len(picture.shape) != len(self.frame):
            raise InputError(f"is {len(picture.shape)}D, and the atlas is {len(self.frame)}D")
        first = self._contest.first(self.cutter(picture.with_channels(len(self.coarse.template.mean))))
        enough = enough_agreement(self.standard.typical, self.standard.spread)
        best = self._contest.improved(first, enough)
        picture, located, warp = best.picture, best.located, best.warp
        final, bold, fine = self._targets
        for target in final:
            warp = target.fit(picture, warp)
        for target in bold if self.standard.share(best.agreement) > DOUBTFUL else []:
            warp = escape(target, self.coarse, picture, warp)
        for target in fine:
            warp = target.fit(picture, warp)
        view = self.coarse.view(picture, warp)
        # The verdict is the mesh's under every method, since the standard was set by mesh fits.
        if method == "tps":
            warp = self.locator.spline.warp(located.points, located.confidence, located.warp.affine)
        elif method == "aam":
            warp = self.appearance.fit(self.coarse, picture, located.warp)
        return self.judged(picture, warp, sparse_of(best, self.locator.anchors, len(self.radii)), view)

    def judged(self, picture: Picture, warp: Warp, sparse: PartMatches, view: FeatureView, share: float = 0.0) -> Fit:
        """The record of a finished `warp`, given its coarse `view`, which makes up `share` of the mean."""
        template, to_stored = self.coarse.template, picture.to_stored
        sums, coarse = template.sums(view, share), warp.regrid(self.frame, template.level.spacing)
        agreement, local = template.correlation(sums), local_correlation(sums)
        status, reason = self.standard.verdict(agreement, local, nodes_inside(picture, coarse))
        if (
            status != "failed"
            and not self.standard.weak
            and self.standard.share(self._contest.second(picture, warp)) > SECOND_OBJECT
        ):
            status, reason = "doubtful", "shows two such objects, of which one was fitted"
        volumes = np.abs(volume_ratios((coarse.nodes() + coarse.displacement)[None], coarse.spacing)[0])
        lengths = template.pool(np.abs([view.features - template.mean, view.features]).sum(1) * self.region) * volumes
        shape = warp(self.shape.sites)
        size = centroid_size(shape) / centroid_size(self.shape.mean) * affine.scale_of(to_stored)
        return Fit(
            replace(warp, affine=to_stored @ warp.affine),
            sparse.moved(to_stored),
            status,
            reason,
            agreement,
            float(lengths[0].sum() / (lengths[1].sum() + 1e-9)),
            self.standard.relative(local).astype(np.float16),
            affine.turn_of(affine.fit_affine(self.shape.sites, shape)),
            picture.inverted,
            size,
            self.shape.scores(shape),
            picture.digest(),
            self._thumbnail(picture.shown, warp, blank=status == "failed"),
        )

    def _thumbnail(self, picture: Picture, warp: Warp, blank: bool) -> np.ndarray:
        """A failed image shows nothing: its warp may have put a label where the object should be."""
        values, inside = warp.view(picture, self.region.shape, self.coarse.template.level.step)
        shown = self.region * inside * (not blank)
        low, high = np.percentile(values[0][shown > 0.5], [0.5, 99.5]) if (shown > 0.5).any() else (0, 1)
        return (255 * shown * np.clip((values[0] - low) / (high - low + 1e-6), 0, 1)).astype(np.uint8)

    def local_at(self, fit: Fit, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At frame points: the set's usual local correlation, and this image's relative to that."""
        maps = np.stack([self.standard.usual, fit.local])
        usual, relative = sample(maps, np.nan_to_num(points.T) / self.coarse.template.level.spacing)
        return usual, relative


def enough_agreement(typical: float, spread: float) -> float:
    """An image that agrees less than this is searched again in other poses."""
    return max(typical - 2 * spread, DOUBTFUL * typical)


def nodes_inside(picture: Picture, warp: Warp) -> np.ndarray:
    return picture.view(warp.positions(), 0)[1]


def sparse_of(attempt: Attempt, anchors: np.ndarray, selected: int) -> PartMatches:
    located = attempt.located
    points = affine.apply(located.warp.affine, located.points[:selected])
    return PartMatches(Spline(anchors, located.warp(anchors)), points, located.confidence[:selected])
