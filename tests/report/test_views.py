"""An original as people see it, against Pillow's and ITK's ways of turning one."""

import io
from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import ExifTags, Image, ImageOps

from itk_pgreg.io.raster import Geometry, Raster
from itk_pgreg.landmarks.label_maps import Segment
from itk_pgreg.landmarks.transfer import AtlasPoints
from itk_pgreg.report.markers import Legend, caption_centres
from itk_pgreg.report.plate import Tile, draw_plate
from itk_pgreg.report.style import Style
from itk_pgreg.report.views import views_of


def plane(shape, steps=(1.0, 1.0), orientation=1):
    return replace(Geometry.upright(shape, np.eye(3), np.array(steps), "user"), orientation=orientation)


def views(pixels, geometry, points=(), layers=None, **options):
    layers = np.zeros((0, *geometry.shape), bool) if layers is None else layers
    points = np.reshape(points, (-1, len(geometry.shape))).astype(float)
    return views_of(pixels, geometry, points, layers, **{"across": 9999, "crop": False, "window": None, **options})


@pytest.mark.parametrize("code", range(1, 9))
def test_a_photograph_is_turned_as_a_viewer_turns_it(code):
    pixels = np.random.default_rng(code).integers(0, 256, (20, 30, 3), np.uint8)
    photograph = Image.fromarray(pixels)
    photograph.getexif()[ExifTags.Base.Orientation] = code
    (view,) = views(np.moveaxis(pixels, -1, 0), plane((20, 30), (2.0, 1.0), code), [4, 11])
    assert np.array_equal(view.pixels, ImageOps.exif_transpose(photograph))
    x, y = view.points[0].astype(int)
    assert np.array_equal(view.pixels[y, x], pixels[4, 11])
    assert view.size.tolist() == ([30, 40] if code < 5 else [40, 30])


def test_a_volume_looks_the_same_however_it_is_stored():
    array = np.random.default_rng(0).integers(0, 256, (6, 8, 10), np.uint8)
    volume = sitk.GetImageFromArray(array)
    volume.SetSpacing((0.5, 1, 3))
    expected = array[2], array[::-1, 5], array[::-1, :, 7]
    for order, flips in product(permutations(range(3)), product((False, True), repeat=3)):
        stored = sitk.Flip(sitk.PermuteAxes(volume, order), flips)
        point = stored.TransformPhysicalPointToIndex(volume.TransformIndexToPhysicalPoint((7, 5, 2)))[::-1]
        raster = Raster.of(stored)
        found = views(raster.pixels, raster.geometry, point, raster.pixels, window=(0, 255))
        assert [view.size.tolist() for view in found] == [[5, 8], [5, 18], [8, 18]]
        for view, pixels in zip(found, expected, strict=True):
            assert np.array_equal(view.pixels, pixels) and np.array_equal(view.layers[0], pixels)
            assert view.pixels[*view.points[0, ::-1].astype(int)] == array[2, 5, 7] and view.near[0]


def test_slices_pass_through_a_landmark_or_else_through_the_labels():
    raster, labels = Raster.of(sitk.Image(20, 20, 20, sitk.sitkUInt8)), np.zeros((1, 20, 20, 20), np.uint8)
    labels[0, 2, 15, 17] = 1
    assert [view.layers.sum() for view in views(raster.pixels, raster.geometry, layers=labels)] == [1, 1, 1]
    found = views(raster.pixels, raster.geometry, [[5, 5, 5], [5, 9, 9], [12, 12, 12], [np.nan] * 3])
    assert [np.flatnonzero(view.near).tolist() for view in found] == [[0, 1], [1], [1]]


