"""Measurements with a row for each image, beside the user's own columns."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import isnan
from typing import Any

from itk_pgreg.io.covariates import Covariates
from itk_pgreg.study.intake import some
from itk_pgreg.study.measuring import WORST_FIRST, Table
from itk_pgreg.study.rows import ImageRow

_OWN = ("image", "status", "reason", "length_unit")


def widened(long: Table, images: Sequence[ImageRow], covariates: Covariates | None) -> Table:
    """Every input gets a row. No column mixes mm with pixels: the lengths in the rarer unit are left blank."""
    by_image = defaultdict(list)
    for row in long:
        by_image[row["image"]].append(row)
    unit = usual_unit("pixels" if rows[0]["calibration"] == "none" else "mm" for rows in by_image.values())
    names, theirs = list(dict.fromkeys(row["measurement"] for row in long)), covariates.columns if covariates else []
    headings = distinct([*_OWN, *names, *(f"{name}_error" for name in names), *theirs])[len(_OWN) :]
    of_value, of_error = dict(zip(names, headings)), dict(zip(names, headings[len(names) :]))
    estimable = {row["measurement"] for row in long if not isnan(row["expected_error"])}
    of_error = {name: heading for name, heading in of_error.items() if name in estimable}
    joined = {h: covariates.values(c) for h, c in zip(headings[2 * len(names) :], theirs)} if covariates else {}
    columns = [*_OWN[:3], *joined, *of_value.values(), _OWN[3], *of_error.values()]
    table, other = [], "pixels" if unit == "mm" else "mm"
    for image in images:
        cells: dict[str, Any] = dict.fromkeys(columns) | {name: own.get(image.image) for name, own in joined.items()}
        flagged = defaultdict(list)
        for row in by_image.get(image.image, ()):
            name, status = row["measurement"], row["status"]
            if other in row["unit"]:
                status = min(status, "other_unit", key=WORST_FIRST.index)
            elif not isnan(row["value"]):
                cells[of_value[name]] = row["value"]
                if not isnan(row["expected_error"]):
                    cells[of_error[name]] = row["expected_error"]
            flagged[status].append(name)
        status = min(flagged, key=WORST_FIRST.index, default=image.status)
        reasons = [f"{each}: {some(flagged[each])}" for each in WORST_FIRST[1:-1] if each in flagged]
        reason = "; ".join([image.reason] * (bool(image.reason) and status != "ok") + reasons)
        table.append(cells | dict(zip(_OWN, (image.image, status, reason, unit))))
    notes = long.notes + (notes_on(covariates, list(by_image)) if covariates else [])
    if mixed := list(dict.fromkeys(row["image"] for row in long if other in row["unit"])):
        notes.append(f"Lengths are in {unit}, so those of {some(mixed)} are blank. Calibrate all with --scale")
    wide = Table(table, columns, {}, notes)
    wide.joined = list(joined)
    return wide


def usual_unit(units: Iterable[str]) -> str:
    counts = Counter(units)
    return "mm" if counts["mm"] >= counts["pixels"] else "pixels"


def distinct(names: Iterable[str]) -> list[str]:
    """A name that is taken already gets a number."""
    taken: dict[str, str] = {}
    repeats = Counter[str]()
    for name in names:
        free = name
        while free.casefold() in taken:
            repeats[name] += 1
            free = f"{name}_{repeats[name] + 1}"
        taken[free.casefold()] = free
    return list(taken.values())


def notes_on(covariates: Covariates, images: Sequence[str]) -> list[str]:
    """Where the user's table and the `images` do not meet."""
    without, unknown = [image for image in images if image not in covariates.cells], covariates.unknown
    notes = [f"{covariates.place} has no row for {some(without)}"] * bool(without)
    return notes + [f"{covariates.place} has rows for no image of this result: {some(unknown)}"] * bool(unknown)
