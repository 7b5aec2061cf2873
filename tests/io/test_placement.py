"""Where slices and frames lie in the patient."""

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import item, orientation_of, write_dicom, write_enhanced, write_series, write_slice
from pydicom import uid
from pydicom.data import get_testdata_file

from itk_pgreg import read_image
from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.io.images.objects import read_one
from itk_pgreg.io.raster import frame_of

pytestmark = pytest.mark.filterwarnings(r"ignore:::pydicom\..*")
VOLUME = np.random.default_rng(1).integers(0, 2000, (13, 14, 16)).astype(np.int16)
STEPS = np.arange(13)[:, None] * (0, 0, 2) + (5, -7, 11)


@pytest.mark.parametrize("spacing", [(0.5, 0.75), (1, 1)])
@pytest.mark.parametrize(
    ("plane", "tilt"),
    [
        ("axial", (20, 0, 0)),
        ("axial", (0, -8, 0)),
        ("coronal", (8, 3, -5)),
        ("coronal", (-30, 0, 0)),
        ("sagittal", (0, 0, 0)),
        ("sagittal", (5, -3, 8)),
        ("sagittal", (0, 1e-5, 1e-5)),
    ],
)
def test_a_tilted_slice_is_the_picture_of_its_twin_and_keeps_its_place(tmp_path, plane, tilt, spacing):
    orientation = orientation_of(plane, *tilt)
    plain = sitk.ReadImage(path := write_slice(tmp_path / "a.dcm", VOLUME[0], orientation, spacing))
    files = [path, tmp_path / "a.nrrd", tmp_path / "a.nii"]
    for file in files[1:]:
        sitk.WriteImage(plain, file)
    twin = read_one(write_slice(tmp_path / "twin.dcm", VOLUME[0], orientation_of(plane), spacing))
    across, down = np.reshape(orientation, (2, 3))
    expected = (3, -100, 40) + 9 * spacing[1] * across + 4 * spacing[0] * down + 2 * np.cross(across, down)
    placed = [*files, plain, pydicom.dcmread(path), nibabel.load(files[2])]
    for k, image in enumerate([*placed, plain[:, :, 0], read_image(path)]):
        raster = read_one(image)
        pictures = (Picture.from_pixels(each.pixels, each.geometry.axes).levels[0] for each in (raster, twin))
        np.testing.assert_allclose(*pictures, atol=1e-4)
        if k < len(placed):
            found = affine.apply(raster.geometry.to_patient, np.array([2, 4, 9]))[::-1]
            np.testing.assert_allclose(found, expected, atol=1e-4)
    if max(tilt) != 1e-5:  # whose 2D frame in ITK has no inverse to speak of
        for file in files:
            np.testing.assert_allclose(read_one(file).geometry.to_file, frame_of(plain[:, :, 0]), atol=1e-5)


def test_an_axial_slice_keeps_its_turn_however_it_is_tilted(tmp_path):
    for tilt in 0, 15:
        path = write_slice(tmp_path / "a", VOLUME[0], orientation_of("axial", tilt, 0, 180))
        np.testing.assert_allclose(read_one(path).geometry.axes, np.diag([-0.5, -0.75]), atol=1e-6)


def test_an_image_that_has_no_place_in_a_patient(tmp_path):
    film = write_dicom(tmp_path / "a", VOLUME[0], ImagerPixelSpacing=[0.2, 0.2])
    for image in film, VOLUME[:1], sitk.GetImageFromArray(VOLUME[0]), sitk.GetImageFromArray(VOLUME):
        assert read_one(image).geometry.to_patient is None


def test_a_tilted_gantry(tmp_path):
    path = write_enhanced(tmp_path / "a", VOLUME, STEPS, orientation=(1, 0, 0, 0, 0.8, -0.6))
    last = 5 + 15 * 0.75, -7 + 13 * 0.5 * 0.8, 11 + 24 - 13 * 0.5 * 0.6
    for image in read_image(path), read_image(pydicom.dcmread(path)):
        np.testing.assert_allclose(image.TransformIndexToPhysicalPoint((15, 13, 12)), last)
    np.testing.assert_allclose(read_one(path).geometry.to_file, frame_of(sitk.ReadImage(path)))


