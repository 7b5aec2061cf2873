import itertools

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from dicom_files import orientation_of, write_dicom, write_slice
from PIL import Image, ImageOps

from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.io.images.objects import read_one
from itk_pgreg.io.label_maps import read_label_map, read_mask, write_label_map
from itk_pgreg.io.raster import frame_of, make_image
from itk_pgreg.landmarks.label_maps import LabelMap, Segment

LABELS = np.zeros((30, 40), np.uint8)
LABELS[5:12, 8:20], LABELS[10:21, 15:18] = 1, 255
PLANE = read_one(LABELS).geometry
BONES = Segment("Ulna, côté\\gauche := 1", (0.9, 0.25, 0.0), 0, 1), Segment("Radius", None, 0, 255)


@pytest.fixture(params=["array", "film", "axial", "sagittal", "tilted", "volume"])
def drawn(request, tmp_path):
    """The geometry of an image, labels on it, and the frame in which Slicer shows it."""
    if request.param == "array":
        return PLANE, LABELS, np.eye(4)
    labels, path = LABELS, tmp_path / "image.dcm"
    if request.param == "volume":
        labels = np.stack([LABELS * (2 < k < 7) for k in range(12)])
        frame = affine.matrix(affine.rotation(0.4, 3, (0, 2)) * (2, 0.5, 0.75), np.array([4, -9, 30]))
        sitk.WriteImage(make_image(labels[None], frame), path := tmp_path / "image.nrrd")
    elif request.param == "film":
        write_dicom(path, LABELS, ImagerPixelSpacing=[0.2, 0.2], PixelSpacing=[0.18, 0.18])
    else:
        tilted = request.param == "tilted"
        write_slice(path, LABELS, orientation_of("sagittal", 5, -3, 8) if tilted else orientation_of(request.param))
    return read_one(path).geometry, labels, frame_of(sitk.ReadImage(path))


def segmentation(layers, frame, segments=BONES):
    """As Slicer saves it, from `layers` ``(n, z, y, x)``."""
    image = make_image(layers, frame)
    for k, segment in enumerate(segments):
        fields = {"ID": f"S_{k}", "Name": segment.name, "Layer": segment.layer, "LabelValue": segment.value}
        for key, value in (fields | ({"Color": "0.9 0.25 0"} if segment.colour else {})).items():
            image.SetMetaData(f"Segment{k}_{key}", str(value))
    return image


def test_a_map_is_its_stored_indices_whatever_its_palette(tmp_path):
    indexed = Image.fromarray(LABELS)
    indexed.putpalette([255, 255, 255, 128, 0, 0] + [0, 0, 0] * 254)
    for suffix in "png", "bmp", "tif":
        indexed.save(tmp_path / f"indexed.{suffix}")
    indexed.save(tmp_path / "transparent.png", transparency=1)
    inverting = np.tile(np.arange(255, -1, -1, dtype=np.uint16) << 8, (3, 1))
    tifffile.imwrite(tmp_path / "inverting.tif", LABELS, imagej=True, colormap=inverting)
    tifffile.imwrite(tmp_path / "white is zero.tif", LABELS, photometric="miniswhite")
    write_dicom(tmp_path / "a.dcm", LABELS, PhotometricInterpretation="MONOCHROME1")
    for path in tmp_path.iterdir():
        found = read_label_map(path, PLANE, "hand")
        assert found.segments == (Segment("", None, 0, 1), Segment("", None, 0, 255)), path.name
        np.testing.assert_array_equal(found.layers, LABELS[None], path.name)
        np.testing.assert_array_equal(read_mask(path, PLANE, "hand"), LABELS > 0, path.name)
        assert read_one(path).pixels[0, 0, 0] == 255  # as a picture it keeps its colours


