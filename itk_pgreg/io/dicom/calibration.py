"""The size of a DICOM image's pixels, from whichever of the standard's many places holds it."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from pydicom.dataset import Dataset
from pydicom.tag import Tag

from itk_pgreg.io.dicom.header import discreet, functional_groups, numbers

# In order of preference, each with the macro in which an enhanced image keeps it.
SPACING_TAGS = {
    "PixelSpacing": "PixelMeasuresSequence",
    "ObjectPixelSpacingInCenterOfBeam": "ProjectionPixelCalibrationSequence",
    "ImagerPixelSpacing": "FramePixelDataPropertiesSequence",
    "ImagePlanePixelSpacing": "",
    "NominalScannedPixelSpacing": "",
}
_SECTIONS = ("CT", "MR", "PT", "US")  # no projection magnifies these
_ROUNDING = 0.01  # 0.139 may be written as 0.14, and no true magnification is so slight
_PLANE_REGION, _CENTIMETRES = 1, 3  # PS3.3 C.8.5.5


@dataclass(frozen=True)
class Spacing:
    """`steps` ``(y, x)`` are in mm; without a calibration they give the shape of a pixel whose width is 1."""

    tag: str
    calibration: str
    steps: np.ndarray

    @property
    def mm(self) -> np.ndarray:
        return self.steps * (np.nan if self.calibration == "none" else 1)


def spacing_of(dataset: Dataset) -> Spacing:
    if (steps := _in_ultrasound_regions(dataset)) is not None:
        return Spacing("SequenceOfUltrasoundRegions", "patient", steps)
    stated = {tag: _positive(functional_groups(dataset, macro)[0], tag) for tag, macro in SPACING_TAGS.items()}
    values = {tag: value for tag, value in stated.items() if value is not None}
    if not values:
        ratio = _positive(dataset, "PixelAspectRatio")
        return Spacing("none", "none", np.ones(2) if ratio is None else ratio / ratio[1])
    (tag, steps), *others = values.items()
    patient = tag == "ObjectPixelSpacingInCenterOfBeam" or (
        tag == "PixelSpacing" and _is_corrected(dataset, steps, [value for _, value in others])
    )
    return Spacing(tag, "patient" if patient else "detector", steps)


def _positive(dataset: Dataset, tag: str) -> np.ndarray | None:
    values = numbers(dataset, tag, 2)
    return values if values is not None and values.min() > 0 else None


def _is_corrected(dataset: Dataset, steps: np.ndarray, others: list[np.ndarray]) -> bool:
    """Whether a PixelSpacing is at the patient. By PS3.3 10.7 it is if it differs from the detector's."""
    if dataset.get("PixelSpacingCalibrationType"):
        return True
    if others:
        return not np.allclose(steps, others[-1], rtol=_ROUNDING, atol=0)
    has_place = functional_groups(dataset, "PlanePositionSequence")[0] is not dataset
    return has_place or dataset.get("Modality") in _SECTIONS or is_tomogram(dataset)


def is_tomogram(dataset: Dataset) -> bool:
    """Whether its frames are the slices of a SPECT volume (PS3.3 C.8.4.9)."""
    return "RECON TOMO" in (dataset.get("ImageType") or ())


def _in_ultrasound_regions(dataset: Dataset) -> np.ndarray | None:
    """The spacing of the regions that show anatomy, and not a trace in time, if they all have one scale."""
    found = [
        10 * np.abs(np.r_[down, across])
        for region in dataset.get("SequenceOfUltrasoundRegions") or ()
        if region.get("RegionSpatialFormat") == _PLANE_REGION
        and region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == _CENTIMETRES
        and (down := numbers(region, "PhysicalDeltaY", 1))
        and (across := numbers(region, "PhysicalDeltaX", 1))
    ]
    return found[0] if found and np.allclose(found, found[0], rtol=1e-3, atol=0) else None


def spacing_in_metadata(image: sitk.Image) -> Spacing | None:
    """The spacing in the tags that SimpleITK kept, unless the caller has set a spacing since."""
    header, tags = Dataset(), [tag for tag in SPACING_TAGS if tag != "ObjectPixelSpacingInCenterOfBeam"]
    with discreet():
        for name in (*tags, "PixelSpacingCalibrationType", "Modality"):
            tag = Tag(name)
            if image.HasMetaDataKey(key := f"{tag.group:04x}|{tag.element:04x}"):
                setattr(header, name, image.GetMetaData(key).strip())
    read = [np.ones(2), *(value for name in tags if (value := numbers(header, name, 2)) is not None)]
    return spacing_of(header) if any(np.allclose(image.GetSpacing()[1::-1], value) for value in read) else None
