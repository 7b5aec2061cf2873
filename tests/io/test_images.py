import os

import imagecodecs
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from itk_pgreg.api.read_image import read_image
from itk_pgreg.errors import InputError, NotAnImage
from itk_pgreg.interop.images import in_library, library_of, raster_of
from itk_pgreg.io.images.reading import read_raster
from itk_pgreg.io.raster import frame_of
from itk_pgreg.study.sources import read_one, sources_of

GREY = np.random.default_rng(0).integers(0, 255, (30, 40)).astype(np.uint8)
COLOUR = GREY[..., None] // 2 + np.array([90, 40, 0], np.uint8)
pytestmark = pytest.mark.filterwarnings(r"ignore:::PIL\..*")
SUFFIXES = ["png", "jpg", "bmp", "tif", "nrrd", "nhdr", "nii", "nii.gz", "mha", "mhd"]


@pytest.fixture(autouse=True)
def no_library_prints(capfd):
    yield
    assert capfd.readouterr().err == ""


def oblique(dimension):
    image = sitk.GetImageFromArray(GREY if dimension == 2 else np.stack([GREY // k for k in range(1, 14)]))
    image.SetSpacing([0.5, 0.25, 2][:dimension])
    image.SetOrigin([10, -20, 5][:dimension])
    image.SetDirection(np.array([[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, 1]])[:dimension, :dimension].ravel())
    return image


def assert_same(raster, image, tolerance=0):
    pixels = np.moveaxis(raster.pixels, 0, -1).squeeze()
    np.testing.assert_allclose(pixels, sitk.GetArrayFromImage(image), atol=tolerance)
    np.testing.assert_allclose(raster.geometry.to_file, frame_of(image), atol=1e-6)


@pytest.mark.parametrize(
    ("suffix", "pixels"),
    [(suffix, pixels) for suffix in SUFFIXES for pixels in (GREY, COLOUR)]
    + [(suffix, pixels * np.uint16(9)) for suffix in ("png", "tif", "nrrd") for pixels in (GREY, COLOUR)]
    + [("tif", (GREY - 99.0).astype(kind)) for kind in ("i2", "f4")]
    + [("tif", GREY.view("i1")), ("tif", np.stack([GREY] * 12))],
)
def test_pixels_and_frame_are_those_of_plain_itk(tmp_path, suffix, pixels):
    image = sitk.GetImageFromArray(pixels, isVector=pixels.shape[-1] == 3)
    image.SetSpacing((0.5, 0.25, 1)[: image.GetDimension()])
    sitk.WriteImage(image, path := tmp_path / f"é b=.{suffix}" if suffix != "mhd" else tmp_path / "a.mhd")
    plain = sitk.ReadImage(path)
    if suffix == "bmp" and plain.GetNumberOfComponentsPerPixel() == 1:  # we read any palette as colour
        plain = sitk.Compose([plain] * 3)
    assert_same(read_raster([path]), plain, tolerance=3 * (suffix == "jpg"))


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("suffix", ["nrrd", "nii.gz", "mha"])
def test_a_header_calibrates(tmp_path, suffix, dimension):
    sitk.WriteImage(oblique(dimension), path := tmp_path / f"a.{suffix}", useCompression=True)
    assert_same(raster := read_raster([path]), oblique(dimension))
    np.testing.assert_allclose(raster.geometry.spacing_mm, [2, 0.25, 0.5][-dimension:])


@pytest.mark.parametrize(
    ("suffix", "options"),
    [(suffix, options) for suffix in ("png", "jpg", "bmp", "tif") for options in ({}, {"dpi": (300, 150)})]
    + [
        ("tif", {"resolution": 40, "resolution_unit": 3}),
        ("tif", {"resolution": 40}),
        ("tif", {"compression": "tiff_lzw"}),
    ],
)
def test_dpi_is_in_the_file_frame_and_is_no_calibration(tmp_path, suffix, options):
    Image.fromarray(COLOUR).save(path := tmp_path / f"a.{suffix}", **options)
    geometry = read_raster([path]).geometry
    np.testing.assert_allclose(geometry.to_file, frame_of(sitk.ReadImage(path)))
    assert geometry.calibration == "none" and read_image(path).GetSpacing() == (1, 1)


@pytest.mark.parametrize("dpi", [72, 180, 300, 350, 400, 2400])
@pytest.mark.parametrize("suffix", ["png", "nrrd", "nii.gz", "mha"])
def test_a_dpi_that_itk_has_copied_to_another_format_is_no_calibration(tmp_path, suffix, dpi):
    Image.fromarray(GREY).save(tmp_path / "a.jpg", dpi=(dpi, 300))
    sitk.WriteImage(copied := sitk.ReadImage(tmp_path / "a.jpg"), path := tmp_path / f"a.{suffix}")
    assert_same(read_one(path), sitk.ReadImage(path))
    for image in (path, copied, read_image(path)):
        geometry = read_one(image).geometry
        assert geometry.calibration == "none" and np.allclose(geometry.axes, np.eye(2))


@pytest.mark.parametrize(("mm", "kind"), [(0.1, "user"), (0.05, "user"), (0.1429, "user"), (25.4 / 314, "none")])
def test_a_round_spacing_is_not_taken_for_a_rare_dpi(mm, kind):
    (image := sitk.GetImageFromArray(GREY)).SetSpacing((mm, mm))
    assert raster_of(image).geometry.calibration == kind


@pytest.mark.parametrize("code", [0, 1, 3, 6, 7, 9])
@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_an_exif_turn_is_noted_and_leaves_the_grid_as_itk_reads_it(tmp_path, suffix, code):
    (exif := Image.Exif())[0x0112] = code
    Image.fromarray(GREY).save(path := tmp_path / f"a.{suffix}", exif=exif)
    assert_same(raster := read_raster([path]), sitk.ReadImage(path), tolerance=2)
    assert raster.geometry.orientation == (code if 1 <= code <= 8 else 1)
    Image.fromarray(GREY).save(path, exif=exif.tobytes()[:9])
    assert read_raster([path]).geometry.orientation == 1


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_png_of_16_bits_keeps_them_all(tmp_path, channels):
    stored = np.random.default_rng(0).integers(1, 4096, (30, 40, channels)).astype(np.uint16)
    expected = np.moveaxis(stored, -1, 0).copy()
    if channels % 2 == 0:
        stored[..., -1] = 65535 * (GREY > 9)
        expected = expected[:-1] * (GREY > 9)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(stored.squeeze()))
    np.testing.assert_array_equal(read_raster([tmp_path / "a.png"]).pixels, expected)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("mode", ["1", "P", "LA", "RGBA"])
def test_palettes_and_alpha(tmp_path, suffix, mode):
    image = Image.fromarray(GREY).convert(mode)
    expected = np.array(image.convert("L"))
    if "A" in mode:
        image.putalpha(Image.fromarray((GREY > 100).astype(np.uint8) * 255))
        expected *= GREY > 100
    image.save(path := tmp_path / f"a.{suffix}", tiffinfo={50111: "a scanner's own tag"})
    pixels = read_raster([path]).pixels
    assert len(pixels) in (1, 3) and (pixels == expected).all()


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_truncated_file_is_refused(tmp_path, suffix, compressed):
    sitk.WriteImage(sitk.GetImageFromArray(GREY), path := tmp_path / f"a.{suffix}", useCompression=compressed)
    largest = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    content = largest.read_bytes()
    for length in (0, 40, len(content) // 2, len(content) - 100):
        largest.write_bytes(content[:length])
        with pytest.raises(InputError, match="empty|cut short|broken|not that of"):
            read_raster([path])


@pytest.mark.parametrize("suffix", ["png", "nrrd", "nhdr", "nii.gz", "mha", "mhd"])
def test_damage_under_a_checksum_is_refused(tmp_path, suffix):
    sitk.WriteImage(sitk.GetImageFromArray(GREY), path := tmp_path / f"a.{suffix}", useCompression=True)
    largest = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    content = bytearray(largest.read_bytes())
    content[-200] ^= 9
    largest.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_raster([path])


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"Spacing = 1 1", b"Spacing = 0 0"), (b"Spacing = 1 1", b"Spacing = 1e-30 1"), (b"1 0 0 1", b"1 1 1 1")],
)
def test_an_impossible_frame_is_refused(tmp_path, old, new):
    sitk.WriteImage(sitk.GetImageFromArray(GREY), path := tmp_path / "a.mha")
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(InputError, match="spacing, origin or direction"):
        read_raster([path])


