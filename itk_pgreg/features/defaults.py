"""The sources that a new atlas is learnt from. A saved atlas keeps its own."""

from itk_pgreg.features.band_pass import BandPass
from itk_pgreg.features.source import FeatureSource


def _band(dimension: int, plane_floor: float) -> BandPass:
    """Wider bands let an object's outline outweigh its inner structure."""
    volume = dimension == 3
    return BandPass(inner=0.5, outer=1.25, energy=1.8, floor=0.3 if volume else plane_floor, sparse=volume)


def first_source(dimension: int) -> FeatureSource:
    """For all up to a first atlas. Faint edges fade, or it might align the grain of a table and not what lies on it."""
    return _band(dimension, 0.7)


def dense_sources(dimension: int) -> tuple[FeatureSource, ...]:
    """Each adds a term to the dense stage, where faint edges count too. The first also serves the verdicts."""
    return (_band(dimension, 0.15),)


def patch_source(dimension: int) -> FeatureSource:
    """Patches are sampled at every second pixel, so their band is wider, or it would alias."""
    return BandPass(inner=0.84, outer=1.62, energy=2.16, floor=0.3, sparse=dimension == 3, slope=2.4)