@pytest.mark.parametrize(("code", "crop", "steps"), [(1, False, (1, 1)), (6, True, (1, 2.5)), (7, False, (0.3, 0.1))])
def test_on_paper_a_point_and_an_outline_lie_on_their_pixels(code, crop, steps):
    pixels, labels = np.zeros((3, 60, 90), np.uint8), np.zeros((1, 60, 90), np.uint8)
    pixels[0, 10:21, 60:71], labels[0, 7:24, 57:74] = 255, 3
    found = views(pixels, plane((60, 90), steps, code), [15, 65], labels, crop=crop)
    segments = [Segment("a", (0, 1, 0), 0, 3)]
    tile = Tile("", "", found, ["landmark"], segments, False)
    plate = draw_plate([tile], Legend(("p",)), segments, 1, 120, Style(dpi=150))
    plate.legends.clear()
    paper = np.asarray(Image.open(io.BytesIO(plate._repr_png_())).convert("RGB")).astype(int)
    square, point, outline = (
        np.argwhere(np.abs(paper - colour).max(2) < 60) for colour in ((255, 0, 0), (60, 200, 255), (0, 255, 0))
    )
    for drawn in point, outline:
        assert (drawn.min(0) + drawn.max(0)) / 2 == pytest.approx((square.min(0) + square.max(0)) / 2, abs=1.1)
    high, wide = np.ptp(square, axis=0)[:: 1 if code < 5 else -1] + 1
    assert high / wide == pytest.approx(steps[0] / steps[1], rel=0.06)


def test_grey_levels():
    ramp = np.linspace(-1000, 3000, 10_000, dtype=np.float32).reshape(1, 100, 100)
    ramp[0, 50, :2] = np.nan, 1e9
    (view,) = views(ramp, plane((100, 100)))
    assert view.pixels[[0, 25, 50, 99], [0, 0, 0, 99]] == pytest.approx([0, 63, 0, 255], abs=1)
    (view,) = views(ramp, plane((100, 100)), window=(0, 1000))
    assert view.pixels[[24, 37, 51], 50] == pytest.approx([0, 128, 255], abs=1)
    for blank in (7.0, np.nan):
        assert np.ptp(views(np.full((1, 9, 9), blank), plane((9, 9)))[0].pixels) == 0


def test_a_large_image_is_reduced_and_a_crop_stays_inside_it():
    pixels = np.zeros((1, 2000, 3000), np.uint8)
    assert views(pixels, plane((2000, 3000)), across=300)[0].pixels.shape == (200, 300)
    (corner,), (middle,) = (views(pixels, plane((2000, 3000)), p, crop=True) for p in ([1999, 0], [900, 900]))
    assert (corner.low[0], corner.high[1]) == (-0.5, 1999.5) and np.array_equal(corner.size, middle.size)
    assert (middle.low + middle.high) / 2 == pytest.approx([900, 900], abs=0.5)


def test_a_curve_is_closed_if_its_ends_meet_and_is_named_once():
    angles = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    ring = np.c_[np.sin(angles), np.cos(angles)]
    atlas = AtlasPoints(tuple("abcdefghijklm"), ("ring",) * 8 + ("",) + ("arc",) * 4, np.r_[ring, ring[:5]], None)
    assert dict(Legend.of(atlas).lines) == {"ring": (*range(8), 0), "arc": (9, 10, 11, 12)}
    assert [len(line) for closed in (False, True) for _, line in Legend.of(atlas, closed).lines] == [8, 4, 9, 5]
    assert Legend.of(atlas).captions(np.arange(13) < 10) == {8: "i", 0: "ring", 9: "j"}


def test_names_keep_off_each_other_and_inside_the_picture():
    points = np.array([[50.0, 50], [51, 50], [50, 51], [99, 1]])
    centres = caption_centres(points, dict.fromkeys(range(4), "name"), 4, (100, 100))
    half = np.array([4.4, 2])
    assert (centres >= half).all() and (centres <= 100 - half).all()
    for k, centre in enumerate(centres):
        assert (np.abs(np.delete(centres, k, 0) - centre) >= 2 * half).any(1).all()
        assert (np.abs(points - centre) >= half).any(1).all()
