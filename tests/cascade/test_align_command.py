"""``pgreg align`` and the frames of its transforms."""

import csv
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import itk_pgreg
from itk_pgreg.cli.main import main


def scene(dimension=2):
    shape = (96, 110) if dimension == 2 else (30, 34, 38)
    image = sitk.GetImageFromArray(ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 2.5))
    image.SetSpacing((0.5, 0.7, 0.6)[:dimension])
    image.SetOrigin((10, -20, 5)[:dimension])
    return image


def centre_of(image):
    return np.array(image.TransformContinuousIndexToPhysicalPoint([n / 2 for n in image.GetSize()]))


def miss(transform, truth, image):
    points = centre_of(image) + np.random.default_rng(0).uniform(-5, 5, (30, image.GetDimension()))
    return max(np.linalg.norm(np.subtract(transform.TransformPoint(p), truth.TransformPoint(p))) for p in points)


@pytest.fixture
def files(tmp_path):
    """A template, and a target that is stored mirrored, with the true map from the target to the template."""
    template = scene()
    truth = sitk.Euler2DTransform(centre_of(template), 0.06, (1.5, -1))
    target = sitk.Resample(template, truth, useNearestNeighborExtrapolator=True)[::-1, 6:]
    for name, image in ("template.nrrd", template), ("target.nrrd", target):
        sitk.WriteImage(image, tmp_path / name)
    return tmp_path / "template.nrrd", tmp_path / "target.nrrd", truth


def test_the_result_folder_works_in_plain_itk(files, tmp_path):
    template, target, truth = files
    out = tmp_path / "out"
    code = "import sys; from itk_pgreg.cli.main import main; sys.exit(main() or 'itk' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, "align", template, target, "-o", out], check=True)
    template, target = sitk.ReadImage(template), sitk.ReadImage(target)
    forward, backward = (sitk.ReadTransform(out / name) for name in ("target_to_template.h5", "template_to_target.h5"))
    assert miss(forward, truth, target) < 0.3
    assert miss(sitk.CompositeTransform([backward, forward]), sitk.Euler2DTransform(), target) < 0.03
    aligned = sitk.GetArrayFromImage(sitk.ReadImage(out / "aligned.nrrd"))
    assert aligned == pytest.approx(sitk.GetArrayFromImage(sitk.Resample(template, target, forward)))

    with open(out / "errors.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert float(rows[-1]["error"]) < 0.05 * float(rows[0]["error"])
    bands = range(int(rows[-1]["band"]) + 1)
    fields = [sitk.ReadImage(out / "bands" / f"{k}.field.nrrd", sitk.sitkVectorFloat64) for k in bands]
    assert miss(sitk.CompositeTransform([sitk.DisplacementFieldTransform(f) for f in fields]), forward, target) < 0.02
    assert all((out / "bands" / f"{k}.image.nrrd").exists() for k in bands)
    assert (out / "figure.png").read_bytes().startswith(b"\x89PNG")


def test_a_volume_is_aligned_and_drawn(tmp_path):
    template = scene(3)
    truth = sitk.TranslationTransform(3, (0.8, -1, 0.5))
    sitk.WriteImage(template, tmp_path / "a.nii.gz")
    sitk.WriteImage(sitk.Resample(template, truth, useNearestNeighborExtrapolator=True), tmp_path / "b.nii.gz")
    assert (
        main(
            [
                "align",
                str(tmp_path / "a.nii.gz"),
                str(tmp_path / "b.nii.gz"),
                "-o",
                str(tmp_path / "out"),
                "--rings",
                "1",
            ]
        )
        == 0
    )
    assert miss(sitk.ReadTransform(tmp_path / "out" / "target_to_template.h5"), truth, template) < 0.15


@pytest.mark.parametrize("kind", ["object", "file", "field"])
def test_an_initial_transform_reaches_what_the_cascade_cannot(kind, tmp_path):
    template = scene()
    truth, initial = (sitk.Euler2DTransform(centre_of(template), angle) for angle in (2.0, 1.95))
    target = sitk.Resample(template, truth, useNearestNeighborExtrapolator=True)
    if kind == "file":
        sitk.WriteTransform(initial, initial := tmp_path / "start.tfm")
    elif kind == "field":
        field = sitk.TransformToDisplacementField(
            initial, size=(60, 60), outputOrigin=(0, -30), outputSpacing=(1.5, 1.5)
        )
        initial = sitk.DisplacementFieldTransform(field)
    assert miss(itk_pgreg.align(template, target, initial=initial).target_to_template, truth, target) < 0.4


def test_images_and_fields_come_back_in_the_callers_library():
    template = sitk.GetArrayFromImage(scene())
    found = itk_pgreg.align(template, np.roll(template, 3, 1))
    assert found.image()[4:-4, 8:-8] == pytest.approx(np.roll(template, 3, 1)[4:-4, 8:-8], abs=0.2 * template.std())
    assert found.field(0)[0, 0] == pytest.approx((-3, 0), abs=0.3)


def test_nothing_is_overwritten_unasked(files, tmp_path, capsys):
    call = ["align", str(files[0]), str(files[1]), "-o", str(tmp_path / "out")]
    itk_pgreg.align(*files[:2]).save(tmp_path / "out")
    assert main(call) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert main([*call, "--overwrite", "--rings", "0"]) == 0
    assert sorted(path.name for path in (tmp_path / "out" / "bands").iterdir()) == ["0.field.nrrd", "0.image.nrrd"]


@pytest.mark.parametrize(
    ("option", "content", "cause"),
    [
        ("--mask", sitk.Image(20, 20, sitk.sitkUInt8) + 1, "is 20 x 20 pixels"),
        ("--mask", sitk.Image(110, 90, sitk.sitkUInt8), "the mask is empty"),
        ("--initial", b"no", "not a transform"),
        ("--initial", sitk.TranslationTransform(3), "it is 3D"),
        ("--initial", sitk.AffineTransform((0, 0, 0, 0), (0, 0)), "cannot be inverted"),
        ("", sitk.Image(40, 40, sitk.sitkUInt8), "blank"),
        ("", scene(3), "is a volume"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named_with_its_cause(files, tmp_path, capsys, option, content, cause):
    bad = tmp_path / ("bad.tfm" if option == "--initial" else "bad.nrrd")
    if isinstance(content, bytes):
        bad.write_bytes(content)
    else:
        (sitk.WriteTransform if option == "--initial" else sitk.WriteImage)(content, bad)
    inputs = [files[0], files[1], option, bad] if option else [files[0], bad]
    assert main(["align", *map(str, inputs), "-o", str(tmp_path / "out")]) == 2
    message = capsys.readouterr().err
    assert bad.name in message and cause in message
    assert not (tmp_path / "out").exists()


def test_images_that_do_not_overlap_are_refused(files):
    with pytest.raises(itk_pgreg.InputError, match="hardly overlap"):
        itk_pgreg.align(*files[:2], initial=sitk.TranslationTransform(2, (500, 0)))
