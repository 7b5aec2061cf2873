"""`evaluate`: how good a result is, with annotations or without."""

import os
from collections import defaultdict
from typing import Any

import numpy as np

from itk_pgreg.analysis.evaluation import (
    Errors,
    Evaluation,
    group_errors,
    sharpness_of,
    stage_maps,
)
from itk_pgreg.api.atlas import Atlas, load
from itk_pgreg.compute.workers import Workers
from itk_pgreg.errors import InputError
from itk_pgreg.landmarks.marks import ATLAS
from itk_pgreg.study import batch
from itk_pgreg.study.given_marks import Landmarks, by_image
from itk_pgreg.study.label_scores import TrueMaps, score_maps
from itk_pgreg.study.marked import common_unit


def evaluate(
    result: Atlas | str | os.PathLike,
    landmarks: Landmarks | None = None,
    *,
    labels: TrueMaps | None = None,
    frame: str | None = None,
    scale: batch.Scale = None,
    curve_size: int | None = None,
) -> Evaluation:
    """Send each image's annotations to the atlas, average them, bring the mean back, and measure the misses.

    Parameters
    ----------
    labels : true label maps, in place of `landmarks`, against which the result's are scored.
    frame : what the annotations' pixels mean, as for `Atlas.mark`.
    scale : mm per pixel, for images that the result has no calibration for, or in place of it.
    curve_size : every so many landmarks in turn are the corners of one closed curve, such as a vertebra.
        Without it, curves come from the file.
    """
    atlas = result if isinstance(result, Atlas) else load(result)
    model, step = atlas.model, atlas.model.schedule.judge.step
    means = {"before": model.start_image, "after": model.mean_image[(slice(None, None, step),) * len(model.frame)]}
    sharpness = {stage: sharpness_of(mean, model.region) for stage, mean in means.items()}
    length = float(np.mean([row.description_length for row in atlas.fitted] or np.nan))
    if labels is not None:
        if landmarks is not None:
            raise InputError("give either landmarks or label maps")
        marked = atlas._study.current(maps=True)
        scores, unit, left_out = score_maps(marked, labels, batch.scales_of(scale, atlas.names))
        return Evaluation(length, sharpness, scores, unit, left_out, marked.atlas_map is None)
    if landmarks is None:
        return Evaluation(length, sharpness, {}, "pixels")

    marks = [
        m for m in atlas.read_marks(landmarks, None, frame).marks if m.image != ATLAS and np.isfinite(m.point).all()
    ]
    curve_of = {mark.landmark: mark.curve for mark in marks}
    truth, names, scales = by_image(marks, list(curve_of)), list(curve_of), batch.scales_of(scale, atlas.names)
    if len(truth) < 2:
        raise InputError("evaluation needs annotations on at least two of the result's images")
    if curve_size and (curve_size < 2 or len(names) % curve_size):
        raise InputError(f"the {len(names)} landmarks do not divide into curves of {curve_size}")
    curves: dict[Any, list[int]] = defaultdict(list)
    for k, curve in enumerate(curve_of.values()):
        if curve_size or curve:
            curves[k // curve_size if curve_size else curve].append(k)
    geometries = [atlas.geometries[n].scaled(scales[n]) if n in scales else atlas.geometries[n] for n in truth]
    unit, annotated, errors = common_unit(geometries), np.array([*truth.values()]), dict[str, Errors]()
    steps = np.array([g.spacing_mm if unit == "mm" else np.ones(len(g.shape)) for g in geometries])[:, None]
    with Workers() as workers:
        stages = workers.map(lambda image: stage_maps(atlas.fit(image)), truth)
    for stage in ("before", "after"):
        found = group_errors([own[stage] for own in stages], annotated, steps, list(curves.values()), bool(curve_size))
        errors |= {f"{kind}_{stage}": Errors(list(truth), names, misses) for kind, misses in found.items()}
    return Evaluation(length, sharpness, errors, unit)
