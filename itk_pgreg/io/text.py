"""Reading text files and tables as people and spreadsheets save them."""

import csv
import io
import logging
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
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


def folded(heading: str) -> str:
    """In lower case without punctuation, as a `Layout` spells it."""
    return re.sub(r"[\W_]", "", heading.casefold())


@dataclass(frozen=True)
class TableRow:
    """The text and the numbers of one row, by column, and the `others` cells by heading. A blank number is NaN."""

    line: int
    text: dict[str, str]
    numbers: dict[str, float]
    others: dict[str, str]


@dataclass(frozen=True)
class Layout:
    """What to look for in a table.

    Attributes
    ----------
    text, numbers : for each column, the `folded` headings that it may have, best first.
    is_header : whether a row with these columns is the header.
    expected : a header to show in an error.
    unsafe : a pattern for other `folded` headings that would change what a row means. Such a column must be empty.
    """

    text: Mapping[str, Sequence[str]]
    numbers: Mapping[str, Sequence[str]]
    is_header: Callable[[Collection[str]], bool]
    expected: str
    unsafe: str = ""

    def columns(self, cells: Sequence[str]) -> dict[str, list[int]]:
        """Where each column is in a row of headings. Those that are not `text` hold numbers."""
        headings = list(map(folded, cells))
        known = {**self.text, **self.numbers}
        best = {column: next((name for name in names if name in headings), None) for column, names in known.items()}
        return {column: [k for k, h in enumerate(headings) if h == name] for column, name in best.items() if name}


@dataclass(frozen=True)
class Table:
    """The `rows` below a `header` that fits `layout`, and the cells of the lines `above` it."""

    layout: Layout
    above: list[list[str]]
    header: list[str]
    rows: list[TableRow]

    def refuse_filled(self, headings: Iterable[str]) -> None:
        """For those of the other columns that cannot be skipped without misreading the rest."""
        for heading in headings:
            if row := next((row for row in self.rows if row.others[heading].casefold() not in _BLANKS), None):
                raise InputError(
                    f"line {row.line}: the column '{heading[:40]}' is not read, and may change what the row means; "
                    f"expected {self.layout.expected}. Delete the column, or call it 'notes' if it is only a remark"
                )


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


def _separator(splits: Mapping[str, list[str]], layout: Layout) -> str | None:
    """Of the ways to split a line into a header, the one that gives the most known headings."""
    found = {mark: columns for mark, cells in splits.items() if layout.is_header(columns := layout.columns(cells))}
    # A title is a sentence, and may hold the same words as a header that is set out with spaces.
    if " " in found and (len(found) > 1 or len(found[" "]) < len([cell for cell in splits[" "] if cell])):
        del found[" "]
    return max(found, key=lambda mark: len(found[mark]), default=None)


def read_table(path: Path, layout: Layout) -> list[TableRow]:
    """The rows below the header, whatever the separator, decimal mark, title and order of columns."""
    return read_any_table(path, [layout]).rows


def read_any_table(path: Path, layouts: Sequence[Layout]) -> Table:
    """`read_table`, with the first of `layouts` that fits. If none does, the error shows the last one's header."""
    text, start = read_text(path), 0
    seen: list[dict[str, list[str]]] = []
    for line, content in enumerate(text.split("\n", MOST_TITLE_LINES + 1)[: MOST_TITLE_LINES + 1], 1):
        start += len(content) + 1
        splits = {mark: cells for mark in _SEPARATORS for _, cells in split_rows(content[:100_000], mark)}
        for layout in layouts:
            if separator := _separator(splits, layout):
                header, above = splits[separator], [cells[separator] for cells in seen if separator in cells]
                columns = layout.columns(header)
                if twice := next((column for column, places in columns.items() if len(places) > 1), None):
                    raise InputError(f"line {line}: two columns are called {twice}")
                lines = (row for row in split_rows(text[start:], separator, line + 1) if row[1] not in above)
                places = {column: found[0] for column, found in columns.items()}
                table = Table(layout, above, header, _rows(header, places, layout, lines))
                others = table.rows[0].others if table.rows and layout.unsafe else ()
                table.refuse_filled(heading for heading in others if re.fullmatch(layout.unsafe, folded(heading)))
                return table
        seen.append(splits)
    raise InputError(f"no header such as {layouts[-1].expected} was found" if text.strip() else "the file is empty")


def _other_places(header: Sequence[str], taken: Collection[int]) -> dict[str, int]:
    """A name for each column that is not read. A first one without a heading only numbers the rows."""
    places: dict[str, int] = {}
    for place, cell in enumerate(header):
        heading = from_text(cell.strip())
        if place not in taken and (heading or place):
            places[heading if heading and heading not in places else f"{heading or 'column'} {place + 1}"] = place
    return places


def _rows(
    header: list[str], places: Mapping[str, int], layout: Layout, lines: Iterable[tuple[int, list[str]]]
) -> list[TableRow]:
    width = max(k for k, cell in enumerate(header) if cell.strip()) + 1
    others = _other_places(header, set(places.values()))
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
        cells = [from_text(cell.strip()) for cell in cells] + [""] * (len(header) - len(cells))
        row = TableRow(line, {}, {}, {heading: cells[place] for heading, place in others.items()})
        for column, place in places.items():
            cell = cells[place]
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
    for heading, place in others.items():  # spreadsheets save empty columns
        if not header[place].strip() and not any(row.others[heading] for row in rows):
            for row in rows:
                del row.others[heading]
    return rows
