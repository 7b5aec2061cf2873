"""Nested records as flat arrays in an ``.npz`` file, without pickle."""

import dataclasses
import io
import typing
import zipfile
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from itk_pgreg.core.errors import InputError

Record = TypeVar("Record")


def to_bytes(record: Any) -> bytes:
    """A dataclass of arrays, numbers, text, tuples and other such dataclasses. Equal records give equal bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for key, array in _flatten(record, ""):
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return buffer.getvalue()


def read_record(path: Path, kind: type[Record]) -> Record:
    """The record of this `kind` that `to_bytes` made."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return _build(kind, arrays, "")
    except Exception as error:  # zipfile and NumPy raise a dozen types between them for a damaged file
        raise InputError(f"{path}: the result is damaged; this file is missing or cannot be read") from error


@cache
def _fields(kind: type) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def _flatten(value: Any, key: str) -> Iterator[tuple[str, np.ndarray]]:
    if dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            yield from _flatten(getattr(value, field.name), f"{key}.{field.name}".lstrip("."))
    elif (
        isinstance(value, tuple) and value and (dataclasses.is_dataclass(value[0]) or isinstance(value[0], np.ndarray))
    ):
        yield key, np.array(len(value))
        for k, item in enumerate(value):
            yield from _flatten(item, f"{key}.{k}")
    else:
        yield key, np.asarray(value)


def _build(kind: Any, arrays: Mapping[str, np.ndarray], key: str) -> Any:
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        return kind(**{name: _build(hint, arrays, f"{key}.{name}".lstrip(".")) for name, hint in _fields(kind).items()})
    if typing.get_origin(kind) is tuple:
        item = typing.get_args(kind)[0]
        if arrays[key].ndim == 0:  # the count of items that are stored apart
            return tuple(_build(item, arrays, f"{key}.{k}") for k in range(int(arrays[key])))
        return tuple(arrays[key].tolist())
    return arrays[key].item() if kind in (int, float, bool, str) else arrays[key]