@pytest.mark.parametrize(
    ("unit", "mm"), [("mm", 2), ("µm", 0.002), ("microns", 0.002), ("Centimetres", 20), ("", 2), ("pixel", np.nan)]
)
def test_the_units_of_an_nrrd_file_count_for_measurements_alone(tmp_path, unit, mm):
    header = "NRRD0004\ntype: uchar\ndimension: 2\nspace dimension: 2\nsizes: 40 30\nspace directions: (2,0) (0,2)\n"
    header += f'space units: "{unit}" "{unit}"\nencoding: raw\n\n'
    (path := tmp_path / "a.nrrd").write_bytes(header.encode() + GREY.tobytes())
    assert_same(raster := read_raster([path]), sitk.ReadImage(path))
    for each in (raster, raster_of(read_image(path))):
        np.testing.assert_allclose(each.geometry.spacing_mm, [mm, mm])


@pytest.mark.parametrize(("unit", "mm"), [("mm", 2), ("micron", 0.002), ("meter", 2000)])
def test_a_nibabel_image_measures_as_its_file_does(tmp_path, unit, mm):
    image = nibabel.Nifti1Image(np.stack([GREY] * 12), np.diag([2.0, 2, 2, 1]))
    image.header.set_xyzt_units(unit, "sec")
    image.to_filename(tmp_path / "a.nii")
    for given in (image, tmp_path / "a.nii"):
        np.testing.assert_allclose(read_one(given).geometry.spacing_mm, [mm] * 3)


