"""TIFF files: plain pages and stacks, and those of ImageJ and OME with their channels and voxel sizes."""

import logging
import math
import re
import struct
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import SHORTEST_SIDE
from itk_pgreg.io.codestreams import claim_of
from itk_pgreg.io.images.photographs import density_frame
from itk_pgreg.io.raster import CUT_SHORT, Geometry, Raster, check_size, storable, without_alpha
from itk_pgreg.io.units import INCH, comes_from_dpi, millimetres_in

MOST_PAGES = 4096
_TOO_MANY = f"too large: the limit for a TIFF is {MOST_PAGES} pages"
_APART = "save each as a file of its own"
_DESCRIPTION = 270
_JPEG = (COMPRESSION.OJPEG, COMPRESSION.JPEG)
_CODESTREAMS = (COMPRESSION.JPEG, COMPRESSION.JPEG2000, COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.APERIO_JP2000_RGB)
_FLIPPED_BY_ITK = {2: [-1], 3: [-2, -1], 4: [-2], 6: [-1], 7: [-2, -1], 8: [-2]}  # it never swaps the axes

tifffile.logger().addHandler(logging.NullHandler())  # it logs damage and reads on, so that is checked here


def read_tiff(path: Path) -> Raster:
    with _open(path) as tiff:
        series = _series(tiff, _pages(tiff))
        page, stack = series.keyframe, _stack_axis(series)
        array = _channels_first(storable(series.asarray(maxworkers=1)).reshape(series.shape), series.axes, stack)
        values, indices = _shown(array, page)
        shape, code = values.shape[1:], page.tags.valueof("Orientation")
        orientation = int(code) if code in range(1, 9) else 1
        to_file = _frame_in_itk(series, stack, shape, orientation)
        steps, calibration = _voxel(tiff, series, len(shape))
    geometry = replace(Geometry.upright(shape, to_file, steps, calibration), orientation=orientation)
    return Raster(values, geometry, indices, placed=False)


def _open(path: Path) -> TiffFile:
    try:
        return TiffFile(path)
    except (tifffile.TiffFileError, struct.error) as error:
        raise InputError("cannot be read: the TIFF header is damaged or cut short") from error


def _pages(tiff: TiffFile) -> list[TiffPage]:
    """The pages that are no thumbnails or masks, once all are known to be whole and within the limits."""
    file = tiff.filehandle
    try:
        pages = [page.aspage() for page in islice(tiff.pages, MOST_PAGES + 1)]
    except (tifffile.TiffFileError, struct.error) as error:
        raise InputError(CUT_SHORT) from error
    if len(pages) > MOST_PAGES:
        raise InputError(_TOO_MANY)
    for page in pages:
        check_size((page.imagewidth, page.imagelength), page.samplesperpixel)
        check_size(page.chunks)
        if not page.dataoffsets or max(map(sum, zip(page.dataoffsets, page.databytecounts)), default=0) > file.size:
            raise InputError(CUT_SHORT)
        if page.compression in _CODESTREAMS:
            _check_codestreams(page)
    if not pages or _lacks_its_end(tiff):
        raise InputError(CUT_SHORT)
    return [page for page in pages if not page.is_reduced and not page.is_mask] or pages[:1]


