"""All that is learnt from a set."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from itk_pgreg.features.network import NetworkFeatures
from itk_pgreg.foreground.cut_out import Foreground
from itk_pgreg.groupwise.levels import Schedule
from itk_pgreg.groupwise.means import FixedMean, MeanFeatures
from itk_pgreg.groupwise.target import Target
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.model.appearance import AppearanceModel
from itk_pgreg.model.shape import ShapeModel
from itk_pgreg.model.statistics import FitStatistics
from itk_pgreg.model.veil import detail_limit, detail_of
from itk_pgreg.pose.framing import Framing
from itk_pgreg.pose.search import PoseModel
from itk_pgreg.starts.detector import PartDetector
from itk_pgreg.starts.finder import StartFinder


@dataclass(frozen=True, kw_only=True)
class Model:
    """What a set has taught. It holds averages and a few modes, and nothing of any one image.

    Attributes
    ----------
    channels : of the pictures, 1 for grey and 3 for colour.
    foreground, framing : if the set needed them.
    hand : for a two-sided object, the usual `Picture.hand`. Only a header then tells that an image is mirrored.
    radii : of the selected model's parts, which are the detector's first, in frame pixels.
    features, modes : the last mean of the dense stage, as for `FixedMean`.
    region : from 0 to 1 at each pixel of the judge's level: where the object is.
    detail_limit : on the same grid, the strongest detail that an image may show there. See `veil`.
    mean_image, start_image : the mean grey of the object after the dense stage, and before it at the judge's level.
    pixel_size, calibrated : the side of a frame pixel, and whether that is in mm or in typical image pixels.
    """

    channels: int
    foreground: Foreground | None
    framing: Framing | None
    hand: tuple[int, int] | None
    pose: PoseModel
    detector: PartDetector
    radii: np.ndarray
    schedule: Schedule
    features: tuple[MeanFeatures, ...]
    modes: np.ndarray
    statistics: FitStatistics
    shape: ShapeModel
    appearance: AppearanceModel
    region: np.ndarray
    detail_limit: np.ndarray | None
    mean_image: np.ndarray
    start_image: np.ndarray
    pixel_size: float
    calibrated: bool

    @property
    def frame(self) -> tuple[int, ...]:
        return self.detector.frame

    @property
    def network(self) -> NetworkFeatures | None:
        return next((each.source for each in self.features if isinstance(each.source, NetworkFeatures)), None)

    @cached_property
    def mean(self) -> FixedMean:
        return FixedMean(self.frame, self.schedule.judge, self.features, self.modes, self.statistics.norm)

    @cached_property
    def limit(self) -> np.ndarray:
        """The `detail_limit`. A model of format version 1 has none, and only its mean says what is usual."""
        if self.detail_limit is not None:
            return self.detail_limit
        of_mean = detail_of(smooth(self.mean_image[None], 0.9, step=self.schedule.judge.step), self.region)
        return detail_limit([np.maximum(of_mean, 0.5)], of_mean, self.region)

    @property
    def judge(self) -> Target:
        return self.mean.target(self.schedule.judge)

    @cached_property
    def finder(self) -> StartFinder:
        return StartFinder(
            self.pose, self.detector, self.judge, self.framing, tuple(map(self.mean.target, self.schedule.coarse))
        )
