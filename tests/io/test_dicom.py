import traceback

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import IDENTIFIERS, dataset_of, item, write_dicom, write_enhanced, write_series
from pydicom import uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate, generate_frames

from itk_pgreg.api.convert import convert
from itk_pgreg.api.read_image import read_image
from itk_pgreg.errors import InputError, NotAnImage
from itk_pgreg.interop.images import raster_of
from itk_pgreg.io.dicom.codes import Header
from itk_pgreg.io.images.reading import read_raster
from itk_pgreg.io.raster import frame_of
from itk_pgreg.io.scan import find_inputs
from itk_pgreg.study.sources import read_one

pytestmark = pytest.mark.filterwarnings(r"ignore:::pydicom\..*")
PIXELS = np.random.default_rng(0).integers(1, 4096, (40, 48)).astype(np.uint16)
VOLUME = np.random.default_rng(1).integers(0, 2000, (13, 14, 16)).astype(np.int16)
LOSSLESS = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEG2000Lossless,
]


@pytest.mark.parametrize("syntax", LOSSLESS)
def test_monochrome1_is_turned_over_in_every_syntax(tmp_path, capfd, syntax):
    path = write_dicom(
        tmp_path / "IM1", 4095 - PIXELS, "CR", syntax, BitsStored=12, PhotometricInterpretation="MONOCHROME1"
    )
    np.testing.assert_array_equal(read_raster([path]).pixels[0], PIXELS)
    np.testing.assert_array_equal(raster_of(pydicom.dcmread(path)).pixels[0], PIXELS)
    assert capfd.readouterr().err == ""


def test_lossless_jpeg(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(PIXELS), tmp_path / "a.dcm", useCompression=True, compressor="JPEG")
    assert pydicom.dcmread(tmp_path / "a.dcm").file_meta.TransferSyntaxUID == uid.JPEGLosslessSV1
    np.testing.assert_array_equal(read_raster([tmp_path / "a.dcm"]).pixels[0], PIXELS)


@pytest.mark.parametrize(
    "kind", [uid.SecondaryCaptureImageStorage, uid.ComputedRadiographyImageStorage, uid.CTImageStorage]
)
def test_12_bit_lossy_jpeg_is_read_in_silence(tmp_path, capfd, kind):
    dataset = pydicom.dcmread(get_testdata_file("JPGExtended.dcm", download=False))
    dataset.SOPClassUID = dataset.file_meta.MediaStorageSOPClassUID = kind
    dataset.update({"ImagerPixelSpacing": [0.2, 0.3], "ImagePositionPatient": [4, 5, 6]})
    dataset.save_as(tmp_path / "a.dcm")
    raster = read_one(tmp_path / "a.dcm")
    assert capfd.readouterr().err == ""
    plain = sitk.ReadImage(tmp_path / "a.dcm")
    np.testing.assert_array_equal(raster.pixels, sitk.GetArrayFromImage(plain))
    np.testing.assert_allclose(raster.geometry.to_file, frame_of(plain[:, :, 0]))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit, uid.JPEG2000Lossless])
def test_pixels_of_another_size_than_the_header_gives_are_refused(tmp_path, syntax):
    with pytest.raises(InputError, match="not of the size"):
        read_raster([write_dicom(tmp_path / "a", PIXELS.astype(np.uint8), syntax=syntax, Rows=20)])


def test_each_frame_has_its_own_rescaling(tmp_path):
    each = [{"PixelValueTransformationSequence": {"RescaleSlope": k, "RescaleIntercept": 0}} for k in range(1, 14)]
    raster = read_one(write_enhanced(tmp_path / "a", VOLUME, [(0, 0, 2 * k) for k in range(13)], each=each))
    np.testing.assert_array_equal(raster.pixels[0], VOLUME * np.arange(1, 14)[:, None, None])


def test_a_stream_in_many_fragments(tmp_path):
    dataset = dataset_of(PIXELS, "CR", uid.JPEG2000Lossless)
    dataset.PixelData = encapsulate(list(generate_frames(dataset.PixelData)), fragments_per_frame=200)
    np.testing.assert_array_equal(raster_of(dataset).pixels[0], PIXELS)
    dataset.Rows = 20
    with pytest.raises(InputError, match="not of the size"):
        raster_of(dataset)


