"""Learning patch parts from one reference image and an unlabelled set."""

from collections.abc import Callable, Sequence

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.contrast import energy_of
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.parts.candidates import MISSING, Candidates
from itk_pgreg.parts.patch import PatchParts
from itk_pgreg.parts.search import Canvas, PartFinder

SIZES = (1.0, 0.7)
LEARNERS = 24
STRUCTURE = 0.15


def agreed_region(mean: np.ndarray, sigma: float) -> np.ndarray:
    """Where the set's `mean` features have structure. A label or an edge that moves from film to film has none."""
    energy = smooth(energy_of(mean), sigma)[0]
    return energy >= STRUCTURE * np.percentile(energy, 97)


def grid_sites(region: np.ndarray, count: int, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """About `count` sites in a `region`, on interleaved grids for each size up to `radius`; and their radii."""
    dimension, sites, radii = region.ndim, [], []
    gap = max((len(SIZES) * region.sum() / count) ** (1 / dimension), 2.0)
    for k, size in enumerate(SIZES):
        axes = [np.arange(gap * (0.25 + k / len(SIZES)), n - 0.5, gap) for n in region.shape]
        places = np.rint(affine.as_points(np.array(np.meshgrid(*axes, indexing="ij")))).astype(int)
        sites.append(places[region[tuple(places.T)]])
        radii.append(np.full(len(sites[-1]), size * radius))
    return np.concatenate(sites).astype(float), np.concatenate(radii)


def _search(parts: PatchParts, images: Sequence[np.ndarray], workers: Workers) -> tuple[Candidates, np.ndarray]:
    """The candidates in each feature image, and their pose numbers."""
    points, costs, poses = map(np.array, zip(*workers.map(PartFinder(parts, images[0].shape[1:]), images)))
    return Candidates(parts.sites, parts.radii, points, costs, parts.localisability()), poses


def find_patches(
    parts: PatchParts, images: Sequence[np.ndarray], choose: Callable[[Candidates], np.ndarray], workers: Workers
) -> Candidates:
    """Re-estimate each part from the better half of its matches, then search all the feature images.

    `choose` picks each part's match in each image. The thesis takes the best fit; geometry does better.
    """
    learners = images[:LEARNERS]
    found, poses = _search(parts, learners, workers)
    choices = choose(found)
    costs, poses = (np.take_along_axis(array, choices[..., None], 2)[..., 0] for array in (found.costs, poses))
    samples = workers.map(
        lambda image, *where: Canvas(parts.recipe, image).patches(*where), learners, found.chosen(choices), poses
    )
    best = np.argsort(np.where(choices == MISSING, np.inf, costs), 0)[: len(learners) // 2 + 1]
    parts = PatchParts.learn(
        parts.recipe, parts.sites, parts.radii, list(np.array(samples)[best, np.arange(len(parts.sites))]), workers.map
    )
    return _search(parts, images, workers)[0]
