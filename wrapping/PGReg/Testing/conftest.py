"""A real MRML scene from slicer-core, and small registered sets of plane images and of volumes.

The package is not installed in this Python. It is found as the module finds it: through PGREG_PYTHON, or in .venv.
"""

import csv
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from PGRegLib import environment
from PGRegLib.logic import Logic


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


def make_study(python, folder, dimension, size):
    """Every image has its own origin and a slightly oblique direction, and every other one is stored flipped."""
    rng, study = np.random.default_rng(1), Study(folder / "images", folder / "result", {})
    study.images.mkdir()
    script = Path(__file__).with_name("phantoms.py")
    subprocess.run([python, script, folder / "hands.npz", str(size), str(dimension)], check=True)
    with np.load(folder / "hands.npz") as file:
        hands = list(zip(file["pixels"], file["joints"]))
    for k, (pixels, joints) in enumerate(hands):
        name, image, direction = f"hand{k}.mha", sitk.GetImageFromArray(pixels), np.eye(dimension)
        direction[:2, :2] = np.reshape(sitk.Euler2DTransform((0, 0), 0.04 * k).GetMatrix(), (2, 2))
        image.SetSpacing([0.8] * dimension)
        image.SetOrigin(rng.uniform(-100, 100, dimension))
        image.SetDirection(direction.ravel())
        lps = np.array([image.TransformContinuousIndexToPhysicalPoint(point) for point in joints[:, ::-1]])
        study.joints[name] = np.pad(lps, [(0, 0), (0, 3 - dimension)]) * (-1, -1, 1)
        sitk.WriteImage(sitk.Flip(image, [k % 2 == 1] + [False] * (dimension - 1)), study.images / name)
    job = Logic(slicer.vtkMRMLScene()).register(study.images, study.result)
    job.wait()
    assert not job.error
    return study


@pytest.fixture(scope="session", autouse=True)
def python(tmp_path_factory):
    """The package's Python. The choices of whoever runs the tests are neither read nor changed."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(environment, "_home", lambda: home)
        yield environment.find()


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A packaged extension on a machine with no Python at all. Returns the empty folder that is its PATH."""
    (path := tmp_path / "path").mkdir()
    monkeypatch.setattr(environment, "_home", lambda: tmp_path / "home")
    monkeypatch.setattr(environment, "own_source", lambda: None)
    monkeypatch.setattr(environment, "INSTALLERS", [])
    monkeypatch.setenv("PATH", str(path))
    monkeypatch.delenv("PGREG_PYTHON", raising=False)
    return path


@pytest.fixture
def sources():
    """Whether each landmark of an image is manual or transferred."""

    def read(result, image):
        with open(result / "landmarks.csv", encoding="utf-8-sig") as table:
            return {row["landmark"]: row["source"] for row in csv.DictReader(table) if row["image"] == image}

    return read


@pytest.fixture(scope="session")
def planes(python, tmp_path_factory):
    return make_study(python, tmp_path_factory.mktemp("planes"), 2, 200)


@pytest.fixture(scope="session")
def volumes(python, tmp_path_factory):
    return make_study(python, tmp_path_factory.mktemp("volumes"), 3, 64)


@pytest.fixture
def scene():
    return slicer.vtkMRMLScene()
