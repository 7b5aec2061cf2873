"""Synthetic DICOM files whose headers are full of identifiers, and a search for those identifiers in outputs."""

import gzip
import io
import zipfile
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate
from scipy.spatial.transform import Rotation

UID_ROOT = "2.25.7734190265"
PLANTED = {
    "PatientName": "Zwiebelmann^Quirinella",
    "PatientID": "MRN48151623",
    "PatientBirthDate": "19370506",
    "StudyDate": "20190817",
    "AccessionNumber": "ACC90210777",
    "InstitutionName": "Grimwold Infirmary",
    "ReferringPhysicianName": "Oxenfrith^Barnaby",
    "SeriesDescription": "Zwiebelmann left hand",
    "StudyInstanceUID": f"{UID_ROOT}.1",
}
IDENTIFIERS = (
    "Zwiebelmann",
    "Quirinella",
    "MRN48151623",
    "19370506",
    "20190817",
    "ACC90210777",
    "Grimwold",
    "Oxenfrith",
    UID_ROOT,
)
_CLASSES = {
    "CR": uid.ComputedRadiographyImageStorage,
    "DX": uid.DigitalXRayImageStorageForPresentation,
    "OT": uid.SecondaryCaptureImageStorage,
    "CT": uid.CTImageStorage,
    "MR": uid.MRImageStorage,
    "US": uid.UltrasoundImageStorage,
    "RTIMAGE": uid.RTImageStorage,
    "XA": uid.EnhancedXAImageStorage,
    "NM": uid.NuclearMedicineImageStorage,
    "SR": uid.XRayRadiationDoseSRStorage,
}


def dataset_of(pixels, modality="DX", syntax=uid.ExplicitVRLittleEndian, **tags):
    """A dataset of stored `pixels` ``(rows, columns[, 3])``, or of none. `tags` are DICOM keywords.

    `syntax` may be an uncompressed little-endian one, RLE, baseline JPEG or lossless JPEG 2000.
    """
    dataset = Dataset()
    dataset.preamble, dataset.file_meta = bytes(128), FileMetaDataset()
    dataset.file_meta.FileMetaInformationGroupLength = 0
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if syntax == uid.RLELossless else syntax
    dataset.SOPClassUID = dataset.file_meta.MediaStorageSOPClassUID = _CLASSES[modality]
    dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = uid.generate_uid(f"{UID_ROOT}.")
    dataset.update({**PLANTED, "Modality": modality, "SeriesInstanceUID": uid.generate_uid(f"{UID_ROOT}.")})
    if pixels is not None:
        dataset.Rows, dataset.Columns = pixels.shape[:2]
        dataset.BitsAllocated = dataset.BitsStored = 8 * pixels.itemsize
        dataset.HighBit = tags.get("BitsStored", dataset.BitsStored) - 1
        dataset.PixelRepresentation = int(pixels.dtype.kind == "i")
        grey = {"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2"}
        colour = {"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB", "PlanarConfiguration": 0}
        dataset.update(grey if pixels.ndim == 2 else colour)
        dataset.add_new("PixelData", "OW" if pixels.itemsize > 1 else "OB", pixels.tobytes())
    dataset.update(tags)
    if syntax == uid.RLELossless:
        dataset.compress(syntax, pixels)
    elif syntax.is_compressed:
        options = (
            {"format": "JPEG", "quality": 100}
            if syntax == uid.JPEGBaseline8Bit
            else {"format": "JPEG2000", "no_jp2": True}
        )
        Image.fromarray(pixels).save(stream := io.BytesIO(), **options)
        dataset.add_new("PixelData", "OB", encapsulate([stream.getvalue()]))
        dataset["PixelData"].is_undefined_length = True
    return dataset


