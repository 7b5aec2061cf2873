"""The supervised starts (thesis, 3.5.3): marks are the matches, and teach parts for the images that lack them."""

from dataclasses import replace

import numpy as np

from itk_pgreg.imaging import affine
from itk_pgreg.parts.candidates import Correspondences
from itk_pgreg.parts.patch import RADIUS, PatchParts
from itk_pgreg.parts.search import Canvas
from itk_pgreg.pose.group import PosedSet
from itk_pgreg.selection import voting
from itk_pgreg.starts.from_parts import PartSearch
from itk_pgreg.starts.spline import Start

PLACED = 2.0
"""The confidence of a point placed by hand: more than any vote, so that the spline passes very near it."""


def marked_images(marks: np.ndarray) -> np.ndarray:
    """Which images have enough of `marks` ``(images, landmarks, D)`` to fix an affine map."""
    return np.isfinite(marks[..., 0]).sum(1) > marks.shape[2]


def _in_frame(posed: PosedSet, marks: np.ndarray) -> np.ndarray:
    return np.array([affine.apply(np.linalg.inv(pose), row) for pose, row in zip(posed.poses, marks)])


def posed_by_marks(posed: PosedSet, marks: np.ndarray, mirror: bool) -> PosedSet:
    """Replace the pose of each marked image with the similarity that its marks give."""
    sites, poses = np.nanmedian(_in_frame(posed, marks), 0), posed.poses.copy()
    for k in np.flatnonzero(marked_images(marks)):
        known = np.isfinite(marks[k, :, 0])
        source, target, found = sites[known], marks[k, known], bool(np.linalg.det(poses[k]) < 0)
        same, other = (affine.fit_similarity(source, target, mirrored=m) for m in (found, not found))
        misses = [np.linalg.norm(affine.apply(pose, source) - target) for pose in (same, other)]
        poses[k] = other if mirror and misses[1] < 0.5 * misses[0] else same
    return replace(posed, poses=poses)


def start_from_landmarks(search: PartSearch, marks: np.ndarray, votes: int) -> Start:
    """`marks` are picture points ``(images, landmarks, D)``, NaN where absent. Each landmark has at least one."""
    posed, step, placed = search.posed, search.step, _in_frame(search.posed, marks)
    known, sites = np.isfinite(placed[..., 0]), np.nanmedian(placed, 0)
    radii = np.full(len(sites), float(RADIUS[sites.shape[1]]))
    matches = Correspondences(sites, radii * step, np.nan_to_num(placed), np.zeros(known.shape), np.arange(len(sites)))
    if not marked_images(marks).all():
        examples = np.array([np.resize(np.flatnonzero(column), min(known.sum(0).max(), 16)) for column in known.T]).T
        canvases = {k: Canvas(search.images[k]) for k in np.unique(examples)}
        samples = [[canvases[k].patches(placed[k, [i]] / step)[0] for i, k in enumerate(row)] for row in examples]
        candidates = search.patches(PatchParts.learn(sites / step, radii, list(map(np.array, samples))))
        alpha = voting.geometry_weight(candidates, search.utility(sites), search.rng, search.workers)
        subsets = voting.random_subsets(len(sites), votes, search.rng)
        matches = voting.voted_matches(candidates, subsets, alpha, search.workers)
    points, confidence = np.where(known[..., None], placed, matches.points), np.where(known, PLACED, matches.confidence)
    matches = replace(matches, points=points, confidence=confidence)
    return Start.from_matches(matches, posed.poses, posed.frame, search.workers)