@pytest.mark.parametrize(
    ("modality", "kind"),
    [
        ("CT", uid.EnhancedCTImageStorage),
        ("MR", uid.EnhancedMRImageStorage),
        ("DX", uid.XRay3DCraniofacialImageStorage),
        ("XA", uid.XRay3DAngiographicImageStorage),
    ],
)
def test_frames_in_any_order_are_a_volume(tmp_path, modality, kind):
    order = np.r_[0:13:2, 1:13:2]
    each = [{"PixelValueTransformationSequence": {"RescaleSlope": 1, "RescaleIntercept": int(k)}} for k in order]
    stored = (VOLUME - np.arange(13, dtype=np.int16)[:, None, None])[order]
    raster = read_one(write_enhanced(tmp_path / "a", stored, STEPS[order], modality, kind, each=each))
    np.testing.assert_array_equal(raster.pixels[0], VOLUME)
    np.testing.assert_allclose(raster.geometry.to_physical, affine.matrix(np.diag([2, 0.5, 0.75]), STEPS[0, ::-1]))
    assert raster.geometry.calibration == "patient"


def test_frames_that_run_backwards_keep_the_grid_that_itk_reads(tmp_path):
    path = write_enhanced(tmp_path / "a", VOLUME, STEPS[::-1])
    np.testing.assert_array_equal(read_one(path).pixels[0], VOLUME)
    np.testing.assert_allclose(read_image(path).TransformIndexToPhysicalPoint((0, 0, 12)), STEPS[0])
    np.testing.assert_allclose(read_one(path).geometry.to_file, frame_of(sitk.ReadImage(path)))


def test_frames_that_make_no_volume(tmp_path):
    fan = [
        {"PlaneOrientationSequence": {"ImageOrientationPatient": orientation_of("axial", k, 0, 0)}} for k in range(13)
    ]
    zoom = [{"PixelMeasuresSequence": {"PixelSpacing": [1 + k, 1]}} for k in range(13)]
    for positions, each, cause in [
        (STEPS * 0, None, "frames of this DICOM file are unevenly spaced"),
        (STEPS[np.arange(13) % 7], None, "missing or repeated"),
        (STEPS, fan, "not parallel"),
        (STEPS, zoom, "pixels of different sizes"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_one(write_enhanced(tmp_path / "a", VOLUME, positions, each=each))


def test_frames_that_share_one_place_are_no_volume(tmp_path):
    dataset = pydicom.dcmread(write_enhanced(tmp_path / "a", VOLUME, STEPS))
    for frame in dataset.PerFrameFunctionalGroupsSequence:
        dataset.SharedFunctionalGroupsSequence[0].add(frame.pop("PlanePositionSequence"))
    dataset.save_as(tmp_path / "a")
    with pytest.raises(InputError, match="missing or repeated"):
        read_one(tmp_path / "a")


def test_groups_of_frames_that_were_cut_out_are_passed_by():
    geometry = read_one(get_testdata_file("liver_1frame.dcm", download=False)).geometry
    assert geometry.shape == (512, 512) and geometry.calibration == "patient"


def test_enhanced_files_of_one_frame_each_are_a_series(tmp_path):
    for k in range(13):
        write_enhanced(tmp_path / f"{k}", VOLUME[k : k + 1], STEPS[k : k + 1])
    raster = read_one(tmp_path)
    np.testing.assert_array_equal(raster.pixels[0], VOLUME)
    np.testing.assert_allclose(raster.geometry.spacing_mm, (2, 0.5, 0.75))


def test_a_series_is_not_split_by_the_last_digit_of_its_orientation(tmp_path):
    for k, file in enumerate(write_series(tmp_path, VOLUME, orientation=(0.999987, 0.005, 0, -0.005, 0.999987, 0))):
        dataset = pydicom.dcmread(file)
        dataset.ImageOrientationPatient[1] = 0.005001 if k % 2 else 0.004999
        dataset.save_as(file)
    np.testing.assert_array_equal(read_one(tmp_path).pixels[0], VOLUME)


def test_a_spect_volume(tmp_path):
    detector = item(ImagePositionPatient=[5, -7, 11], ImageOrientationPatient=orientation_of("axial"))
    tags = {"ImageType": ["ORIGINAL", "PRIMARY", "RECON TOMO", "EMISSION"], "DetectorInformationSequence": [detector]}
    tags |= {"Rows": 14, "NumberOfFrames": 13, "PixelSpacing": [4, 3], "SpacingBetweenSlices": 5}
    geometry = read_one(write_dicom(tmp_path / "a", VOLUME.reshape(-1, 16), "NM", **tags)).geometry
    np.testing.assert_allclose(geometry.to_physical, affine.matrix(np.diag([5, 4, 3]), STEPS[0, ::-1]))
    assert geometry.calibration == "patient"
