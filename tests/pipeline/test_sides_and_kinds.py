"""Objects whose two sides look alike, and folders that hold more than one kind."""

import shlex
from dataclasses import replace

import numpy as np
import pytest
from hands import hands, table
from PIL import Image
from pydicom.dataset import Dataset

import itk_pgreg
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.io.dicom.codes import hand_of
from itk_pgreg.io.images import objects
from itk_pgreg.study import sources


def butterflies(count):
    """A hand beside the mirror image of another, so each is two-sided but none is its own mirror image."""
    images, truth = hands(2 * count, size=128, spread=0.6)
    pairs = [(f"hand_{k}", f"hand_{count + k}") for k in range(count)]
    pictures = {a: np.hstack([images[a], images[b][:, ::-1]]) for a, b in pairs}
    return pictures, {a: truth[a] for a, _ in pairs}


def test_a_two_sided_object_is_mirrored_by_its_header_alone(monkeypatch):
    images, truth = butterflies(7)
    for name in "hand_1", "hand_6":
        images[name], truth[name] = images[name][:, ::-1], truth[name] * (-1, 1) + (255, 0)

    def with_header(image):
        right = any(image is images[name] for name in ("hand_1", "hand_6"))
        return replace(objects.raster_of(image), hand=(-1 if right else 1, 0))

    unmarked = itk_pgreg.register(images)
    assert unmarked.model.hand == (0, 0) and not any(row.mirrored for row in unmarked.rows)
    monkeypatch.setattr(sources, "raster_of", with_header)
    atlas = itk_pgreg.register({name: image for name, image in images.items() if name != "hand_6"})
    atlas.add({"hand_6": images["hand_6"]})
    assert [row.image for row in atlas.rows if row.mirrored] == ["hand_1", "hand_6"]
    places = np.array([atlas.warp_points(points, name) for name, points in truth.items()])
    assert np.linalg.norm(places - places.mean(0), axis=2).mean(1).max() < 10  # the other side is 200 away


def test_a_slight_but_steady_difference_between_the_sides_is_enough():
    images = hands(6, seed=1, size=128, spread=0.5)[0]
    left = images.pop("hand_5")
    assert itk_pgreg.register(images).label([left[:, ::-1]]).rows[0].mirrored


def test_a_mirrored_picture_keeps_its_stored_places_and_its_digest():
    picture = replace(Picture.from_pixels(hands(1, size=128)[0]["hand_0"][None, :, 10:]), hand=(1, 1))
    turned, place = picture.with_hand((-1, 1)), np.array([[60, 31]])
    there = affine.apply(np.linalg.inv(turned.to_stored) @ picture.to_stored, place).round().astype(int)
    assert turned.mirrored and turned.levels[0][0, *there[0]] == picture.levels[0][0, *place[0]]
    assert turned.digest() == picture.digest()
    assert all(picture.with_hand(hand) is picture for hand in [(1, 1), (-1, -1), (0, 0)])


@pytest.mark.parametrize(
    ("tags", "hand"),
    [
        ({}, (0, 0)),
        ({"ImageLaterality": "L", "PatientOrientation": ["L", "F"]}, (1, 1)),
        ({"Laterality": "R", "PatientOrientation": ["R", "F"]}, (-1, -1)),
        ({"ImageLaterality": "B", "PatientOrientation": ["R", "H"]}, (0, 1)),
        ({"PatientOrientation": ["H", "LP"]}, (0, 1)),
        ({"PatientOrientation": ["L", "R"]}, (0, 0)),
        ({"PatientOrientation": ["R", "P"], "ImageOrientationPatient": [-1, 0, 0, 0, 1, 0]}, (0, 0)),
        ({"PatientOrientation": "L"}, (0, 0)),
    ],
)
def test_a_header_gives_the_hand_and_a_turn_does_not_change_it(tags, hand):
    (dataset := Dataset()).update(tags)
    assert hand_of(dataset) == hand


def test_two_kinds_are_told_apart_and_the_command_for_each_works(pgreg, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "my films").mkdir()
    rng, (y, x) = np.random.default_rng(0), np.indices((128, 128))
    spots = rng.uniform(25, 103, (14, 2))
    others = {
        f"spots_{k}": sum(
            np.hypot(y - a, x - b) < 3 + n / 3 for n, (a, b) in enumerate(spots + rng.normal(0, 1, spots.shape))
        )
        * 80
        for k in range(3)
    }
    for name, image in {**hands(7, size=128, spread=0.5)[0], **others}.items():
        Image.fromarray(image.astype(np.uint8)).save(folder / f"{name}.png")
    said = pgreg("register", "my films", "-o", "atlas").err.splitlines()
    kinds = {(row["image"][:4], row["kind_found"]) for row in table("atlas/images.csv")}
    assert kinds == {("hand", "1"), ("spot", "2")}
    pgreg(*shlex.split(next(line for line in said if "kind 2 alone" in line).partition(": ")[2])[1:])
    rows = table("atlas_kind2/images.csv")
    assert [(row["image"][:4], row["status"]) for row in rows] == [("spot", "ok")] * 3 and "kind_found" not in rows[0]
    assert "kind 3" in pgreg("register", "my films", "--kind", "atlas:3", "-o", "none", status=2).err
