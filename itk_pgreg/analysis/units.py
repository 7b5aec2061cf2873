"""The unit of a measurement, as powers of length, angle and image intensity."""

from typing import NamedTuple


class Unit(NamedTuple):
    length: int = 0
    angle: int = 0
    intensity: int = 0

    def times(self, other: Unit, power: int = 1) -> Unit:
        return Unit(*(own + power * its for own, its in zip(self, other)))

    def name(self, length: str) -> str:
        """Such as ``mm^2`` or ``degrees/pixels``, where lengths are in `length`."""
        words = (length, "degrees", "intensity")
        above, below = (
            [word + f"^{abs(power)}" * (abs(power) > 1) for word, power in zip(words, self) if power * sign > 0]
            for sign in (1, -1)
        )
        return "/".join(["*".join(above) or "1", *below]) if any(self) else "ratio"

    @property
    def described(self) -> str:
        return _DESCRIBED.get(self) or f"a value in {self.name('mm')}"


PLAIN, LENGTH, AREA, VOLUME, ANGLE, INTENSITY = Unit(), Unit(1), Unit(2), Unit(3), Unit(0, 1), Unit(0, 0, 1)
_DESCRIBED = {
    PLAIN: "a plain number",
    LENGTH: "a length",
    AREA: "an area",
    VOLUME: "a volume",
    ANGLE: "an angle",
    INTENSITY: "an intensity",
}
