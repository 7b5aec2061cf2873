"""Fitting one image at one level."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from itk_pgreg.features.source import FeatureView
from itk_pgreg.groupwise.optimiser import descend
from itk_pgreg.groupwise.regulariser import Regulariser
from itk_pgreg.groupwise.template import Template
from itk_pgreg.groupwise.terms import FeatureTerm, Term
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.transforms.warp import Warp

SOFT = 0.1
"""The stiffness where the images agree on nothing, as a share of the level's."""


@dataclass(frozen=True)
class Target:
    """All that one level needs to fit an image.

    Attributes
    ----------
    lead : the term that says where the object has structure, and how well an image agrees.
    modes : the set's shape modes ``(k, D, *grid)``.
    others : the further terms of the sum.
    """

    lead: FeatureTerm
    modes: np.ndarray
    others: tuple[Term, ...] = ()

    @property
    def template(self) -> Template:
        return self.lead.template

    @cached_property
    def regulariser(self) -> Regulariser:
        """Softer where the images agree on nothing, so that fingers can spread."""
        firmness = SOFT + (1 - SOFT) * self.template.structure**2
        level = self.template.level
        return Regulariser.bending(level.stiffness * self.template.unit * firmness, level.membrane).allowing(self.modes)

    @cached_property
    def lead_alone(self) -> Target:
        return replace(self, others=()) if self.others else self

    def support(self, picture: Picture, warp: Warp, share: float) -> float:
        """The weighted sum of a warp's agreements by the further sources, where the lead has structure."""
        terms = [term for term in self.others if isinstance(term, FeatureTerm)]
        sums = (term.template.sums(term.observe(picture, warp), share) for term in terms)
        return sum(term.source.weight * self.template.correlation(each) for term, each in zip(terms, sums))

    def view(self, picture: Picture, warp: Warp) -> FeatureView:
        return self.lead.observe(picture, warp)

    def strain(self, warp: Warp) -> float:
        """The bending energy of a warp on this level's grid, as a share of the mean's correlation with itself."""
        moves = warp.rebased(self.template.structure).displacement / np.float32(self.template.level.step)
        return float((moves * self.regulariser.gradient(moves)).sum() / (self.template.own_response[-1].sum() + 1e-12))

    def fit(self, picture: Picture, warp: Warp, observed: Sequence[Any] = ()) -> Warp:
        """Run the level's iterations. What the first terms have `observed` through `warp` already saves work."""
        level, terms = self.template.level, list[Term]((self.lead, *self.others))
        warp = warp.regrid(self.template.frame, level.spacing)
        for _ in range(level.iterations):
            observed = [*observed, *(term.observe(picture, warp) for term in terms[len(observed) :])]
            if level.reach:
                evidence = reduce(operator.add, (term.evidence(each) for term, each in zip(terms, observed)))
                pull = self.lead.search.pull(evidence)
            else:
                pull = reduce(operator.add, (term.pull(each) for term, each in zip(terms, observed)))
            warp, observed = descend(warp, pull, self.regulariser, level, self.template.unit), ()
        return warp