def test_floating_point_pixels():
    dataset = dataset_of(PIXELS, "MR", BitsAllocated=32, FloatPixelData=(PIXELS / np.float32(7)).tobytes())
    del dataset.PixelData, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation
    np.testing.assert_array_equal(raster_of(dataset).pixels[0], PIXELS / np.float32(7))


SIGNED = PIXELS.astype(np.int16) - 2048
PADDED = np.where(np.arange(48) < 5, 0, PIXELS).astype(np.uint16)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless])
@pytest.mark.parametrize(
    ("stored", "tags", "expected"),
    [
        (SIGNED, {"BitsStored": 12}, SIGNED),
        (SIGNED, {"BitsStored": 12, "PhotometricInterpretation": "MONOCHROME1"}, -1 - SIGNED),
        (PIXELS, {"RescaleSlope": 0.5, "RescaleIntercept": -1000}, PIXELS / 2 - 1000),
        (
            PADDED,
            {"BitsStored": 12, "PhotometricInterpretation": "MONOCHROME1", "PixelPaddingValue": 0},
            4095 - np.where(PADDED, PADDED, PADDED.max()),
        ),
    ],
)
def test_values(tmp_path, syntax, stored, tags, expected):
    np.testing.assert_array_equal(
        read_raster([write_dicom(tmp_path / "a", stored, "DX", syntax, **tags)]).pixels[0], expected
    )


def test_16_bit_colour_in_rle():
    stored = np.dstack([PIXELS, PIXELS + 1, PIXELS * 9])
    np.testing.assert_array_equal(np.dstack(raster_of(dataset_of(stored, "OT", uid.RLELossless)).pixels), stored)


def test_spare_bits_are_not_part_of_the_image():
    np.testing.assert_array_equal(raster_of(dataset_of(PIXELS | 0x8000, BitsStored=12)).pixels[0], PIXELS)


@pytest.mark.parametrize(
    ("photometric", "syntax"),
    [
        ("RGB", uid.ExplicitVRLittleEndian),
        ("YBR_FULL", uid.ExplicitVRLittleEndian),
        ("YBR_FULL_422", uid.JPEGBaseline8Bit),
    ],
)
def test_colour_comes_as_rgb(tmp_path, capfd, photometric, syntax):
    stored = np.full((16, 16, 3), (105, 90, 196) if photometric == "YBR_FULL" else (200, 70, 38), np.uint8)
    path = write_dicom(tmp_path / "a", stored, "OT", syntax, PhotometricInterpretation=photometric)
    np.testing.assert_allclose(read_raster([path]).pixels[:, 8, 8], (200, 70, 38), atol=2)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("modality", "tags", "calibration", "spacing"),
    [
        ("DX", {"ImagerPixelSpacing": [0.127, 0.1]}, "detector", (0.127, 0.1)),
        ("DX", {"ImagerPixelSpacing": [0.2, 0.2], "PixelSpacing": [0.18, 0.17]}, "patient", (0.18, 0.17)),
        ("CR", {"ImagerPixelSpacing": [0.2, 0.2], "PixelSpacing": [0.2, 0.2]}, "detector", (0.2, 0.2)),
        ("CR", {"ImagerPixelSpacing": [0.2, 0.2], "PixelSpacing": [0, 0]}, "detector", (0.2, 0.2)),
        ("CR", {"PixelSpacing": [0.3, 0.3], "PixelSpacingCalibrationType": "FIDUCIAL"}, "patient", (0.3, 0.3)),
        ("DX", {"ImagerPixelSpacing": [0.143] * 2, "PixelSpacing": [0.14299] * 2}, "detector", (0.14299, 0.14299)),
        ("DX", {"ImagerPixelSpacing": [0.139] * 2, "PixelSpacing": [0.14] * 2}, "detector", (0.14, 0.14)),
        ("DX", {"ImagerPixelSpacing": [0.143] * 2, "PixelSpacing": [0.14] * 2}, "patient", (0.14, 0.14)),
        ("RTIMAGE", {"ImagePlanePixelSpacing": [0.4, 0.3]}, "detector", (0.4, 0.3)),
        ("OT", {"NominalScannedPixelSpacing": [0.4, 0.4]}, "detector", (0.4, 0.4)),
        ("CR", {}, "none", (np.nan, np.nan)),
    ],
)
def test_the_calibration_is_true_and_the_file_frame_is_itks(tmp_path, capfd, modality, tags, calibration, spacing):
    path = write_dicom(tmp_path / "a", PIXELS, modality, **tags)
    for image in (path, pydicom.dcmread(path), sitk.ReadImage(path), read_image(path)):
        geometry = read_one(image).geometry
        assert geometry.calibration == calibration
        np.testing.assert_allclose(geometry.spacing_mm, spacing)
    np.testing.assert_allclose(read_raster([path]).geometry.to_file, frame_of(sitk.ReadImage(path)[:, :, 0]))
    np.testing.assert_allclose(read_image(path).GetSpacing()[::-1], np.nan_to_num(spacing, nan=1))
    assert len(read_image(path).GetMetaDataKeys()) == 1
    assert capfd.readouterr().err == ""


