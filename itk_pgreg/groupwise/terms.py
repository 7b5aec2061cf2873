"""The terms whose sum the dense stage minimises."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol

from itk_pgreg.features.source import FeatureSource, FeatureView, view_of
from itk_pgreg.groupwise.difference import difference_pull
from itk_pgreg.groupwise.optimiser import Pull
from itk_pgreg.groupwise.search import Search
from itk_pgreg.groupwise.template import Template
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.transforms.warp import Warp


class Term[Observation](Protocol):
    """One cost of a warp at one level. Looking is apart from pulling, since a look also serves to build the mean."""

    def observe(self, picture: Picture, warp: Warp) -> Observation:
        """What the term sees of a picture through a warp."""

    def pull(self, observation: Observation) -> Pull:
        """The cost near that warp, on the level's nodes."""


@dataclass(frozen=True)
class FeatureTerm:
    """How far a picture's features from one `source` are from the set's mean ones."""

    source: FeatureSource
    template: Template

    def observe(self, picture: Picture, warp: Warp) -> FeatureView:
        return view_of(self.source, picture, warp, self.template.frame, self.template.level.step)

    def pull(self, observation: FeatureView) -> Pull:
        return self._metric(observation)

    @cached_property
    def _metric(self) -> Callable[[FeatureView], Pull]:
        return Search(self.template) if self.template.level.reach else partial(difference_pull, self.template)
