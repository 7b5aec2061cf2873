"""What the functions of a formula mean, as steps of a `Calculation` on points."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from itk_pgreg.analysis import measurements as geometry
from itk_pgreg.analysis.calculation import Calculation
from itk_pgreg.analysis.units import ANGLE, AREA, LENGTH, Unit

MANY = 2**31


@dataclass(frozen=True)
class Function:
    """`build` takes the steps of as many points as `counts` allows, and that of the side's landmark if there is one.

    Attributes
    ----------
    unit : None if it gives a point.
    takes : the `counts`, in words.
    plane : the count at which the last three points are a plane.
    """

    build: Callable[[Calculation, list[int], list[int]], int]
    unit: Unit | None
    counts: Container[int]
    takes: str
    signed: bool = False
    plane: int | None = None


def _of(function: Callable[..., np.ndarray]) -> Callable[[Calculation, list[int], list[int]], int]:
    return lambda steps, points, side: steps.apply(function, *points, *side)


def _of_lines(function: Callable[..., np.ndarray]) -> Callable[[Calculation, list[int], list[int]], int]:
    """Three points are two lines that start at the middle one."""

    def build(steps: Calculation, points: list[int], side: list[int]) -> int:
        return steps.apply(function, *(points if len(points) == 4 else [points[k] for k in (1, 0, 1, 2)]), *side)

    return build


def _projection(steps: Calculation, points: list[int], _: list[int]) -> int:
    return steps.apply(geometry.projection if len(points) == 3 else geometry.projection_on_plane, *points)


def _distance_to(steps: Calculation, points: list[int], _: list[int]) -> int:
    return steps.apply(geometry.distance, points[0], _projection(steps, points, []))


def _signed_distance(steps: Calculation, points: list[int], side: list[int]) -> int:
    return steps.apply(geometry.signed_distance if len(points) == 3 else geometry.distance_to_plane, *points, *side)


def _length(steps: Calculation, points: list[int], _: list[int]) -> int:
    return steps.sum([steps.apply(geometry.distance, *pair) for pair in pairwise(points)])


def _perimeter(steps: Calculation, points: list[int], _: list[int]) -> int:
    return _length(steps, [*points, points[0]], [])


def _area(steps: Calculation, points: list[int], _: list[int]) -> int:
    fan = [steps.apply(geometry.triangle, points[0], *pair) for pair in pairwise(points[1:])]
    return steps.apply(geometry.norm, steps.sum(fan))


def _midpoint(steps: Calculation, points: list[int], _: list[int]) -> int:
    return steps.sum(points, 1 / len(points))


_ANGLE = "three points with the corner in the middle, or four for two lines"
_TO_LINE = "a point, and then two points of a line or three of a plane"
FUNCTIONS = {
    "distance": Function(_of(geometry.distance), LENGTH, (2,), "two points"),
    "angle": Function(_of_lines(geometry.angle), ANGLE, (3, 4), _ANGLE),
    "signed_angle": Function(_of_lines(geometry.signed_angle), ANGLE, (3, 4), _ANGLE, signed=True),
    "distance_to": Function(_distance_to, LENGTH, (3, 4), _TO_LINE, plane=4),
    "signed_distance": Function(_signed_distance, LENGTH, (3, 4), _TO_LINE, signed=True, plane=4),
    "along": Function(_of(geometry.along), LENGTH, (4,), "two points, and then two points of a line"),
    "length": Function(_length, LENGTH, range(2, MANY), "a curve, or two or more points"),
    "perimeter": Function(_perimeter, LENGTH, range(3, MANY), "a curve, or three or more points"),
    "area": Function(_area, AREA, range(3, MANY), "a structure, a curve, or three or more points"),
    "point": Function(_midpoint, None, (1,), "one landmark"),
    "midpoint": Function(_midpoint, None, range(2, MANY), "a curve, or two or more points"),
    "projection": Function(_projection, None, (3, 4), _TO_LINE, plane=4),
    "intersection": Function(_of(geometry.intersection), None, (4,), "two points of each of two lines"),
}
