import numpy as np
import pytest
from hands import hands

import itk_pgreg


@pytest.fixture(scope="package")
def atlas():
    """Of ten generated hands. Its ``joints`` are their mean true places in the frame, in NumPy's axis order."""
    images, truth = hands(10)
    atlas = itk_pgreg.register(images)
    atlas.joints = np.mean([atlas.warp_points(points, name) for name, points in truth.items()], 0)[:, ::-1]
    return atlas
