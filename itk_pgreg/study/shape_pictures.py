"""Pictures of specimens and of groups, in the atlas's frame. They are made of the fits' thumbnails, which hide text."""

from collections.abc import Iterable

import numpy as np

from itk_pgreg.imaging import affine
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.study.marked import Marked
from itk_pgreg.study.shapes import Shapes
from itk_pgreg.transforms.tps import Spline
from itk_pgreg.transforms.warp import Warp, grid_shape, node_field

_SPACING = 6.0


def in_frame(shapes: Shapes, points: np.ndarray) -> np.ndarray:
    """Aligned `points` ``(..., D)`` as indices of the frame, where the mean has the atlas's place and size."""
    centre = shapes.upright.mean(0)
    return (points * np.linalg.norm(shapes.upright - centre) + centre)[..., ::-1]


def mean_image(marked: Marked, shapes: Shapes, images: Iterable[str], mean: np.ndarray) -> np.ndarray:
    """The mean of the registered `images`, bent so that its landmarks have the shape `mean`; from 0 to 255."""
    model, total, count = marked.model, np.zeros(marked.model.region.shape, np.float32), 0
    for image in (image for image in images if marked.by_name[image].status != "failed"):
        total, count = total + marked.fit(image).thumbnail, count + 1
    nodes = node_field(grid_shape(model.frame, _SPACING), _SPACING)
    few = slice(None, None, 1 + len(mean) // 400)
    spline = Spline(in_frame(shapes, mean)[few], shapes.upright[few, ::-1])
    warp = Warp.from_positions(
        spline(affine.as_points(nodes).astype(float)).T.reshape(nodes.shape), _SPACING, np.eye(len(nodes) + 1)
    )
    return sample(total[None] / max(count, 1), warp.field(model.frame, scale=1 / model.schedule.judge.step))[0]


def specimen_at(marked: Marked, shapes: Shapes, k: int, places: np.ndarray) -> np.ndarray:
    """The grey of specimen `k` at the frame indices `places` ``(n, D)``, when it is only moved, turned and scaled."""
    specimen, fit = shapes.specimens[k], marked.fit(shapes.specimens[k].row.image)
    to_specimen = affine.fit_similarity(in_frame(shapes, shapes.aligned[k])[:, ::-1], shapes.placed[k])
    indices = affine.apply(to_specimen, places[:, ::-1]) @ np.linalg.inv(specimen.axes).T
    return sample(fit.thumbnail[None], fit.warp.inverse(indices).T / marked.model.schedule.judge.step)[0]
