"""The baseline start (thesis, 3.5.1): the pose search, then a local affine fit to the evolving mean."""

from functools import partial

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.features.defaults import first_source
from itk_pgreg.groupwise.difference import difference_pull
from itk_pgreg.groupwise.group import Group, centred
from itk_pgreg.groupwise.levels import Level
from itk_pgreg.groupwise.means import EvolvingMean
from itk_pgreg.groupwise.optimiser import step_within
from itk_pgreg.groupwise.target import Target
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.pose.group import PosedSet
from itk_pgreg.starts.spline import Start, start_spacing
from itk_pgreg.transforms.warp import Warp

STEPS = {2: (16, 12, 8, 8, 4, 4), 3: (8, 4, 4, 2)}
ITERATIONS = 6


def _fit(target: Target, basis: np.ndarray, picture: Picture, warp: Warp) -> Warp:
    template = target.template
    for _ in range(ITERATIONS):
        pull = difference_pull(template, target.view(picture, warp))
        move = np.tensordot(step_within(basis, pull, template.unit), basis, 1) * template.level.step
        nodes = affine.as_points(warp.nodes())
        change = affine.fit_affine(nodes, nodes + affine.as_points(move))
        if np.linalg.det(change) > 0.5:
            warp = Warp(warp.affine @ change, warp.displacement, warp.spacing)
    return warp


def start_from_affine(posed: PosedSet, workers: Workers) -> Start:
    frame, count, dimension = posed.frame, len(posed.poses), len(posed.frame)
    matrices = posed.poses
    for step in STEPS[dimension]:
        level = Level(step=step, cell=2, stiffness=0.0)
        warps = [Warp.from_affine(matrix, frame, level.spacing) for matrix in matrices]
        mean = EvolvingMean((first_source(dimension),), level)
        target = mean.survey(Group(posed.pictures, warps, frame, np.ones(count)), level, workers).target
        nodes = warps[0].nodes()
        terms = [np.ones_like(nodes[0]), *(axis / n * 2 - 1 for axis, n in zip(nodes, frame))]
        basis = np.array([np.multiply.outer(unit, term) for unit in np.eye(dimension) for term in terms], np.float32)
        matrices = np.array([w.affine for w in workers.map(partial(_fit, target, basis), posed.pictures, warps)])
    warps = [Warp.from_affine(matrix, frame, start_spacing(frame)) for matrix in matrices]
    warps = centred([warp.rebased(np.ones(warp.grid)) for warp in warps], np.ones(count), workers)
    nothing = np.zeros((count, 0, dimension))
    return Start(warps, nothing[0], np.zeros(0), nothing, nothing[..., 0])
