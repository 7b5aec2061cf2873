"""Fitting an image again, through the points that a person has placed on it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from itk_pgreg.groupwise.levels import Level
from itk_pgreg.groupwise.marks_term import MarksTerm
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.model.fit import Fit
from itk_pgreg.model.model import Model
from itk_pgreg.pipeline.fit import as_modelled
from itk_pgreg.pipeline.image_hypotheses import STRAIN
from itk_pgreg.pipeline.verdict import judge_fit
from itk_pgreg.starts.detector import Detection
from itk_pgreg.starts.finder import Attempt
from itk_pgreg.starts.from_landmarks import StartMarks
from itk_pgreg.transforms.warp import Warp

MISSED = 0.015
"""A fit that takes every landmark nearer to its mark than this share of the frame's side stays as it is."""
LOST = 0.06
"""If it misses most by this much, the object is sought anew where the marks are."""
SLACKS = 1e-2, 1e-4
"""What a move costs beside its bending: with the first a mark draws its neighbours, with the second a whole limb."""
GAIN = 0.003
"""What a new fit must add to the score of the old. Else the mark only means another place than the atlas's does."""


def misses_marks(model: Model, fit: Fit, sites: np.ndarray, marks: np.ndarray) -> bool:
    """The atlas's `sites` are marked at the stored indices `marks`. A failed fit needs enough of them to be posed."""
    if fit.status == "failed":
        return len(sites) > sites.shape[1]
    return bool((_gaps(model, fit.warp, sites, marks) > MISSED).any())


def _gaps(model: Model, warp: Warp, sites: np.ndarray, marks: np.ndarray) -> np.ndarray:
    return np.linalg.norm(warp(sites) - marks, axis=1) / affine.scale_of(warp.affine) / affine.side_of(model.frame)


def refit(model: Model, fit: Fit, picture: Picture, sites: np.ndarray, marks: np.ndarray) -> Fit | None:
    """The best of the fits that the marks lead to, if it beats the old one. The band-pass alone judges."""
    picture = replace(as_modelled(model, replace(picture, inverted=False)), inverted=fit.inverted)
    judge = model.judge.lead_alone
    to_picture = np.linalg.inv(picture.to_stored)
    marks, own = affine.apply(to_picture, marks), replace(fit.warp, affine=to_picture @ fit.warp.affine)
    short = [model.schedule.final[0], model.schedule.judge]

    def fitted(picture: Picture, warp: Warp, levels: Sequence[Level], held: bool = True) -> Warp:
        for target in map(model.mean.target, levels):
            warp = replace(target, others=(MarksTerm(sites, marks, target.template),) * held).fit(picture, warp)
        return warp

    def score(picture: Picture, warp: Warp) -> float:
        return judge.template.agreement(judge.view(picture, warp)) - STRAIN * judge.strain(warp)

    def starts() -> Iterator[tuple[Picture, Warp]]:
        yield picture, own
        lost = fit.status == "failed" or np.median(_gaps(model, own, sites, marks)) > LOST
        if lost and len(sites) > sites.shape[1]:
            pose = StartMarks(marks).pose(sites, expected=own.mirrored)
            turned = model.finder.with_polarity(replace(picture, inverted=False), pose)
            yield turned, model.detector.search(turned, pose).usual().warp
            yield turned, Warp.from_affine(pose, model.frame, own.spacing)

    def attempts() -> Iterator[tuple[float, Picture, Warp, Warp | None]]:
        for shown, start in starts():
            for slack in SLACKS:
                warp = fitted(shown, drawn := _drawn(model, shown, start, sites, marks, slack), short)
                yield score(shown, warp), shown, warp, drawn if start is own else None

    best, shown, warp, drawn = max(attempts(), key=lambda attempt: attempt[0])
    if best < score(picture, fitted(picture, own, short, held=False)) + GAIN:
        return None
    picture, warp = shown, fitted(shown, warp, model.schedule.fine[-1:]).regrid(model.frame, own.spacing)
    if drawn:  # where the marks have moved nothing, the first fit had more to go by
        moved = np.linalg.norm(drawn.displacement - own.displacement, axis=0)
        share = np.clip(smooth(moved[None], 1.0) / 2 - 0.25, 0, 1)
        warp = replace(own, displacement=own.displacement + share * (warp.displacement - own.displacement)).unfolded()
    nothing = Detection(warp, np.zeros((0, len(model.frame))), np.zeros(0))
    start = Attempt(picture, nothing, warp, 0.0, 0.0, support=model.statistics.support * (fit.status != "failed"))
    return judge_fit(model, "mesh", start, fit.matches.moved(to_picture), warp, judge.view(picture, warp), 0.0)


def _drawn(model: Model, picture: Picture, warp: Warp, sites: np.ndarray, marks: np.ndarray, slack: float) -> Warp:
    """The warp after the least bending that takes it through the marks. A long way is gone in steps, or it folds."""
    target = model.mean.target(replace(model.schedule.judge, cell=2 * model.schedule.judge.cell))
    term, level = MarksTerm(sites, marks, target.template), target.template.level
    coarse = warp.regrid(model.frame, level.spacing)
    for share in (0.34, 0.5, 1.0):
        pull, damping = term.pull(term.observe(picture, warp)), slack * target.template.unit
        step = target.regulariser.solve(
            pull.hessian, pull.force, 0 * coarse.displacement, level.step, damping, 150, 1e-10
        )
        fine = replace(coarse, displacement=np.float32(share) * step).regrid(model.frame, warp.spacing)
        warp = warp.after(fine.displacement).unfolded()
    return warp
