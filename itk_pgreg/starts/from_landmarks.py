"""The supervised starts (thesis, 3.5.3): marks are the matches, and teach parts for the images that lack them."""

from dataclasses import dataclass, replace

import numpy as np

from itk_pgreg.imaging import affine
from itk_pgreg.parts.candidates import Correspondences
from itk_pgreg.parts.patch import PatchParts
from itk_pgreg.parts.search import Canvas
from itk_pgreg.pose.group import PosedSet
from itk_pgreg.selection import voting
from itk_pgreg.starts.detector import Detection, PartDetector
from itk_pgreg.starts.from_parts import PartSearch
from itk_pgreg.starts.spline import SplineStart, Start

PLACED = 2.0
"""The confidence of a point placed by hand: more than any vote, so that the spline passes very near it."""


@dataclass(frozen=True)
class StartMarks:
    """One picture's marks ``(landmarks, D)``, NaN where absent. The landmarks are the first parts of the set.

    If they are `rough`, they stand for a transform that may be no better than affine. With `mirror`, they may
    show that the picture is mirrored.
    """

    points: np.ndarray
    rough: bool = False
    mirror: bool = True

    def pose(self, sites: np.ndarray, expected: bool = False) -> np.ndarray:
        """The similarity from their `sites`. It is mirrored as `expected`, unless the other hand fits far better."""
        known = np.flatnonzero(np.isfinite(self.points[:, 0]))
        source, target = sites[known], self.points[known]
        same, other = (affine.fit_similarity(source, target, mirrored=m) for m in (expected, not expected))
        misses = [np.linalg.norm(affine.apply(pose, source) - target) for pose in (same, other)]
        return other if self.mirror and misses[1] < 0.5 * misses[0] else same

    def start(self, detector: PartDetector, pose: np.ndarray) -> Detection:
        """The spline through them."""
        known, sites = np.isfinite(self.points[:, 0]), detector.sites[: len(self.points)]
        placed, confidence = affine.apply(np.linalg.inv(pose), self.points), PLACED * known
        warp = SplineStart(sites[known], detector.frame, detector.spacing).warp(placed[known], confidence[known], pose)
        return Detection(warp, np.where(known[:, None], placed, sites), confidence)


def marked_images(marks: np.ndarray) -> np.ndarray:
    """Which images have enough of `marks` ``(images, landmarks, D)`` to fix an affine map."""
    return np.isfinite(marks[..., 0]).sum(1) > marks.shape[2]


def _in_frame(posed: PosedSet, marks: np.ndarray) -> np.ndarray:
    return np.array([affine.apply(np.linalg.inv(pose), row) for pose, row in zip(posed.poses, marks)])


def posed_by_marks(posed: PosedSet, marks: np.ndarray, mirror: bool) -> PosedSet:
    """Replace the pose of each marked image with the similarity that its marks give."""
    sites, poses = np.nanmedian(_in_frame(posed, marks), 0), posed.poses.copy()
    for k in np.flatnonzero(marked_images(marks)):
        poses[k] = StartMarks(marks[k], mirror=mirror).pose(sites, expected=bool(np.linalg.det(poses[k]) < 0))
    return replace(posed, poses=poses)


def start_from_landmarks(search: PartSearch, marks: np.ndarray, votes: int) -> Start:
    """`marks` are picture points ``(images, landmarks, D)``, NaN where absent. Each landmark has at least one."""
    posed, step, placed = search.posed, search.step, _in_frame(search.posed, marks)
    known, sites = np.isfinite(placed[..., 0]), np.nanmedian(placed, 0)
    radii = np.full(len(sites), float(search.recipe.radius))
    matches = Correspondences(sites, radii * step, np.nan_to_num(placed), np.zeros(known.shape), np.arange(len(sites)))
    if not marked_images(marks).all():
        examples = np.array([np.resize(np.flatnonzero(column), min(known.sum(0).max(), 16)) for column in known.T]).T
        canvases = {k: Canvas(search.recipe, search.images[k]) for k in np.unique(examples)}
        samples = [[canvases[k].patches(placed[k, [i]] / step)[0] for i, k in enumerate(row)] for row in examples]
        candidates = search.patches(PatchParts.learn(search.recipe, sites / step, radii, list(map(np.array, samples))))
        alpha = voting.geometry_weight(candidates, search.utility(sites), search.rng, search.workers)
        subsets = voting.random_subsets(len(sites), votes, search.rng)
        matches = voting.voted_matches(candidates, subsets, alpha, search.workers)
    points, confidence = np.where(known[..., None], placed, matches.points), np.where(known, PLACED, matches.confidence)
    matches = replace(matches, points=points, confidence=confidence)
    return Start.from_matches(matches, posed.poses, posed.frame, search.workers)
