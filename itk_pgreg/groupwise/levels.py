"""The schedule of the dense stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from itk_pgreg.cascade.rings import last_ring
from itk_pgreg.imaging.filters import reduced_shape


@dataclass(frozen=True, kw_only=True)
class Level:
    """One resolution of the dense stage.

    Attributes
    ----------
    step : frame pixels in one pixel of this level.
    cell : level pixels between nodes.
    stiffness : weight of the bending energy.
    membrane : weight of stretching, as a share of that. It keeps points from sliding along an outline.
    reach : how far the local re-search looks, in level pixels. With 0 the level descends the gradient instead.
    rounds : how often the mean is rebuilt.
    iterations : steps for each image in a round.
    caution : scales what the re-search charges for a long or uneven move.
    ring : if above 0, each step keeps only the cascade's frequency rings up to this one.
    guided : whether the set's shape modes are nearly free. On a fine grid they cost time and gain nothing.
    wide : whether it is a `wide_search`, whose moves are kept only where they help.
    """

    step: int
    cell: int
    stiffness: float
    membrane: float = 0.15
    reach: int = 0
    rounds: int = 1
    iterations: int = 1
    caution: float = 1.0
    ring: int = 0
    guided: bool = True
    wide: bool = False

    @property
    def spacing(self) -> float:
        return float(self.step * self.cell)

    def shape(self, frame: Sequence[int]) -> tuple[int, ...]:
        return reduced_shape(frame, self.step)

    def no_finer_than(self, step: int) -> Level:
        """With the same nodes and reach, for features that hold no detail below `step`."""
        if step <= self.step:
            return self
        return replace(self, step=step, cell=self.cell * self.step // step, reach=-(-self.reach * self.step // step))


@dataclass(frozen=True)
class FirstLevels:
    """The levels of a first atlas.

    Attributes
    ----------
    capture : coarse levels for an affine start. They would damage a better one.
    sideways : the same, from the films' framing.
    sharpen : enough to get a sharp mean to relearn the parts from.
    """

    capture: tuple[Level, ...]
    sideways: tuple[Level, ...]
    sharpen: tuple[Level, ...]


@dataclass(frozen=True)
class Schedule:
    """The levels that every image goes through.

    Attributes
    ----------
    judge : the short fit that compares starts and wide searches, and the level of every verdict.
    final : from a good start to the right structures.
    fine : the rest of the way.
    coarse : from a pose to a start, on the network's features alone. Without those there are none.
    """

    judge: Level
    final: tuple[Level, ...]
    fine: tuple[Level, ...]
    coarse: tuple[Level, ...] = ()


# Plane images.
CAPTURE_WHOLE = Level(step=8, cell=4, reach=5, stiffness=1.0, rounds=2)
CAPTURE_LIMBS = Level(step=4, cell=4, reach=5, stiffness=0.3, rounds=3)
SIDEWAYS_WHOLE = Level(step=8, cell=4, reach=7, stiffness=3.0, rounds=5, caution=2.5)
SIDEWAYS_BENDS = Level(step=4, cell=4, reach=3, stiffness=1.0, rounds=2, caution=2.0)
FIRST_SEARCH = Level(step=2, cell=4, reach=4, stiffness=0.3)
JUDGE = Level(step=2, cell=4, stiffness=0.1, iterations=2)
FINAL_SEARCH = Level(step=2, cell=4, reach=4, stiffness=0.15)
WIDE_FOR_JOINTS = Level(step=2, cell=4, reach=10, stiffness=0.02, caution=0.05, wide=True)
WIDE_FOR_JUNCTIONS = Level(step=2, cell=8, reach=10, stiffness=0.02, caution=0.05, wide=True)
FULL_SIZE_SEARCH = Level(step=1, cell=8, reach=6, stiffness=0.02, caution=0.3, guided=False)
FINE_GRID = Level(step=2, cell=2, stiffness=0.2, iterations=2, guided=False)
POLISH = Level(step=1, cell=4, stiffness=0.25, iterations=4, guided=False)
NETWORK_WHOLE = Level(step=16, cell=2, reach=4, stiffness=1.0, rounds=3)
NETWORK_LIMBS = Level(step=8, cell=2, reach=4, stiffness=0.15, caution=0.6, rounds=2)
NETWORK_SETTLE = Level(step=8, cell=2, reach=2, stiffness=0.1, caution=0.6, rounds=2)
TAUT = 0.45

# A volume's frame has far fewer pixels to a side.
VOLUME_CAPTURE = Level(step=4, cell=2, reach=2, stiffness=1.0, rounds=2)
VOLUME_SIDEWAYS = Level(step=4, cell=2, reach=2, stiffness=3.0, rounds=4, caution=2.5)
VOLUME_FIRST_SEARCH = Level(step=4, cell=2, reach=2, stiffness=1.0, rounds=2)
VOLUME_JUDGE = Level(step=2, cell=2, stiffness=0.3, rounds=2, iterations=2)
VOLUME_FINAL = Level(step=2, cell=2, stiffness=0.3, iterations=2)
VOLUME_WIDE = Level(step=4, cell=2, reach=2, stiffness=0.1, caution=0.3, wide=True)
VOLUME_POLISH = Level(step=1, cell=4, stiffness=0.3, rounds=2, iterations=2)

FIRST_LEVELS = {
    2: FirstLevels((CAPTURE_WHOLE, CAPTURE_LIMBS), (SIDEWAYS_WHOLE, SIDEWAYS_BENDS), (FIRST_SEARCH, JUDGE)),
    3: FirstLevels((VOLUME_CAPTURE,), (VOLUME_SIDEWAYS,), (VOLUME_FIRST_SEARCH, VOLUME_JUDGE)),
}
NETWORK_LEVELS = FirstLevels((NETWORK_WHOLE, NETWORK_LIMBS, NETWORK_SETTLE), (), (FIRST_SEARCH, FINAL_SEARCH, JUDGE))
SCHEDULES = {
    2: Schedule(JUDGE, (FINAL_SEARCH, WIDE_FOR_JOINTS, WIDE_FOR_JUNCTIONS), (FULL_SIZE_SEARCH, FINE_GRID, POLISH)),
    3: Schedule(VOLUME_JUDGE, (VOLUME_FINAL, VOLUME_WIDE), (VOLUME_POLISH,)),
}


def for_framing(schedule: Schedule) -> Schedule:
    """A set that starts from its framing has no fine detail that corresponds, and must keep its place."""
    return replace(schedule, final=schedule.final[:1], fine=())


def for_network(schedule: Schedule) -> Schedule:
    """Where edges agree poorly, structures slide. So stretching costs more, and no wide search has small cells."""
    final, fine = (
        tuple(replace(level, membrane=TAUT) for level in levels)
        for levels in ((FINAL_SEARCH, FINAL_SEARCH, WIDE_FOR_JUNCTIONS), schedule.fine)
    )
    return replace(schedule, coarse=NETWORK_LEVELS.capture, final=final, fine=fine)


def cascaded(schedule: Schedule, frame: Sequence[int]) -> Schedule:
    """Regularised by the scale cascade: little bending, and a finer ring in each of the last rounds."""
    count = sum(level.rounds for level in schedule.final + schedule.fine if not level.wide)
    finest = last_ring(int(max(frame) / schedule.final[0].spacing))
    rings = (max(1, finest - min(2, left // 2)) for left in range(count, 0, -1))

    def ringed(levels: Sequence[Level]) -> tuple[Level, ...]:
        return tuple(
            level if level.wide else replace(level, rounds=1, stiffness=level.stiffness / 10, ring=next(rings))
            for level in levels
            for _ in range(level.rounds)
        )

    return replace(schedule, final=ringed(schedule.final), fine=ringed(schedule.fine))
