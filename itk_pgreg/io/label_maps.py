"""Label maps, masks and 3D Slicer's segmentations, on the grid of the image that they were drawn on."""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.io import grids
from itk_pgreg.io.images.objects import read_one
from itk_pgreg.io.images.writing import write_image
from itk_pgreg.io.raster import Geometry, Raster, frame_of, make_image
from itk_pgreg.landmarks.label_maps import LabelMap, Segment


def read_label_map(source: Any, geometry: Geometry, image_name: str) -> LabelMap:
    """The numbers stored in a path or an image object, whatever colours they are shown in."""
    raster, what = read_one(source).as_stored(), _name_of(source, "the label map")
    if segments := _segments(raster, what):
        raster = replace(raster, values=_layers(raster, segments, what))
        return LabelMap(grids.drawn_on(raster, geometry, what, image_name), segments)
    raster = replace(raster, values=grids.as_labels(raster.values, what)[None])
    return LabelMap.plain(grids.drawn_on(raster, geometry, what, image_name)[0])


def read_mask(source: Any, geometry: Geometry, image_name: str) -> np.ndarray:
    """Where the number stored in a path or an image object is neither 0 nor NaN, in any channel or layer."""
    return grids.mask_of(read_one(source), geometry, _name_of(source, "the mask"), image_name)


def _name_of(source: Any, kind: str) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else kind


def _segments(raster: Raster, what: str) -> tuple[Segment, ...]:
    fields = raster.segment_fields
    numbers = list(takewhile(lambda k: f"Segment{k}_ID" in fields, count()))
    if len(numbers) > grids.MOST_LABELS:
        raise InputError(f"{what} has more than the limit of {grids.MOST_LABELS} segments")
    try:
        segments = tuple(_segment(fields, k) for k in numbers)
    except ValueError:
        raise InputError(f"{what}: the description of its segments is damaged") from None
    if raster.values.size == 1:  # how Slicer saves segments that are all empty
        return tuple(replace(segment, layer=0, value=k) for k, segment in enumerate(segments, 1))
    if not all(0 <= segment.layer < len(raster.values) and 0 < segment.value < 2**32 for segment in segments):
        raise InputError(f"{what}: a segment has a layer or a label that the file cannot hold")
    return segments


def _segment(fields: Mapping[str, str], k: int) -> Segment:
    """Before Slicer 4.11 each segment had a layer to itself, and no label."""
    colour = None
    if stated := fields.get(f"Segment{k}_Color", fields.get(f"Segment{k}_DefaultColor")):
        red, green, blue = np.nan_to_num(np.array(stated.split(), float)).clip(0, 1).tolist()
        colour = red, green, blue
    name = fields.get(f"Segment{k}_Name", fields[f"Segment{k}_ID"]).encode(errors="replace").decode()
    return Segment(name, colour, int(fields.get(f"Segment{k}_Layer", k)), int(fields.get(f"Segment{k}_LabelValue", 1)))


def _layers(raster: Raster, segments: tuple[Segment, ...], what: str) -> np.ndarray:
    """With nothing but the segments, as Slicer shows them."""
    kind = np.min_scalar_type(max(segment.value for segment in segments))
    layers = np.zeros(raster.values.shape, kind)
    for k, stored in enumerate(raster.values):
        labels = grids.as_labels(stored[None], what)
        if "Segment0_LabelValue" not in raster.segment_fields:
            labels = np.minimum(labels, 1)
        layers[k] = np.where(np.isin(labels, [segment.value for segment in segments if segment.layer == k]), labels, 0)
    return layers


def write_label_map(path: Path, label_map: LabelMap, geometry: Geometry) -> None:
    """An NRRD file: a plain label image if that says all, and otherwise a segmentation that Slicer opens as one."""
    largest = max([int(label_map.layers.max()), *(segment.value for segment in label_map.segments)])
    layers = label_map.layers.astype(np.min_scalar_type(largest), copy=False)
    image = make_image(layers, geometry.to_file) if label_map.is_plain else _segmentation(layers, label_map, geometry)
    write_image(path, image, compress=True)


def _segmentation(layers: np.ndarray, label_map: LabelMap, geometry: Geometry) -> sitk.Image:
    """A plane stays a 2D image, unless Slicer would then show it elsewhere than the image."""
    if geometry.to_patient is None or np.allclose(
        geometry.to_patient[:, 1:], grids.frame_in_space(geometry.to_file)[:, 1:]
    ):
        image = make_image(layers, geometry.to_file)
    else:
        image = make_image(layers[:, None], geometry.to_patient)
    extent = " ".join(f"0 {n - 1}" for n in grids.as_volume(geometry.shape)[::-1])
    for k, segment in enumerate(label_map.segments):
        fields = {"ID": f"Segment_{k + 1}", "Name": segment.name, "Layer": segment.layer, "LabelValue": segment.value}
        if segment.colour:
            fields["Color"] = " ".join(str(float(part)) for part in segment.colour)
        for key, value in (fields | {"Extent": extent}).items():
            image.SetMetaData(f"Segment{k}_{key}", str(value))
    image.SetMetaData("Segmentation_ContainedRepresentationNames", "Binary labelmap|")
    # The grid on which Slicer's editor draws: a matrix from (x, y, z) indices to RAS, row by row, and their range.
    to_ras = np.diag([-1, -1, 1, 1]) @ affine.reverse_axes(grids.frame_in_space(frame_of(image)))
    grid = ";".join([*map(str, to_ras.ravel().tolist()), *extent.split()])
    image.SetMetaData("Segmentation_ConversionParameters", f"Reference image geometry|{grid};|&")
    image.SetMetaData("Segmentation_MasterRepresentation", "Binary labelmap")
    image.SetMetaData("Segmentation_ReferenceImageExtentOffset", "0 0 0")
    return image