def _lacks_its_end(tiff: TiffFile) -> bool:
    """Whether the last page points to another, or the description that OME keeps at the very end is missing."""
    file, layout, first = tiff.filehandle, tiff.tiff, tiff.pages.first
    file.seek(tiff.pages.next_page_offset or 0)
    if file.read(layout.offsetsize) != bytes(layout.offsetsize):
        return True
    file.seek(first.offset)
    entries = file.read(struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))[0] * layout.tagsize)
    codes = np.frombuffer(entries, f"{tiff.byteorder}u2")[:: layout.tagsize // 2]
    return _DESCRIPTION in codes and _DESCRIPTION not in first.tags


def _check_codestreams(page: TiffPage) -> None:
    file = page.parent.filehandle
    for start, length in zip(page.dataoffsets, page.databytecounts):
        file.seek(start)
        if claim := claim_of(file.read(length)):
            check_size((claim.columns, claim.rows), claim.channels)


def _series(tiff: TiffFile, pages: list[TiffPage]) -> TiffPageSeries:
    """The pages as the program that wrote them describes them, or else as a plain stack."""
    for pixels in re.findall(r"<(?:\w+:)?Pixels\b[^>]*", tiff.ome_metadata or ""):
        if math.prod(map(int, re.findall(r'\bSize[ZCT]="(\d{1,18})"', pixels))) > 4 * MOST_PAGES:
            raise InputError(_TOO_MANY)  # tifffile would list them all
    imagej = tiff.imagej_metadata or {}
    check_size(
        (*pages[0].shape[::-1], *(int(imagej[key]) for key in ("slices", "frames", "channels") if key in imagej))
    )
    series, *others = (each for each in tiff.series if each.keyframe.parent is tiff)
    if series.kind == "ome":
        if others:
            raise InputError(f"an OME-TIFF of {1 + len(others)} images; {_APART}")
        return _own_part(series, tiff)
    if series.kind not in ("generic", "uniform") and not (series.kind == "shaped" and others):
        if any(page is None for page in series.pages):
            raise InputError(CUT_SHORT)
        return series
    if len(pages) < imagej.get("images", 1):
        raise InputError(CUT_SHORT)
    first = pages[0]
    if any(
        (page.shape, page.dtype, page.photometric) != (first.shape, first.dtype, first.photometric) for page in pages
    ):
        raise InputError(f"a multi-page TIFF whose pages differ in size or type; {_APART}")
    return TiffPageSeries(pages, (len(pages), *first.shape), first.dtype, "I" + first.axes)


def _own_part(series: TiffPageSeries, tiff: TiffFile) -> TiffPageSeries:
    """An OME image may be spread over files, by channel, time or slice. Each file is an input of its own."""
    own = [page for page in series.pages if page is not None and page.parent is tiff]
    held = np.array([page is not None and page.parent is tiff for page in series.pages])
    if held.all():
        return series
    shape = [len(set(indices)) for indices in held.reshape(series.shape[: -series.keyframe.ndim]).nonzero()]
    if math.prod(shape) != len(own):
        raise InputError("an OME-TIFF that lacks some of its pages")
    return TiffPageSeries(own, (*shape, *series.keyframe.shape), series.dtype, series.axes)


def _stack_axis(series: TiffPageSeries) -> str:
    """The letter of the axis that runs through a volume, or nothing for a plane image.

    Programs often call the slices of a stack frames or channels, so one long axis is the volume's by any name.
    """
    axes = [(axis, n) for axis, n in zip(series.axes, series.shape) if n > 1 and axis not in "YXS"]
    stacks = [(axis, n) for axis, n in axes if axis != "C"] or [(axis, n) for axis, n in axes if n >= SHORTEST_SIDE]
    size = (series.keyframe.imagewidth, series.keyframe.imagelength, *(n for _, n in stacks))
    check_size(size, math.prod(series.shape) // max(math.prod(size), 1))
    if len(stacks) > 1:
        raise InputError(f"has {len(size)} dimensions besides its channels; images must have 2 or 3")
    if stacks and stacks[0][1] < SHORTEST_SIDE:
        raise InputError(f"a multi-page TIFF of {stacks[0][1]} pages, too few for a volume; {_APART}")
    return stacks[0][0] if stacks else ""


def _channels_first(array: np.ndarray, axes: str, stack: str) -> np.ndarray:
    """``(channels, samples, [z,] y, x)``: a microscope's channels, and the samples that each page has for a pixel."""
    sizes = dict(zip(axes, array.shape))
    longest = [max((k for k in range(len(axes)) if axes[k] == axis), key=array.shape.__getitem__) for axis in stack]
    last = [axes.index("S")] if "S" in axes else []
    last += [*longest, *(axes.index(axis) for axis in "YX" if axis in axes)]
    shape = (*(array.shape[k] for k in longest), sizes.get("Y", 1), sizes.get("X", 1))
    return np.moveaxis(array, last, range(-len(last), 0)).reshape(-1, sizes.get("S", 1), *shape)


def _shown(array: np.ndarray, page: TiffPage) -> tuple[np.ndarray, np.ndarray | None]:
    """The values that a viewer shows; and the stored numbers, if a palette or an inverting table lies between."""
    if np.iscomplexobj(array):
        raise InputError("its pixels are neither grey nor colour")
    if len(array) > 1:  # each has a tint of its own, which is no part of the data
        return array.reshape(-1, *array.shape[2:]), None
    samples, kind, white = array[0], page.photometric, 2 ** int(np.max(page.bitspersample)) - 1
    if kind == PHOTOMETRIC.PALETTE and page.colormap is not None:
        check_size(samples.shape[:0:-1], 3)
        return _palette(page.colormap)[:, samples[0]], samples[:1]
    if white == 1:
        samples, white = samples * np.uint8(255), 255
    colours = max(len(samples) - len(page.extrasamples), 1)
    colours = min(colours, 3) if kind == PHOTOMETRIC.RGB else colours
    values, extra, indices = samples[:colours], samples[colours:], None
    if kind == PHOTOMETRIC.MINISWHITE and values.dtype.kind == "u":
        values, indices = white - values, values
    elif kind == PHOTOMETRIC.SEPARATED and colours == 4:
        values = np.rint((white - values[:3]) * (1 - values[3] / np.float32(white))).astype(values.dtype)
    elif kind == PHOTOMETRIC.CIELAB or (kind == PHOTOMETRIC.YCBCR and page.compression not in _JPEG):
        values = _as_rgb(values, "LAB" if kind == PHOTOMETRIC.CIELAB else "YCbCr")
    meaning = (*page.extrasamples, EXTRASAMPLE.UNASSALPHA)[0]
    if len(extra) and meaning == EXTRASAMPLE.UNASSALPHA:  # an associated alpha is applied already
        values = without_alpha(np.concatenate([values, extra[:1]]))
    elif len(extra) and meaning == EXTRASAMPLE.UNSPECIFIED and colours == 1:
        values, indices = samples, None
    return values, indices


def _palette(colormap: np.ndarray) -> np.ndarray:
    """In 8 bits, if it has no more. Programs widen those by 256 or by 257, or not at all."""
    high, low = np.divmod(colormap, 256)
    if not high.any():
        return low.astype(np.uint8)
    return high.astype(np.uint8) if not low.any() or (low == high).all() else colormap


def _as_rgb(values: np.ndarray, mode: str) -> np.ndarray:
    if len(values) != 3 or values.itemsize != 1:
        raise InputError(f"its colours are {mode} of more than 8 bits; save it as RGB")
    size = values.shape[-1], math.prod(values.shape[1:-1])
    rgb = Image.frombytes(mode, size, np.moveaxis(values, 0, -1).tobytes()).convert("RGB")
    return np.moveaxis(np.asarray(rgb), -1, 0).reshape(values.shape)


def _resolution(page: TiffPage) -> np.ndarray:
    """Dots to a unit, as ``(y, x)``; 0 where it is not given."""
    ratios = [page.tags.valueof(name, (0, 1)) for name in ("YResolution", "XResolution")]
    return np.array([r[0] / r[1] if isinstance(r, tuple) and r[1] else 0 for r in ratios], float)


def _frame_in_itk(series: TiffPageSeries, stack: str, shape: tuple[int, ...], orientation: int) -> np.ndarray:
    """Worked out, since ITK complains of every tag that it does not know. It takes each page for a slice."""
    page = series.keyframe
    down, across = _resolution(page).astype(np.float32).tolist()
    steps = np.diag(density_frame({2: INCH, 3: 10.0}.get(page.tags.valueof("ResolutionUnit")), across, down))[:-1]
    if stack:
        channels_alternate = "C" in series.axes[series.axes.index(stack) + 1 :]
        steps = np.r_[series.shape[series.axes.index("C")] if channels_alternate else 1, steps]
    frame = affine.matrix(np.diag(steps))
    for axis in _FLIPPED_BY_ITK.get(orientation, []):
        frame[axis - 1, [axis - 1, -1]] = -steps[axis], steps[axis] * (shape[axis] - 1)
    return frame


def _voxel(tiff: TiffFile, series: TiffPageSeries, dimension: int) -> tuple[np.ndarray, str]:
    """The steps along each axis and their calibration. Only ImageJ and OME state any; a dpi says nothing."""
    steps, units, typed = np.full(3, np.nan), [""] * 3, False
    if imagej := tiff.imagej_metadata:
        units = [str(imagej.get(key, imagej.get("unit", ""))) for key in ("zunit", "yunit", "unit")]
        dots = _resolution(series.keyframe)
        steps = np.r_[_number(imagej.get("spacing")), 1 / np.where(dots > 0, dots, 1)]
        typed = millimetres_in(units[-1]) == 1  # it turns a file's dpi into other units, but never into mm
    elif tiff.is_ome:
        ome = next(each for each in tiff.series if each.keyframe.parent is tiff)
        units = [ome.coord_units.get(axis, "") for axis in "ZYX"]
        steps = np.array([_number(ome.coord_scales.get(axis)) for axis in "ZYX"])
    steps, lengths = steps[-dimension:], np.array([millimetres_in(unit) for unit in units[-dimension:]])
    has_depth = dimension == 3 and steps[0] > 0
    if np.isnan(lengths[-2:]).any():  # in pixels or no unit, a stated slice spacing still gives the voxel's shape
        return steps if has_depth and np.isfinite(steps).all() else np.ones(dimension), "none"
    dots = 1 / steps[-2:]
    whole_dpi = lengths[-1] == INCH and np.allclose(dots, dots.round(), rtol=1e-6)
    if not has_depth and not typed and (whole_dpi or comes_from_dpi(steps[-2:] * lengths[-2:])):
        return np.ones(dimension), "none"
    if imagej and dimension == 3 and not has_depth and "Z" in series.axes:
        steps[0] = 1  # which ImageJ does not write down
    return (steps * lengths, "user") if np.isfinite(steps * lengths).all() else (np.ones(dimension), "none")


def _number(value: Any) -> float:
    """Its size, or NaN for anything but a number other than 0."""
    return abs(value) if isinstance(value, int | float) and 0 < abs(value) < math.inf else math.nan
