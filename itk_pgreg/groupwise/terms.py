"""The terms whose sum the dense stage minimises."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from itk_pgreg.features.source import FeatureSource, FeatureView, view_of
from itk_pgreg.groupwise.difference import difference_pull
from itk_pgreg.groupwise.levels import Level
from itk_pgreg.groupwise.optimiser import Pull
from itk_pgreg.groupwise.search import Evidence, Search, to_finer_shifts
from itk_pgreg.groupwise.template import Template
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.transforms.warp import Warp


class Term[Observation](Protocol):
    """One cost of a warp at one level. Looking is apart from pulling, since a look also serves to build the mean."""

    def observe(self, picture: Picture, warp: Warp) -> Observation:
        """What the term sees of a picture through a warp."""

    def pull(self, observation: Observation) -> Pull:
        """The cost near that warp, on the level's nodes."""

    def evidence(self, observation: Observation) -> Evidence:
        """At a level that searches: the gain from each shift of each node."""


@dataclass(frozen=True)
class FeatureTerm:
    """How far a picture's features from one `source` are from the set's mean ones.

    The `template` has the nodes of the `level`, but no finer pixels than the source has to show.
    """

    source: FeatureSource
    template: Template
    level: Level

    def observe(self, picture: Picture, warp: Warp) -> FeatureView:
        return view_of(self.source, picture, warp, self.template.frame, self.template.level.step)

    def pull(self, observation: FeatureView) -> Pull:
        pull, weight = difference_pull(self.template, observation), self.source.weight
        return Pull(weight * self._pixel * pull.force, weight * self._pixel**2 * pull.hessian)

    def evidence(self, observation: FeatureView) -> Evidence:
        volume, weight = self.search.volume(observation), self.source.weight
        if self._pixel < 1 or weight != 1:
            volume = self._to_level @ volume
        return Evidence(
            volume, weight * self.template.own_response[-1], weight * self._pixel**2 * self.template.hessian
        )

    @cached_property
    def search(self) -> Search:
        return Search(self.template)

    @property
    def _pixel(self) -> float:
        """A pixel of the level, in the template's."""
        return self.level.step / self.template.level.step

    @cached_property
    def _to_level(self) -> np.ndarray:
        return self.source.weight * to_finer_shifts(self.template.level, self.level, len(self.template.frame))
