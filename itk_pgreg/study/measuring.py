"""A result's table of named measurements."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import batched, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from itk_pgreg.analysis.formulas import MILLIMETRE, ONE, Definition, Formulas, Lacking, Landmark, Number, OfStructure
from itk_pgreg.analysis.structures import Structure, quantities
from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks.measurements import read_measurements, shipped_definitions
from itk_pgreg.landmarks.label_maps import Segment
from itk_pgreg.study.intake import some
from itk_pgreg.study.marked import Marked
from itk_pgreg.study.replaced import refuse_replaced
from itk_pgreg.study.sources import Source
from itk_pgreg.study.specimens import Specimen, specimens, unfitted
from itk_pgreg.study.study import Study

type Definitions = str | os.PathLike | Mapping[str, str | Sequence[Any]]
type Measurements = Definitions | Sequence[Definitions] | None
"""A file, the name of a shipped one, or a list of such things; or names mapped to a formula, to two landmarks for a
length, or to three for the angle at the middle one."""
COLUMNS = ("image", "measurement", "value", "unit", "expected_error", "calibration", "status")
WORST_FIRST = (
    "failed",
    "absent",
    "out_of_view",
    "no_source",
    "uncalibrated",
    "other_unit",
    "undefined",
    "doubtful",
    "ok",
)
_AT_ONCE = 1_000_000
"""Steps times images."""


class Table(list[dict[str, Any]]):
    """Rows with these `columns`; why each image that has none was `left_out`; and `notes` for a person to read.

    The columns that are `joined` come from the user's own table.
    """

    def __init__(
        self, rows: Iterable[dict[str, Any]], columns: Sequence[str], left_out: dict[str, str], notes: list[str]
    ) -> None:
        super().__init__(rows)
        self.columns, self.left_out, self.notes = list(columns), left_out, notes
        self.joined: list[str] = []


def measure(study: Study, measurements: Measurements, scales: Mapping[str, float], structures: bool) -> Table:
    """A row for each image and measurement. A length is in mm only if its image is calibrated."""
    marked, notes = study.current(), list[str]()
    landmarks = dict(zip(marked.points.names, marked.points.curves)) if marked.points else {}
    dimension, place = len(marked.model.frame), study.folder or "the result"

    def segments() -> Sequence[Segment]:
        return atlas_map.segments if (atlas_map := study.current(maps=True).atlas_map) else ()

    if not landmarks and not segments():
        raise InputError(f"{place} has no landmarks yet; mark an image first")
    if structures and not segments():
        raise InputError(f"{place} has no label maps yet")
    definitions, optional = _definitions(measurements)
    if structures or (measurements is None and not landmarks):
        definitions |= _of_structures(segments(), dimension, definitions)
    elif measurements is None:
        definitions = {f"{a} to {b}": Definition((a, b)) for a, b in pairwise(landmarks)}
    formulas = Formulas(definitions, landmarks, lambda: [each.name_or_number for each in segments()], dimension)
    shown = _shown(formulas, definitions, optional, notes)
    rows = list(_rows(study, formulas, shown, scales))
    if lost := list(dict.fromkeys(row["image"] for row in rows if row["status"] == "no_source")):
        notes.append(f"No intensities for {some(lost)}: the files are not to hand. Say where with pgreg add --sources")
    return Table(rows, COLUMNS, unfitted(marked), notes)


def _definitions(measurements: Measurements) -> tuple[dict[str, Definition], dict[str, str]]:
    """Also the shipped file of each name that comes from one."""
    definitions, optional = dict[str, Definition](), dict[str, str]()
    many = isinstance(measurements, Sequence) and not isinstance(measurements, str)
    sources: Any = measurements if many else [measurements] * (measurements is not None)
    for source in sources:
        if isinstance(source, Mapping):
            where, pairs = "", list(source.items())
        else:
            where, path, shipped = f"{source}: ", Path(source), shipped_definitions()
            if not path.exists() and path.name == path.stem == os.fspath(source) and path.name not in shipped:
                raise InputError(f"{source}: no such file, and not one of {', '.join(shipped)}")
            is_shipped = not path.is_file() and os.fspath(source) in shipped
            pairs = read_measurements(shipped[path.name] if is_shipped else path)
            optional |= {name: path.name for name, _ in pairs if is_shipped}
        for name, meaning in pairs:
            if str(name) in definitions:
                raise InputError(f"{where}two measurements are called {name}")
            if not str(name).strip() or not isinstance(meaning, Iterable):
                raise InputError(f"a measurement needs a name, and a formula or landmarks, not {name!r}: {meaning!r}")
            definitions[str(name)] = Definition(meaning if isinstance(meaning, str) else [*map(str, meaning)], where)
    return definitions, optional


def _of_structures(segments: Sequence[Segment], dimension: int, taken: Mapping[str, Any]) -> dict[str, Definition]:
    definitions = {}
    for segment in segments:
        for quantity in quantities(dimension):
            if (name := f"{segment.name or f'label_{segment.value}'}_{quantity}") not in taken:
                definitions[name] = Definition([segment.name_or_number], function=quantity)
    return definitions


def _shown(
    formulas: Formulas, definitions: Mapping[str, Definition], optional: Mapping[str, str], notes: list[str]
) -> dict[str, Number]:
    """The definitions that get rows. A shipped file has more than most studies mark, so it may be used in part."""
    shown, lacking = {}, defaultdict[str, dict[str, str]](dict)
    for name, definition in definitions.items():
        try:
            value = formulas.value(name)
        except Lacking as error:
            if name not in optional:
                raise
            lacking[optional[name]][name] = error.name
        else:
            if isinstance(value, Number) and not (name.startswith("_") and isinstance(definition.formula, str)):
                shown[name] = value
    for file, names in lacking.items():
        wanted, lost = some(list(dict.fromkeys(names.values()))), [name for name in names if not name.startswith("_")]
        if not any(optional.get(name) == file for name in shown):
            raise InputError(
                f"{file}: needs {wanted}, which the result lacks. Give its own landmarks those names with such as "
                f'--formula NAME "point(0)", or edit a copy from pgreg measure --show {file}'
            )
        notes.append(f"{file}: left out {some(lost)}, for want of {wanted}")
    if definitions and not shown:
        raise InputError(
            "nothing to measure: a point, a structure or a name that starts with _ is only for other formulas"
        )
    return shown


def _rows(
    study: Study, formulas: Formulas, shown: Mapping[str, Number], scales: Mapping[str, float]
) -> Iterator[dict[str, Any]]:
    calculation = formulas.calculation
    uses = [{calculation.steps[k].key for k in calculation.behind(each.step)} - {None} for each in shown.values()]
    keys: set[Any] = set().union(*uses)
    marked = study.current(maps=any(isinstance(key, OfStructure) for key in keys))
    everyone = specimens(marked, scales, any(isinstance(key, Landmark) for key in keys))
    for batch in batched(everyone, max(1, _AT_ONCE // (formulas.size + 1)), strict=False):
        given = [_inputs(study, marked, specimen, keys) for specimen in batch]
        inputs, errors = ({key: np.array([own[key][k] for own in given]) for key in keys} for k in (0, 1))
        results = calculation.run([each.step for each in shown.values()], inputs, errors)
        for k, (specimen, own) in enumerate(zip(batch, given)):
            for (name, number), used, (values, expected) in zip(shown.items(), uses, results):
                value, error = float(values[k]) + 0.0, float(expected[k])
                statuses = [own[key][2] for key in used] + ["undefined"] * bool(np.isnan(value))
                cells = name, value, number.unit.name(specimen.unit), round(error, 3) if error > 0.1 else _short(error)
                status = min(statuses, key=WORST_FIRST.index)
                yield dict(zip(COLUMNS, (specimen.row.image, *cells, specimen.geometry.calibration, status)))


def _short(error: float) -> float:
    return float(f"{error:.3g}")


def _inputs(
    study: Study, marked: Marked, specimen: Specimen, keys: Iterable[Hashable]
) -> dict[Hashable, tuple[Any, float, str]]:
    """The value of each key, the standard deviation of each of its numbers, and its status."""
    mm, share = specimen.unit == "mm", 1 / np.sqrt(len(specimen.axes))
    found: dict[Hashable, tuple[Any, float, str]] = {
        ONE: ([1.0], 0.0, "ok"),
        MILLIMETRE: ([1.0 if mm else np.nan], 0.0, "ok" if mm else "uncalibrated"),
    }
    wanted = defaultdict(list)
    for key in keys:
        if isinstance(key, Landmark):
            found[key] = specimen.points[key.number], share * specimen.errors[key.number], specimen.statuses[key.number]
        elif isinstance(key, OfStructure):
            wanted[key.names].append(key)
    name = specimen.row.image
    if not wanted or specimen.row.status == "failed":
        return found | {key: ([np.nan], np.nan, "failed") for own in wanted.values() for key in own}
    label_map, painted, turn = marked.label_map(name), name in marked.work.maps, marked.fit(name).turn
    pixels = cache(lambda: _pixels(study, name))
    for names, own in wanted.items():
        inside = np.zeros(label_map.layers.shape[1:], bool)
        for segment in label_map.segments:
            if segment.name_or_number in names:
                inside |= label_map.region(segment)
        structure = Structure(inside, specimen.geometry.axes, turn)
        status = "doubtful" if structure.is_cut else "ok" if painted else specimen.row.status
        status = ("absent" if painted else "out_of_view") if structure.is_empty else status
        for key in own:
            lost = key.quantity == "intensity" and not structure.is_empty and pixels() is None
            found[key] = [structure.measure(key.quantity, pixels)], np.nan, "no_source" if lost else status
    return found


def _pixels(study: Study, name: str) -> np.ndarray | None:
    """A result keeps no intensities, so they come from the image's own file."""
    location = study.locations.images.get(name)
    if not (location and location.exists):
        return None
    refuse_replaced(study, [name])
    try:
        return Source(name, "", location.paths).read().values
    except InputError:
        return None
