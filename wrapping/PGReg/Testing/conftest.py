"""A real MRML scene from slicer-core, and small registered sets of plane images and of volumes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from PGRegLib.logic import Logic

from itk_pgreg.datasets.hands import phantom


@dataclass
class Study:
    """`joints` are each image's true ones, in RAS."""

    images: Path
    result: Path
    joints: dict[str, np.ndarray]

    def load(self, scene, name):
        """A volume as Slicer itself reads it."""
        volume = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
        storage = scene.AddNewNodeByClass("vtkMRMLVolumeArchetypeStorageNode")
        storage.SetFileName(str(self.images / name))
        storage.SetSingleFile(True)
        assert storage.ReadData(volume)
        return volume


def make_study(folder, dimension, size):
    """Every image has its own origin and a slightly oblique direction, and every other one is stored flipped."""
    rng, study = np.random.default_rng(1), Study(folder / "images", folder / "result", {})
    study.images.mkdir()
    for k in range(5):
        hand, name = phantom(rng, size, dimension, spread=0.4), f"hand{k}.mha"
        image, direction = sitk.GetImageFromArray(hand.pixels), np.eye(dimension)
        direction[:2, :2] = np.reshape(sitk.Euler2DTransform((0, 0), 0.04 * k).GetMatrix(), (2, 2))
        image.SetSpacing([0.8] * dimension)
        image.SetOrigin(rng.uniform(-100, 100, dimension))
        image.SetDirection(direction.ravel())
        lps = np.array([image.TransformContinuousIndexToPhysicalPoint(point) for point in hand.joints[:, ::-1]])
        study.joints[name] = np.pad(lps, [(0, 0), (0, 3 - dimension)]) * (-1, -1, 1)
        sitk.WriteImage(sitk.Flip(image, [k % 2 == 1] + [False] * (dimension - 1)), study.images / name)
    job = Logic(slicer.vtkMRMLScene()).register(study.images, study.result)
    job.wait()
    assert not job.error
    return study


@pytest.fixture(scope="session")
def planes(tmp_path_factory):
    return make_study(tmp_path_factory.mktemp("planes"), 2, 200)


@pytest.fixture(scope="session")
def volumes(tmp_path_factory):
    return make_study(tmp_path_factory.mktemp("volumes"), 3, 64)


@pytest.fixture
def scene():
    return slicer.vtkMRMLScene()
