"""What keeps to one place on the film while the object moves: a label that a machine prints on every film.

The names on such labels differ, but their lines fall in the same rows. The registration aligns those as it would a
bone, so the atlas alone cannot tell them from the object.
"""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np
lazy from scipy import ndimage

from itk_pgreg.compute.workers import Workers
from itk_pgreg.groupwise.group import Group
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import gradient, smooth
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.imaging.sampling import sample

FEWEST, COMPARED = 5, 10
SIDE = 256
"""Of the grid on which films are compared."""
WINDOW, STEP = 5.0, 4
"""The reach of the correlation on that grid, and the step at which it is kept."""
CORE, FRINGE = 0.67, 0.5
"""A stamp has a place with the first correlation, and ends at the second."""

type Anchor = tuple[int, ...] | None
"""The corner from which places are counted, with 1 for an axis's far end. With None they are shares of the sides."""


def stamp_nodes(group: Group, nodes: np.ndarray, workers: Workers) -> np.ndarray:
    """``(images, *grid)``: which nodes of each image lie on a stamp. The object is at the `nodes`."""
    pictures = [picture.shown for picture in group.pictures]
    if nodes.ndim != 2 or len(pictures) < FEWEST:
        return np.zeros((len(pictures), *nodes.shape), bool)
    anchors: list[Anchor] = [None]
    if len({picture.shape for picture in pictures}) > 1:
        anchors += itertools.product((0, 1), repeat=2)
    positions = [warp.positions() for warp in group.warps]
    return np.any(workers.map(partial(_stamped, pictures, positions, nodes), anchors), 0)


def _stamped(
    pictures: Sequence[Picture], positions: Sequence[np.ndarray], nodes: np.ndarray, anchor: Anchor
) -> np.ndarray:
    shapes = np.array([picture.shape for picture in pictures])
    pixels = np.array([affine.scale_of(picture.to_stored) for picture in pictures])[:, None]
    usual = np.median(shapes * pixels, 0)
    grid = np.ceil(usual * SIDE / affine.side_of(usual)).astype(int)
    steps = (shapes if anchor is None else usual / pixels) / grid
    placings = list(map(affine.matrix, map(np.diag, steps), (shapes - steps * grid) * (anchor or 0)))
    films = [picture.view_affine(to, grid)[0][0] for picture, to in zip(pictures[:COMPARED], placings)]
    shared = _shared_detail(np.array(films))
    stamps = ndimage.binary_propagation(shared > CORE, mask=shared > FRINGE)
    maps, to_maps = np.array([shared, stamps], np.float32), affine.scaling(1 / STEP, 2) @ np.linalg.inv(placings)
    seen = np.array([sample(maps, affine.apply_to_field(to, places)) for to, places in zip(to_maps, positions)])
    object_moves = np.median(seen[:, 0, nodes]) < FRINGE
    return (seen[:, 1] > 0.5) & object_moves


def _shared_detail(films: np.ndarray) -> np.ndarray:
    """The local correlation of each film's detail with the others'. It fades where there is little.

    Only detail that runs both ways counts, as in letters, since straight edges often coincide by chance.
    """
    down, across = gradient(films - smooth(films, 1.0))
    first, second, mixed = (smooth(product, 1.0) for product in (down**2, across**2, down * across))
    strength = np.sqrt(np.maximum(first * second - mixed**2, 0) / (first + second + np.float32(1e-12)))
    own = strength - smooth(strength, 2.5)
    others, near = own.sum(0) - own, partial(smooth, sigma=WINDOW, step=STEP)
    power = np.sqrt(near(own**2) * near(others**2)).sum(0)
    return near((own * others).sum(0)[None])[0] / (power + 0.5 * np.median(power) + 1e-12)
