"""Nested records as JSON, checked against the types of their fields as they are read."""

import dataclasses
import json
import typing
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from itk_pgreg.io.folder import write_bytes
from itk_pgreg.io.records import fields_of


def write_json(path: Path, record: Any) -> None:
    """Dataclasses, tuples, arrays of numbers and plain values."""
    text = json.dumps(record, default=lambda value: value.tolist() if isinstance(value, np.ndarray) else vars(value))
    write_bytes(path, text.encode())


def read_json(path: Path, kind: Any) -> Any:
    """What `write_json` wrote of this `kind`. Call it inside `part_of_result`."""
    return _reader(kind)(json.loads(path.read_bytes()))


def _checked(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise TypeError(f"expected {kinds[0].__name__}, not {type(value).__name__}")
    return value


@cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        readers = {name: _reader(hint) for name, hint in fields_of(kind).items()}
        return lambda value: kind(**{name: readers[name](item) for name, item in value.items()})
    if kind is np.ndarray:
        return lambda value: np.array(_checked(value, list), float)
    if kind is float:
        return lambda value: float(_checked(value, float, int))
    if not typing.get_args(kind):
        return lambda value: _checked(value, kind)
    inner = _reader(typing.get_args(kind)[0])
    if typing.get_origin(kind) is tuple:
        return lambda value: tuple(map(inner, _checked(value, list)))
    return lambda value: None if value is None else inner(value)
