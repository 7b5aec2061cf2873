"""Which image to mark next."""

import numpy as np

CANDIDATES, PICKS = 256, 32
NOISE = 0.3
"""What a mark leaves unknown of an image just like it, if its fit is typical."""


def next_to_mark(shapes: np.ndarray, misfits: np.ndarray, marked: np.ndarray) -> list[int]:
    """The first few to mark of some images, which come best first. `shapes` ``(images, modes)`` say how they differ.

    Images of like shape err alike. So their errors are taken as a Gaussian process over the shapes, and next comes the
    image whose marks would remove most of its variance. With none `marked` yet, the best comes first.
    """
    squares = ((shapes[:, None] - shapes) ** 2).sum(-1)
    covariance = np.exp(-0.5 * squares / (np.median(squares) + 1e-9))
    noise, waiting, picks = NOISE * (misfits + 1e-6) / (np.median(misfits) + 1e-6), ~marked, list[int]()

    def observe(image: int) -> None:
        covariance[:] -= np.outer(covariance[image], covariance[image] / (covariance[image, image] + noise[image]))

    for image in np.flatnonzero(marked).tolist():
        observe(image)
    while waiting.any() and len(picks) < PICKS:
        gains = (covariance**2).sum(0) / (np.diag(covariance) + noise)
        picks.append(0 if waiting.all() else int(np.where(waiting, gains, -1).argmax()))
        waiting[picks[-1]] = False
        observe(picks[-1])
    return picks