TURNED = np.array([[0, 0, 2, 5], [0.5, 0, 0, 6], [0, -0.7, 0, 7], [0, 0, 0, 1]])
SHEARED = np.array([[1, 0, 0, 5], [0, 0.8, 0, 6], [0, -0.6, 2, 7], [0, 0, 0, 1]])


@pytest.mark.parametrize("suffix", ["nii", "nii.gz"])
def test_nifti_2_reads_as_nifti_1(tmp_path, suffix):
    for name, kind in ("1", nibabel.Nifti1Image), ("2", nibabel.Nifti2Image):
        image = kind(np.stack([GREY] * 12) / 7 - 3, TURNED, dtype=np.int16)  # which needs a slope and an intercept
        image.header.set_xyzt_units("micron")
        image.to_filename(path := tmp_path / f"{name}.{suffix}")
        assert_same(raster := read_one(path), sitk.ReadImage(tmp_path / f"1.{suffix}"), tolerance=1e-4)
        np.testing.assert_allclose(raster.geometry.spacing_mm, (0.002, 0.0007, 0.0005), rtol=1e-6)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="cut short"):
        read_one(path)


@pytest.mark.parametrize("with_qform", [False, True])
def test_a_nifti_file_keeps_a_tilted_gantry_and_its_nan(tmp_path, with_qform):
    values = np.stack([np.where(GREY > 9, GREY - 99.0, np.nan)] * 12)
    image = nibabel.Nifti1Image(values, SHEARED)
    image.set_qform(SHEARED, int(with_qform))
    image.set_sform(SHEARED, 1)
    image.to_filename(path := tmp_path / "a.nii")
    np.testing.assert_allclose(read_image(path).TransformIndexToPhysicalPoint((1, 10, 3)), (-6, -14, 7), atol=1e-5)
    np.testing.assert_array_equal(read_one(path).pixels[0], values.T)
    if with_qform:
        np.testing.assert_allclose(read_one(path).geometry.to_file, frame_of(sitk.ReadImage(path)))


