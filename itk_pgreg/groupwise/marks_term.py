"""Points placed by hand, as a term of the dense stage."""

import itertools
from dataclasses import dataclass

import numpy as np

from itk_pgreg.groupwise.optimiser import Pull
from itk_pgreg.groupwise.search import Evidence
from itk_pgreg.groupwise.template import Template
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.transforms.warp import Warp

FIRMNESS = 30.0
"""A mark holds its nodes as firmly as this many cells of clear structure."""


@dataclass(frozen=True)
class MarksTerm:
    """How far a warp takes the frame's `sites` ``(n, D)`` from the picture's `marks`, on the nodes of the `template`."""

    sites: np.ndarray
    marks: np.ndarray
    template: Template

    def observe(self, picture: Picture, warp: Warp) -> tuple[np.ndarray, np.ndarray]:
        """Each node's share in the marks ``grid``, and the step ``(D, *grid)`` that they ask of it, in level pixels."""
        level, grid = self.template.level, self.template.grid
        moves = (warp.inverse(self.marks) - self.sites) / level.step
        places = np.clip(self.sites / level.spacing, 0, np.array(grid) - 1.001)
        sums = np.zeros((*grid, 1 + len(grid)), np.float32)
        for corner in itertools.product((0, 1), repeat=len(grid)):
            nodes = places.astype(int) + corner
            shares = np.prod(1 - np.abs(places - nodes), 1, keepdims=True)
            np.add.at(sums, tuple(nodes.T), shares * np.c_[np.ones(len(moves)), moves])
        return sums[..., 0], np.moveaxis(sums[..., 1:] / (sums[..., :1] + 1e-9), -1, 0)

    def pull(self, observation: tuple[np.ndarray, np.ndarray]) -> Pull:
        shares, steps = observation
        firmness = FIRMNESS * self.template.unit * shares
        return Pull(firmness * steps, np.multiply.outer(np.eye(len(steps), dtype=np.float32), firmness))

    def evidence(self, observation: tuple[np.ndarray, np.ndarray]) -> Evidence:
        (shares, steps), reach = observation, self.template.level.reach
        shifts = affine.as_points(np.indices((2 * reach + 1,) * len(steps))) - reach
        own, held = FIRMNESS * self.template.cell_correlation * shares, np.flatnonzero(shares)
        squares = ((shifts[..., None] - steps.reshape(len(steps), -1)[:, held]) ** 2).sum(1)
        volume = np.zeros((len(shifts), shares.size), np.float32)
        volume[:, held] = own.ravel()[held] / (1 + squares / reach**2)
        return Evidence(volume, own, self.pull(observation).hessian)
