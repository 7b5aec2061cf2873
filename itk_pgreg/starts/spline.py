"""The thin-plate start (thesis, 3.4): sparse matches become a dense warp."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from itk_pgreg.compute.cholesky import solve_in_place
from itk_pgreg.compute.workers import Workers
from itk_pgreg.imaging import affine
from itk_pgreg.parts.candidates import Correspondences
from itk_pgreg.transforms import tps
from itk_pgreg.transforms.warp import Warp, grid_shape, node_field

SLACK = 0.002
"""The smoothing of a fully confident match."""
MODES = 128
"""A spline keeps only its smoothest warps. Smoothing would remove the rest, and each adds to the time."""
OUTLIER = 0.012
"""A match this far from a stiffer spline has half its weight."""


def start_spacing(frame: Sequence[int]) -> float:
    """The node spacing of a start, in frame pixels."""
    return 16.0 if len(frame) == 2 else 8.0


def firmness(localisability: np.ndarray) -> np.ndarray:
    """A factor for each part's confidence: one on a straight edge slides along it, however many votes it gets."""
    return np.minimum(1, localisability / (np.percentile(localisability, 70) + 1e-9)) ** 1.5


class SplineStart:
    """Fits smoothing splines from fixed `sites` ``(m, D)`` of a frame. Lengths are scaled to the frame's side."""

    def __init__(self, sites: np.ndarray, frame: Sequence[int], spacing: float) -> None:
        self.sites, self.spacing, self.side = sites, spacing, affine.side_of(frame)
        self.nodes = node_field(grid_shape(frame, spacing), spacing)
        centres = sites / self.side
        modes = tps.bending_modes(centres, MODES)
        self.at_sites = tps.design_matrix(centres, centres) @ modes
        at_nodes = tps.design_matrix(affine.as_points(self.nodes) / self.side, centres) @ modes
        self.at_nodes = at_nodes.astype(np.float32)
        # Only a shift is free. Sites in a line, or in a plane of a volume, say nothing of the stretch across it.
        self.energy = np.diag(np.where(np.arange(modes.shape[1]), 1, 1e-6))

    def fit(self, points: np.ndarray, confidence: np.ndarray) -> np.ndarray:
        """Coefficients of a spline near `points` ``(m, D)``, on which a match that its neighbours deny has no hold."""
        moves, weights, trust = (points - self.sites) / self.side, confidence**4 + 1e-6, 1.0
        for slack in (8 * SLACK, 3 * SLACK, SLACK):
            roots = np.sqrt(weights * trust / slack)[:, None]
            rows = roots * self.at_sites
            solve_in_place(rows.T @ rows + self.energy, sides := (roots * moves).T @ rows)
            fitted = sides.T
            trust = 1 / (1 + ((self.at_sites @ fitted - moves) ** 2).sum(1) / OUTLIER**2)
        return fitted

    def displacement(self, fitted: np.ndarray) -> np.ndarray:
        """A spline's displacement at the nodes, ``(D, *grid)``."""
        return ((self.side * fitted.T).astype(np.float32) @ self.at_nodes.T).reshape(self.nodes.shape)

    def warp(self, points: np.ndarray, confidence: np.ndarray, pose: np.ndarray) -> Warp:
        """The start of an image that has this `pose` and these matches."""
        return Warp(pose, self.displacement(self.fit(points, confidence)), self.spacing).unfolded()


@dataclass(frozen=True)
class Start:
    """What every kind of start hands to the dense stage: a warp for each image, and the matches behind it.

    Attributes
    ----------
    sites, radii : the parts of the selected model in the frame, ``(m, D)`` and ``(m,)``.
    points, confidence : their matches in each picture, ``(images, m, D)`` and ``(images, m)``.
    """

    warps: Sequence[Warp]
    sites: np.ndarray
    radii: np.ndarray
    points: np.ndarray
    confidence: np.ndarray

    @classmethod
    def from_matches(cls, matches: Correspondences, poses: np.ndarray, frame: Sequence[int], workers: Workers) -> Start:
        used = np.flatnonzero(matches.confidence.max(0) > 0)
        spline, chosen = SplineStart(matches.sites[used], frame, start_spacing(frame)), matches.selected
        warps = workers.map(spline.warp, matches.points[:, used], matches.confidence[:, used], poses)
        points = np.array([affine.apply(pose, row[chosen]) for pose, row in zip(poses, matches.points)])
        return cls(warps, matches.sites[chosen], matches.radii[chosen], points, matches.confidence[:, chosen])


def carried(points: np.ndarray, old: Sequence[Warp], new: Sequence[Warp]) -> np.ndarray:
    """Frame points after the frame has moved: where most images, warped the `new` way, put them."""
    if not len(points):
        return points
    return np.median([after.inverse(before(points)) for before, after in zip(old[:40], new)], 0)


def in_frame_of(first: Sequence[Warp], warps: Sequence[Warp]) -> list[Warp]:
    """Other `warps` of the same images at the `first` ones' nodes: the common dense points of the thesis's 5.1.1."""
    nodes = first[0].nodes()
    places = carried(affine.as_points(nodes), first, warps)
    return [Warp.from_positions(w(places).T.reshape(nodes.shape), w.spacing, w.affine).unfolded() for w in warps]