def test_a_cropped_segmentation_in_any_axis_order(drawn, tmp_path):
    geometry, labels, frame = drawn
    volume = labels.reshape(-1, 30, 40)
    start = np.array([2 * (len(volume) > 1), 4, 6])
    part = volume[start[0] : 9, 4:25, 6:22]
    for order, flipped in itertools.product(itertools.permutations(range(3)), [(), (1,), (0, 2)]):
        signs = np.array([-1 if k in flipped else 1 for k in range(3)])
        to_index = affine.matrix(np.diag(signs)[:, order], start + (signs < 0) * (np.array(part.shape) - 1))
        stored = segmentation(np.flip(part, flipped).transpose(order)[None], frame @ to_index)
        sitk.WriteImage(stored, tmp_path / "a.seg.nrrd")
        for source in stored, tmp_path / "a.seg.nrrd":
            found = read_label_map(source, geometry, "hand")
            np.testing.assert_array_equal(found.layers, labels[None])
            assert found.segments == BONES
    np.testing.assert_array_equal(read_mask(stored, geometry, "hand"), labels > 0)


def test_a_segmentation_with_finer_voxels_or_a_margin(drawn):
    geometry, labels, frame = drawn
    volume = labels.reshape(1, -1, 30, 40)
    finer = volume.repeat(3, 2).repeat(3, 3), affine.matrix(np.diag([1, 1 / 3, 1 / 3]), np.array([0, -1 / 3, -1 / 3]))
    wider = np.pad(volume, [(0, 0), (2, 2), (2, 2), (2, 2)]), affine.matrix(np.eye(3), -2)
    for layers, to_index in finer, wider:
        found = read_label_map(segmentation(layers, frame @ to_index), geometry, "hand")
        np.testing.assert_array_equal(found.layers[0], labels)


def test_a_finer_segmentation_of_a_photograph_whose_spacing_is_a_dpi(tmp_path):
    Image.fromarray(LABELS).save(tmp_path / "a.jpg", dpi=(72, 72))
    labels, step = np.pad(LABELS[4:13, 6:19], [(0, 21), (0, 27)]), 25.4 / 144
    frame = affine.matrix(np.diag([1, step, step]), np.array([0, -step / 2, -step / 2]))
    sitk.WriteImage(segmentation(labels.repeat(2, 0).repeat(2, 1)[None, None], frame), tmp_path / "a.seg.nrrd")
    found = read_label_map(tmp_path / "a.seg.nrrd", read_one(tmp_path / "a.jpg").geometry, "hand")
    np.testing.assert_array_equal(found.layers[0], labels)


def test_a_segmentation_of_one_slice_of_a_volume():
    frame = affine.matrix(np.diag([0.05, 0.5, 0.5]))
    geometry = read_one(make_image(np.zeros((1, 12, 30, 40)), frame)).geometry
    stored = segmentation(LABELS[None, None], frame @ affine.matrix(np.eye(3), np.array([7, 0, 0])))
    np.testing.assert_array_equal(
        read_label_map(stored, geometry, "ct").layers[0], [LABELS * (k == 7) for k in range(12)]
    )


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5])
def test_what_is_written_is_read_back_whole(drawn, tmp_path, count):
    geometry, labels, frame = drawn
    layers = np.stack([labels, *(np.roll(labels > 0, k, -1) * 300 for k in range(1, count))])
    others = (Segment("" if k == 2 else f"part\n{k}", (k / 7, 0.5, 1), k, 300) for k in range(1, count))
    written = LabelMap(layers, (*others, *BONES, Segment("not drawn", None, 0, 7)))
    write_label_map(path := tmp_path / "a.nrrd", written, geometry)
    found, plain = read_label_map(path, geometry, "hand"), sitk.ReadImage(path)
    assert found.segments == written.segments and plain.GetNumberOfComponentsPerPixel() == count
    np.testing.assert_array_equal(found.layers, layers)
    corner = [n - 1 for n in plain.GetSize()]
    shown = affine.apply(frame, np.array([*corner, 0][2::-1]))[::-1]
    np.testing.assert_allclose([*plain.TransformIndexToPhysicalPoint(corner), 0][:3], shown, atol=1e-6)


