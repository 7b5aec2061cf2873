"""A file that comes back may name or number its landmarks as they were before they were renamed or reordered."""

import copy
from collections import defaultdict
from collections.abc import Sequence

from itk_pgreg.io.landmarks import MarkFile
from itk_pgreg.io.landmarks.writing import numbering
from itk_pgreg.landmarks.editions import Edition, Issued
from itk_pgreg.landmarks.hand_work import HandWork
from itk_pgreg.landmarks.marks import Mark
from itk_pgreg.study.given_marks import origin_of
from itk_pgreg.study.marked import Marked


def as_named_now(edition: Edition, work: HandWork) -> Edition:
    """With the stamp that it was written with."""
    if not work.renamings:
        return edition
    names, renamed = tuple(work.present_name(name, edition.after) for name in edition.landmarks), copy.copy(edition)
    vars(renamed).update(landmarks=names, stamp=edition.stamp, column_of={name: k for k, name in enumerate(names)})
    return renamed


def with_present_names(found: MarkFile, editions: Sequence[Edition], marked: Marked) -> MarkFile:
    if not marked.points:
        return found
    work, names = marked.work, {mark.landmark for mark in found.marks + found.transferred}
    formats = {path.suffix.lower()[1:] for path in found.origins.values()}
    if formats in ({"pts"}, {"tps"}):  # which know a point only by its place
        return found.renamed(_by_number(found, len(names), min(formats), editions, marked))
    if not work.renamings:
        return found
    if edition := _edition_of(found, Issued(editions, marked.images.name_of)):
        return found.renamed({name: work.present_name(name, edition.after) for name in names & {*edition.landmarks}})
    last = {old: number for number, old, _ in work.renamings if old not in marked.landmark_names}
    return found.renamed({name: work.present_name(name, last[name] - 1) for name in names & last.keys()})


def _by_number(found: MarkFile, count: int, format: str, editions: Sequence[Edition], marked: Marked) -> dict[str, str]:
    """In the order of the edition that the file began as, or else in today's."""
    assert marked.points
    curves = dict(zip(marked.points.names, marked.points.curves))

    def numbered(edition: Edition | None) -> dict[str, str]:
        now = as_named_now(edition, marked.work).landmarks if edition else tuple(curves)
        then = dict(zip(edition.landmarks if edition else now, now))
        order = numbering({name: curves.get(then[name], "") for name in then}, format)
        return {str(k): then[name] for k, name in enumerate(order)}

    today = numbered(None) if count == len(curves) else {}
    former = {each.landmarks: each for each in editions if len(each.landmarks) == count}
    orders = [today, *(names for each in reversed(former.values()) if (names := numbered(each)) != today)]
    if len(orders) == 1:
        return today
    issued = Issued([as_named_now(each, marked.work) for each in editions], marked.images.name_of)
    written = [(mark.landmark, issued.landmarks_at(mark)) for mark in found.marks + found.transferred]
    return max(orders, key=lambda names: sum(names.get(number) in there for number, there in written))


def _edition_of(found: MarkFile, issued: Issued) -> Edition | None:
    if number := [n for cell in found.cells.values() if (n := issued.stamped(cell.edition)) is not None][:1]:
        return issued.editions[number[0]]
    images: dict[str, list[Mark]] = defaultdict(list)
    for mark in found.marks + found.transferred:
        images[mark.image].append(mark)
    known = issued.edition_of(next(map(origin_of, found.origins.values()), ""), images)
    return issued.editions[known[0]] if known else None
