"""One place in the atlas for each landmark, from the marks on any images."""

from dataclasses import dataclass

import numpy as np

MANY = 200
DISAGREEMENT = 0.035
"""Marks of one landmark that lie further apart, as a share of the frame's side, are not of the same place."""
SCATTER = 3.0
"""A mark this many expected errors from the others has a quarter of its weight."""
FIRST = 2.0
"""Of two marks that disagree, the later one must weigh this many times as much to prevail."""
CONVINCING = 3.0
"""Corrections overrule the marks if they agree on a place that is this many times their own uncertainty away."""
ENOUGH, NEAR = 3, 3.0
"""So many corrections within so many expected errors of a landmark count as marks do. Their own errors then cancel."""


@dataclass(frozen=True)
class Votes:
    """Where each voter puts each landmark in the frame. A voter is an image, the atlas, or an earlier result.

    Attributes
    ----------
    places, errors : ``(voters, n, D)``, NaN where it has none, and ``(voters, n)``, the expected error of its fit.
    since : ``(voters, n)``, the number of the change that first put it there.
    accepted : ``(voters, n)``, whether a person only agreed to an automatic point.
    sound : ``(voters, n)``, whether the image matches the atlas there as well as is usual.
    whole : ``(voters,)``, whether it was marked for its own sake, rather than corrected here and there.
    """

    places: np.ndarray
    errors: np.ndarray
    since: np.ndarray
    accepted: np.ndarray
    sound: np.ndarray
    whole: np.ndarray

    def counted(self) -> np.ndarray:
        """`places`, without those that have no say.

        People correct the points that are most wrong, so a correction tells of its own image's fit, and not of the
        landmark. Only where several sound fits are all corrected the same way is the first mark the likelier fault.
        """
        known = np.isfinite(self.places[..., 0])
        placed = known & ~self.accepted
        placed |= known & ~placed.any(0)
        since = np.where(placed, self.since, np.inf)
        counts = placed & (self.whole[:, None] | (since == since.min(0)))
        centre = combine(np.where(counts[..., None], self.places, np.nan), self.errors)[0]
        corrections = placed & ~counts & self.sound
        for i in np.flatnonzero(corrections.sum(0) > 1):
            moves = self.places[corrections[:, i], i] - centre[i]
            usual = np.median(moves, 0)
            scatter = 1.5 * np.median(np.linalg.norm(moves - usual, axis=1)) / np.sqrt(len(moves) - 1)
            if np.linalg.norm(usual) > CONVINCING * scatter:
                counts[:, i] |= corrections[:, i] | (known[:, i] & self.accepted[:, i])
        near = placed & ~counts & (np.linalg.norm(self.places - centre, axis=-1) < NEAR * self.errors[counts].mean())
        counts |= near & (near.sum(0) >= ENOUGH)
        return np.where(counts[..., None], self.places, np.nan)


def combine(places: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A robust mean of each landmark's `places` ``(voters, n, D)``, the earliest first, and its expected error."""
    known = np.isfinite(places[..., 0])
    weights, filled = known / np.where(known, errors, 1) ** 2, np.nan_to_num(places)
    centre = np.array([_start(filled[k, i], weights[k, i]) if k.any() else filled[0, i] for i, k in enumerate(known.T)])
    reach = SCATTER * (known * np.nan_to_num(errors)).sum(0) / np.maximum(known.sum(0), 1) + 1e-9
    for _ in range(8):
        misses = np.linalg.norm(filled - centre, axis=-1)
        trust = weights / (1 + (misses / reach) ** 2) ** 2 + 1e-300
        centre = (trust[..., None] * filled).sum(0) / trust.sum(0)[:, None]
    # Marks that scatter more than they should make their mean less sure, however good their images are.
    scatter = (trust * misses**2).sum(0) / trust.sum(0) / np.maximum(known.sum(0) - 1, 1)
    expected = np.sqrt(np.maximum(1 / (weights.sum(0) + 1e-300), scatter))
    return np.where(known.any(0)[:, None], centre, np.nan), expected


def _start(places: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Halfway between two marks that disagree is a place that neither of them means."""
    return places[int(weights[1] > FIRST * weights[0])] if len(places) == 2 else np.median(places, 0)


def left_out(places: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """``(voters, n, D)``: where the other voters put each landmark; NaN if none has it."""
    everyone, voting = combine(places, errors)[0], np.isfinite(places[..., 0]).any(1)
    if voting.sum() > MANY:  # one among so many does not move a robust mean
        return np.broadcast_to(everyone, places.shape)
    others = (voting & (np.arange(len(places)) != k) for k in range(len(places)))
    return np.array(
        [
            (combine(places[rest], errors[rest])[0] if rest.any() else np.nan * everyone) if votes else everyone
            for votes, rest in zip(voting, others)
        ]
    )


def disagreeing(places: np.ndarray, errors: np.ndarray, others: np.ndarray, side: float) -> np.ndarray:
    """``(voters, n)``: the marks that lie far from a place on which two or more `others` agree.

    Between only two marks, nothing says which is the wrong one.
    """
    misses = np.linalg.norm(places - others, axis=-1)
    far = (misses > np.maximum(DISAGREEMENT * side, 2 * errors)) & (np.isfinite(misses).sum(0) > 2)
    for i in np.flatnonzero(far.any(0)):
        from_median = np.linalg.norm(places[:, i] - np.nanmedian(places[:, i], 0), axis=-1)
        far[:, i] &= from_median > np.maximum(0.5 * misses[:, i], 3 * np.nanmedian(from_median))
    return far
