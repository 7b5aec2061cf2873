"""From named formulas to one `Calculation`: what each name means, and whether the units agree."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from itk_pgreg.analysis.calculation import Calculation
from itk_pgreg.analysis.formula_functions import FUNCTIONS
from itk_pgreg.analysis.formula_syntax import DEEPEST, Mistake, Node, parse
from itk_pgreg.analysis.structures import quantities
from itk_pgreg.analysis.units import ANGLE, INTENSITY, LENGTH, PLAIN, Unit
from itk_pgreg.errors import InputError

MOST_DEFINITIONS, MOST_STEPS = 5000, 500_000
"""Steps are of all formulas together, each with those that it uses. A curve takes about six for each point."""
ONE, MILLIMETRE = "one", "millimetre"
"""The keys of two inputs. The second is NaN for an image that is not calibrated."""
_ON_NUMBERS = ("abs", "sqrt", "min", "max", "mean")


class Landmark(NamedTuple):
    """The key of an input, as is `OfStructure`."""

    number: int


class OfStructure(NamedTuple):
    """A `quantity` of the union of these structures."""

    quantity: str
    names: frozenset[str]


@dataclass(frozen=True)
class Number:
    """`literal` is set if it was written out with no unit, and so may take that of what it is added to."""

    step: int
    unit: Unit
    literal: float | None = None


@dataclass(frozen=True)
class Points:
    """One point, or those of a curve."""

    steps: tuple[int, ...]


@dataclass(frozen=True)
class Region:
    names: frozenset[str]


type Value = Number | Points | Region
_KINDS: dict[type, str] = {Number: "measurement", Points: "landmark", Region: "structure"}


@dataclass(frozen=True)
class Definition:
    """A `formula`, or else the names to give a `function`, which by default is a length or an angle.

    Messages about it start with `where`.
    """

    formula: str | Sequence[str]
    where: str = ""
    function: str = ""


class Lacking(InputError):
    """A formula uses a `name` that the result does not have."""

    def __init__(self, message: str, name: str) -> None:
        super().__init__(message)
        self.name = name


class _Unknown(Mistake):
    name = ""


class Formulas:
    """Definitions on a result's `landmarks`, each with its curve or nothing. `structures` is called only if need be."""

    def __init__(
        self,
        definitions: Mapping[str, Definition],
        landmarks: Mapping[str, str],
        structures: Callable[[], Sequence[str]],
        dimension: int,
    ) -> None:
        self.calculation, self._definitions, self._dimension = Calculation(), definitions, dimension
        self._landmarks = {name: Points((self.calculation.input(Landmark(k)),)) for k, name in enumerate(landmarks)}
        self._curves: dict[str, Points] = {}
        for name, curve in landmarks.items():
            if curve:
                self._curves[curve] = Points(self._curves.get(curve, Points(())).steps + self._landmarks[name].steps)
        self._list_structures, self._values = structures, dict[str, Value]()
        self._open: list[str] = []
        self._depth = self.size = 0
        if sum(isinstance(each.formula, str) for each in definitions.values()) > MOST_DEFINITIONS:
            raise InputError(f"there are more than the limit of {MOST_DEFINITIONS:,} formulas")

    @cached_property
    def _structures(self) -> dict[str, Region]:
        return {name: Region(frozenset([name])) for name in self._list_structures()}

    def value(self, name: str) -> Value:
        """Of a definition. An `InputError` points at what is wrong with it, or with one that it uses."""
        if name not in self._values:
            definition = self._definitions[name]
            formula, where = definition.formula, definition.where
            self._open.append(name)
            try:
                value = self._value(parse(formula)) if isinstance(formula, str) else self._listed(definition)
                steps = self.calculation.behind(value.step) if isinstance(value, Number) else []
                self._count(sum(1 + len(self.calculation.steps[k].arguments) for k in steps), 0)
            except Mistake as mistake:
                cause = mistake.shown_in(formula) if isinstance(formula, str) else mistake.cause
                message = f"{where}{name[:60]}: {cause}"
                raise (
                    Lacking(message, mistake.name) if isinstance(mistake, _Unknown) else InputError(message)
                ) from None
            finally:
                self._open.pop()
            self._values[name] = value
        return self._values[name]

    def _count(self, steps: int, at: int) -> None:
        self.size += steps
        if max(self.size, len(self.calculation.steps)) > MOST_STEPS:
            raise Mistake(f"the formulas together take more than the limit of {MOST_STEPS:,} steps", at)

    def _listed(self, definition: Definition) -> Value:
        parts = tuple(Node("name", name, 0) for name in definition.formula)
        if definition.function:
            return self._on_structures(definition.function, parts)
        if len(parts) not in (2, 3):
            raise Mistake("needs two landmarks for a length, or three for an angle", 0)
        return self._value(Node("call", "distance" if len(parts) == 2 else "angle", 0, parts))

    # Names

    def _named(self, node: Node, kind: type) -> Value:
        """The result's own names come first, so that a measurement may be called after a landmark."""
        known: dict[type, list[Mapping[str, Any]]] = {Points: [self._landmarks, self._curves], Number: []}
        own = [self._structures] if kind is Region else known[kind]
        for find in _exactly, _in_any_case:
            for names in own:
                if (name := find(node.text, names)) is not None:
                    return names[name]
            if (name := find(node.text, self._definitions)) is not None:
                if name not in self._open and (kind is Number or isinstance(self._definitions[name].formula, str)):
                    return self.value(name)
                if kind is Number:
                    raise Mistake(f"{' uses '.join(self._open[self._open.index(name) :])} uses {name}", node.at)
        choices = [name for names in own or [self._definitions] for name in names if name not in self._open or own]
        if kind is Number and node.text in self._landmarks:
            raise Mistake(f"'{node.text}' is a landmark, and a number is needed; measure it, as in distance()", node.at)
        unknown = _Unknown(_no_such(_KINDS[kind], node.text, choices), node.at)
        unknown.name = node.text
        raise unknown

    def _as[Kind](self, kind: type[Kind], node: Node) -> Kind:
        value = self._value(node, kind)
        if not isinstance(value, kind):
            words = {Number: "a number", Points: "a point", Region: "a structure"}
            raise Mistake(f"this is {words[type(value)]}, and {words[kind]} is needed", node.at)
        return value

    def _value(self, node: Node, kind: type = Number) -> Value:
        """Where a point or a structure is wanted, digits are its name."""
        if self._depth > 4 * DEEPEST + 5:  # a call can hold a sum of products of powers
            raise Mistake("nested too deeply; define each measurement before those that use it", node.at)
        self._depth += 1
        try:
            if node.kind == "name" or (node.kind == "number" and kind is not Number and not node.unit):
                return self._named(node, kind)
            return self._call(node) if node.kind == "call" else self._arithmetic(node)
        finally:
            self._depth -= 1

    # Numbers

    def _arithmetic(self, node: Node) -> Number:
        steps = self.calculation
        if node.kind == "number":
            if not np.isfinite(literal := float(node.text)):
                raise Mistake("this number is too large", node.at)
            step = steps.sum([steps.input(MILLIMETRE if node.unit == "mm" else ONE)], literal)
            return Number(step, LENGTH if node.unit == "mm" else ANGLE) if node.unit else Number(step, PLAIN, literal)
        numbers = [self._as(Number, part) for part in node.parts]
        first = numbers[0]
        if node.kind == "signed":
            return replace(first, step=steps.sum([first.step], -1.0 if node.text == "-" else 1.0))
        if node.kind == "sum":
            weights = [-1.0 if part.role == "-" else 1.0 for part in node.parts]
            return Number(steps.sum([each.step for each in numbers], weights), _shared_unit(numbers, node.parts))
        if node.kind == "power":
            factors = [(first, "*")] * (int(node.text) - 1)
        else:
            factors = [(each, part.role) for each, part in zip(numbers[1:], node.parts[1:])]
        for factor, sign in factors:
            step = steps.apply(np.multiply if sign == "*" else np.divide, first.step, factor.step)
            first = Number(step, first.unit.times(factor.unit, 1 if sign == "*" else -1))
        if max(map(abs, first.unit)) > 9:
            raise Mistake("the unit of this has a power above 9", node.at)
        return first

    def _on_numbers(self, name: str, node: Node) -> Number:
        steps, numbers = self.calculation, [self._as(Number, part) for part in node.parts]
        arguments, unit = [each.step for each in numbers], _shared_unit(numbers, node.parts)
        if (name in ("abs", "sqrt")) != (len(numbers) == 1):
            raise Mistake(f"{name} takes {'one number' if len(numbers) > 1 else 'two or more numbers'}", node.at)
        if name == "sqrt":
            if any(power % 2 for power in unit):
                raise Mistake(f"the square root of {unit.described} has no unit", node.at)
            return Number(steps.apply(np.sqrt, *arguments), Unit(*(power // 2 for power in unit)))
        if name == "abs":
            return Number(steps.apply(np.abs, *arguments), unit)
        if name == "mean":
            return Number(steps.sum(arguments, 1 / len(arguments)), unit)
        return Number(reduce(partial(steps.apply, np.minimum if name == "min" else np.maximum), arguments), unit)

    # Calls

    def _call(self, node: Node) -> Value:
        name, of_structures = node.text.casefold(), ["structure", *quantities(self._dimension)]
        if name not in (known := list(dict.fromkeys([*FUNCTIONS, *of_structures, *_ON_NUMBERS]))):
            cause = f"{name} has no meaning in {self._dimension}D" if name in quantities(3) else None
            raise Mistake(cause or _no_such("function", node.text, known), node.at)
        signed = name in FUNCTIONS and FUNCTIONS[name].signed
        for k, part in enumerate(part for part in node.parts if part.role):
            if not signed or k or part.role not in ("toward", "towards", "away"):
                raise Mistake(f"{name} takes {'one of toward= and away=' if signed else 'no keyword'}", part.at)
        if name in _ON_NUMBERS:
            return self._on_numbers(name, node)
        if name not in of_structures or (name in FUNCTIONS and self._is_outline(node)):
            return self._on_points(name, node)
        return self._on_structures(name, node.parts)

    def _on_structures(self, name: str, parts: Sequence[Node]) -> Value:
        names = frozenset[str]().union(*(self._as(Region, part).names for part in parts))
        if name == "structure":
            return Region(names)
        return Number(self.calculation.input(OfStructure(name, names)), quantities(self._dimension)[name])

    def _is_outline(self, area: Node) -> bool:
        """An area is of points, unless it is of one thing that is no curve."""
        return len(area.parts) > 1 or _in_any_case(area.parts[0].text, self._curves) is not None

    def _on_points(self, name: str, node: Node) -> Value:
        function, sides = FUNCTIONS[name], [part for part in node.parts if part.role]
        points = [step for part in node.parts if not part.role for step in self._as(Points, part).steps]
        side = [step for part in sides for step in self._as(Points, part).steps]
        if len(points) not in function.counts:
            raise Mistake(f"{name} takes {function.takes}, and has {len(points)}", node.at)
        if len(side) > 1 or set(side) & set(points[1:] if name == "signed_distance" else points[:2]):
            raise Mistake("the side must be one point that lies off the line or plane", sides[0].at)
        if len(points) == function.plane and self._dimension == 2:
            raise Mistake(f"in 2D, {name} takes a point and then two points of a line", node.at)
        if function.signed and self._dimension == 3 and not side and len(points) != function.plane:
            raise Mistake("in 3D a line has no left and right; name a side with toward= or away=", node.at)
        self._count(len(points), node.at)
        step = function.build(self.calculation, points, side)
        if sides and sides[0].role == "away":
            step = self.calculation.sum([step], -1.0)
        return Points((step,)) if function.unit is None else Number(step, function.unit)


def _shared_unit(numbers: Sequence[Number], nodes: Sequence[Node]) -> Unit:
    """A bare number may count degrees or intensity. Of lengths it could count mm or pixels, unless it is 0."""
    unit = next((each.unit for each in numbers if each.literal is None), PLAIN)
    for each, node in zip(numbers, nodes):
        bare = each.literal is not None
        if each.unit != unit and not (bare and (unit in (ANGLE, INTENSITY) or each.literal == 0)):
            advice = "; write mm after the number" * (bare and unit == LENGTH)
            raise Mistake(f"{each.unit.described} does not go with {unit.described}{advice}", node.at)
    return unit


def _exactly(wanted: str, names: Collection[str]) -> str | None:
    return wanted if wanted in names else None


def _in_any_case(wanted: str, names: Collection[str]) -> str | None:
    fits = [wanted] if wanted in names else [name for name in names if name.casefold() == wanted.casefold()]
    return fits[0] if len(fits) == 1 else None


def _no_such(kind: str, wanted: str, names: Sequence[str]) -> str:
    if close := get_close_matches(wanted[:60], names[:1000], 1, 0.75):
        return f"there is no {kind} '{wanted[:60]}' (is it '{close[0]}'?)"
    choices = f"they are {', '.join(names[:40])}{', ...' * (len(names) > 40)}" if names else "there are none"
    return f"there is no {kind} '{wanted[:60]}' ({choices})"
