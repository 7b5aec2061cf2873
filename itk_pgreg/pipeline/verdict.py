"""The last step of a fit: its verdict, and the record that is kept of it."""

from dataclasses import replace

import numpy as np

from itk_pgreg.features.source import FeatureView
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.model.fit import Fit, PartMatches
from itk_pgreg.model.model import Model
from itk_pgreg.model.object_region import nodes_inside
from itk_pgreg.model.shape import centroid_size
from itk_pgreg.model.statistics import TWO_OBJECTS
from itk_pgreg.model.veil import detail_of, filled, veil_of
from itk_pgreg.selection.utility import volume_ratios
from itk_pgreg.starts.finder import Attempt
from itk_pgreg.transforms.warp import Warp

SECOND_OBJECT = 0.55
"""How far another object's agreement must have come from chance toward the typical one."""


def judge_fit(
    model: Model, method: str, start: Attempt, matches: PartMatches, mesh: Warp, view: FeatureView, share: float
) -> Fit:
    """The record of a `mesh` fit, whose `view` at the judge's level makes up `share` of the mean.

    The verdict is the mesh's under every `method`, since the set's statistics come from mesh fits.
    """
    picture, template, statistics = start.picture, model.judge.template, model.statistics
    sums, coarse = template.sums(view, share), mesh.regrid(model.frame, template.level.spacing)
    agreement, local = template.correlation(sums), statistics.window(sums)
    inside, strain = nodes_inside(picture, coarse), model.judge.strain(coarse)
    status, reason = statistics.verdict(agreement, local, inside, strain, start.scatter, start.support)
    may_repeat = status != "failed" and not statistics.weak
    if may_repeat and statistics.share(model.finder.second_object(picture, mesh)) > SECOND_OBJECT:
        status, reason = "doubtful", TWO_OBJECTS
    volumes = np.abs(volume_ratios((coarse.nodes() + coarse.displacement)[None], coarse.spacing)[0])
    lengths = template.pool(np.abs([view.features - template.mean, view.features]).sum(1) * model.region) * volumes
    warp = mesh if method == "mesh" else _simpler_fit(model, method, start)
    shape, to_stored = warp(model.shape.sites), picture.to_stored
    turn = affine.turn_of(affine.fit_affine(model.shape.sites, shape))
    return Fit(
        warp=replace(warp, affine=to_stored @ warp.affine),
        matches=matches.moved(to_stored),
        status=status,
        reason=reason,
        agreement=agreement,
        description_length=float(lengths[0].sum() / (lengths[1].sum() + 1e-9)),
        local=statistics.relative(local).astype(np.float16),
        departure=None if warp is mesh else _departure(warp.regrid(model.frame, coarse.spacing), coarse),
        turn=np.diag([1, -1]) @ turn if picture.mirrored else turn,
        inverted=picture.inverted,
        size=centroid_size(shape) / centroid_size(model.shape.mean) * affine.scale_of(to_stored),
        scores=model.shape.scores(shape),
        digest=picture.digest(),
        thumbnail=_thumbnail(model, picture.shown, warp, blank=status == "failed"),
    )


def _simpler_fit(model: Model, method: str, attempt: Attempt) -> Warp:
    start = attempt.start
    if method == "tps":
        return model.detector.spline.warp(start.points, start.confidence, start.warp.affine)
    return model.appearance.fit(model.judge, attempt.picture, start.warp)


def _departure(warp: Warp, mesh: Warp) -> np.ndarray:
    gaps = np.linalg.norm(warp.positions() - mesh.positions(), axis=0)
    return (gaps / affine.scale_of(mesh.affine)).astype(np.float16)


def _thumbnail(model: Model, picture: Picture, warp: Warp, blank: bool) -> np.ndarray:
    """A failed image shows nothing: its warp may have put a label where the object should be."""
    values, inside = warp.view(picture, model.region.shape, model.schedule.judge.step)
    grey = filled(values[0], veil_of(detail_of(values, model.region), model.limit))
    shown = model.region * inside * (not blank)
    low, high = np.percentile(grey[shown > 0.5], [0.5, 99.5]) if (shown > 0.5).any() else (0, 1)
    return (255 * shown * np.clip((grey - low) / (high - low + 1e-6), 0, 1)).astype(np.uint8)
