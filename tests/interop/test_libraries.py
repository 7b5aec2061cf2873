"""Every library's images go in and come back, and the way that an object is stored does not matter."""

import subprocess
import sys

import itk
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from dicom_files import dataset_of, write_dicom
from PIL import Image

import itk_pgreg
from itk_pgreg.datasets.hands import phantom
from itk_pgreg.interop.itk_objects import to_itk_image

SPACING = 0.8


def placed(pixels, spacing=(SPACING, SPACING), origin=(0, 0), direction=(1, 0, 0, 1)):
    image = sitk.GetImageFromArray(pixels)
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    image.SetDirection(direction)
    return image


@pytest.fixture(scope="module")
def objects(hands):
    pixels = hands[5].pixels
    return {
        "SimpleITK": placed(pixels),
        "itk": to_itk_image(placed(pixels)),
        "nibabel": nibabel.Nifti1Image(pixels.T, np.diag([-SPACING, -SPACING, 1, 1])),
        "pydicom": dataset_of(pixels, PixelSpacing=[SPACING, SPACING]),
        "numpy": pixels,
    }


@pytest.fixture(scope="module")
def labelled(atlas, objects):
    return atlas.label(objects)


def test_every_library_gives_the_true_landmarks(labelled, hands):
    found = np.array([labelled.landmarks(name) for name in labelled.names])
    assert len(found) == 5
    assert np.linalg.norm(found[0] - hands[5].joints[:, ::-1], axis=1).mean() < 2
    assert np.abs(found - found[0]).max() < 0.05


def test_images_come_back_in_the_callers_library(labelled, objects):
    moved = {name: labelled.warp_image(image, name) for name, image in objects.items()}
    assert type(moved["itk"]) is type(objects["itk"])
    arrays = (
        itk.array_from_image(moved["itk"]),
        np.asarray(moved["nibabel"].dataobj).T,
        sitk.GetArrayFromImage(moved["pydicom"]),
        moved["numpy"],
    )
    for array in arrays:
        assert np.abs(array - sitk.GetArrayFromImage(moved["SimpleITK"]).astype(int)).mean() < 0.1
    assert np.allclose(np.diag(moved["nibabel"].affine)[:2], -np.array(moved["SimpleITK"].GetSpacing()))


@pytest.mark.parametrize(("name", "kind"), [("SimpleITK", sitk.Transform), ("itk", itk.Transform[itk.D, 2, 2])])
def test_transforms_come_back_in_the_callers_library_and_fit_its_image(labelled, name, kind):
    forward, inverse = labelled.atlas_to_image(name), labelled.image_to_atlas(name)
    assert isinstance(forward, kind) and isinstance(inverse, kind)
    in_image = labelled.landmarks(name)
    for here, there in zip(labelled.warp_points(in_image, name) * labelled.model.pixel_size, in_image * SPACING):
        assert np.allclose(tuple(forward.TransformPoint(here.tolist())), there, atol=0.01)
        assert np.allclose(tuple(inverse.TransformPoint(there.tolist())), here, atol=0.1)


def stored_as(image, spacing, turn):
    """The same physical object on a grid with this spacing, turned about its middle."""
    direction = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    size = np.rint(200 * SPACING * (abs(np.cos(turn)) + abs(np.sin(turn))) / np.array(spacing))
    origin = 99.5 * SPACING - direction @ ((size - 1) / 2 * spacing)
    grid = placed(np.zeros(size[::-1].astype(int)), spacing, origin, direction.ravel())
    return sitk.Resample(sitk.Cast(image, sitk.sitkFloat32), grid, useNearestNeighborExtrapolator=True)


