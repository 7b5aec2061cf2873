"""Which points of a file are a person's own doing, and new."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from itk_pgreg.landmarks.editions import EXACT, SAME, Issued, is_same
from itk_pgreg.landmarks.hand_work import HandWork, Point
from itk_pgreg.landmarks.marks import Mark


@dataclass(frozen=True)
class Given:
    """A point as it was given.

    Attributes
    ----------
    origin : its file; empty for a call that is meant just as it is made.
    source, stamp : the table's ``source`` and ``edition`` cells, if it has them.
    """

    mark: Mark
    origin: str = ""
    source: str | None = None
    stamp: str | None = None


@dataclass(frozen=True)
class Finding:
    """What to make of a given point that is not simply as we wrote it.

    Attributes
    ----------
    outcome : ``placed``, ``accepted`` or ``absent`` if it is new. It is ``stale`` if it was taken before and has been
        changed since, and ``unknown`` if it claims to be automatic but is from no table of this study.
    edition : the number of the edition that its file began as.
    """

    given: Given
    outcome: Literal["placed", "accepted", "absent", "stale", "unknown"]
    edition: int | None


def findings_in(points: Sequence[Given], issued: Issued, work: HandWork, afresh: bool = False) -> Iterator[Finding]:
    """Compare each point with what its file was when we wrote it, and when it last came back.

    With `afresh` all earlier work is about to be dropped, so every point that was ever placed by hand counts.
    """
    unstamped: dict[str, dict[str, list[Mark]]] = defaultdict(lambda: defaultdict(list))
    for given in points:
        if issued.stamped(given.stamp) is None:
            unstamped[given.origin][given.mark.image].append(given.mark)
    origins = {origin: issued.edition_of(origin, images) for origin, images in unstamped.items()}
    for given in points:
        stamped = issued.stamped(given.stamp)
        edition, rounded = (stamped, True) if stamped is not None else origins[given.origin] or (None, False)
        mark, blank = given.mark, bool(np.isnan(given.mark.point[0]))
        written = None if edition is None else issued.written(edition, mark.image, mark.landmark)
        untouched = written is not None and is_same(mark.point, written[0], rounded=rounded or bool(given.source))
        if written and untouched:
            claimed = given.source in ("manual", "accepted") and not written[1]
            if not claimed and not (afresh and written[1]):
                yield from _taken_back(Finding(given, "stale", edition), issued, work)
                continue
            given = replace(given, mark=replace(mark, point=written[0].astype(float)))
        elif (
            stamped is None
            and given.source in (None, "", "transferred")
            and issued.was_automatic(mark, SAME if written else EXACT)
        ):
            continue
        elif edition is None and given.source == "transferred":
            yield from [Finding(given, "unknown", None)] * (not blank and not issued.was_automatic(mark, 0.5))
            continue
        elif not written and blank and given.source != "manual":  # such a file only lacks the point
            continue
        accepted = given.source == "accepted" and (untouched or not written)
        finding = Finding(given, "absent" if blank else "accepted" if accepted else "placed", edition)
        if afresh or not _came_before(finding, issued, work):
            yield finding
        elif not _holds(work.points.get((mark.image, mark.landmark)), finding):
            yield replace(finding, outcome="stale")


def _holds(entry: Point | None, finding: Finding) -> bool:
    point = finding.given.mark.point
    return entry is not None and is_same(point, entry.indices(len(point)), rounded=bool(finding.given.stamp))


def _from_same_file(finding: Finding, issued: Issued, work: HandWork) -> list[Point]:
    """What this file has said of the point since we wrote it."""
    given = finding.given
    earlier = work.earlier_points.get((given.mark.image, given.mark.landmark), [])
    own = [(number, entry) for number, entry in earlier if given.origin and entry.origin == given.origin]
    if issued.stamped(given.stamp) is not None:
        return [entry for _, entry in own if entry.edition == given.stamp]
    last = issued.last_at(given.origin)
    return [entry for number, entry in own if last is None or number > issued.editions[last].after]


def _came_before(finding: Finding, issued: Issued, work: HandWork) -> bool:
    """Whether this file, or a copy of it, has brought the same edit already."""
    if own := _from_same_file(finding, issued, work):
        return _holds(own[-1], finding)
    given = finding.given
    if finding.edition is None or not given.origin:
        return False
    # Two hands never place a point just alike, but a blank, or a typed number in a later table, may well be new.
    exact = finding.outcome == "absent" or issued.stamped(given.stamp) is not None
    stamp = issued.editions[finding.edition].stamp
    earlier = work.earlier_points.get((given.mark.image, given.mark.landmark), [])
    return any(_holds(entry, finding) and (entry.edition == stamp or not exact) for _, entry in earlier)


def _taken_back(finding: Finding, issued: Issued, work: HandWork) -> Iterator[Finding]:
    """An edit that has gone from its file stays. The file may only be an older copy, but the person should know."""
    own, mark = _from_same_file(finding, issued, work), finding.given.mark
    if own and own[-1] is work.points.get((mark.image, mark.landmark)) and not _holds(own[-1], finding):
        yield finding


def conflict_of(finding: Finding, issued: Issued, work: HandWork) -> tuple[int, Point] | None:
    """The hand work that a new point replaces though its file cannot have shown it, and the number of that change."""
    given = finding.given
    key = given.mark.image, given.mark.landmark
    if not given.origin or (present := work.points.get(key)) is None or _holds(present, finding):
        return None
    number, own = work.earlier_points[key][-1][0], _from_same_file(finding, issued, work)
    shown = finding.edition is not None and number <= issued.editions[finding.edition].after
    return None if shown or (own and own[-1] is present) else (number, present)
