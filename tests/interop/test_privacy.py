"""Identifiers planted in headers, in paths and in the pixels."""

import base64
import io
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from dicom_files import identifiers_in, write_dicom
from leaks import LIMIT, by_the_hand, card_in_scene, generated, leaks, on_every_film
from PIL import Image, ImageDraw
from scenes import scenes

import itk_pgreg
from itk_pgreg.compute.workers import Workers
from itk_pgreg.foreground.cut_out import Foreground
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.model.veil import filled
from itk_pgreg.report.figures import Figures

SHAREABLE = ("manifest.json", "model.npz", "atlas.nrrd")
FOLDER = "Thistlewood_Perpetua"
LABEL = np.s_[8:30, 8:52]


def with_label(pixels, text):
    """A white tag with black letters, as a film carries one."""
    image = Image.fromarray(pixels)
    draw = ImageDraw.Draw(image)
    draw.rectangle((LABEL[1].start, LABEL[0].start, LABEL[1].stop, LABEL[0].stop), fill=255)
    draw.text((10, 13), text, fill=0)
    return np.asarray(image)


def register_films(hands, margin, tmp_path_factory):
    """Every film has its label in the same corner, `margin` pixels further out. The last holds no hand."""
    archive, folder = tmp_path_factory.mktemp(FOLDER), tmp_path_factory.mktemp("result")
    rng = np.random.default_rng(0)
    for k in range(6):
        film = rng.normal(46, 3, (200 + margin, 200 + margin)).astype(np.uint8)
        if k < 5:  # the margins continue the shading of the hand's own background
            film += np.pad(hands[k].pixels[:8].mean(0), (margin, 0), "edge").astype(np.uint8) - 46
            film[margin:, margin:] = hands[k].pixels
        write_dicom(archive / f"{FOLDER}{k}" / "IM0001", with_label(film, f"MRN{k}{7 * k}"), PixelSpacing=[0.8, 0.8])
    write_dicom(archive / f"{FOLDER}0" / "DOSE", None, "SR")
    marks = {f"{FOLDER}0/IM0001": hands[0].joints[:, ::-1] + margin}
    return itk_pgreg.register(archive, output=folder, landmarks=marks, reference=f"{FOLDER}1/IM0001")


