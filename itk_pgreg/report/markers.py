"""How landmarks look, on the report and on plots: their kinds, the lines of their curves, and where names go."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from itk_pgreg.landmarks.transfer import AtlasPoints, Transferred

COLOURS: dict[str, str] = {"automatic": "#3cc8ff", "by hand": "#ffe14a", "doubtful": "#ff5a36"}
"""Of each kind of point. Their shapes differ too, for those who see no colour."""
CLOSING = 1.25
"""No file says to us whether a curve is closed. It is if its ends are within so many of its longest steps."""
MOST_CAPTIONS = 100
"""More names than this would hide the picture."""
_SIDES = np.array([(1, -1), (1, 0), (1, 1), (-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1)])


def kinds_of(found: Transferred) -> list[str]:
    """A key of `COLOURS` for each landmark that has a place, and the status of any other."""
    return [
        status if np.isnan(point).any() else "by hand" if source != "transferred"
        else "automatic" if status == "ok" else "doubtful"
        for point, status, source in zip(found.points, found.statuses, found.sources)
    ]  # fmt: skip


@dataclass(frozen=True)
class Legend:
    """What all images share.

    Attributes
    ----------
    names : of the landmarks.
    lines : for each curve, the numbers of its landmarks. A closed one ends with its first.
    """

    names: tuple[str, ...] = ()
    lines: tuple[tuple[str, tuple[int, ...]], ...] = ()

    @classmethod
    def of(cls, atlas: AtlasPoints, closed: bool | None = None) -> Legend:
        """Unless told, whether a curve is `closed` is judged on the atlas, so that it is the same on every image."""
        members: dict[str, list[int]] = {}
        for k, curve in enumerate(atlas.curves):
            members.setdefault(curve, []).append(k)
        members.pop("", None)
        for line in (line for line in members.values() if len(line) > 2):
            steps = np.linalg.norm(np.diff(atlas.points[[*line, line[0]]], axis=0), axis=1)
            if steps[-1] <= CLOSING * steps[:-1].max() if closed is None else closed:
                line.append(line[0])
        return cls(atlas.names, tuple((curve, tuple(line)) for curve, line in members.items()))

    @property
    def on_curves(self) -> np.ndarray:
        return np.isin(np.arange(len(self.names)), [k for _, line in self.lines for k in line])

    def captions(self, shown: np.ndarray) -> dict[int, str]:
        """The text beside each of the `shown` points. A curve is named once, unless only one point of it shows."""
        texts = {int(k): self.names[k] for k in np.flatnonzero(shown & ~self.on_curves)}
        for curve, line in self.lines:
            if seen := [k for k in dict.fromkeys(line) if shown[k]]:
                texts[seen[0]] = curve if len(seen) > 1 else self.names[seen[0]]
        return texts if len(texts) <= MOST_CAPTIONS else {}


def caption_centres(points: np.ndarray, captions: dict[int, str], em: float, size: Sequence[float]) -> np.ndarray:
    """Where each caption goes: on the side of its point on which it covers least and stays in the picture.

    `points` ``(n, 2)``, the letters' size `em` and the picture's `size` are in one unit, with x across and y down.
    """
    centres = points[np.isfinite(points).all(1)]
    halves, first = np.full(centres.shape, 0.4 * em), len(centres)
    for k, text in captions.items():
        half = em * np.array([0.32 * len(text) + 0.1, 0.6])
        places = points[k] + _SIDES * (half + 0.45 * em / np.abs(_SIDES).sum(1, keepdims=True) ** 0.5)
        inside = np.minimum(places + half, size) - np.maximum(places - half, 0)
        shared = np.minimum(places[:, None] + half, centres + halves) - np.maximum(
            places[:, None] - half, centres - halves
        )
        covered = shared.clip(0).prod(2).sum(1) + 3 * (4 * half.prod() - inside.clip(0).prod(1))
        # A name that lies next to another point is taken for that point's.
        gaps = np.linalg.norm((np.abs(places[:, None] - centres[:first]) - half).clip(0), axis=2)
        cost = covered / em**2 + 0.2 * (1.5 - gaps / em).clip(0).sum(1)
        centres, halves = np.r_[centres, places[None, cost.round(1).argmin()]], np.r_[halves, half[None]]
    return centres[first:]
