"""On which occasion each photograph was taken, from a table of dates or occasions, or from its folder."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from itertools import product
from pathlib import Path, PurePosixPath
from typing import Any

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks.headings import IMAGE_HEADINGS
from itk_pgreg.io.scan import NameIndex
from itk_pgreg.io.text import Layout, naming, read_table

type Given = str | os.PathLike | Mapping[str, Any]

FOLDERS = "folders"
PERIODS = {"day": 10, "month": 7, "year": 4}
"""How many characters of 2024-05-31 name each."""
_LAYOUT = Layout(
    {
        "image": (*IMAGE_HEADINGS, "photo", "photograph"),
        "occasion": ("occasion", "session", "survey", "visit"),
        "date": ("date", "capturedate", "datetime", "datetimeoriginal"),
    },
    {},
    lambda columns: "image" in columns and len(columns) > 1,
    "image,date or image,occasion",
)
_TIME = re.compile(r"(?<=\d)(T|,? +)\d{1,2}:\d\d.*")
_ORDERS = ["%Y %m %d", *map(" ".join, product(("%d %m", "%m %d", "%d %b", "%b %d", "%d %B", "%B %d"), ("%Y", "%y")))]
_BLANK = ("", "na", "n/a", "#n/a", "nan", "nat", "none")


@dataclass(frozen=True)
class Occasions:
    """The occasions in their `order`, with any on which nothing was caught, and that `of` each name that was given."""

    order: tuple[str, ...]
    of: dict[str, str]

    def for_images(self, images: Sequence[str]) -> tuple[dict[str, str], tuple[str, ...]]:
        """The occasion of each image that has one, and the given names that mean no image."""
        index, spare = NameIndex(images), []
        found: dict[str, str] = {}
        for name, occasion in self.of.items():
            if not (image := index.find(name)):
                spare.append(name)
            elif found.setdefault(image, occasion) != occasion:
                raise InputError(f"{image} is on two occasions, {found[image]} and {occasion}")
        return found, tuple(spare)


def of_folders(images: Sequence[str], period: str | None) -> Occasions:
    """Each first folder in the images' names is an occasion."""
    rows = [(name, parts[0], "") for name in images if len(parts := PurePosixPath(name).parts) > 1]
    if not rows:
        raise InputError("the occasions are to be folders, but the photographs lie in no subfolders")
    return _occasions(rows, period)


def read_occasions(given: Given, period: str | None) -> Occasions:
    """From a table ``image,date`` or ``image,occasion``, or a mapping from names to either."""
    with naming("the occasions" if isinstance(given, Mapping) else given):
        if isinstance(given, Mapping):
            return _occasions([(str(name), str(when), "") for name, when in given.items()], period)
        rows = [row.text for row in read_table(Path(given), _LAYOUT)]
        return _occasions([(row["image"], row.get("occasion", ""), row.get("date", "")) for row in rows], period)


def _occasions(rows: Sequence[tuple[str, str, str]], period: str | None) -> Occasions:
    """From rows of a name, an occasion and a date. Occasions that are all dates are read as dates."""
    if period not in (None, *PERIODS):
        raise InputError(f"the period must be {', '.join(PERIODS)}, not '{period}'")
    names = [row[0] for row in rows]
    labels, dates = (["" if row[k].casefold() in _BLANK else row[k] for row in rows] for k in (1, 2))
    if not any(dates) and (period or all(_days([label]) for label in set(labels) - {""})):
        labels, dates = [""] * len(rows), labels
    days = _read_dates(dates)
    if days and (period or not any(labels)):
        labels = [text and days[text].isoformat()[: PERIODS[period or "day"]] for text in dates]
    if not any(labels):
        raise InputError("no row has a date or an occasion")
    of: dict[str, str] = {}
    for name, label in zip(names, labels):
        if name and label and of.setdefault(name, label) != label:
            raise InputError(f"{name} is on two occasions, {of[name]} and {label}")
    return Occasions(_in_order(labels, [days.get(text) for text in dates]), of)


def _in_order(labels: Sequence[str], days: Sequence[date | None]) -> tuple[str, ...]:
    """By date; or by number, if they differ in nothing else; or as they come."""
    order = [label for label in dict.fromkeys(labels) if label]
    first = dict(sorted(((label, day) for label, day in zip(labels, days) if label and day), reverse=True))
    if len(first) == len(order):
        order.sort(key=first.__getitem__)
    elif len({re.sub(r"\d+", "0", label) for label in order}) == 1:
        order.sort(key=lambda label: [(len(n := digits.lstrip("0")), n) for digits in re.findall(r"\d+", label)])
    return tuple(order)


def _read_dates(texts: Sequence[str]) -> dict[str, date]:
    """A date that could be read two ways follows the others. If none of them tells, it is refused."""
    readings = {text: _days([text]) for text in dict.fromkeys(texts) if text}
    if unread := next((text for text, days in readings.items() if not days), None):
        raise InputError(f"'{unread[:40]}' is not a date; write it as 2024-05-31")
    unsure = [text for text, days in readings.items() if len(days) > 1]
    witnesses = [text for text in readings if re.match(r"\d\d?\W+\d", text)] if unsure else []
    if len(ways := _days(witnesses)) != 1:
        one, other = sorted(day for (day,) in readings[unsure[0]])
        raise InputError(f"'{unsure[0]}' could be {one} or {other}; write the dates with the year first, as {one}")
    return {text: min(days)[0] for text, days in readings.items()} | dict(zip(witnesses, ways.pop()))


def _days(texts: Sequence[str]) -> set[tuple[date, ...]]:
    """Each way to read all the texts in one order of day, month and year."""
    ways = set()
    for order in _ORDERS:
        with suppress(ValueError):
            ways.add(tuple(_day(text, order) for text in texts))
    return ways


def _day(text: str, order: str) -> date:
    if order.startswith("%m") and re.match(r"\d+\.", text):
        raise ValueError("dots follow the day")
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", _TIME.sub("", text))
    return datetime.strptime(re.sub(r"[\W_]+", " ", text), order).date()  # noqa: DTZ007
