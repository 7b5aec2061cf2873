"""The schedule of the dense stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from itk_pgreg.cascade.rings import last_ring
from itk_pgreg.imaging.filters import reduced_shape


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
    caution : scales what the re-search charges for a long or uneven move.
    ring : if above 0, each step keeps only the cascade's frequency rings up to this one.
    guided : whether the set's shape modes are nearly free. On a fine grid they cost time and gain nothing.
    """

    step: int
    cell: int
    reach: int
    stiffness: float
    rounds: int
    iterations: int = 1
    caution: float = 1.0
    ring: int = 0
    guided: bool = True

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
    sideways : the same, from the films' framing.
    first : enough to get a sharp mean to relearn the parts from. Its last level also judges rival starts.
    final : from a good start to the right structures.
    bold : far-reaching searches after that, whose moves are kept only where they help. Small cells can move one
        joint, and large ones see a junction of thin lines. All but the last are on the grid of the last `first`.
    fine : the rest of the way.
    """

    capture: tuple[Level, ...]
    sideways: tuple[Level, ...]
    first: tuple[Level, ...]
    final: tuple[Level, ...]
    bold: tuple[Level, ...]
    fine: tuple[Level, ...]


SCHEDULES = {
    2: Schedule(
        capture=(Level(8, 4, 5, 1.0, 2), Level(4, 4, 5, 0.3, 3)),
        sideways=(Level(8, 4, 7, 3.0, 5, caution=2.5), Level(4, 4, 3, 1.0, 2, caution=2.0)),
        first=(Level(2, 4, 4, 0.3, 1), Level(2, 4, 0, 0.1, 1, 2)),
        final=(Level(2, 4, 4, 0.15, 1),),
        bold=(Level(2, 4, 10, 0.02, 1, caution=0.05), Level(2, 8, 10, 0.02, 1, caution=0.05)),
        fine=(
            Level(1, 8, 6, 0.02, 1, caution=0.3, guided=False),
            Level(2, 2, 0, 0.2, 1, 2, guided=False),
            Level(1, 4, 0, 0.25, 1, 4, guided=False),
        ),
    ),
    3: Schedule(
        capture=(Level(4, 2, 2, 1.0, 2),),
        sideways=(Level(4, 2, 2, 3.0, 4, caution=2.5),),
        first=(Level(4, 2, 2, 1.0, 2), Level(2, 2, 0, 0.3, 2, 2)),
        final=(Level(2, 2, 0, 0.3, 1, 2),),
        bold=(Level(4, 2, 2, 0.1, 1, caution=0.3),),
        fine=(Level(1, 4, 0, 0.3, 2, 2),),
    ),
}
"""By the number of dimensions: a volume's frame has far fewer pixels to a side."""


def schedule_for(frame: Sequence[int], framed: bool) -> Schedule:
    """A set that starts from its framing has no fine detail that corresponds, and must keep its place."""
    schedule = SCHEDULES[len(frame)]
    return replace(schedule, bold=(), fine=schedule.fine[-1:]) if framed else schedule


def cascaded(schedule: Schedule, frame: Sequence[int]) -> Schedule:
    """Regularised by the scale cascade: little bending, and a finer ring in each of the last rounds."""
    rounds = [level for level in schedule.final + schedule.fine for _ in range(level.rounds)]
    finest, final = last_ring(int(max(frame) / rounds[0].spacing)), sum(level.rounds for level in schedule.final)
    rings = [max(1, finest - min(2, (len(rounds) - k) // 2)) for k in range(len(rounds))]
    levels = tuple(replace(level, rounds=1, stiffness=level.stiffness / 10, ring=k) for level, k in zip(rounds, rings))
    return replace(schedule, final=levels[:final], fine=levels[final:])
