"""A far-reaching search whose moves are kept only where they help.

Taken everywhere, it would damage a good fit. Taken nowhere, a junction that lies far along an edge stays where it is.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from itk_pgreg.features.source import FeatureView
from itk_pgreg.groupwise.target import Target
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.transforms.warp import Warp

GAIN = 0.03
"""What a move must add to the local correlation, as a share of a typical cell's."""
COVERED, CONVINCING = 0.35, 0.8
"""Shares of the usual correlation. A place that has less than the first is left alone, unless it reaches the second."""
STRUCTURED = 0.5
"""Only a place with more structure than this can look covered."""
LOCAL, BLEND = 1.3, 1.5
"""In nodes: the reach of a local correlation, and of the blend between kept moves and the rest."""
NEAR_COVER = 0.05
"""Under this share of covered nodes around it, a node is clear of them."""


def wide_search(wide: Target, judge: Target, picture: Picture, warp: Warp, views: Sequence[FeatureView]) -> Warp:
    """`warp` is on the grid of the `judge`, which sees the `views` through it."""
    template = judge.template
    far = wide.fit(picture, warp, views if wide.template.level.step == template.level.step else ())
    rival = judge.fit(picture, judge.fit(picture, far))
    (before, _, _), (after, _, usual) = (
        smooth(template.sums(view), LOCAL) for view in (views[0], judge.view(picture, rival))
    )
    better = (after - before > GAIN * template.cell_correlation)[None]
    # Where the true place is covered, any edge nearby gains, and would hide that it is.
    covered = (before < COVERED * usual) & (after < CONVINCING * usual) & (template.structure > STRUCTURED)
    better &= smooth(covered[None], BLEND) < NEAR_COVER
    share = np.minimum(1, 3 * smooth(better, BLEND))
    return replace(warp, displacement=warp.displacement + share * (rival.displacement - warp.displacement)).unfolded()
