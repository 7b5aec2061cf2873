"""The network's arithmetic, its weights, and its way through a study. The weights here are random, and narrow."""

import hashlib
import json

import numpy as np
import pytest
from hands import group_errors, hands
from safetensors.numpy import save_file
from scipy import ndimage

import itk_pgreg
from itk_pgreg.features.resnet import Convolution, ResNet
from itk_pgreg.groupwise.levels import Level
from itk_pgreg.groupwise.search import to_finer_shifts
from itk_pgreg.io import weights
from itk_pgreg.pipeline import second_source

IMAGES, TRUTH = hands(6, size=160, spread=0.5)


def random_tensors():
    rng, tensors = np.random.default_rng(0), {}

    def layer(name, norm, inputs, outputs, side):
        tensors[f"{name}.weight"] = rng.normal(0, (inputs * side**2) ** -0.5, (outputs, inputs, side, side))
        tensors.update({f"{norm}.{key}": rng.uniform(0.5, 1.5, outputs) for key in ("weight", "running_var")})
        tensors.update({f"{norm}.{key}": rng.normal(0, 0.1, outputs) for key in ("bias", "running_mean")})

    layer("conv1", "bn1", 3, 8, 7)
    for stage, (inputs, width) in enumerate([(8, 8), (8, 16), (16, 24)], 1):
        for k, block in enumerate([f"layer{stage}.0", f"layer{stage}.1"]):
            layer(f"{block}.conv1", f"{block}.bn1", width if k else inputs, width, 3)
            layer(f"{block}.conv2", f"{block}.bn2", width, width, 3)
        if stage > 1:
            layer(f"layer{stage}.0.downsample.0", f"layer{stage}.0.downsample.1", inputs, width, 1)
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


TENSORS = random_tensors()


@pytest.mark.parametrize("stride", [1, 2])
def test_a_convolution_with_its_normalisation_matches_a_slow_one(stride):
    image = np.random.default_rng(1).random((45, 61, 3), np.float32)
    slow = np.stack(
        [
            sum(ndimage.correlate(image[..., k], kernel[k], mode="nearest") for k in range(3))
            for kernel in TENSORS["conv1.weight"]
        ],
        -1,
    )
    slow = (slow - TENSORS["bn1.running_mean"]) / np.sqrt(TENSORS["bn1.running_var"] + 1e-5)
    slow = slow * TENSORS["bn1.weight"] + TENSORS["bn1.bias"]
    fast = Convolution.of(TENSORS, "conv1", "bn1", stride)(image)
    np.testing.assert_allclose(fast, slow[::stride, ::stride], atol=3e-3)


def test_the_stages_move_with_the_image():
    image = np.random.default_rng(1).random((33, 321, 3), np.float32)
    (second, third), (second_moved, third_moved) = map(ResNet.of(TENSORS), (image, np.roll(image, 16, 1)))
    assert second.shape == (5, 41, 16) and third.shape == (3, 21, 24) and third.std((0, 1)).max() > 0.01
    np.testing.assert_allclose(second_moved[:, 17:27], second[:, 15:25], atol=1e-4)
    np.testing.assert_allclose(third_moved[:, 9:12], third[:, 8:11], atol=1e-4)


def test_a_coarse_volume_is_interpolated_to_finer_shifts():
    fine = Level(step=2, cell=4, reach=3, stiffness=1)
    coarse = fine.no_finer_than(4)

    def plane(level):
        y, x = level.step * (np.indices((2 * level.reach + 1,) * 2) - level.reach)
        return (y + 3 * x + x * y).ravel()

    assert coarse.spacing == fine.spacing
    np.testing.assert_allclose(to_finer_shifts(coarse, fine, 2) @ plane(coarse), plane(fine), atol=1e-5)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "weights").mkdir()
    save_file(TENSORS, tmp_path / "weights" / weights.FILE)
    return tmp_path / "weights"


def test_weights_that_are_absent_or_are_not_the_published_ones_are_refused(folder):
    with pytest.raises(itk_pgreg.InputError, match="model.safetensors: is damaged, or is not"):
        itk_pgreg.register(IMAGES, weights=folder)
    with pytest.raises(itk_pgreg.InputError, match="model.safetensors: no such file"):
        itk_pgreg.register(IMAGES, weights=folder.parent)
    with pytest.raises(itk_pgreg.InputError, match="could not be fetched .* --weights"):
        itk_pgreg.register(IMAGES, features="network")


def test_without_weights_a_set_that_wants_them_registers_and_says_so(monkeypatch, tmp_path):
    monkeypatch.setattr(second_source, "PAYS", 0.0)
    assert group_errors(itk_pgreg.register(IMAGES, output=tmp_path), TRUTH).mean() < 0.6
    atlas = itk_pgreg.load(tmp_path)
    assert "could not be fetched" in atlas.warnings[0] and list(atlas.info["features"]) == ["band"]


def test_an_atlas_keeps_its_network_and_needs_no_weights_again(folder, monkeypatch, tmp_path):
    monkeypatch.setattr(weights, "SHA256", hashlib.sha256((folder / weights.FILE).read_bytes()).hexdigest())
    old, new = dict(list(IMAGES.items())[:5]), {"hand_5": IMAGES["hand_5"]}
    atlas = itk_pgreg.register(old, output=tmp_path / "atlas", features="network", weights=folder)
    before = atlas.label(new).fit(0)
    (folder / weights.FILE).unlink()
    atlas = itk_pgreg.load(tmp_path / "atlas")
    atlas.add(new)
    np.testing.assert_array_equal(atlas.fit("hand_5").warp.positions(), before.warp.positions())
    assert group_errors(atlas, TRUTH).max() < 0.8 and {row.status for row in atlas.rows} == {"ok"}
    manifest = (tmp_path / "atlas" / "manifest.json").read_text()
    assert json.loads(manifest)["features"]["network"]["sha256"] == weights.SHA256 and str(folder) not in manifest
