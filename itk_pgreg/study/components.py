"""The stored form of anything: a tree of components, each with a kind, a version, parameters and named arrays.

A `Kind` ties one such component to a class. The stored names belong to the format, and outlive the class's own.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from itk_pgreg.errors import InputError
from itk_pgreg.io.archives import archive_bytes, read_archive

TREE = "components.json"
"""The array of an archive that holds the tree, as the bytes of JSON. The tree's arrays name the others."""


class Component(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    kind: str
    version: int
    parameters: dict[str, Any] = {}
    arrays: dict[str, Any] = {}
    parts: dict[str, list[Component]] = {}


class NewerFormat(InputError):
    """A sound file that holds what this release does not know."""


@dataclass(frozen=True)
class Kind[Record]:
    """How one class is stored.

    Attributes
    ----------
    parameters : the type of each plain value.
    arrays, parts : the names of its arrays, and the kinds that each of its parts may have.
    optional, lists : the arrays and parts that may be None, and the parts that are tuples.
    renamed : the attribute behind each stored name that the class calls otherwise.
    added : the parameters that earlier files lack, with the value that those files mean.
    """

    name: str
    version: int
    make: type[Record]
    parameters: Mapping[str, Any] = field(default_factory=dict)
    arrays: tuple[str, ...] = ()
    parts: Mapping[str, Kind | tuple[Kind, ...]] = field(default_factory=dict)
    optional: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()
    renamed: Mapping[str, str] = field(default_factory=dict)
    added: Mapping[str, Any] = field(default_factory=dict)

    def encode(self, record: Record) -> Component:
        def value(name: str) -> Any:
            return getattr(record, self.renamed.get(name, name))

        def part(name: str, item: Any) -> Component:
            if kind := next((kind for kind in self._choices(name) if kind.make is type(item)), None):
                return kind.encode(item)
            raise TypeError(f"the schema has no kind for a {type(item).__name__} as the {name} of a {self.name}")

        held = {name: value(name) if name in self.lists else [value(name)] for name in self.parts}
        return Component(
            self.name,
            self.version,
            {name: value(name) for name in self.parameters},
            {name: array for name in self.arrays if (array := value(name)) is not None},
            {name: [part(name, item) for item in items if item is not None] for name, items in held.items()},
        )

    def decode(self, component: Component) -> Record:
        """Call it inside `part_of_result`."""
        if (component.kind, component.version) != (self.name, self.version):
            newer = component.kind == self.name and component.version > self.version
            raise (NewerFormat if newer else ValueError)(f"version {component.version} of a {component.kind}")
        values: dict[str, Any] = dict.fromkeys(self.optional)
        for name, kind in self.parameters.items():  # JSON has null for NaN
            stored = {**self.added, **component.parameters}[name]
            values[name] = math.nan if stored is None and kind is float else msgspec.convert(stored, kind)
        for name in self.arrays:
            if name in component.arrays or name not in self.optional:
                stored = component.arrays[name]
                values[name] = stored if isinstance(stored, np.ndarray) else np.array(list(stored), float)
        for name in self.parts:
            items = tuple(self._part(name, item) for item in component.parts.get(name, ()))
            if name in self.lists:
                values[name] = items
            elif items or name not in self.optional:
                (values[name],) = items
        return self.make(**{self.renamed.get(name, name): value for name, value in values.items()})

    def _choices(self, part: str) -> tuple[Kind, ...]:
        kinds = self.parts[part]
        return kinds if isinstance(kinds, tuple) else (kinds,)

    def _part(self, name: str, component: Component) -> Any:
        choices = self._choices(name)
        kind = next((kind for kind in choices if kind.name == component.kind), None)
        if kind is None and isinstance(self.parts[name], tuple):
            raise NewerFormat(f"a {name} of the kind {component.kind}")
        return (kind or choices[0]).decode(component)


@contextmanager
def part_of_result(path: Path) -> Iterator[None]:
    """Whatever goes wrong while this file is read and checked, it is damaged. The libraries raise a dozen types."""
    try:
        yield
    except NewerFormat as error:
        raise NewerFormat(f"{path}: holds {error}, which this release does not know; upgrade itk-pgreg") from error
    except Exception as error:
        raise InputError(f"{path}: the result is damaged; this file is missing or cannot be read") from error


def to_json(component: Component) -> bytes:
    """With its arrays as nested lists, which suits small ones."""
    return msgspec.json.encode(component, enc_hook=lambda value: value.tolist())


def from_json(content: bytes) -> Component:
    return msgspec.json.decode(content, type=Component)


def to_archive(component: Component) -> bytes:
    """As an ``.npz`` file. Equal components give equal bytes."""
    arrays: dict[str, np.ndarray] = {}

    def named(place: str, array: np.ndarray) -> str:
        arrays[place] = array
        return place

    tree = to_json(_with_arrays(component, named))
    return archive_bytes({TREE: np.frombuffer(tree, np.uint8), **arrays})


def from_archive(path: Path, migrate: Callable[[dict[str, np.ndarray]], Component] | None = None) -> Component:
    """What `to_archive` wrote. An archive without a tree is of version 1, and goes to `migrate`."""
    arrays = read_archive(path)
    if migrate and TREE not in arrays:
        return migrate(arrays)
    return _with_arrays(from_json(arrays[TREE].tobytes()), lambda _, name: arrays[name])


def _with_arrays(component: Component, change: Callable[[str, Any], Any], place: str = "") -> Component:
    """A copy in which each array has been through `change`, with its path in the tree."""
    arrays = {name: change(place + name, array) for name, array in component.arrays.items()}
    parts = {
        name: [_with_arrays(item, change, f"{place}{name}{f'.{k}' * (k > 0)}/") for k, item in enumerate(items)]
        for name, items in component.parts.items()
    }
    return msgspec.structs.replace(component, arrays=arrays, parts=parts)
