"""The table in which a person says that two photographs show the same animal, or different ones.

It is hand work: rows are only ever added, and the last row on a pair counts.
"""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from itk_pgreg.errors import InputError
from itk_pgreg.io.folder import write_bytes
from itk_pgreg.io.scan import NameIndex
from itk_pgreg.io.tables import print_table
from itk_pgreg.io.text import Layout, TableRow, folded, naming, read_table
from itk_pgreg.retrieval.grouping import Link, contradiction

_LAYOUT = Layout(
    {"first": ("first",), "second": ("second",), "decision": ("decision",)},
    {},
    lambda columns: len(columns) == 3,
    "first,second,decision",
)
WORDS = {True: "same", False: "different", None: "undecided"}
_MEANINGS = {word: same for same, word in WORDS.items()} | {"yes": True, "no": False}


@dataclass(frozen=True)
class Decision:
    """`same` is None for a decision that is taken back."""

    first: str
    second: str
    same: bool | None

    def __post_init__(self) -> None:
        if self.same not in WORDS:
            raise InputError(f"a decision is True, False or None, not {self.same!r}")


def read_decisions(path: Path) -> list[Decision]:
    """A row with a blank decision says nothing, and takes nothing back."""
    with naming(path):
        return [_decision(row) for row in read_table(path, _LAYOUT) if row.text["decision"]]


def _decision(row: TableRow) -> Decision:
    first, second, word = (row.text[column] for column in _LAYOUT.text)
    if folded(word) not in _MEANINGS:
        raise InputError(f"line {row.line}: the decision is '{word[:40]}'; write same, different or undecided")
    if not first or not second:
        raise InputError(f"line {row.line}: a decision needs two photographs")
    return Decision(first, second, _MEANINGS[folded(word)])


def holding(path: Path) -> FileLock:
    """Hold this from reading the table to adding to it."""
    return FileLock(path.with_name(f".{path.name}.lock"))


def add_decisions(path: Path, added: Iterable[Decision]) -> None:
    """The rows that are there stay, with any other columns."""
    with naming(path):
        rows = [row.others | row.text for row in read_table(path, _LAYOUT)] if path.exists() else []
    columns = list(dict.fromkeys([*_LAYOUT.text, *(rows[0] if rows else ())]))
    rows += [{"first": one.first, "second": one.second, "decision": WORDS[one.same]} for one in added]
    print_table(text := io.StringIO(), columns, rows)
    write_bytes(path, text.getvalue().encode(), durable=True)


class Pile:
    """The numbers of a pile's photographs, by any name that a person may give them."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._index, self._numbers = NameIndex(names), {name: number for number, name in enumerate(names)}

    def number(self, name: str) -> int | None:
        return self._numbers.get(self._index.find(name) or "")

    def in_force(self, decisions: Iterable[Decision]) -> tuple[dict[Link, bool], tuple[str, ...]]:
        """Whether each decided pair is the same, and the names that are not in the pile.

        A photograph that is gone still passes a decision on, so it has a number after those of the pile.
        """
        absent: dict[str, int] = {}
        latest: dict[Link, bool | None] = {}

        def number(name: str) -> int:
            found = self.number(name)
            return absent.setdefault(name, len(self.names) + len(absent)) if found is None else found

        for one in decisions:
            first, second = sorted((number(one.first), number(one.second)))
            if first == second:
                raise InputError(f"{one.first} and {one.second} are one photograph, and a decision needs two")
            latest.pop((first, second), None)
            latest[first, second] = one.same
        decided, names = {link: same for link, same in latest.items() if same is not None}, [*self.names, *absent]
        if link := contradiction(len(names), decided):
            raise InputError(
                f"{names[link[0]]} and {names[link[1]]} are decided to be different animals, "
                "but other decisions make them the same; take one of them back"
            )
        return decided, tuple(absent)
