"""The table that names measurements, and those that come with the package."""

from pathlib import Path

from itk_pgreg.errors import InputError
from itk_pgreg.io.text import Layout, TableRow, naming, read_table

SHIPPED = Path(__file__).parents[2] / "definitions"
_LAYOUT = Layout(
    text={
        "name": ("name", "measurement"),
        "formula": ("formula",),
        "from": ("from",),
        "via": ("via", "vertex"),
        "to": ("to",),
    },
    numbers={},
    is_header=lambda columns: {"name", "from", "to"} <= set(columns) or {"name", "formula"} <= set(columns),
    expected="name,formula or name,from,to,via",
    unsafe=r"(?!(note|comment|remark|description|definition|reference)s?\d*$).*",
)


def shipped_definitions() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.csv"))}


def read_measurements(path: Path) -> list[tuple[str, str | tuple[str, ...]]]:
    """Each name with its formula, or its landmarks: ``(from, to)`` for a length, ``(from, via, to)`` for an angle."""
    measurements: dict[str, str | tuple[str, ...]] = {}
    with naming(path):
        for row in read_table(path, _LAYOUT):
            with naming(f"line {row.line}"):
                name, meaning = row.text["name"], _meaning(row)
                if measurements.setdefault(name, meaning) != meaning:
                    raise InputError(f"another measurement is already called {name}")
        if not measurements:
            raise InputError("holds no measurements")
    return list(measurements.items())


def _meaning(row: TableRow) -> str | tuple[str, ...]:
    formula, landmarks = row.text.get("formula"), tuple(filter(None, map(row.text.get, ("from", "via", "to"))))
    rest = "".join([*landmarks, *row.others.values()])
    if formula and formula.count("(") > formula.count(")") and ")" in rest:
        raise InputError("the formula seems to be cut at a comma; put quotes around it")
    if formula and landmarks:
        raise InputError("give either a formula, or from and to")
    needed = ("name", "from", "to") if landmarks or formula is None else ("name", "formula")
    if blank := next((column for column in needed if not row.text.get(column)), None):
        raise InputError(f"'{blank}' is blank")
    if len(set(landmarks)) < len(landmarks):
        raise InputError(f"{row.text['name']} uses one landmark twice")
    return formula or landmarks
