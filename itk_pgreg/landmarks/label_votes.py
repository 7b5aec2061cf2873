"""One label map for the atlas, from those drawn on its images."""

from collections.abc import Iterable

import numpy as np

from itk_pgreg.imaging.filters import smooth
from itk_pgreg.transforms.warp import Warp


def vote_labels(maps: Iterable[tuple[np.ndarray, Warp, float]], frame: tuple[int, ...]) -> np.ndarray:
    """The label with the most weight at each frame pixel, from label maps with their warps and weights."""
    votes: dict[int, np.ndarray] = {}
    for labels, warp, weight in maps:
        places = np.rint(warp.field(frame)).astype(int)
        inside = np.all([(axis >= 0) & (axis < n) for axis, n in zip(places, labels.shape)], 0)
        seen = labels.ravel()[np.ravel_multi_index(tuple(places), labels.shape, mode="clip")]
        for label in np.unique(seen).tolist():
            # A little smoothing settles ties by the neighbours, and removes the steps of the pixel grid.
            votes[label] = votes.get(label, 0) + weight * smooth(((seen == label) * (inside + 1e-3))[None], 0.4)[0]
    names = np.array(list(votes))
    return names[np.argmax(list(votes.values()), 0)].astype(np.min_scalar_type(names.max()))
