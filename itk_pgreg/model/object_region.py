"""Where the object lies in the frame."""

import numpy as np
lazy from scipy import ndimage

from itk_pgreg.compute.workers import Workers
from itk_pgreg.groupwise.group import GroupState
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.imaging.regions import main_regions
from itk_pgreg.model.statistics import FitStatistics
from itk_pgreg.transforms.warp import Warp


def nodes_inside(picture: Picture, warp: Warp) -> np.ndarray:
    return picture.view(warp.positions(), 0)[1]


def object_nodes(state: GroupState, workers: Workers) -> np.ndarray:
    """The nodes of the main connected region where the images agree, with its holes filled."""
    usual = FitStatistics.learn(state, np.ones(1), workers)[0].usual * (state.target.template.structure > 0.05)
    agreed = ndimage.binary_dilation(ndimage.binary_opening(usual > 0.5 * np.percentile(usual, 95)))
    return main_regions(agreed) if agreed.any() else np.ones(usual.shape, bool)
