"""The sources that a new atlas is learnt from. A saved atlas keeps its own."""

from itk_pgreg.features.band_pass import BandPass
from itk_pgreg.features.source import FeatureSource


def dense_sources(dimension: int) -> tuple[FeatureSource, ...]:
    """Each adds a term to the dense stage. The first also serves the poses, the selectors and the verdicts."""
    # Wider bands let an object's outline outweigh its inner structure.
    return (BandPass(inner=0.5, outer=1.25, energy=1.8, floor=0.3, sparse=dimension == 3),)


def patch_source(dimension: int) -> FeatureSource:
    """Patches are sampled at every second pixel, so their band is wider, or it would alias."""
    return BandPass(inner=0.84, outer=1.62, energy=2.16, floor=0.3, sparse=dimension == 3, slope=2.4)