def region(down, across, format=1, unit=3):
    units = {"PhysicalUnitsXDirection": unit, "PhysicalUnitsYDirection": 3}
    return item(RegionSpatialFormat=format, PhysicalDeltaX=across, PhysicalDeltaY=down, **units)


IMAGER = {"FramePixelDataPropertiesSequence": {"ImagerPixelSpacing": [0.3, 0.2]}}
AT_OBJECT = {"ProjectionPixelCalibrationSequence": {"ObjectPixelSpacingInCenterOfBeam": [0.25, 0.125]}}


@pytest.mark.parametrize(
    ("modality", "tags", "calibration", "steps"),
    [
        ("US", {"SequenceOfUltrasoundRegions": [region(0.02, 0.01)]}, "patient", (0.2, 0.1)),
        ("US", {"SequenceOfUltrasoundRegions": [region(0.5, 0.004, 2, 4), region(-0.02, 0.02)]}, "patient", (0.2, 0.2)),
        ("US", {"SequenceOfUltrasoundRegions": [region(0.02, 0.02), region(0.01, 0.01)]}, "none", (1, 1)),
        ("XA", {"SharedFunctionalGroupsSequence": [item(**IMAGER)]}, "detector", (0.3, 0.2)),
        ("XA", {"PerFrameFunctionalGroupsSequence": [item(**IMAGER, **AT_OBJECT)]}, "patient", (0.25, 0.125)),
        ("OT", {"PixelAspectRatio": [2, 1]}, "none", (2, 1)),
        ("OT", {"PixelAspectRatio": [3, 4]}, "none", (0.75, 1)),
        ("OT", {"PixelAspectRatio": [0, 0]}, "none", (1, 1)),
        ("OT", {"PixelAspectRatio": [2, 1], "PixelSpacing": [0.3, 0.3]}, "detector", (0.3, 0.3)),
    ],
)
def test_spacings_and_pixel_shapes_that_itk_does_not_see(tmp_path, modality, tags, calibration, steps):
    path = write_dicom(tmp_path / "a", PIXELS, modality, **tags)
    converted = [tmp_path / kind / convert(path, tmp_path / kind, format=kind)[0].output for kind in ("nrrd", "nifti")]
    for image in (path, pydicom.dcmread(path), read_image(path), *converted):
        geometry = read_one(image).geometry
        assert geometry.calibration == calibration
        np.testing.assert_allclose(geometry.axes, np.diag(steps), atol=1e-6)
        np.testing.assert_allclose(geometry.scaled(steps[1]).spacing_mm, steps, atol=1e-6)
    np.testing.assert_allclose(read_one(path).geometry.to_file, frame_of(sitk.ReadImage(path)[:, :, 0]))


@pytest.mark.parametrize("syntax", LOSSLESS[:2])
def test_a_file_without_preamble_or_file_meta(tmp_path, syntax):
    content = write_dicom(tmp_path / "a", PIXELS, "CR", syntax).read_bytes()
    (tmp_path / "a").write_bytes(content[144 + int.from_bytes(content[140:144], "little") :])
    np.testing.assert_array_equal(read_raster([tmp_path / "a"]).pixels[0], PIXELS)


