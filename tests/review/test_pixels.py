"""A click lands on the stored pixel that is under it.

Each image has a bright spot planted in it, which the tests find in a screenshot, as a person would.
"""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_files import write_dicom
from hands import hands
from PIL import ExifTags, Image, ImageOps
from review_page import hand_work

import itk_pgreg
from itk_pgreg.datasets.hands import phantom
from itk_pgreg.io.raster import Geometry
from itk_pgreg.review.originals import TILE, Original, Plane, planes_of

SPOT = np.array([50, 70]) / 192
"""Where it lies in the upright picture, as a share of its width and height."""
NAMES = [*(f"exif_{code}.png" for code in range(1, 9)), "oblong.dcm", "large.png"]


def with_spot(pixels):
    spotted = (pixels * 0.6).astype(np.uint8)
    spotted[61:80, 41:60] = 0  # or the blur of its edge would lean to the brighter side
    spotted[63:78, 43:58] = 255
    return spotted


def centre_of(bright):
    return np.argwhere(bright).mean(0)[::-1]


@pytest.fixture(scope="module")
def odd(made, tmp_path_factory):
    """A result with images that are stored in every way, and the place of the spot in each."""
    folder, upright = tmp_path_factory.mktemp("odd"), with_spot(hands(1, 5, size=192, spread=0.3)[0]["hand_0"])
    (images := folder / "images").mkdir()
    stored = {"oblong.dcm": upright.repeat(2, 1), "large.png": np.kron(upright, np.ones((7, 7), np.uint8))[:-3, :-5]}
    write_dicom(images / "oblong.dcm", stored["oblong.dcm"].astype(np.int16) * 9 - 700, PixelSpacing=[0.4, 0.2])
    Image.fromarray(np.dstack([stored["large.png"]] * 3)).save(images / "large.png")
    for code in range(1, 9):
        undone, exif = Image.fromarray(upright + 0), Image.Exif()
        undone.getexif()[ExifTags.Base.Orientation], exif[ExifTags.Base.Orientation] = (
            {6: 8, 8: 6}.get(code, code),
            code,
        )
        stored[name := f"exif_{code}.png"] = np.asarray(ImageOps.exif_transpose(undone))
        Image.fromarray(stored[name]).save(images / name, exif=exif)
        assert np.array_equal(ImageOps.exif_transpose(Image.open(images / name)), upright)
    itk_pgreg.load(result := shutil.copytree(made[0] / "marked", folder / "result")).add(images)
    return result, {name: centre_of(pixels == 255) for name, pixels in stored.items()}


def spot_on_screen(tab, pane=0):
    """Its centre in the page, its size, and its place as a share of the picture's."""
    pixels, corner = tab.pixels(pane)
    bright, picture = pixels.min(2) > 220, np.argwhere(np.ptp(pixels, axis=2) < 2)[:, ::-1]
    centre = centre_of(bright) + 0.5
    return (
        corner + centre,
        np.ptp(np.argwhere(bright), axis=0)[::-1],
        (centre - picture.min(0)) / np.ptp(picture, axis=0),
    )


@pytest.mark.slow
@pytest.mark.parametrize(("names", "ratio"), [(NAMES, 1), (NAMES[5::4], 2)])
def test_a_click_lands_on_its_pixel_at_any_zoom(odd, review, tmp_path, names, ratio):
    result = shutil.copytree(odd[0], tmp_path / "result")
    tab = review(result, width=1000, height=600, device_scale_factor=ratio)
    tab.press("h", "u")
    for name in names:
        tab.show(name)
        at, whole, share = spot_on_screen(tab)
        assert abs(whole[0] - whole[1]) <= 2 and np.allclose(share, SPOT, atol=0.01), "it is upright, and true to shape"
        for zoom in (0, -800):
            tab.wheel(at + [9, 5], zoom)
            at, size, _ = spot_on_screen(tab)
            tab.page.click("#landmarks li")
            tab.click(*at, shift=True)
            pixel = (
                np.array([30, 15] if name == "oblong.dcm" else [105] * 2 if name == "large.png" else [15] * 2) / size
            )
            assert (np.abs(hand_work(result).points[name, "a"].place - odd[1][name]) <= pixel).all(), (name, zoom)
        assert size[0] > 2 * whole[0]
        before = hand_work(result).points[name, "a"].place
        tab.page.click("#landmarks li")
        tab.press("ArrowRight")
        after = hand_work(result).points[name, "a"].place
        step = np.subtract(tab.screen_of(after), tab.screen_of(before))
        assert np.abs(np.subtract(after, before)).sum() == pytest.approx(1) and step[0] > 0 and step[1] == 0


