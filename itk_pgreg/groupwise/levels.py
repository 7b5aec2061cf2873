"""The schedule of the dense stage."""

from collections.abc import Sequence
from dataclasses import dataclass

from itk_pgreg.core.filters import reduced_shape


@dataclass(frozen=True)
class Level:
    """One resolution of the dense stage.

    Attributes
    ----------
    step : frame pixels in one pixel of this level.
    cell : level pixels between nodes.
    reach : how far the local re-search looks, in level pixels. With 0 the level descends the gradient instead.
    stiffness : weight of the bending energy.
    rounds : how often the mean is rebuilt.
    iterations : steps for each image in a round.
    """

    step: int
    cell: int
    reach: int
    stiffness: float
    rounds: int
    iterations: int = 1

    @property
    def spacing(self) -> float:
        return float(self.step * self.cell)

    def shape(self, frame: Sequence[int]) -> tuple[int, ...]:
        return reduced_shape(frame, self.step)


@dataclass(frozen=True)
class Schedule:
    """The levels of each phase.

    Attributes
    ----------
    capture : coarse levels for an affine start. They would damage a better one.
    first : enough to get a sharp mean to relearn the parts from. Its last level also judges rival starts.
    final : from a good start to the result.
    """

    capture: tuple[Level, ...]
    first: tuple[Level, ...]
    final: tuple[Level, ...]


SCHEDULES = {
    2: Schedule(
        capture=(Level(8, 4, 5, 1.0, 2), Level(4, 4, 5, 0.3, 3)),
        first=(Level(2, 4, 4, 0.3, 1), Level(2, 4, 0, 0.1, 1, 2)),
        final=(Level(2, 4, 4, 0.2, 2), Level(2, 4, 0, 0.1, 1, 2), Level(1, 8, 0, 0.1, 2, 2)),
    ),
    3: Schedule(
        capture=(Level(4, 2, 2, 1.0, 2),),
        first=(Level(2, 2, 0, 0.3, 2, 2),),
        final=(Level(2, 2, 0, 0.3, 1, 2), Level(1, 4, 0, 0.3, 2, 2)),
    ),
}
"""By the number of dimensions: a volume's frame has far fewer pixels to a side."""
