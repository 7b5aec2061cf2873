"""Other programs, given a transform file and the original image, make what ``pgreg warp`` makes."""

import os
import subprocess
import sys
from importlib.util import find_spec

import itk
import numpy as np
import pytest
import SimpleITK as sitk

from itk_pgreg.cli.main import main

NAMES = ("plain.png", "dpi.tif", "IM0001", "oblique.nrrd", "oblong.nii.gz")
ANTS_PYTHON = os.environ.get("PGREG_ANTS_PYTHON") or (find_spec("ants") and sys.executable)
ANTS_SCRIPT = """
import sys, ants, numpy
for moving, fixed, transform, output in zip(*[iter(sys.argv[1:])] * 4):
    images = [ants.image_read(name) for name in (fixed, moving)]
    plane = [ants.slice_image(image, 2, 0) if image.dimension == 3 else image for image in images]
    numpy.save(output, ants.apply_transforms(*plane, [transform]).numpy().T)
"""


@pytest.fixture(scope="module")
def jobs(atlas, files, tmp_path_factory):
    """For each file and direction: the moving image, the fixed one, the transform, and our own pixels."""
    found, mean = {}, atlas.folder / "atlas.nrrd"
    for name in NAMES:
        for direction, moving, fixed, options in (
            ("atlas_to_image", files / name, mean, []),
            ("image_to_atlas", mean, files / name, ["--from", "atlas", "--to", name]),
        ):
            output = tmp_path_factory.mktemp("warped") / "ours.nrrd"
            assert main(["warp", str(atlas.folder), str(moving), "-o", str(output), *options]) == 0
            transform = atlas.folder / "transforms" / f"{atlas.row(name).id}.{direction}.h5"
            found[name, direction] = str(moving), str(fixed), str(transform), sitk.ReadImage(output)
    return found


def assert_same(theirs, ours):
    """Whole-number pixels are cut down to the next grey level, where the others keep fractions."""
    ours = sitk.GetArrayFromImage(ours)
    assert ours.std() > 0.05 * ours.max()
    assert np.abs(theirs - ours).max() <= (1.001 if ours.dtype.kind == "u" else 1e-4)


each_job = pytest.mark.parametrize(
    "job", [(n, d) for n in NAMES for d in ("atlas_to_image", "image_to_atlas")], ids=str
)


@each_job
def test_plain_simpleitk(jobs, job):
    *names, transform, ours = jobs[job]
    images = (sitk.ReadImage(name, sitk.sitkFloat32) for name in names)
    moving, fixed = (image[:, :, 0] if image.GetDimension() == 3 else image for image in images)
    theirs = sitk.Resample(moving, fixed, sitk.ReadTransform(transform))
    assert_same(sitk.GetArrayFromImage(theirs), ours)
    for side in (sitk.Image.GetSpacing, sitk.Image.GetOrigin, sitk.Image.GetDirection):
        assert np.allclose(side(theirs), side(ours))


@each_job
def test_plain_itk(jobs, job):
    *names, transform, ours = jobs[job]
    readers = [itk.ImageFileReader[itk.Image[itk.F, 2]].New(FileName=name) for name in names]
    theirs = itk.resample_image_filter(
        readers[0].GetOutput(),
        transform=itk.transformread(transform)[0],
        use_reference_image=True,
        reference_image=readers[1].GetOutput(),
    )
    assert_same(itk.array_from_image(theirs), ours)


@pytest.mark.skipif(not ANTS_PYTHON, reason="needs antspyx, here or in the Python that PGREG_ANTS_PYTHON names")
def test_ants(jobs, tmp_path):
    arguments = [name for k, job in enumerate(jobs.values()) for name in (*job[:3], tmp_path / f"{k}.npy")]
    subprocess.run([ANTS_PYTHON, "-c", ANTS_SCRIPT, *arguments], check=True)
    for k, job in enumerate(jobs.values()):
        assert_same(np.load(tmp_path / f"{k}.npy"), job[3])
