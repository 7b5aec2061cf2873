"""Whether a set's object is much like its own mirror image. If so, one image's better fit is no sign of mirroring."""

from dataclasses import replace

import numpy as np

from itk_pgreg.pipeline.first_atlas import FirstAtlas, Job

JURIES = (2, 10)
"""How many images are tried mirrored: first a few, and then more unless those are clear."""
CLEAR, TELLING = 0.4, 0.22
"""What mirroring takes from an image's agreement, as a share: enough from each of a few, and from three in four."""
STEADY = 5.0
"""A smaller loss tells the sides apart too, if it is this many times its deviation among the images."""


def is_two_sided(atlas: FirstAtlas, job: Job) -> bool:
    state, finder = atlas.state, atlas.finder
    if finder.framing:
        return True

    def loss(image: int) -> float:
        picture, warp = state.group.pictures[image], state.group.warps[image]
        poses = finder.pose.ranked(finder.pose.search(picture))
        other = next(pose for pose in poses if (np.linalg.det(pose) < 0) != warp.mirrored)
        own, mirrored = (
            finder.judged(picture, finder.detector.search(picture, pose).usual(), state.parts_of_mean[image]).agreement
            for pose in (warp.affine, other)
        )
        return 1 - mirrored / max(own, 1e-6)

    best, (few, more) = np.argsort(-state.agreements).tolist(), JURIES
    with job.workers.stage("first fit"):
        losses = job.workers.map(loss, best[:few])
        if min(losses) < CLEAR:
            losses += job.workers.map(loss, best[few:more])
    steady = np.mean(losses) > (STEADY + 10 / len(losses)) * np.std(losses, ddof=1)  # a few images must show more
    return bool(np.percentile(losses, 25) < TELLING and not steady)


def one_handed(job: Job) -> Job:
    """The job with no search for mirrored poses. Pictures are mirrored beforehand where their headers ask for it."""
    usual = np.sign(np.sum([picture.hand for picture in job.pictures.values()], 0) + 0.5).astype(int)
    usual *= np.any([picture.hand for picture in job.pictures.values()], 0)
    hand = (int(usual[0]), int(usual[1]))
    return replace(job, pictures={name: each.with_hand(hand) for name, each in job.pictures.items()}, hand=hand)
