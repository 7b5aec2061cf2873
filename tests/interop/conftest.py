"""One small registered set for all of these tests: each image is a file that is stored in another way."""

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_files import write_dicom
from PIL import Image

import itk_pgreg
from itk_pgreg.datasets.hands import phantom


@pytest.fixture(scope="package")
def hands():
    rng = np.random.default_rng(1)
    return [phantom(rng, 200, spread=0.4) for _ in range(7)]


@pytest.fixture(scope="package")
def files(hands, tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    Image.fromarray(hands[0].pixels).save(folder / "plain.png")
    Image.fromarray(hands[1].pixels).save(folder / "dpi.tif", dpi=(72, 72))
    # ITK reads the detector's spacing, and the true one differs.
    write_dicom(folder / "IM0001", hands[2].pixels, ImagerPixelSpacing=[0.9, 0.9], PixelSpacing=[0.8, 0.8])
    oblique = sitk.GetImageFromArray(hands[3].pixels[::-1])
    oblique.SetSpacing((0.8, 0.8))
    oblique.SetOrigin((-40, 310))
    oblique.SetDirection((np.cos(0.2), np.sin(0.2), np.sin(0.2), -np.cos(0.2)))
    sitk.WriteImage(oblique, folder / "oblique.nrrd")
    oblong = sitk.GetImageFromArray(np.repeat(hands[4].pixels, 2, 1))
    oblong.SetSpacing((0.4, 0.8))
    sitk.WriteImage(oblong, folder / "oblong.nii.gz")
    return folder


@pytest.fixture(scope="package")
def atlas(hands, files, tmp_path_factory):
    """Marked on the first hand, and loaded again from its folder."""
    folder = tmp_path_factory.mktemp("result")
    itk_pgreg.register(files, output=folder, landmarks={"plain.png": hands[0].joints[:, ::-1]})
    return itk_pgreg.load(folder)
