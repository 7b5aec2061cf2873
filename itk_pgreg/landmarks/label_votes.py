"""One label map for the atlas, from those drawn on its images."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from itk_pgreg.imaging.filters import smooth
from itk_pgreg.landmarks.label_maps import LabelMap, Segment
from itk_pgreg.transforms.warp import Warp


def vote(maps: Iterable[tuple[LabelMap, Warp, float]], frame: tuple[int, ...]) -> LabelMap:
    """The segment with the most weight at each frame pixel, from label maps with their warps and weights.

    Segments are matched by name, or without one by their number. Those that overlap in any map get separate layers.
    """
    seen = [(*in_frame(each, warp, frame), weight) for each, warp, weight in maps]
    segments = _common_segments([each for each, _, _ in seen])
    layers = []
    for layer in range(1 + max((segment.layer for segment in segments), default=0)):
        votes: dict[int, np.ndarray] = {}
        for each, inside, weight in seen:
            labels = np.zeros(frame, np.uint32)
            for own in each.segments:
                if (common := same_segment(own, segments)) and common.layer == layer:
                    labels[each.region(own)] = common.value
            for label in np.unique(labels).tolist():
                # A little smoothing settles ties by the neighbours, and removes the steps of the pixel grid.
                share = smooth(((labels == label) * (inside + 1e-3))[None], 0.4)[0]
                votes[label] = votes.get(label, 0) + weight * share
        layers.append(np.array(list(votes))[np.argmax(list(votes.values()), 0)])
    largest = max((segment.value for segment in segments), default=0)
    return LabelMap(np.array(layers, np.min_scalar_type(largest)), tuple(segments))


def in_frame(label_map: LabelMap, warp: Warp, frame: tuple[int, ...]) -> tuple[LabelMap, np.ndarray]:
    """A map by its nearest pixels, and where the frame lies within its image."""
    places, shape = np.rint(warp.field(frame)).astype(int), label_map.layers.shape[1:]
    inside = np.all([(axis >= 0) & (axis < n) for axis, n in zip(places, shape)], 0)
    flat = np.ravel_multi_index(tuple(places), shape, mode="clip")
    return replace(label_map, layers=label_map.layers.reshape(len(label_map.layers), -1)[:, flat]), inside


def same_segment(segment: Segment, among: Sequence[Segment]) -> Segment | None:
    if segment.name:
        return next((other for other in among if other.name.casefold() == segment.name.casefold()), None)
    return next((other for other in among if other.value == segment.value), None)


def _common_segments(maps: Sequence[LabelMap]) -> list[Segment]:
    """Each keeps its number unless a named one has it already, and lies in the first layer where it overlaps none."""
    common: list[Segment] = []
    for segment in sorted((segment for each in maps for segment in each.segments), key=lambda s: not s.name):
        if not same_segment(segment, common):
            taken = {other.value for other in common}
            common.append(replace(segment, value=max(taken) + 1 if segment.value in taken else segment.value))
    overlapping = {
        frozenset((same_segment(a, common), same_segment(b, common)))
        for each in maps
        if len(each.layers) > 1
        for a, b in itertools.combinations(each.segments, 2)
        if a.layer != b.layer and (each.region(a) & each.region(b)).any()
    }
    layers: dict[Segment, int] = {}
    for segment in common:
        barred = {layer for other, layer in layers.items() if frozenset((segment, other)) in overlapping}
        layers[segment] = min(set(range(len(barred) + 1)) - barred)
    return [replace(segment, layer=layer) for segment, layer in layers.items()]