@pytest.fixture(scope="module")
def result(hands, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:  # a frame that closed in on the hand would leave the labels outside
        patch.setattr("itk_pgreg.pipeline.first_atlas.LOOSE", 0)
        patch.setattr("itk_pgreg.pose.group.MARGIN", 0.4)
        return register_films(hands, 30, tmp_path_factory)


def test_no_output_holds_anything_from_a_header(result):
    assert [row.status for row in result.rows] == ["skipped"] + ["ok"] * 5 + ["failed"]
    assert identifiers_in(result.folder) == []


def test_the_shareable_part_holds_no_path_and_is_enough_to_label_with(result, hands, tmp_path):
    for name in SHAREABLE:
        content = (result.folder / name).read_bytes().replace(b"\0", b"")
        assert FOLDER.encode() not in content and b"IM0001" not in content
        shutil.copy(result.folder / name, tmp_path)
    shared, whole = (atlas.label([hands[5].pixels]).rows[0] for atlas in (itk_pgreg.load(tmp_path), result))
    assert shared.fit == whole.fit and shared.status != "failed"


def label_places(result):
    """The pixels of the atlas's frame that the label of any registered film is carried to."""
    points = np.stack(np.mgrid[LABEL][::-1], -1).reshape(-1, 2)
    moved = np.concatenate([result.warp_points(points, row.image) for row in result.rows if row.status == "ok"])
    places = np.rint(moved[:, ::-1]).astype(int)
    return places[((places >= 0) & (places < result.model.frame)).all(1)]


def test_the_atlas_is_flat_where_the_labels_lie(result):
    mean, places = result.mean_image("numpy"), label_places(result)
    assert len(places) > 100
    assert np.ptp(mean[tuple(places.T)]) < 0.01 * np.ptp(mean)


def test_the_model_holds_no_picture_of_the_labels(result):
    model, places = result.model, label_places(result)
    for each in model.features[0].views:
        there = each.mean[0][tuple((places // each.step).T)]
        assert np.abs(there).max() < 0.05 * np.abs(each.mean).max()


def test_no_picture_in_the_report_shows_a_label(result):

    figures, places = Figures(result.model), label_places(result)
    labels = np.zeros(result.model.frame, bool)
    labels[tuple(places.T)] = True
    labels = figures.sheet.flatten(labels, 1)
    urls = re.findall(r"data:image/jpeg;base64,([\w+/=]+)", (result.folder / "report.html").read_text("utf-8"))
    assert len(urls) == 2 + 5
    for url in urls:
        picture = np.asarray(Image.open(io.BytesIO(base64.b64decode(url))))
        step = len(labels) // len(picture)
        assert picture[labels[::step, ::step]].max(initial=0) < 8 < picture.max()


def test_a_label_near_the_fingers_is_not_taken_for_the_object(hands, tmp_path_factory):
    result = register_films(hands, 0, tmp_path_factory)
    assert result.model.region[tuple((label_places(result) // 2).T)].max() < 0.03


def worst_leak(atlas, inks):
    """The greatest correlation of a text with any array or picture, where the text would lie."""
    found = leaks(atlas, inks, far=False)
    assert {"atlas.nrrd", "report.html", "patch means", "appearance/greys"} <= set(found)
    return max(in_place for in_place, _, _ in found.values())


def with_model(atlas, model):
    atlas._study.images.model = model
    atlas._study.forget()
    return atlas


PLANTINGS = {
    "beside two": lambda films: by_the_hand(films, 2, size=26),
    "faint, between the fingers of one": lambda films: by_the_hand(films, 1, upright=True, strength=0.3, size=26),
    "another near each": lambda films: on_every_film(films, same=False, near=True, size=26),
    "the same, faint, near all": lambda films: on_every_film(films, same=True, near=True, strength=0.3, size=26),
}


@pytest.mark.slow
@pytest.mark.parametrize("planting", PLANTINGS)
def test_text_off_the_object_is_in_no_array_and_no_picture(planting, tmp_path):
    planted = PLANTINGS[planting](generated(8))
    assert worst_leak(itk_pgreg.register(planted.images, output=tmp_path), planted.inks) < LIMIT


@pytest.mark.slow
def test_without_the_veils_the_text_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr("itk_pgreg.model.veil.UNUSUAL", 1e6)
    planted = PLANTINGS["beside two"](generated(8))
    assert worst_leak(itk_pgreg.register(planted.images, output=tmp_path), planted.inks) > 0.5


@pytest.mark.slow
def test_text_on_a_new_film_is_not_in_the_report_of_label_and_the_hand_is(tmp_path):
    films = generated(10)
    planted = by_the_hand({name: films.pop(name) for name in ("hand_8", "hand_9")}, 1, upright=True, size=26)
    atlas = itk_pgreg.register(films)
    for model in atlas.model, replace(atlas.model, detail_limit=None):  # as format version 1 has it
        result = with_model(atlas, model).label(planted.images, output=tmp_path, overwrite=True)
        assert worst_leak(result, planted.inks) < LIMIT
        hand, mean = model.region == 1, model.mean_image[::2, ::2]
        assert np.corrcoef(result.fit("hand_8").thumbnail[hand], mean[hand])[0, 1] > 0.95


def test_what_is_hidden_has_no_part_in_what_fills_it():
    grey, seen = np.full((40, 50), 0.25, np.float32), np.ones((40, 50), np.float32)
    grey[5:35, 10:], seen[5:35, 10:] = np.random.default_rng(0).random((30, 40)), 0
    np.testing.assert_allclose(filled(grey, seen), 0.25, atol=1e-4)


@pytest.mark.slow
def test_a_card_in_a_fixed_scene_is_not_shared_even_by_a_model_that_came_with_the_scene(tmp_path):
    planted = card_in_scene(12, width=400)
    new = dict(planted.images.popitem() for _ in range(4))
    for name in new:
        del planted.inks[name]
    atlas = itk_pgreg.register(planted.images, output=tmp_path / "atlas")
    assert atlas.model.foreground.swatches and worst_leak(atlas, planted.inks) < LIMIT

    pictures = [Picture.from_pixels(np.moveaxis(image, 2, 0)) for image in planted.images.values()]
    with Workers() as workers:
        with_model(atlas, replace(atlas.model, foreground=Foreground.for_fixed_scene(pictures, workers)))
    result = atlas.label(new, output=tmp_path / "labelled")
    atlas.save(tmp_path / "copy")
    truth = scenes("apparatus", 12, 400)[1]
    mean = np.mean([atlas.warp_points(truth[name], name) for name in planted.images], 0)

    def error(labelled):
        return np.linalg.norm([labelled.warp_points(mean, None, name) - truth[name] for name in new], axis=2).mean()

    for folder in "atlas", "labelled", "copy":
        shared = itk_pgreg.load(tmp_path / folder)
        assert shared.model.foreground.scene is None and error(shared.label(new)) < error(result) + 1
