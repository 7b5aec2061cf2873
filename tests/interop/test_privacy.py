"""Identifiers planted in headers, in paths and in the corners of the pixels."""

import base64
import io
import re
import shutil

import numpy as np
import pytest
from dicom_files import identifiers_in, write_dicom
from PIL import Image, ImageDraw

import itk_pgreg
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
    for each in model.features:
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
