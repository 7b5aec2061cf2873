import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image

from itk_pgreg import read_image
from itk_pgreg.errors import InputError
from itk_pgreg.io.images.objects import read_one
from itk_pgreg.io.raster import frame_of, make_image

STACK = np.random.default_rng(0).integers(0, 4096, (12, 14, 16)).astype(np.uint16)
BYTES = (STACK >> 4).astype(np.uint8)


@pytest.fixture
def saved(tmp_path):
    def save(array, name="a.tif", **options):
        tifffile.imwrite(tmp_path / name, array, **options)
        return tmp_path / name

    return save


def imagej(saved, array, axes, dots=(20, 20), **fields):
    return saved(array, imagej=True, resolution=dots, metadata={"axes": axes, **fields})


@pytest.mark.parametrize("code", range(1, 9))
@pytest.mark.parametrize("stored", [STACK[0], STACK])
def test_an_orientation_tag_costs_no_bit_and_the_file_frame_has_itks_flip(saved, code, stored):
    path = saved(stored, extratags=[(274, "H", 1, code, False)], resolution=(300, 150))
    raster = read_one(path)
    np.testing.assert_array_equal(raster.pixels[0], stored)
    assert raster.geometry.orientation == code and np.array_equal(raster.geometry.axes, np.eye(stored.ndim))
    plain = sitk.ReadImage(
        saved(
            BYTES[0] if stored.ndim == 2 else BYTES,
            "b.tif",
            extratags=[(274, "H", 1, code, False)],
            resolution=(300, 150),
        )
    )
    ours = sitk.Resample(
        make_image(raster.pixels >> 4, raster.geometry.to_file), plain, interpolator=sitk.sitkNearestNeighbor
    )
    np.testing.assert_array_equal(
        sitk.GetArrayFromImage(ours), sitk.GetArrayFromImage(plain).reshape(*stored.shape, -1)[..., 0]
    )


@pytest.mark.parametrize("dpi", [300, (300, 72), 180])
def test_dpi_says_nothing_of_a_voxel(saved, dpi):
    path = saved(STACK, resolution=np.broadcast_to(dpi, 2).tolist(), resolutionunit="inch")
    for image in path, sitk.ReadImage(path), read_image(path):
        geometry = read_one(image).geometry
        assert geometry.calibration == "none"
        np.testing.assert_allclose(geometry.scaled(0.1).spacing_mm, [0.1] * 3)
    np.testing.assert_allclose(read_one(path).geometry.to_file, frame_of(sitk.ReadImage(path)))


@pytest.mark.parametrize(
    ("dots", "fields", "mm"),
    [
        ((20, 20), {"unit": "mm", "spacing": 0.2}, (0.2, 0.05, 0.05)),
        ((200, 200), {"unit": "cm", "spacing": 0.005}, (0.05, 0.05, 0.05)),
        ((2, 4), {"unit": r"\u00B5m", "spacing": 3}, (0.003, 0.00025, 0.0005)),
        ((2, 2), {"unit": "micron"}, (0.001, 0.0005, 0.0005)),
        ((2, 2), {"unit": "nm", "zunit": "um", "spacing": 3}, (0.003, 5e-7, 5e-7)),
        ((300, 300), {"unit": "inch", "spacing": 0.5}, (12.7, 25.4 / 300, 25.4 / 300)),
    ],
)
def test_imagejs_voxels(saved, capfd, dots, fields, mm):
    path = imagej(saved, STACK, "ZYX", dots, **fields)
    np.testing.assert_allclose(read_one(path).geometry.spacing_mm, mm)
    np.testing.assert_allclose(read_image(path).GetSpacing()[::-1], mm)
    assert capfd.readouterr().err == ""
    np.testing.assert_allclose(read_one(path).geometry.to_file, frame_of(sitk.ReadImage(path)))


@pytest.mark.parametrize(
    ("dots", "unit", "mm"),
    [(300, "inch", None), (314, "inch", None), (118.11, "cm", None), (1, "pixel", None), (412.5, "inch", 25.4 / 412.5)]
    + [(1 / 0.127, "mm", 0.127), (1, "mm", 1)],
)
def test_a_dpi_that_imagej_has_taken_over_is_no_calibration(saved, dots, unit, mm):
    for array, axes in (STACK[0], "YX"), (STACK, "ZYX"):
        geometry = read_one(imagej(saved, array, axes, (dots, dots), unit=unit)).geometry
        np.testing.assert_allclose(geometry.spacing_mm[-1], mm or np.nan, rtol=1e-5)
        assert mm or np.array_equal(geometry.axes, np.eye(array.ndim))


def test_a_slice_spacing_in_pixels_shapes_the_voxel(saved):
    geometry = read_one(imagej(saved, STACK, "ZYX", (1, 1), unit="pixel", spacing=3)).geometry
    assert geometry.calibration == "none"
    np.testing.assert_allclose(geometry.scaled(0.1).spacing_mm, (0.3, 0.1, 0.1))


@pytest.mark.parametrize("channels", [2, 3, 4, 5])
@pytest.mark.parametrize("axes", ["ImageJ", "ZCYX", "CZYX", "CYX"])
def test_channels_are_not_slices(saved, axes, channels):
    values = np.stack([STACK + k for k in range(channels)])
    values, stored = (
        (values[:, 0],) * 2 if axes == "CYX" else (values, values if axes == "CZYX" else values.swapaxes(0, 1))
    )
    sizes = {"PhysicalSizeX": 2, "PhysicalSizeY": 3, "PhysicalSizeZ": 0.5, "PhysicalSizeZUnit": "mm"}
    if axes == "ImageJ":
        path = imagej(saved, stored, "ZCYX", (0.5, 1 / 3), unit="um", spacing=500)
    else:
        path = saved(stored, "a.ome.tif", photometric="minisblack", metadata={"axes": axes, **sizes})
    assert read_image(path).GetNumberOfComponentsPerPixel() == channels
    for raster in read_one(path), read_one(read_image(path)):
        np.testing.assert_array_equal(raster.values, values)
        np.testing.assert_allclose(raster.geometry.spacing_mm, (0.5, 0.003, 0.002)[1 - values.ndim :])
        assert len(raster.pixels) == 3 and np.array_equal(raster.pixels.sum(0), values.sum(0))