STORAGE = {
    "flipped": lambda image: sitk.Flip(image, (True, False)),
    "transposed": lambda image: sitk.PermuteAxes(image, (1, 0)),
    "anisotropic": lambda image: stored_as(image, (0.4, 0.7), 0),
    "oblique": lambda image: stored_as(image, (0.5, 0.6), 0.5),
}


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("convert", [sitk.Image, to_itk_image])
def test_the_same_object_however_stored_has_the_same_landmarks(atlas, labelled, objects, storage, convert):
    image, shift = STORAGE[storage](objects["SimpleITK"]), np.array([-512.0, 77])
    image.SetOrigin(image.GetOrigin() + shift)
    found = [image.TransformContinuousIndexToPhysicalPoint(p) for p in atlas.label([convert(image)]).landmarks(0)]
    misses = np.linalg.norm(found - shift - labelled.landmarks("SimpleITK") * SPACING, axis=1) / SPACING
    assert misses.mean() < 0.4 and misses.max() < (4 if storage == "oblique" else 1)  # resampling twice blurs a joint


def test_a_radiograph_gives_one_answer_as_dicom_and_as_png(atlas, hands, tmp_path):
    pixels = hands[6].pixels.astype(np.uint16) * 16
    Image.fromarray(pixels).save(tmp_path / "hand.png")
    tags = {"BitsStored": 12, "PhotometricInterpretation": "MONOCHROME1", "ImagerPixelSpacing": [0.2, 0.2]}
    write_dicom(tmp_path / "IM0001", 4095 - pixels, "CR", **tags)
    result = atlas.label(tmp_path)
    assert [(row.status, row.inverted) for row in result.rows] == [("ok", False)] * 2
    assert np.abs(result.landmarks("IM0001") - result.landmarks("hand.png")).max() < 0.05


def test_the_start_is_an_itk_spline_that_is_rebuilt_on_loading(atlas):
    spline, dense = atlas.initial_transform("oblique.nrrd"), atlas.atlas_to_image("oblique.nrrd")
    assert isinstance(spline, itk.ThinPlateR2LogRSplineKernelTransform[itk.D, 2])
    points = (atlas.warp_points(atlas.landmarks("plain.png"), "plain.png") * atlas.model.pixel_size).tolist()
    misses = [np.subtract(tuple(spline.TransformPoint(point)), dense.TransformPoint(point)) for point in points]
    assert np.linalg.norm(misses, axis=1).mean() < 2 * SPACING


def test_a_run_on_files_never_imports_itk(atlas, files, tmp_path):
    script = "import sys; from itk_pgreg.cli.main import main; sys.exit(main(sys.argv[1:]) or 'itk' in sys.modules)"
    run = subprocess.run([sys.executable, "-c", script, "label", atlas.folder, files / "IM0001", "-o", tmp_path])
    assert run.returncode == 0
    assert itk_pgreg.load(tmp_path).names == ["IM0001"]


def test_volumes_of_itk_and_nibabel():
    rng = np.random.default_rng(1)
    volumes = [phantom(rng, 48, 3, spread=0.4).pixels for _ in range(3)]
    images = [to_itk_image(placed(pixels, (0.8,) * 3, (5, -9, 30), np.eye(3).ravel())) for pixels in volumes]
    result = itk_pgreg.register(images, start="affine")
    mean, transform = result.mean_image(), result.atlas_to_image(1)
    theirs = itk.resample_image_filter(images[1], transform=transform, use_reference_image=True, reference_image=mean)
    assert np.abs(np.asarray(theirs, int) - np.asarray(result.warp_image(images[1], 1))).max() <= 1

    spline, point = result.fit(1).matches.spline, np.array(result.model.frame) / 2
    expected = 0.8 * spline(point[None])[0, ::-1] + (5, -9, 30)
    found = result.initial_transform(1).TransformPoint((point[::-1] * result.model.pixel_size).tolist())
    assert np.allclose(tuple(found), expected, atol=1e-3)

    in_ras = nibabel.affines.from_matvec(np.diag([-0.8, -0.8, 0.8]), [-5, 9, 30])
    flipped = nibabel.as_closest_canonical(nibabel.Nifti1Image(volumes[1].T, in_ras))
    both = result.label([images[1], flipped])
    places = [both.atlas_to_image(k, "SimpleITK").TransformPoint(point[::-1] * result.model.pixel_size) for k in (0, 1)]
    assert np.allclose(*places, atol=0.1)
