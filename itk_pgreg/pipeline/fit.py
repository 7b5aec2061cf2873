"""The one fit, from pose to verdict.

The images that an atlas is learnt from go through it together, while their mean evolves. Any other image goes
through it alone, as a group of one whose mean is held fixed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from itk_pgreg.compute.workers import InOneThread, Runner
from itk_pgreg.errors import InputError
from itk_pgreg.groupwise.driver import Watcher, refine, steps_of
from itk_pgreg.groupwise.group import AgreementNorm, Group, GroupState, shares_of
from itk_pgreg.groupwise.levels import Schedule
from itk_pgreg.groupwise.means import Mean
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.model.fit import Fit, PartMatches
from itk_pgreg.model.model import Model
from itk_pgreg.pipeline.image_hypotheses import ImageSearch, Subject, best_start
from itk_pgreg.pipeline.verdict import judge_fit
from itk_pgreg.starts.finder import Attempt, StartFinder
from itk_pgreg.starts.from_landmarks import StartMarks


@dataclass(frozen=True)
class Basis:
    """What images are fitted to.

    Attributes
    ----------
    norm : how well a right start agrees with the finder's mean. Without one, the images' own starts show it.
    chance : how well a start from a wrong turn does.
    conclude : from the fitted group and its starts, gives the model to judge it by, the group as that model sees it,
        and each image's matches in the model's frame.
    """

    finder: StartFinder
    norm: AgreementNorm | None
    chance: float
    schedule: Schedule
    mean: Mean
    conclude: Callable[[Group, list[Attempt]], tuple[Model, GroupState, list[PartMatches]]]


def start_images(
    subjects: list[Subject], finder: StartFinder, norm: AgreementNorm | None, chance: float, workers: Runner
) -> tuple[Group, list[Attempt]]:
    """Each image's best start. The arguments are as for `Basis`."""
    searches = [ImageSearch(finder, subject) for subject in subjects]
    starts = workers.map(ImageSearch.likeliest, searches)
    norm = norm or AgreementNorm.of(np.array([start.agreement for start in starts]))
    starts = workers.map(partial(best_start, norm=norm, chance=chance), searches, starts)
    shares = shares_of(np.array([start.agreement for start in starts]))
    return Group([s.picture for s in starts], [s.warp for s in starts], finder.detector.frame, shares), starts


def fit_images(
    subjects: list[Subject], basis: Basis, workers: Runner, method: str = "mesh", watcher: Watcher | None = None
) -> tuple[Model, list[Fit]]:
    """Choose each image's start, fit it level by level, and judge it."""
    with workers.stage("relearn", 2 * len(subjects)):
        group, starts = start_images(subjects, basis.finder, basis.norm, basis.chance, workers)
    if watcher:
        watcher(group)
    for stage, levels in ("final fit", basis.schedule.final), ("fine fit", basis.schedule.fine):
        with workers.stage(stage, steps_of(group, levels)):
            group = refine(group, levels, basis.mean, workers, watcher)
    with workers.stage("model", 12 * len(subjects)):
        model, state, matches = basis.conclude(group, starts)
        judge, views = partial(judge_fit, model, method), [own[0] for own in state.views]
        return model, workers.map(judge, starts, matches, group.warps, views, state.parts_of_mean)


def as_modelled(model: Model, picture: Picture) -> Picture:
    """With the model's channels and hand, and cut out if its images were."""
    picture = picture.with_channels(model.channels)
    picture = picture.with_hand(model.hand) if model.hand else picture
    return model.foreground(picture) if model.foreground else picture


def fit_to_model(model: Model, picture: Picture, marks: StartMarks | None = None, method: str = "mesh") -> Fit:
    """`fit_images` for one image that the model was not learnt from."""
    if len(picture.shape) != len(model.frame):
        raise InputError(f"is {len(picture.shape)}D, and the atlas is {len(model.frame)}D")
    modelled, workers = as_modelled(model, picture), InOneThread()

    def conclude(group: Group, starts: list[Attempt]) -> tuple[Model, GroupState, list[PartMatches]]:
        matches = [PartMatches.of(each.start, model.detector.anchors, len(model.radii)) for each in starts]
        return model, model.mean.survey(group, model.schedule.judge, workers), matches

    if marks and modelled.mirrored:
        marks = replace(marks, points=affine.apply(np.linalg.inv(modelled.to_stored) @ picture.to_stored, marks.points))
    subject = Subject(modelled, marks)
    basis = Basis(model.finder, model.statistics.norm, model.statistics.chance, model.schedule, model.mean, conclude)
    return fit_images([subject], basis, workers, method)[1][0]