def test_a_plain_map_is_written_as_a_label_image_that_fits_the_file(drawn, tmp_path):
    geometry, labels, _ = drawn
    write_label_map(path := tmp_path / "a.nrrd", LabelMap.plain(labels.astype(int)), geometry)
    plain = sitk.ReadImage(path)
    assert plain.GetPixelID() == sitk.sitkUInt8 and not any("Segment" in key for key in plain.GetMetaDataKeys())
    np.testing.assert_allclose(frame_of(plain), geometry.to_file, atol=1e-9)
    np.testing.assert_array_equal(read_label_map(path, geometry, "hand").layers[0], labels)


def test_old_and_empty_segmentations():
    old = make_image(np.stack([LABELS, LABELS[::-1]])[:, None], np.eye(4))
    for k in range(2):
        old.SetMetaData(f"Segment{k}_ID", f"bone {k}")
    found = read_label_map(old, PLANE, "hand")
    assert [segment.name for segment in found.segments] == ["bone 0", "bone 1"]
    np.testing.assert_array_equal(list(map(found.region, found.segments)), [LABELS > 0, LABELS[::-1] > 0])
    empty = read_label_map(segmentation(np.zeros((1, 1, 1, 1), np.uint8), np.eye(4)), PLANE, "hand")
    assert empty.layers.shape == (1, 30, 40) and not empty.layers.any() and len(empty.segments) == 2


def test_a_cropped_map_must_say_where_it_lies(tmp_path):
    whole = sitk.GetImageFromArray(LABELS)
    for name, part in ("moved.nrrd", whole[6:22, 4:25]), ("corner.seg.nrrd", whole[:22, :25]):
        sitk.WriteImage(part, tmp_path / name)
        np.testing.assert_array_equal(read_label_map(tmp_path / name, PLANE, "hand").layers[0], LABELS)
    for name in "corner.nrrd", "corner.png":
        sitk.WriteImage(whole[:22, :25], tmp_path / name)
        with pytest.raises(InputError, match=f"{name} is 22 x 25 pixels, but hand is 40 x 30"):
            read_label_map(tmp_path / name, PLANE, "hand")


def test_what_is_no_label_map_of_this_image_says_why():
    beside = affine.matrix(np.eye(3), np.array([0, 0, 30]))
    wrong_layer, wrong_colour = (segmentation(LABELS[None, None], np.eye(4)) for _ in range(2))
    wrong_layer.SetMetaData("Segment1_Layer", "1")
    wrong_colour.SetMetaData("Segment0_Color", "red")
    for source, cause in [
        (segmentation(LABELS[None, None, :25], beside), "segments outside hand"),
        (wrong_layer, "a layer or a label"),
        (wrong_colour, "damaged"),
        (np.dstack([LABELS, LABELS, LABELS // 2]), "not a label map"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_label_map(source, PLANE, "hand")


@pytest.mark.parametrize("code", range(1, 9))
def test_a_map_drawn_on_a_turned_photograph(tmp_path, code):
    (exif := Image.Exif())[0x0112] = code
    tifffile.imwrite(tmp_path / "a.tif", LABELS, extratags=[(274, "H", 1, code, False)])
    geometry = read_one(tmp_path / "a.tif").geometry
    Image.fromarray(LABELS).save(tmp_path / "stored.png", exif=exif)
    ImageOps.exif_transpose(Image.open(tmp_path / "stored.png")).save(tmp_path / "shown.png")
    sitk.WriteImage(
        sitk.VectorIndexSelectionCast(sitk.ReadImage(tmp_path / "a.tif", sitk.sitkVectorUInt8)), tmp_path / "itk.nrrd"
    )
    for source in LABELS, tmp_path / "stored.png", tmp_path / "itk.nrrd", *[tmp_path / "shown.png"] * (code > 4):
        np.testing.assert_array_equal(read_label_map(source, geometry, "hand").layers[0], LABELS)
