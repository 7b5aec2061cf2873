"""The multi-model start (thesis, chapter 5): each image takes the model whose pattern suits it best."""

from collections.abc import Sequence

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.features.defaults import first_source
from itk_pgreg.features.source import view_of
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.transforms.warp import Warp

STEP = {2: 4, 3: 2}


def common_images(misfits: np.ndarray) -> np.ndarray:
    """The images in the better half for every model, from `misfits` ``(models, images)``.

    If those are fewer than a quarter, or none, the quarter whose worst rank is best stands in.
    """
    worst_rank = np.argsort(np.argsort(misfits, 1), 1).max(0)
    count = max(int((worst_rank < misfits.shape[1] / 2).sum()), -(-misfits.shape[1] // 4))
    return np.argsort(worst_rank, kind="stable")[:count]


def best_patterns(
    pictures: Sequence[Picture], patterns: Sequence[Sequence[Warp]], frame: Sequence[int], workers: Workers
) -> np.ndarray:
    """The number of the best model for each image. `patterns` has a warp for each model and image, in one frame."""
    source, step = first_source(len(frame)), STEP[len(frame)]

    def view(picture: Picture, warp: Warp) -> np.ndarray:
        return view_of(source, picture, warp, frame, step).features

    def misfits(warps: Sequence[Warp], mean: np.ndarray | None = None) -> np.ndarray:
        """Equation 5.1, against `mean` or else the pattern's own."""
        views = np.array(workers.map(view, pictures, warps))
        mean = views.mean(0) if mean is None else mean
        return (np.abs(views - mean) - np.abs(views)).reshape(len(views), -1).sum(1)  # a blank view gains nothing

    common, views = common_images(np.array([misfits(warps) for warps in patterns])), []
    for k in common:
        first, positions = patterns[0][k], np.mean([warps[k].positions() for warps in patterns], 0)
        views.append(view(pictures[k], Warp.from_positions(positions, first.spacing, first.affine)))
    return np.argmin([misfits(warps, np.mean(views, 0)) for warps in patterns], 0)