def write_dicom(path, pixels, modality="DX", syntax=uid.ExplicitVRLittleEndian, **tags):
    """Write `dataset_of` these arguments, making the folder. ``write_dicom(path, None, "SR")`` is a dose report."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pydicom.dcmwrite(path, dataset_of(pixels, modality, syntax, **tags))
    return Path(path)


def write_series(folder, volume, spacing=(2.0, 0.5, 0.75), orientation=(1, 0, 0, 0, 1, 0), **tags):
    """A CT series of `volume` and `spacing` ``(z, y, x)``. Returns the files by slice; their names are shuffled."""
    normal = np.cross(orientation[:3], orientation[3:])
    tags = {"SeriesInstanceUID": uid.generate_uid(f"{UID_ROOT}."), "ImageOrientationPatient": list(orientation), **tags}
    return [
        write_dicom(
            Path(folder, f"IM{number:04d}"),
            volume[k],
            "CT",
            PixelSpacing=list(spacing[1:]),
            ImagePositionPatient=(np.array([5, -7, 11]) + k * spacing[0] * normal).round(4).tolist(),
            **tags,
        )
        for k, number in enumerate(np.random.default_rng(0).permutation(len(volume)))
    ]


def item(**tags):
    """An item of a sequence. A dictionary stands for a sequence of one item."""
    made = Dataset()
    made.update({tag: [item(**value)] if isinstance(value, dict) else value for tag, value in tags.items()})
    return made


def write_enhanced(
    path, volume, positions, modality="CT", kind=uid.EnhancedCTImageStorage, orientation=(1, 0, 0, 0, 1, 0), each=None
):
    """An enhanced image with a frame for each slice of `volume`, whose pixels are 0.5 mm high and 0.75 mm wide.

    `each` gives further macros for each frame.
    """
    shared = item(
        PixelMeasuresSequence={"PixelSpacing": [0.5, 0.75]},
        PlaneOrientationSequence={"ImageOrientationPatient": list(orientation)},
    )
    frames = [
        item(PlanePositionSequence={"ImagePositionPatient": list(map(float, position))}, **macros)
        for position, macros in zip(positions, each or [{}] * len(volume))
    ]
    for macro in each[0] if each else ():
        shared.pop(macro, None)
    tags = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": frames}
    tags |= {"Rows": volume.shape[1], "NumberOfFrames": len(volume), "SeriesInstanceUID": f"{UID_ROOT}.2"}
    dataset = dataset_of(volume.reshape(-1, volume.shape[2]), modality, **tags)
    dataset.SOPClassUID = dataset.file_meta.MediaStorageSOPClassUID = kind
    pydicom.dcmwrite(path, dataset)
    return path


def orientation_of(plane, *degrees):
    """The ImageOrientationPatient of a plane, after turns about the patient's x, y and z."""
    axes = {"axial": (1, 0, 0, 0, 1, 0), "coronal": (1, 0, 0, 0, 0, -1), "sagittal": (0, 1, 0, 0, 0, -1)}[plane]
    turn = Rotation.from_euler("xyz", degrees or (0, 0, 0), degrees=True)
    return turn.apply(np.reshape(axes, (2, 3)).astype(float)).round(7).ravel().tolist()


def write_slice(path, pixels, orientation, spacing=(0.5, 0.75)):
    """An MR slice whose first pixel lies at (3, -100, 40)."""
    place = {"ImagePositionPatient": [3, -100, 40], "ImageOrientationPatient": orientation}
    return write_dicom(path, pixels, "MR", PixelSpacing=list(spacing), **place)


def identifiers_in(folder):
    """``(file, identifier)`` for each planted identifier in the name or unpacked content of a file in `folder`."""
    found = []
    for path in (path for path in Path(folder).rglob("*") if path.is_file()):
        content = path.read_bytes()
        if path.suffix == ".gz":
            content += gzip.decompress(content)
        elif path.suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                content += b"".join(map(archive.read, archive.namelist()))
        name = path.relative_to(folder).as_posix()
        text = (name.encode() + content.replace(b"\0", b"")).lower()  # NumPy pads each letter with zeros
        found += [(name, identifier) for identifier in IDENTIFIERS if identifier.lower().encode() in text]
    return found
