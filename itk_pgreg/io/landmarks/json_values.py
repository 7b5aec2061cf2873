"""Checked values from the JSON files of other tools."""

from typing import Any

from itk_pgreg.errors import InputError


def objects(parent: dict[str, Any], key: str, default: list | None = None) -> list[dict[str, Any]]:
    items = parent.get(key, default)
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InputError(f"it has no list of '{key}'")
    return items


def label(parent: Any, key: str | int) -> str:
    """JSON can spell half a surrogate pair, which no table could hold."""
    value = parent.get(key) if isinstance(parent, dict) else parent[key]
    return "" if value is None else str(value).strip().encode(errors="replace").decode()


def numbers(value: Any, count: int, what: str) -> tuple[float, ...]:
    if not isinstance(value, list) or len(value) != count or not all(map(_is_number, value)):
        raise InputError(f"{what} is not {count} numbers")
    return tuple(map(float, value))


def size(parent: dict[str, Any], width: str, height: str) -> tuple[float, ...] | None:
    """A picture's width and height, if both are stated."""
    sides = parent.get(width), parent.get(height)
    return tuple(float(side or 0) for side in sides) if all(_is_number(side) and side for side in sides) else None


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e100
