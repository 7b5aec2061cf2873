"""From landmarks, label maps and tables that people give or edit, to the entries that are new in them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from itk_pgreg.io.landmarks import MarkFile, to_millimetres
from itk_pgreg.io.landmarks.frames import from_millimetres
from itk_pgreg.io.text import naming
from itk_pgreg.landmarks.editions import Edition, Issued, is_same
from itk_pgreg.landmarks.hand_work import Entry, Note, Outline, Painting, Point
from itk_pgreg.landmarks.label_maps import LabelMap
from itk_pgreg.landmarks.marks import ATLAS, Key, Mark
from itk_pgreg.landmarks.names import refuse_slips, renamed
from itk_pgreg.landmarks.returns import Finding, Given, conflict_of, findings_in
from itk_pgreg.study.former_names import as_named_now, with_present_names
from itk_pgreg.study.given_marks import origin_of, refuse_outside
from itk_pgreg.study.mark_frames import settle_frames
from itk_pgreg.study.marked import Marked

LISTED = 5


@dataclass(frozen=True)
class Manner:
    """How marks are to be taken.

    Attributes
    ----------
    afresh : all earlier points are about to be dropped.
    settled : the user has said what the pixel coordinates mean.
    new : names that are new landmarks, however much they look like others.
    origin : stands for a file, for arrays that the same call may well bring again.
    """

    afresh: bool = False
    settled: bool = False
    new: Collection[str] = ()
    origin: str = ""


@dataclass
class Intake:
    """Gathers the entries of one change, and what to tell the person about them."""

    marked: Marked
    entries: list[Entry] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)

    def about(self, image: str) -> dict[str, str]:
        return {"image": image, "content": self.marked.images.content(image)}

    def take_marks(self, found: MarkFile, where: str, editions: Sequence[Edition], manner: Manner) -> None:
        marked, images = self.marked, {mark.image for mark in found.marks + found.transferred}
        if marked.points and not found.cells:  # a caller's arrays may be ours, though never written
            editions = [
                marked.edition(list(marked.transferred([marked.by_name[i] for i in images - {ATLAS}]))),
                *editions,
            ]
        found, known = with_present_names(found, editions, marked), marked.landmark_names if marked.points else []
        issued = Issued([as_named_now(edition, marked.work) for edition in editions], marked.images.name_of)
        with naming(where):
            found = found.renamed(renamed(found.marks + found.transferred, known, issued))
        findings = self._findings(found, issued, manner)
        if not manner.settled and (frames := settle_frames(found, findings, marked, where)):
            moved = found.reframed(frames, marked.geometries)
            # In a file of ours, only the edits move.
            kept = {each.given.mark.image for each in findings if each.edition is not None}
            edits = {(each.given.mark.image, each.given.mark.landmark) for each in findings}
            marks = [
                m for m in moved.marks + moved.transferred if m.image not in kept or (m.image, m.landmark) in edits
            ]
            findings = self._findings(replace(moved, marks=marks, transferred=[]), issued, manner)
            self.notes += [
                f"The marks of {some([i for i in frames if frames[i] == frame])} "
                f"fit only with --frame {frame}, and were read that way"
                for frame in sorted(set(frames.values()))
            ]
        new = [finding for finding in findings if finding.outcome in ("placed", "accepted", "absent")]
        refuse_outside((finding.given.mark for finding in new), marked.geometries, where)
        with naming(where):
            self._check_new_names(found, new, issued, manner)
        for finding in new:
            self._take_point(finding, issued, manner)
        self._take_cells(found, issued)
        self._tell_of_rest(found, findings)

    def _findings(self, found: MarkFile, issued: Issued, manner: Manner) -> list[Finding]:
        paths = {path: origin_of(path) for path in set(found.origins.values())}

        def given(mark: Mark) -> Given:
            if (cell := found.cells.get(key := (mark.image, mark.landmark))) is None:
                return Given(mark, manner.origin)
            moved = self._moved_in_millimetres(mark, cell.millimetres, issued, issued.stamped(cell.edition))
            return Given(moved or mark, paths[found.origins[key]], cell.source, cell.edition)

        points = list(map(given, found.marks + found.transferred))
        return list(findings_in(points, issued, self.marked.work, manner.afresh))

    def _moved_in_millimetres(
        self, mark: Mark, millimetres: tuple[float, ...], issued: Issued, edition: int | None
    ) -> Mark | None:
        """A row of our table whose pixels are as we wrote them, and whose millimetres are not."""
        geometry = self.marked.geometries[mark.image]
        if edition is None or not millimetres or not (written := issued.written(edition, mark.image, mark.landmark)):
            return None
        given, spacing = np.array(millimetres[: len(mark.point)])[::-1], issued.spacing(edition, mark.image)
        if np.isnan(given).any() or not np.array_equal(spacing, geometry.spacing_mm):
            return None
        ours = to_millimetres(geometry, written[0].astype(float))
        if is_same(mark.point, written[0], rounded=True) and not is_same(given, ours, 0.05 * spacing.max(), True):
            return replace(mark, point=from_millimetres(geometry, given))
        return None

    def _check_new_names(self, found: MarkFile, new: Sequence[Finding], issued: Issued, manner: Manner) -> None:
        known = [] if manner.afresh else self.marked.landmark_names
        marks, given = found.marks + found.transferred, defaultdict(set)
        for mark in marks:
            given[mark.image].add(mark.landmark)
        editions = {each.given.mark.image: each.edition for each in new if each.edition is not None}
        lost = {image: issued.landmarks_on(number, image) - given[image] for image, number in editions.items()}
        fresh = {each.given.mark.landmark for each in new}.difference(known)
        refuse_slips(
            [mark for mark in marks if mark.landmark in {*fresh, *known}] if fresh else [], known, manner.new, lost
        )
        if fresh and known:
            self.notes.append(f"New landmarks: {some(sorted(fresh))}")

    def _take_point(self, finding: Finding, issued: Issued, manner: Manner) -> None:
        mark, state = finding.given.mark, finding.outcome
        assert state in ("placed", "accepted", "absent")
        entry = Point(
            **self.about(mark.image),
            landmark=mark.landmark,
            state=state,
            place=() if state == "absent" else tuple(mark.point[::-1].tolist()),
            curve=mark.curve,
            origin=finding.given.origin,
            edition="" if finding.edition is None else issued.editions[finding.edition].stamp,
        )
        self.entries.append(entry)
        if not manner.afresh and (conflict := conflict_of(finding, issued, self.marked.work)):
            self.conflicts.append(
                f"{mark.image}, landmark {mark.landmark}: {Path(entry.origin).name} has it {_said(entry)}, and change "
                f"{conflict[0]} had it {_said(conflict[1])}. The file's is used, and the other stays in the history"
            )

    def _take_cells(self, found: MarkFile, issued: Issued) -> None:
        work = self.marked.work
        for key, cells in found.notes.items():
            edition = issued.stamped(found.cells[key].edition) if key in found.cells else None
            self.take_notes(key, cells, None if edition is None else issued.editions[edition].after)
        curves = {mark.landmark: mark.curve for mark in found.transferred if mark.curve}
        known = {
            (e.landmark, e.curve) for c in self.marked.changes for e in c.entries if isinstance(e, Point | Outline)
        }
        for landmark, curve in curves.items():
            if landmark in work.landmarks and (landmark, curve) not in known and not self.marked.published.inherited:
                self.entries.append(Outline(**self.about(found.transferred[0].image), landmark=landmark, curve=curve))

    def take_notes(self, key: Key, cells: Mapping[str, str], written_after: int | None = None) -> None:
        """The user's own cells. In a table that was written after so many changes, only the edited ones count."""
        for column, text in cells.items():
            earlier = self.marked.work.earlier_notes.get((key, column), [])
            if written_after is None:
                is_new = bool(text) and text not in (each for _, each in earlier)
            else:
                shown = [each for number, each in earlier if number <= written_after][-1:] or [""]
                is_new = text not in (*shown, *(each for number, each in earlier if number > written_after))
            if is_new:
                self.entries.append(Note(**self.about(key[0]), landmark=key[1], column=column, text=text))

    def _tell_of_rest(self, found: MarkFile, findings: Sequence[Finding]) -> None:
        self.unknown += found.unknown
        for text, keys in (
            ("These were taken before and have been changed since, so the later work stands", _keys(findings, "stale")),
            (
                "These are 'transferred' but from no table of this result, and were passed by",
                _keys(findings, "unknown"),
            ),
            ("These only fill a place, as 0 0 does, and were passed by", found.placeholders),
        ):
            self.notes += [f"{text}: {some([f'{image} {landmark}' for image, landmark in keys])}"] * bool(keys)

    def take_map(self, name: str, label_map: LabelMap, editions: Sequence[Edition], afresh: bool = False) -> bool:
        """Returns whether it is new hand work, and so has to be stored."""
        work, key = self.marked.work, map_key(self.marked, name, label_map)
        if any(key in edition.digests for edition in editions) or (
            work.maps.get(name) == label_map.digest and not afresh
        ):
            return False
        if label_map.digest in work.earlier_maps.get(name, ()) and not afresh:
            self.notes.append(
                f"This label map of {name} was taken before and has been replaced, so the later one stands"
            )
            return False
        if name in work.maps and not afresh:
            self.notes.append(f"The label map of {name} replaces an earlier one by hand, which stays in the history")
        self.entries.append(Painting(**self.about(name), digest=label_map.digest))
        return True


def map_key(marked: Marked, name: str, label_map: LabelMap) -> str:
    """How an edition lists an automatic label map."""
    return f"{marked.images.content(name)[:16]} {label_map.digest}"


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:LISTED]) + f" and {len(names) - LISTED} more" * (len(names) > LISTED)


def _keys(findings: Sequence[Finding], outcome: str) -> list[Key]:
    return [(each.given.mark.image, each.given.mark.landmark) for each in findings if each.outcome == outcome]


def _said(entry: Point) -> str:
    return f"at ({', '.join(f'{value:.1f}' for value in entry.place)})" if entry.place else "absent"
