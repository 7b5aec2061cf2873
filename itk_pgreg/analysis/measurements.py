"""The geometry of measurements. Points are ``(images, D)``, x first and y downward, and numbers ``(images, 1)``.

A line runs from `a` to `b`. Whatever has no meaning, such as an angle with a line of no length, is NaN.
"""

import numpy as np

type Array = np.ndarray
FLAT = 1e-9
"""A direction that is this small a share of what it was made from is only rounding."""


def _dot(u: Array, v: Array) -> Array:
    return (u * v).sum(-1, keepdims=True)


def norm(u: Array) -> Array:
    return np.sqrt(_dot(u, u))


def _unit(u: Array, made_from: Array | float = 0.0) -> Array:
    return u / np.where(norm(u) > FLAT * made_from, norm(u), np.nan)


def _cross(u: Array, v: Array) -> Array:
    return np.cross(u, v) if u.shape[-1] == 3 else u[:, :1] * v[:, 1:] - u[:, 1:] * v[:, :1]


def distance(a: Array, b: Array) -> Array:
    return norm(b - a)


def angle(a: Array, b: Array, c: Array, d: Array) -> Array:
    """Between two lines' directions, from 0 to 180."""
    u, v = _unit(b - a), _unit(d - c)
    return np.degrees(np.arctan2(norm(_cross(u, v)), _dot(u, v)))


def along(p: Array, q: Array, a: Array, b: Array) -> Array:
    """How far `q` lies beyond `p` in the line's direction."""
    return _dot(q - p, _unit(b - a))


def projection(p: Array, a: Array, b: Array) -> Array:
    return a + along(a, p, a, b) * _unit(b - a)


def projection_on_plane(p: Array, a: Array, b: Array, c: Array) -> Array:
    return p - distance_to_plane(p, a, b, c) * _normal(a, b, c)


def intersection(a: Array, b: Array, c: Array, d: Array) -> Array:
    """The point of the first line that is nearest to the second."""
    u, v = _unit(b - a), _unit(d - c)
    across = _unit(u - _dot(u, v) * v, 1.0)
    return a + u * _dot(c - a, across) / _dot(u, across)


def triangle(a: Array, b: Array, c: Array) -> Array:
    """Its signed area, which in a volume is a vector. Those of a fan sum to that of any simple polygon."""
    return _cross(b - a, c - a) / 2


def _across(a: Array, b: Array, side: Array | None) -> Array:
    """At right angles to the line, toward `side`; without one, anticlockwise from it on a screen."""
    if side is None:
        return _unit(b - a)[:, ::-1] * (1, -1)
    return _unit(side - projection(side, a, b), distance(a, side))


def signed_angle(a: Array, b: Array, c: Array, d: Array, side: Array | None = None) -> Array:
    """The turn from the first line's direction to the second's, from -180 to 180."""
    v = _unit(d - c)
    return np.degrees(np.arctan2(_dot(v, _across(a, b, side)), _dot(v, _unit(b - a))))


def signed_distance(p: Array, a: Array, b: Array, side: Array | None = None) -> Array:
    return _dot(p - a, _across(a, b, side))


def _normal(a: Array, b: Array, c: Array) -> Array:
    return _unit(_cross(_unit(b - a), _unit(c - a)), 1.0)


def distance_to_plane(p: Array, a: Array, b: Array, c: Array, side: Array | None = None) -> Array:
    """Positive toward `side`, or else by the right-hand rule."""
    normal = _normal(a, b, c)
    return _dot(p - a, normal) * (1 if side is None else _unit(_dot(side - a, normal), distance(a, side)))