def test_a_dpi_in_ome_is_no_calibration(saved):
    path = saved(STACK[0], "a.ome.tif", metadata={"PhysicalSizeX": 84.6667, "PhysicalSizeY": 84.6667})
    assert read_one(path).geometry.calibration == "none"


def test_a_stack_however_it_was_written(saved, tmp_path):
    for page in STACK:
        tifffile.imwrite(tmp_path / "appended.tif", page, append=True)
    with tifffile.TiffWriter(tmp_path / "thumbnails.tif") as writer:
        for page in STACK:
            writer.write(page[::2, ::2], subfiletype=1, metadata=None)
            writer.write(page, metadata=None)
    saved(STACK, "as channels.tif", imagej=True)
    saved(STACK, "as frames.tif", imagej=True, metadata={"axes": "TYX"})
    saved(STACK, "one directory.tif", imagej=True, truncate=True, metadata={"axes": "ZYX"})
    saved(STACK[None, :, None], "five axes.tif")
    saved(STACK, "big.tif", bigtiff=True, byteorder=">", compression="lzw", predictor=True, tile=(16, 16))
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_one(path).values, STACK[None], path.name)


@pytest.mark.parametrize("options", [{"metadata": None}, {}, {"imagej": True}, {"ome": True}, {"compression": "zlib"}])
def test_a_stack_cut_anywhere_is_refused(saved, capfd, options):
    content = (path := saved(np.tile(STACK, (2, 1, 1)), **options)).read_bytes()
    for length in range(5, len(content) - 30, 173):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match="cut short"):
            read_one(path)
    assert capfd.readouterr().err == ""


def test_each_file_of_an_ome_set_gives_its_own_pages(saved):
    pixels = 'DimensionOrder="XYCZT" SizeX="16" SizeY="14" SizeC="2" SizeZ="12" SizeT="2" Type="uint16"'
    pixels += ' PhysicalSizeX="2" PhysicalSizeY="2" PhysicalSizeZ="5"'
    files = "".join(
        f'<TiffData FirstT="{t}" PlaneCount="24"><UUID FileName="{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(2)
    )
    for t in range(2):  # the first is read before the second is there
        ome = f'<?xml version="1.0"?><OME UUID="urn:uuid:{t}"><Image><Pixels {pixels}>{files}</Pixels></Image></OME>'
        values = np.stack([STACK + t, STACK // 2])
        raster = read_one(saved(values.swapaxes(0, 1), f"{t}.ome.tif", description=ome, ome=False, metadata=None))
        np.testing.assert_array_equal(raster.values, values)
        np.testing.assert_allclose(raster.geometry.spacing_mm, (0.005, 0.002, 0.002))


def test_what_is_neither_a_plane_nor_a_volume(saved, tmp_path):
    with pytest.raises(InputError, match="4 dimensions"):
        read_one(imagej(saved, np.stack([STACK] * 2), "TZYX"))
    with pytest.raises(InputError, match="5 pages, too few"):
        read_one(imagej(saved, STACK[:5], "ZYX"))
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        for _ in range(2):
            writer.write(STACK, metadata={"axes": "ZYX"})
    with pytest.raises(InputError, match="OME-TIFF of 2 images"):
        read_one(tmp_path / "a.ome.tif")


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (STACK[:3], {"photometric": "rgb", "planarconfig": "separate"}, STACK[:3]),
        (np.dstack(STACK[:4]), {"photometric": "rgb", "extrasamples": ["unspecified"]}, STACK[:3]),
        (np.dstack(STACK[:4]), {"photometric": "rgb", "extrasamples": ["assocalpha"]}, STACK[:3]),
        (
            np.dstack([STACK[0], (STACK[1] > 999) * np.uint16(65535)]),
            {"extrasamples": [2]},
            [STACK[0] * (STACK[1] > 999)],
        ),
        (np.dstack(STACK[:2]), {"photometric": "minisblack", "planarconfig": "contig"}, STACK[:2]),
        (STACK[0], {"photometric": "miniswhite"}, 65535 - STACK[:1]),
        (STACK[0], {"bitspersample": 12}, STACK[:1]),
        (STACK[0].astype("u4") << 19, {}, STACK[:1].astype("u4") << 19),
        (STACK[0] / 7, {}, STACK[:1] / 7),
        (BYTES[0].astype("f2"), {}, BYTES[:1]),
    ],
)
def test_samples(saved, stored, options, expected):
    np.testing.assert_array_equal(read_one(saved(stored, **options)).values, expected)


@pytest.mark.parametrize(
    ("mode", "compression"), [("CMYK", None), ("YCbCr", None), ("YCbCr", "jpeg"), ("RGB", "jpeg"), ("LAB", None)]
)
def test_colour_comes_as_rgb(tmp_path, mode, compression):
    Image.new("RGB", (16, 16), (200, 70, 38)).convert(mode).save(tmp_path / "a.tif", compression=compression)
    np.testing.assert_allclose(read_one(tmp_path / "a.tif").values[:, 8, 8], (200, 70, 38), atol=3)
