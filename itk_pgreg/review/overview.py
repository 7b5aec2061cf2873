"""What takes a look at every image: how doubtful each point is, and how well the marked images agree."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from itk_pgreg.landmarks.transfer import Transferred
from itk_pgreg.study.marked import Marked, MarkReport
from itk_pgreg.study.rows import USABLE, ImageRow


def reason_for(row: ImageRow, found: Transferred, k: int) -> str:
    """Why landmark `k` of an image needs a look, or nothing."""
    if found.statuses[k] == "failed":
        return f"The image did not register: {row.reason}"
    if found.statuses[k] == "out_of_view":
        return "It falls outside the image"
    if found.statuses[k] == "doubtful":
        return f"The whole fit is in doubt: {row.reason}" if row.status == "doubtful" else "It matches the atlas poorly"
    return ""


@dataclass(frozen=True)
class Overview:
    """Of the usable images, `after` so many changes.

    Attributes
    ----------
    places : ``(images, landmarks, D)`` as ``(x, y[, z])``; NaN where there is none.
    doubt : ``(images, landmarks)``, the expected error as a share of the object's size, plus 1 if there is a reason.
    reasons : by the number of the image and of the landmark.
    """

    after: int
    images: list[str]
    landmarks: tuple[str, ...]
    places: np.ndarray
    doubt: np.ndarray
    reasons: dict[tuple[int, int], str]
    report: MarkReport

    @classmethod
    def of(cls, marked: Marked) -> Overview:
        names = marked.points.names if marked.points else ()
        rows = [row for row in marked.fitted if row.status in USABLE] if names else []
        places, errors = np.zeros((len(rows), len(names), len(marked.model.frame))), np.zeros((len(rows), len(names)))
        reasons, flagged = {}, np.zeros(errors.shape)
        for i, (row, found) in enumerate(marked.transferred(rows) if rows else ()):
            places[i], errors[i] = found.points[:, ::-1], np.nan_to_num(found.errors / row.scale)
            for k in range(len(names)):
                if reason := reason_for(row, found, k):
                    reasons[i, k], flagged[i, k] = reason, 1
        doubt = errors / (errors.max(initial=0) + 1) + flagged
        return cls(len(marked.changes), [row.image for row in rows], names, places, doubt, reasons, marked.report())

    @cached_property
    def _worst_first(self) -> np.ndarray:
        return np.argsort(-self.doubt, axis=None, kind="stable")

    def _names_now(self, marked: Marked) -> list[str]:
        """Empty for a landmark that is gone."""
        known, names = set(marked.landmark_names), (marked.work.present_name(n, self.after) for n in self.landmarks)
        return [name if name in known else "" for name in names]

    def _is_open(self, marked: Marked, image: str, landmark: str) -> bool:
        return bool(landmark) and image not in marked.work.excluded and (image, landmark) not in marked.work.points

    def doubtful(self, marked: Marked) -> int:
        """How many points with a reason no one has looked at."""
        names = self._names_now(marked)
        return sum(self._is_open(marked, self.images[i], names[k]) for i, k in self.reasons)

    def queue(self, marked: Marked, count: int) -> list[dict[str, str]]:
        """The first of the points that are still automatic, the most doubtful first."""
        names, entries = self._names_now(marked), list[dict[str, str]]()
        for i, k in (divmod(int(number), len(names)) for number in self._worst_first):
            if self._is_open(marked, self.images[i], names[k]):
                entries.append({"image": self.images[i], "landmark": names[k], "reason": self.reasons.get((i, k), "")})
            if len(entries) == count:
                break
        return entries

    def sheet(self, marked: Marked, landmark: str) -> list[dict[str, object]]:
        """One landmark on every image: the automatic points, the most doubtful first, and then the hand work."""
        if landmark not in (names := self._names_now(marked)):
            return []
        k, cells = names.index(landmark), []
        for i in np.argsort(-self.doubt[:, k], kind="stable").tolist():
            if (image := self.images[i]) not in marked.work.excluded:
                entry, place = marked.work.points.get((image, landmark)), self.places[i, k]
                cell = {"state": "automatic", "place": place if np.isfinite(place).all() else None}
                cell = {"state": entry.state, "place": entry.place or None} if entry else cell
                cells.append({"image": image, "reason": "" if entry else self.reasons.get((i, k), ""), **cell})
        return sorted(cells, key=lambda cell: cell["state"] != "automatic")