def test_a_sagittal_nifti_file_of_two_dimensions(tmp_path):
    nibabel.Nifti1Image(GREY.T, TURNED).to_filename(tmp_path / "a.nii")
    np.testing.assert_allclose(read_one(tmp_path / "a.nii").geometry.axes, np.diag([0.7, 0.5]), atol=1e-6)


def test_what_is_not_one_image_says_why(tmp_path):
    page = Image.fromarray(GREY)
    page.save(tmp_path / "two.tif", save_all=True, append_images=[page])
    page.save(tmp_path / "unlike.tif", save_all=True, append_images=[page.resize((9, 9))])
    sitk.WriteImage(sitk.Image([4, 4, 4, 4], sitk.sitkUInt8), tmp_path / "series.nrrd")
    (tmp_path / "text.png").write_text("hello")
    (tmp_path / "link.png").symlink_to("nowhere")
    causes = {
        "two.tif": "2 pages",
        "unlike.tif": "differ",
        "series.nrrd": "4 dimensions",
        "text.png": "not that of",
        "link.png": "No such",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_one(tmp_path / name)
    (tmp_path / "notes").write_text("BMI of each patient")
    with pytest.raises(NotAnImage):
        read_raster([tmp_path / "notes"])


def test_odd_names(tmp_path):
    for name in ("jpeg inside.png", "no suffix", os.fsdecode(b"\xff.png")):
        Image.fromarray(GREY).save(tmp_path / name, "JPEG" if "jpeg" in name else "PNG")
    assert [source.read().geometry.shape for source in sources_of(tmp_path)] == [GREY.shape] * 3
    (path := tmp_path / os.fsdecode(b"\xff.nrrd")).write_text("NRRD0004")
    with pytest.raises(InputError, match="rename it"):
        read_raster([path])


def test_nan_is_background_and_blank_or_tiny_images_are_refused():
    holes, blank, tiny = sources_of([np.where(GREY > 9, GREY, np.nan), np.full((20, 20), np.nan), GREY[:1, :1]])
    assert np.isfinite(holes.open()[0].levels[0]).all()
    for source, cause in ((blank, "blank"), (tiny, "too small")):
        with pytest.raises(InputError, match=cause):
            source.open()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("library", ["SimpleITK", "nibabel", "itk"])
def test_each_library_gives_the_same_image(library):
    for image in (oblique(2), oblique(3)):
        converted = in_library(image, library)
        assert library_of(converted) == library
        assert_same(raster_of(converted), image)


def test_nibabel_agrees_with_itk_on_a_file(tmp_path):
    for image in (oblique(2), oblique(3), sitk.GetImageFromArray(COLOUR, isVector=True)):
        sitk.WriteImage(image, tmp_path / "a.nii")
        assert_same(raster_of(nibabel.load(tmp_path / "a.nii", mmap=False)), image)
        assert_same(raster_of(in_library(image, "nibabel")), image)


def test_arrays():
    for array in (GREY.T, GREY > 99, GREY.astype(">f4"), GREY.astype("f2"), np.stack([GREY] * 13)):
        raster = raster_of(array)
        assert (raster.pixels[0] == array).all() and raster.geometry.calibration == "none"
    for wrong in (GREY[0], GREY[:0], GREY.astype(complex), 7, (1, 2)):
        with pytest.raises(InputError, match="not an image"):
            read_one(wrong)


def test_a_spacing_set_after_reading_calibrates(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    image = read_image(tmp_path / "a.png")
    image.SetSpacing((0.127, 0.127))
    assert raster_of(image).geometry.calibration == "user"


def test_sources_keep_the_callers_order_and_names(tmp_path):
    for name in "ab":
        Image.fromarray(GREY).save(tmp_path / f"{name}.png")
    assert [source.id for source in sources_of([tmp_path / "b.png", str(tmp_path / "a.png")])] == ["b", "a"]
    assert [source.name for source in sources_of([GREY, tmp_path])] == ["image_000", "a.png", "b.png"]
    assert [source.name for source in sources_of({"x": GREY, "y": tmp_path / "a.png"})] == ["x", "y"]
    assert [len(sources_of(array)) for array in (GREY, COLOUR, np.stack([GREY] * 5))] == [1, 1, 5]
