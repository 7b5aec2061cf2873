"""The ways in which a whole set might hide what its images share, and the choice of a first atlas among them."""

from collections.abc import Iterator
from functools import partial

from itk_pgreg.foreground.cut_out import Foreground
from itk_pgreg.model.statistics import WEAK_SET, clarity_of
from itk_pgreg.pipeline.first_atlas import FirstAtlas, Job, atlas_of_posed, first_atlas, framed_atlas
from itk_pgreg.pipeline.hypotheses import Hypothesis, choose
from itk_pgreg.pose.framing import Framing

CLEAR = 0.85
"""Images that typically agree this well with their first atlas hide nothing, however plain they are."""
UNCLEAR, REFERENCES = 0.62, 3
"""Under this clarity the reference may be to blame, and this many are tried in all."""
SEVERAL = 1.15
"""The prior of letting each image take the best of their starts. Clarity is too noisy to show what that mends."""
FIXED_SCENE = 10.0
"""The prior of cutting out of a scene that keeps still. The scene would agree better than any object does."""
OUTLINES = 0.8
"""The prior of outlines. They agree better than anatomy does, even where they correspond far worse."""
FRAMING = 3.0
"""The prior of the films' framing. A free fit of a repeating object agrees better by slipping along it."""


def best_first_atlas(job: Job) -> FirstAtlas:
    """The one with the best score: its clarity, times its prior."""
    return choose(first_atlas(job, None), hypotheses_of(job), _clarity).candidate


def _clarity(atlas: FirstAtlas) -> float:
    return clarity_of(atlas.state.norm.typical, atlas.chance)


def hypotheses_of(job: Job) -> list[Hypothesis[FirstAtlas]]:
    return [
        Hypothesis("fixed scene", partial(_out_of_fixed_scene, job), prior=FIXED_SCENE),
        Hypothesis("other references", partial(_other_references, job), below=UNCLEAR, prior=SEVERAL),
        Hypothesis("outlines", partial(_outlines, job), prior=OUTLINES, below=WEAK_SET),
        Hypothesis("framing", partial(_framed, job), prior=FRAMING, below=WEAK_SET),
    ]


def _out_of_fixed_scene(job: Job, _: FirstAtlas) -> Iterator[FirstAtlas]:
    with job.workers.stage("pose"):
        foreground = None if job.mask else Foreground.for_fixed_scene(list(job.pictures.values()), job.workers)
    if foreground:
        yield first_atlas(job, foreground)


def _other_references(job: Job, leader: FirstAtlas) -> Iterator[FirstAtlas]:
    unguided = job.settings.start == "parts" and job.points is None and not job.mask
    if _may_hide(job, leader) and unguided and len(leader.posed.frame) == 2:
        yield atlas_of_posed(job, leader.foreground, leader.posed, REFERENCES)


def _outlines(job: Job, leader: FirstAtlas) -> Iterator[FirstAtlas]:
    plane = len(leader.posed.frame) == 2  # nothing lies behind an object in a volume
    if _may_hide(job, leader) and plane and not leader.foreground and not job.mask:
        with job.workers.stage("pose"):
            crisp = Foreground().finds_outlines(list(job.pictures.values()), job.workers)
        if crisp:
            yield first_atlas(job, Foreground())


def _framed(job: Job, leader: FirstAtlas) -> Iterator[FirstAtlas]:
    group = leader.state.group
    if _may_hide(job, leader) and job.points is None and not leader.foreground:
        framing = Framing.learn(group.pictures, group.warps, group.frame)
        if framing:
            yield framed_atlas(leader, framing, job)


def _may_hide(job: Job, leader: FirstAtlas) -> bool:
    """Without relearning, the user has asked to see one start as it is."""
    return job.relearn and leader.state.norm.typical < CLEAR
