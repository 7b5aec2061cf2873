"""Reading text files and tables as people and spreadsheets save them."""

import csv
import io
import logging
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

lazy from bs4.dammit import UnicodeDammit

from itk_pgreg.errors import InputError
from itk_pgreg.io.tables import from_text

LARGEST_TEXT = 512 * 2**20
MOST_TITLE_LINES = 50
_SEPARATORS = ",;\t| "
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}
_PLAIN = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other}\s'’]\d{{3}})+(\{mark}\d*)?") for mark, other in (".,", ",.")
}

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # it warns of every empty file


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Put a file's name, or a place in it, before the message of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def read_text(path: Path) -> str:
    """A file's text, with plain line ends and spaces. An `InputError` gives the cause but not the name."""
    try:
        if path.stat().st_size > LARGEST_TEXT:
            raise InputError(f"too large: the limit for a text file is {LARGEST_TEXT >> 20} MB")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from error
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text:
        raise InputError("not a text file; from a spreadsheet, save it as CSV UTF-8")
    return re.sub(r"\r+\n?", "\n", text).replace("\N{NO-BREAK SPACE}", " ")


def _readings(text: str) -> dict[str, float]:
    """What `text` means under each decimal mark with which it is a number."""
    readings = {}
    for mark, grouped in _GROUPED.items():
        digits = text.replace("\N{MINUS SIGN}", "-")
        if grouped.fullmatch(digits):
            digits = re.sub(rf"[^\d+\-{mark}]", "", digits)
        elif mark == "," and "." in digits:
            continue
        if _PLAIN.fullmatch(digits := digits.replace(mark, ".")) and math.isfinite(value := float(digits)):
            readings[mark] = value
    return readings


def number(text: str, line: int) -> float:
    """A number in a format that never groups digits, so that a comma can only be a decimal mark. Blank is NaN."""
    if text.strip().casefold() in _BLANKS:
        return math.nan
    digits = text.strip().replace(",", ".")
    if not _PLAIN.fullmatch(digits) or not math.isfinite(float(digits)):
        raise InputError(f"line {line}: '{text[:40]}' is not a number")
    return float(digits)


@dataclass(frozen=True)
class TableRow:
    """The text and the numbers of one row, by column. A blank number is NaN."""

    line: int
    text: dict[str, str]
    numbers: dict[str, float]


@dataclass(frozen=True)
class Layout:
    """What to look for in a table.

    Attributes
    ----------
    text, numbers : for each column, the headings that it may have, best first, in lower case without punctuation.
    is_header : whether a row with these columns is the header.
    expected : a header to show in an error.
    """

    text: Mapping[str, Sequence[str]]
    numbers: Mapping[str, Sequence[str]]
    is_header: Callable[[Collection[str]], bool]
    expected: str

    def columns(self, cells: Sequence[str]) -> dict[str, list[int]]:
        headings = [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]
        known = {**self.text, **self.numbers}
        best = {column: next((name for name in names if name in headings), None) for column, names in known.items()}
        return {column: [k for k, h in enumerate(headings) if h == name] for column, name in best.items() if name}


def split_rows(text: str, separator: str, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each row that is not empty."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"line {line}: a quotation mark is never closed, or a cell is too long") from error


def _find_header(text: str, layout: Layout) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The header's cells and the rows below it. The separator is the one that splits off the most known headings."""
    start = 0
    for line, content in enumerate(text.split("\n", MOST_TITLE_LINES + 1)[: MOST_TITLE_LINES + 1], 1):
        start += len(content) + 1
        splits = {mark: cells for mark in _SEPARATORS for _, cells in split_rows(content[:100_000], mark)}
        found = {mark: columns for mark, cells in splits.items() if layout.is_header(columns := layout.columns(cells))}
        # A title is a sentence, and may hold the same words as a header that is set out with spaces.
        if " " in found and (len(found) > 1 or len(found[" "]) < len([cell for cell in splits[" "] if cell])):
            del found[" "]
        if found:
            separator = max(found, key=lambda mark: len(found[mark]))
            for column, places in found[separator].items():
                if len(places) > 1:
                    raise InputError(f"line {line}: two columns are called {column}")
            return splits[separator], split_rows(text[start:], separator, line + 1)
    raise InputError(f"no header such as {layout.expected} was found" if text.strip() else "the file is empty")


def read_table(path: Path, layout: Layout) -> list[TableRow]:
    """The rows below the header, whatever the separator, decimal mark, title and order of columns."""
    header, lines = _find_header(read_text(path), layout)
    places = {column: found[0] for column, found in layout.columns(header).items()}
    width = max(k for k, cell in enumerate(header) if cell.strip()) + 1
    rows, undecided = [], []
    decimal_marks: set[str] = set()
    for line, cells in lines:
        if cells == header or (cells[0].startswith("#") and not "".join(cells[1:]).strip()):
            continue
        if len(cells) > len(header) and "".join(cells[width:]).strip():
            cause = "put quotes around a value that holds the separator"
            raise InputError(f"line {line}: has {len(cells)} cells, and the header has {width}; {cause}")
        if any("\n" in cell for cell in cells[-1:]) and len(cells) < width:
            raise InputError(f"line {line}: a quotation mark is never closed")
        row = TableRow(line, {}, {})
        for column, place in places.items():
            cell = from_text(cells[place].strip()) if place < len(cells) else ""
            if column in layout.text:
                row.text[column] = cell
            elif cell.casefold() in _BLANKS:
                row.numbers[column] = math.nan
            elif not (readings := _readings(cell)):
                raise InputError(f"line {line}: {column} is '{cell[:40]}', which is not a number")
            elif len(set(readings.values())) > 1:
                undecided.append((row, column, cell, readings))
            else:
                decimal_marks.update(readings if len(readings) == 1 else ())
                row.numbers[column] = next(iter(readings.values()))
        rows.append(row)
    for row, column, cell, readings in undecided:  # 1,234 and 1.234 follow the other numbers of the file
        if "." in cell and "," not in decimal_marks:
            row.numbers[column] = readings["."]
        elif len(decimal_marks) == 1:
            row.numbers[column] = readings[min(decimal_marks)]
        else:
            low, high = sorted(readings.values())
            cause = f"could be {low:g} or {high:g}; write {low:.4f} or {high:g}"
            raise InputError(f"line {row.line}: {column} is '{cell}', which {cause}")
    return rows
