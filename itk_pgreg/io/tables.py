"""Writing CSV tables in which a user's text stays text in a spreadsheet."""

import csv
import math
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import TextIO

import numpy as np

from itk_pgreg.io.folder import whole_file

_FORMULA = re.compile(r"'* *[=+\-@\t\r]")


def as_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _cell(value: object) -> object:
    if isinstance(value, str):
        return as_text(value)
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating):
        return f"{value:.7g}" if math.isfinite(value) else ""
    return value


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write `rows` as they come. An absent value, None and NaN are blank."""
    with whole_file(path) as scratch, open(scratch, "w", newline="", encoding="utf-8") as file:
        print_table(file, columns, rows)


def append_table(path: Path, earlier: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write the table at `earlier`, which has these `columns`, with more `rows`."""
    with (
        whole_file(path) as scratch,
        open(shutil.copyfile(earlier, scratch), "a", newline="", encoding="utf-8") as file,
    ):
        print_table(file, columns, rows, header=False)


def print_table(
    file: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, object]], header: bool = True
) -> None:
    # The writer quotes a CR in a name only if its own line end has one, so each row loses that CR afterwards.
    writer = csv.writer(SimpleNamespace(write=lambda row: file.write(row[:-2] + "\n")))
    with suppress(BrokenPipeError):  # a reader such as `head` has all that it wants
        writer.writerows([map(as_text, columns)] * header)
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
        file.flush()