def test_what_is_not_one_image_says_why(tmp_path):
    with pytest.raises(NotAnImage, match="Dose SR"):
        read_raster([write_dicom(tmp_path / "a", None, "SR")])
    with pytest.raises(NotAnImage, match="dose sheet"):
        read_raster([write_dicom(tmp_path / "a", PIXELS, "OT", SeriesDescription="Dose Report")])
    with pytest.raises(NotAnImage, match="DICOMDIR"):
        read_raster([write_dicom(tmp_path / "a", None, "SR", DirectoryRecordSequence=[])])
    with pytest.raises(InputError, match="2 frames"):
        read_raster([write_dicom(tmp_path / "a", PIXELS, Rows=20, NumberOfFrames=2)])
    with pytest.raises(InputError, match="too large: 65000 x 65000"):
        read_raster([write_dicom(tmp_path / "a", PIXELS, Rows=65000, Columns=65000)])


@pytest.mark.parametrize("syntax", LOSSLESS)
def test_a_file_cut_anywhere_is_refused_without_quoting_its_header(tmp_path, capfd, syntax):
    content = write_dicom(tmp_path / "a.dcm", PIXELS, "DX", syntax).read_bytes()
    for length in [*range(0, 1000, 23), len(content) // 2, len(content) - 20]:
        (tmp_path / "a.dcm").write_bytes(content[:length])
        with pytest.raises(InputError) as raised:
            read_raster([tmp_path / "a.dcm"])
        assert not any(word in "".join(traceback.format_exception(raised.value)) for word in IDENTIFIERS)
    assert capfd.readouterr().err == ""


def test_a_name_typed_into_a_coded_field_is_dropped():
    header = Header.of(dataset_of(PIXELS, BodyPartExamined="HAND ZWIEBELMANN", ViewPosition="PA", Laterality="L"))
    assert header == Header("DX", "", "PA", "L", "MONOCHROME2")


@pytest.mark.parametrize("pseudonym", ["HAND-000", "hands^lateral", "LEFT_LATERAL_HAND_7"])
def test_a_pseudonym_does_not_blank_a_body_part_or_a_view(tmp_path, pseudonym):
    tags = {"PatientName": pseudonym, "PatientID": pseudonym, "BodyPartExamined": "HAND", "ViewPosition": "LATERAL"}
    [row] = convert(write_dicom(tmp_path / "a", PIXELS, **tags), tmp_path / "out", body_part="HAND", view="LATERAL")
    assert (row.status, row.body_part, row.view) == ("converted", "HAND", "LATERAL")


def test_a_series_is_one_volume_as_itk_reads_it(tmp_path):
    files = write_series(
        tmp_path / "ct", VOLUME, orientation=(0.6, 0.8, 0, 0, 0, -1), RescaleSlope=1, RescaleIntercept=-1024
    )
    write_dicom(tmp_path / "ct" / "report", None, "SR")
    assert [(entry.name, len(entry.files)) for entry in find_inputs([tmp_path])] == [
        ("ct/IM0000", 13),
        ("ct/report", 1),
    ]
    raster = read_one(tmp_path / "ct")
    np.testing.assert_array_equal(raster.pixels[0], VOLUME - 1024)
    np.testing.assert_allclose(
        raster.geometry.to_file, frame_of(sitk.ReadImage([str(file) for file in files])), atol=1e-4
    )
    assert raster.geometry.calibration == "patient"
    files[5].unlink()
    with pytest.raises(InputError, match="some are missing"):
        read_one(tmp_path / "ct")


def test_a_volume_in_one_file(tmp_path):
    image = sitk.GetImageFromArray(VOLUME)
    image.SetSpacing((0.5, 0.75, 2))
    image.SetMetaData("0008|0060", "CT")
    sitk.WriteImage(image, tmp_path / "a.dcm")
    raster = read_one(tmp_path / "a.dcm")
    np.testing.assert_array_equal(raster.pixels[0], VOLUME)
    np.testing.assert_allclose(raster.geometry.spacing_mm, (2, 0.75, 0.5))
