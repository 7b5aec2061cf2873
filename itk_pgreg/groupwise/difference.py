"""The gradient metric: weighted squared differences from the mean, with a local gain."""

import numpy as np

from itk_pgreg.core.filters import smooth
from itk_pgreg.core.jit import kernel
from itk_pgreg.groupwise.optimiser import Pull
from itk_pgreg.groupwise.template import Template, View

RELAXATION = 0.8
"""Central differences understate the slopes of fine features, so a full step would overshoot."""


@kernel
def _project(probes: np.ndarray, features: np.ndarray, result: np.ndarray) -> None:
    for start in range(0, features.shape[1], 2048):
        for probe in range(len(probes)):
            out = result[probe, start : start + 2048]
            out[:] = 0
            for channel in range(len(features)):
                a, b = probes[probe, channel, start : start + 2048], features[channel, start : start + 2048]
                for i in range(len(out)):
                    out[i] += a[i] * b[i]


def response(template: Template, view: View) -> np.ndarray:
    """What the template's probes give on a view, at each node: ``(D + 1, *grid)``."""
    probes, features = template.probes, view.features
    result = np.empty((len(probes), *features.shape[1:]), np.float32)
    flat = probes.reshape(*probes.shape[:2], -1)
    _project(flat, features.reshape(len(features), -1), result.reshape(len(probes), -1))
    return template.pool(result)


def difference_pull(template: Template, view: View) -> Pull:
    """One Gauss-Newton step on ``sum w (F(x + d) - a T(x))**2``, with the slopes taken from the mean ``T``.

    The gain ``a`` is fitted around each node, so a faded or covered place pulls little instead of wrongly.
    """
    seen, own = response(template, view), template.own_response
    near = smooth(np.stack([seen[-1], own[-1]]), 0.6)
    gain = np.clip(near[0] / (near[1] + np.float32(1e-6)), 0, 1.5)
    force = np.float32(RELAXATION) * (gain * own[:-1] - seen[:-1])
    return Pull(force, np.maximum(gain, np.float32(0.3)) * template.hessian)