@pytest.mark.slow
def test_a_volume_has_three_linked_slices_with_the_same_actions(review, tmp_path):
    """Its voxels are oblong, and its stored axes run along y, -z and x of the patient."""
    rng, spot, result = np.random.default_rng(0), np.array([14, 20, 9]), tmp_path / "result"
    for k in range(3):
        pixels = (0.6 * phantom(rng, 64, 3, spread=0.3).pixels[::2]).astype(np.uint8)
        pixels[8:11, 18:23, 12:17] = 255
        image = sitk.GetImageFromArray(pixels)
        image.SetSpacing([1, 1, 2])
        image.SetDirection([0, 0, 1, 1, 0, 0, 0, -1, 0])
        sitk.WriteImage(image, tmp_path / f"{k}.nrrd")
    itk_pgreg.register(sorted(tmp_path.glob("*.nrrd")), output=result, start="affine")
    tab = review(result, background=True)
    first = tab.text("#image-name")

    def centre(pane):
        pixels, corner = tab.pixels(pane)
        bright = pixels.min(2) > 220
        bright[:24] = False  # the number of the slice is written there
        return corner + centre_of(bright) + 0.5

    tab.press("Escape", "u")
    assert not (tab.pixels(2)[0].min(2) > 220)[24:].any()
    for _ in range(7):  # the third pane is the sagittal one, which starts at the middle of 32 slices
        tab.wheel(tab.screen_of([32, 32, 0], 2), -100)
    tab.click(*centre(2))
    for pane in range(3):
        tab.press("p", "h")
        tab.click(*centre(pane))
        tab.answer(f"in_{pane}")
        assert np.allclose(hand_work(result).points[first, f"in_{pane}"].place, spot, atol=0.3)
    tab.press("Escape", "h")
    tab.drag(tab.screen_of(spot), tab.screen_of(spot + [4, 0, 3]))
    assert np.allclose(hand_work(result).points[first, "in_2"].place, spot + [4, 0, 3], atol=0.4)
    tab.press("j", "a", "x")
    states = [entry.state for (image, _), entry in hand_work(result).points.items() if image != first]
    assert states == ["accepted", "absent"]
    tab.press("t", "s")
    tab.until("() => document.querySelectorAll('#cells img').length === 3")


def test_a_volume_is_shown_as_a_radiologist_expects():
    image = sitk.Image([4, 5, 6], sitk.sitkUInt8)
    image.SetSpacing([1, 2, 3])
    image.SetDirection([0, 0, -1, 1, 0, 0, 0, 1, 0])  # stored x runs to the back, y to the head, z to the right
    axial, coronal, sagittal = planes_of(Geometry.of(image))
    assert (axial, coronal, sagittal) == (Plane(2, 0, 1, (-3, 1)), Plane(2, 1, 0, (-3, -2)), Plane(0, 1, 2, (1, -2)))


@pytest.mark.parametrize("kind", [np.uint8, np.uint16, np.int16, np.int32, np.float32])
def test_tiles_keep_every_step_of_grey_and_coarser_ones_are_means(kind):
    values = np.random.default_rng(0).integers(0, 200, (3, 20, 2 * TILE + 7)).astype(kind)
    original, plane = Original.of(values), Plane(0, 1, None, (1, 1))
    assert np.array_equal(*(np.unique(each, return_inverse=True)[1] for each in (values, original.values)))

    def tile(level, column, rows):
        return np.frombuffer(original.tile(plane, 0, level, column, 0), original.values.dtype).reshape(rows, -1, 3)

    pixels = np.moveaxis(original.values, 0, -1)
    assert np.array_equal(tile(0, 2, 20), pixels[:, 2 * TILE :]) and tile(1, 1, 10).shape == (10, 4, 3)
    assert np.allclose(tile(1, 0, 10), pixels[:, : 2 * TILE].reshape(10, 2, TILE, 2, 3).mean((1, 3)), atol=0.5)
