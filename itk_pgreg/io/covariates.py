"""The user's own table of what is known about each image: a group, an age, a sex."""

import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks.headings import IMAGE_HEADINGS
from itk_pgreg.io.scan import NameIndex
from itk_pgreg.io.text import Layout, folded, naming, number, read_table

type Groups = str | os.PathLike | Mapping[str, Any]
"""A file; or for each image its group, or a mapping from columns to values."""
_HEADINGS = (*IMAGE_HEADINGS[:-1], "photo", "photograph", IMAGE_HEADINGS[-1], "specimenid", "id", "name")
_LAYOUT = Layout({"image": _HEADINGS}, {}, bool, "image,group,age")
_UNKNOWN = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-"}
"""Unlike a number, a group may well be called ``none``."""
_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]{0,14})([.,][0-9]{1,25})?([eE][+-][0-9]{1,2})?")


@dataclass(frozen=True)
class Covariates:
    """The `cells` of each image that has a row, and the `unknown` names of the other rows.

    `numbers` gives a column's for those images, with NaN for a blank, or raises an `InputError`.
    """

    place: str
    columns: list[str]
    cells: dict[str, dict[str, str]]
    unknown: list[str]
    numbers: Callable[[str], dict[str, float]]

    def column(self, wanted: str) -> str:
        """Its heading, however it was spelt."""
        fits = [wanted] if wanted in self.columns else [each for each in self.columns if folded(each) == folded(wanted)]
        if len(fits) != 1:
            raise InputError(f"{self.place}: has no column '{wanted}'; it has {', '.join(self.columns[:40])}")
        return fits[0]

    def labels(self, column: str) -> dict[str, str]:
        """Of the images whose cell says something."""
        return {image: own[column] for image, own in self.cells.items() if own[column].casefold() not in _UNKNOWN}

    def values(self, column: str) -> Mapping[str, str | float]:
        """Numbers if the column plainly holds nothing else. ``007`` and ``1,234`` stay as they were written."""
        labels = {image: text.replace("\N{MINUS SIGN}", "-") for image, text in self.labels(column).items()}
        commas = [text for text in labels.values() if "," in text]
        if all(map(_NUMBER.fullmatch, labels.values())) and not (commas and all(t[-4:-3] == "," for t in commas)):
            return {image: int(t) if t.lstrip("+-").isdigit() else number(t, 0) for image, t in labels.items()}
        return {image: own[column] for image, own in self.cells.items()}


def read_covariates(groups: Groups, names: Sequence[str]) -> Covariates:
    """For the images with these `names`, which the table may give as a landmark file does."""
    place = "the groups" if isinstance(groups, Mapping) else os.fspath(groups)
    with naming(place):
        if isinstance(groups, Mapping):
            given = {str(key): each if isinstance(each, Mapping) else {"group": each} for key, each in groups.items()}
            rows = [("", key, {str(c): _text(value) for c, value in own.items()}) for key, own in given.items()]
        else:
            rows = [(f"line {r.line}: ", r.text["image"], r.others) for r in read_table(Path(groups), _LAYOUT)]
        columns = list(dict.fromkeys(column for *_, own in rows for column in own))
        index, cells, unknown, written = NameIndex(list(names)), dict[str, dict[str, str]](), [], {}
        for line, key, own in rows:
            own = {column: own.get(column, "") for column in columns}
            if not key or (image := index.find(key)) is None:
                unknown.append(key or line.rstrip(": "))
            elif cells.setdefault(image, own) != own:
                raise InputError(f"{line}{key} already has another row")
            else:
                written[key] = image
        if not cells:
            example = (
                f": it has '{unknown[0][:60]}', and they are called such as '{names[0]}'" if rows and names else ""
            )
            raise InputError(f"names none of the result's images{example}")
        if not columns:
            raise InputError(f"has nothing but the images' names; expected such as {_LAYOUT.expected}")

    def numbers(column: str) -> dict[str, float]:
        with naming(place):
            if isinstance(groups, Mapping):
                return {image: _real(given[key].get(column), key, column) for key, image in written.items()}
            table = read_table(Path(groups), replace(_LAYOUT, numbers={f"'{column}'": (folded(column),)}))
            found = {row.text["image"]: row.numbers.get(f"'{column}'", math.nan) for row in table}
            return {image: found[key] for key, image in written.items()}

    return Covariates(place, columns, cells, unknown, numbers)


def _text(value: object) -> str:
    return "" if value is None else str(value).strip()


def _real(value: object, image: str, column: str) -> float:
    if value is not None and (not isinstance(value, Real) or math.isinf(value)):
        raise InputError(f"the {column} of {image} is {value!r}, which is not a number")
    return math.nan if value is None else float(value)
