"""Nested records as flat arrays in an ``.npz`` file, without pickle."""

import dataclasses
import io
import typing
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from itk_pgreg.errors import InputError


@contextmanager
def part_of_result(path: Path) -> Iterator[None]:
    """Whatever goes wrong while this file is read and checked, it is damaged. The libraries raise a dozen types."""
    try:
        yield
    except Exception as error:
        raise InputError(f"{path}: the result is damaged; this file is missing or cannot be read") from error


def to_bytes(record: Any) -> bytes:
    """A dataclass of arrays, numbers, text, tuples and other such dataclasses. Equal records give equal bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for key, array in _flatten(record, ""):
            array = array if array.flags.forc else array.copy()
            header = _header(array.shape, not array.flags.c_contiguous, array.dtype)
            archive.writestr(zipfile.ZipInfo(f"{key}.npy"), header + array.tobytes("A"))
    return buffer.getvalue()


@lru_cache(4096)
def _header(shape: tuple[int, ...], fortran: bool, dtype: np.dtype) -> bytes:
    if dtype.hasobject:
        raise TypeError("a record holds an object that is neither an array nor a dataclass")
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": dtype.str, "fortran_order": fortran, "shape": shape})
    return buffer.getvalue()


def read_record[Record](path: Path, kind: type[Record]) -> Record:
    """The record of this `kind` that `to_bytes` made. A field that the file lacks takes its default, if it has one."""
    with part_of_result(path), zipfile.ZipFile(path) as archive:
        # Nothing is compressed, so no sound file needs more memory than its own size.
        if sum(member.file_size for member in archive.infolist()) > path.stat().st_size:
            raise ValueError("the members claim more than the file holds")
        return _build(kind, archive, "")


@cache
def fields_of(kind: type) -> dict[str, Any]:
    """The type of each field of a dataclass."""
    hints = typing.get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


@cache
def _optional(kind: type) -> set[str]:
    absent = dataclasses.MISSING
    return {f.name for f in dataclasses.fields(kind) if f.default is not absent or f.default_factory is not absent}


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
    elif value is not None:
        yield key, np.asarray(value)


def _build(kind: Any, archive: zipfile.ZipFile, key: str) -> Any:
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        keys = {name: f"{key}.{name}".lstrip(".") for name in fields_of(kind)}
        held = [name for name in keys if name not in _optional(kind) or _holds(archive, keys[name])]
        return kind(**{name: _build(fields_of(kind)[name], archive, keys[name]) for name in held})
    array = _array(archive.read(f"{key}.npy"))
    if typing.get_origin(kind) is not tuple:
        return array.item() if kind in (int, float, bool, str) else array
    if array.ndim:
        return tuple(array.tolist())
    if array > len(archive.infolist()):  # the count of items that are stored apart
        raise ValueError(f"{key} claims more items than the file holds")
    return tuple(_build(typing.get_args(kind)[0], archive, f"{key}.{k}") for k in range(int(array)))


def _holds(archive: zipfile.ZipFile, key: str) -> bool:
    if f"{key}.npy" in archive.NameToInfo or any(name.startswith(f"{key}.") for name in archive.namelist()):
        return True
    if archive.testzip():  # a garbled name must not pass for a field that an older release lacked
        raise ValueError("a member is damaged")
    return False


def _array(content: bytes) -> np.ndarray:
    """A view of the bytes, so a header that claims more than they hold fails before any memory is spent."""
    start = 10 + int.from_bytes(content[8:10], "little")
    shape, fortran, dtype = _layout(content[8:start])
    if dtype.hasobject or not dtype.itemsize:
        raise ValueError(f"{dtype} is no type of a record")
    return np.ndarray(shape, dtype, content, start, order="F" if fortran else "C").copy("K")


@lru_cache(4096)
def _layout(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Parsing a header takes longer than reading a small array, and every fit of a result has the same ones."""
    return np.lib.format.read_array_header_1_0(io.BytesIO(header))
