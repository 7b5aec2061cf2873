"""The table that names lengths and angles between landmarks."""

from pathlib import Path

from itk_pgreg.errors import InputError
from itk_pgreg.io.text import Layout, naming, read_table

_LAYOUT = Layout(
    text={"name": ("name", "measurement"), "from": ("from",), "via": ("via", "vertex"), "to": ("to",)},
    numbers={},
    is_header=lambda columns: {"name", "from", "to"} <= set(columns),
    expected="name,from,to,via",
    unsafe=r"(?!(note|comment|remark|description|definition|reference)s?\d*$).*",
)


def read_measurements(path: Path) -> list[tuple[str, tuple[str, ...]]]:
    """Each name with its landmarks: ``(from, to)`` for a length, or ``(from, via, to)`` for the angle at `via`."""
    measurements: dict[str, tuple[str, ...]] = {}
    with naming(path):
        for row in read_table(path, _LAYOUT):
            name, landmarks = row.text["name"], tuple(filter(None, map(row.text.get, ("from", "via", "to"))))
            if blank := next((column for column in ("name", "from", "to") if not row.text[column]), None):
                raise InputError(f"line {row.line}: '{blank}' is blank")
            if len(set(landmarks)) < len(landmarks):
                raise InputError(f"line {row.line}: {name} uses one landmark twice")
            if measurements.setdefault(name, landmarks) != landmarks:
                raise InputError(f"line {row.line}: another measurement is already called {name}")
        if not measurements:
            raise InputError("holds no measurements")
    return list(measurements.items())
