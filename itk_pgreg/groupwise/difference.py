"""The gradient metric: weighted squared differences from the mean, with a local gain."""

import numpy as np

from itk_pgreg.compute.jit import kernel
from itk_pgreg.compute.simd import LANES, filled, least, load, most, store
from itk_pgreg.features.source import FeatureView
from itk_pgreg.groupwise.optimiser import Pull
from itk_pgreg.groupwise.template import Template
from itk_pgreg.imaging.filters import smooth

RELAXATION = 0.8
"""Central differences understate the slopes of fine features, so a full step would overshoot."""


@kernel
def _project(probes: np.ndarray, features: np.ndarray, result: np.ndarray) -> None:
    channels, count = features.shape
    for i in range(0, count, LANES):
        for probe in range(len(probes)):
            left, value = count - i, filled(0)
            for channel in range(channels):
                at = channel * count + i
                value += load(probes, probe * features.size + at, left) * load(features, at, left)
            store(result, probe * count + i, left, value)


@kernel
def _balance(
    seen: np.ndarray, own: np.ndarray, near: np.ndarray, blocks: np.ndarray, force: np.ndarray, hessian: np.ndarray
) -> None:
    count = len(near) // 2
    for i in range(0, count, LANES):
        left = count - i
        gain = least(most(load(near, i, left) / (load(near, count + i, left) + 1e-6), 0), 1.5)
        for at in range(i, len(force), count):
            store(force, at, left, RELAXATION * (gain * load(own, at, left) - load(seen, at, left)))
        for at in range(i, len(hessian), count):
            store(hessian, at, left, most(gain, 0.3) * load(blocks, at, left))


def response(template: Template, view: FeatureView) -> np.ndarray:
    """What the template's probes give on a view, at each node: ``(D + 1, *grid)``."""
    probes, features = template.probes, view.features
    result = np.empty((len(probes), *features.shape[1:]), np.float32)
    flat = probes.reshape(*probes.shape[:2], -1)
    _project(flat, features.reshape(len(features), -1), result.reshape(len(probes), -1))
    return template.pool(result)


def difference_pull(template: Template, view: FeatureView) -> Pull:
    """One Gauss-Newton step on ``sum w (F(x + d) - a T(x))**2``, with the slopes taken from the mean ``T``.

    The gain ``a`` is fitted around each node, so a faded or covered place pulls little instead of wrongly.
    """
    seen, own = response(template, view), template.own_response
    near = smooth(np.stack([seen[-1], own[-1]]), 0.6)
    force, hessian = np.empty_like(seen[:-1]), np.empty_like(template.hessian)
    _balance(*(array.ravel() for array in (seen, own, near, template.hessian, force, hessian)))
    return Pull(force, hessian)
