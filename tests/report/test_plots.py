"""``pgreg plot``, the same from Python, and the notebook's display, on a study of mixed files."""

import base64
import io
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from dicom_files import identifiers_in, write_dicom
from PIL import ExifTags, Image

import itk_pgreg
from itk_pgreg.datasets.hands import phantom
from itk_pgreg.report import plots
from itk_pgreg.study.sources import sources_of

NAME = r"$\frac <b>&_"
SMALL = "--dpi", 40


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """One photograph is stored on its side, and one radiograph is inverted and has oblong pixels."""
    folder, rng = tmp_path_factory.mktemp("plots"), np.random.default_rng(1)
    hands, images = [phantom(rng, 200, spread=0.4) for _ in range(5)], folder / "images"
    tags = {"PixelSpacing": [0.5, 0.25], "PhotometricInterpretation": "MONOCHROME1"}
    write_dicom(images / "oblong.dcm", ~(hands[0].pixels.repeat(2, 1).astype(np.uint16) * 200), **tags)
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(hands[1].pixels)).save(images / "turned.jpg", exif=exif, quality=95)
    for name, hand in zip(("a.png", "b.png", "$c^{$.png"), hands[2:]):
        Image.fromarray(hand.pixels).save(images / name)
    Image.fromarray(rng.integers(0, 255, (200, 200), np.uint8)).save(images / "noise.png")
    (images / "cut.png").write_bytes(b"")
    atlas = itk_pgreg.register(images, output=folder / "result")
    shutil.copytree(folder / "result", folder / "unmarked")
    named = [(NAME, "", 0), ("tip", "", 15), *((f"f{k}", "finger", 7 + k) for k in range(4))]
    lines = (f"a.png,{name},{curve},{hands[2].joints[k, 1]},{hands[2].joints[k, 0]}" for name, curve, k in named)
    (folder / "marks.csv").write_text("\n".join(["image,landmark,curve,x,y", *lines]))
    atlas.mark(folder / "marks.csv")
    atlas.mark_labels({"a.png": np.where(hands[2].labels < 3, hands[2].labels, 0)})
    atlas.absent("b.png", "f2")
    return folder, hands


@pytest.fixture
def folder(made, tmp_path):
    """A copy whose result finds the copied images, as one does that has moved with them."""
    copy = shutil.copytree(made[0], tmp_path / "copy")
    itk_pgreg.load(copy / "result").locate(copy / "images")
    sources = copy / "result/fits/sources.json"
    sources.write_text(sources.read_text().replace(str(made[0]), str(copy)))
    return copy


@pytest.fixture(scope="module")
def atlas(made):
    return itk_pgreg.load(made[0] / "result")


def drawn(axes, label):
    return np.concatenate([line.get_xydata() for line in axes.lines if line.get_label() == label] or [np.zeros((0, 2))])


def texts_of(svg):
    return [node.text for node in ElementTree.parse(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_turned_and_oblong_images_are_drawn_upright_with_their_points(atlas, made):
    figure = atlas.plot("oblong.dcm", "turned.jpg", landmarks=["tip"], plain=True)
    for axes, hand, stretch in zip(figure.axes, made[1], (2, 1)):
        assert axes.bbox.width == pytest.approx(axes.bbox.height)
        assert np.corrcoef(axes.images[0].get_array()[:, ::stretch].ravel(), hand.pixels.ravel())[0, 1] > 0.98
        assert drawn(axes, "landmark")[0] / (stretch, 1) == pytest.approx(hand.joints[15, ::-1], abs=2.5)
    bar = drawn(figure.axes[0], "scale bar")
    assert np.ptp(bar[:, 0]) * 0.25 == pytest.approx(20) and figure.axes[0].texts[0].get_text() == "20 mm"
    assert not len(drawn(figure.axes[1], "scale bar"))


def test_a_sheet_tells_the_kinds_of_point_apart_and_invents_none(atlas):
    figure = atlas.plot()
    panels = {axes.get_label(): axes for axes in figure.axes}
    assert list(panels) == [row.image for row in atlas.fitted]
    assert sorted(drawn(panels["a.png"], "by hand").tolist()) == sorted(atlas.landmarks("a.png").tolist())
    assert len(drawn(panels["b.png"], "automatic")) + len(drawn(panels["b.png"], "doubtful")) == 5
    assert np.isnan(drawn(panels["b.png"], "finger")[:, 0]).tolist() == [False, False, True, False]
    assert [each.get_label() for each in panels["b.png"].collections] == ["label 1", "label 2"]
    assert not np.isfinite(drawn(panels["noise.png"], "finger")).any() and not panels["noise.png"].collections
    assert "noise.png (failed)" in [text.get_text() for text in figure.texts]
    assert not atlas.plot(["a.png"], labels=False).axes[0].collections


def test_each_format_keeps_text_as_text_and_holds_no_identifier(pgreg, made, tmp_path, monkeypatch):
    result = made[0] / "result"
    pgreg("plot", result, "-o", tmp_path / "one.SVG", "$c^{$.png", *SMALL)
    assert {NAME, "tip", "finger", "$c^{$.png", "label 2"} <= set(texts_of(tmp_path / "one.SVG"))
    pgreg("plot", result, "oblong", "-o", tmp_path / "bare.svg", "--landmarks", "--no-labels", "--no-titles", *SMALL)
    assert texts_of(tmp_path / "bare.svg") == ["20 mm"]
    pgreg("plot", result, "-o", tmp_path / "sheet.png", "--width", 254, *SMALL)
    assert Image.open(tmp_path / "sheet.png").width == 400
    monkeypatch.setattr(plots, "MOST_ON_SHEET", 4)
    assert "write a PDF or a folder" in pgreg("plot", result, "-o", tmp_path / "no.png", status=2).err
    pgreg("plot", result, "-o", tmp_path / "pages.pdf", *SMALL)
    pdf = (tmp_path / "pages.pdf").read_bytes()
    assert len(re.findall(rb"/Type /Page\b", pdf)) == 2 and b"/Type3" not in pdf
    assert identifiers_in(tmp_path) == []


def test_a_folder_gets_a_file_for_each_and_no_original_is_ever_replaced(pgreg, folder):
    result, images, some = folder / "result", folder / "images", ("a.png", "atlas", *SMALL)
    before = (images / "a.png").read_bytes(), len(sources_of(images))
    assert "2 pictures" in pgreg("plot", result, *some, "-o", images / "plots").err
    assert sorted(path.name for path in images.glob("plots/*.png")) == ["a.png", "atlas.nrrd.png"]
    assert "--overwrite" in pgreg("plot", result, *some, "-o", images / "plots", status=2).err
    pgreg("plot", result, *some, "-o", images / "plots", "--overwrite")
    for output in images, images / "b.png":
        assert "study's images" in pgreg("plot", result, *some, "-o", output, "--overwrite", status=2).err
    assert ((images / "a.png").read_bytes(), len(sources_of(images))) == before


def test_originals_that_have_moved_or_changed(pgreg, folder):
    command = "plot", folder / "result", "a.png", "-o", folder / "a.png", *SMALL
    (folder / "images").rename(moved := folder / "moved")
    assert "images/a.png is gone" in pgreg(*command, status=2).err
    pgreg(*command, "--sources", moved)
    written = (folder / "a.png").read_bytes()
    shutil.copy(moved / "b.png", moved / "a.png")
    assert "is not the picture" in pgreg(*command, "--sources", moved, "--overwrite", status=2).err
    moved.rename(folder / "images")
    assert "is not the picture" in pgreg(*command, "--overwrite", status=2).err
    assert (folder / "a.png").read_bytes() == written


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-o out.jpg", "png, svg, pdf"),
        ("-o out.png --format svg", "suffix"),
        ("nobody -o out", "no image called nobody"),
        ("cut.png -o out", "was not fitted"),
        ("-o out --landmarks toe", "no landmark or curve called toe"),
        ("-o out --window 5 5", "a window is"),
        ("-o out --dpi nan", "dpi must be"),
        ("-o out --width 2000 --dpi 2400", "the limit is"),
        ("-o out.png --width 20", "do not fit"),
    ],
)
def test_a_wrong_call_names_its_cause_and_writes_nothing(pgreg, made, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in pgreg("plot", made[0] / "result", *words.split(), status=2).err
    assert not list(tmp_path.iterdir())


def test_an_unmarked_result_has_only_its_atlas_to_draw(made):
    unmarked = itk_pgreg.load(made[0] / "unmarked")
    with pytest.raises(itk_pgreg.InputError, match="mark an image first"):
        unmarked.plot()
    assert len(unmarked.plot("atlas").axes) == 1 and "No landmarks yet" in unmarked._repr_html_()


def test_a_notebook_shows_the_atlas_and_the_verdicts(atlas, folder):
    page = atlas._repr_html_()
    assert "5 of 7 registered well" in page and "noise.png" in page and "6 landmarks and 2 labels" in page
    (picture,) = re.findall('base64,([^"]*)', page)
    assert (np.asarray(Image.open(io.BytesIO(base64.b64decode(picture))))[..., :3] == (60, 200, 255)).all(2).any()
    assert repr(atlas) == f"<Atlas in {atlas.folder}: 5 ok, 1 unreadable, 1 failed>"

    (shared := folder / "shared").mkdir()
    for name in ("manifest.json", "model.npz", "atlas.nrrd"):
        shutil.copy(folder / "result" / name, shared)
    assert "An atlas without its images" in itk_pgreg.load(shared)._repr_html_()
    table = folder / "result/landmarks.csv"
    table.write_text(re.sub(r"(b\.png,tip,)[^,]*", r"\1<i>", table.read_text("utf-8")), "utf-8")
    assert re.search("cannot be shown.*&lt;i&gt;", itk_pgreg.load(folder / "result")._repr_html_())


@pytest.mark.slow
def test_volumes_that_were_given_as_arrays():
    rng = np.random.default_rng(1)
    hands = [phantom(rng, 48, 3, spread=0.4) for _ in range(6)]
    atlas = itk_pgreg.register(arrays := [hand.pixels for hand in hands])
    atlas.mark({"image_000": {"wrist": hands[0].joints[0, ::-1], "tip": hands[0].joints[15, ::-1]}})
    with pytest.raises(itk_pgreg.InputError, match="sources="):
        atlas.plot(1)
    x, y, z = atlas.landmarks(1)[1]
    figure = atlas.plot(1, sources=arrays, landmarks="tip", plain=True, window=(0, 255))
    found = np.concatenate([drawn(axes, "landmark") for axes in figure.axes])
    assert found == pytest.approx(np.array([[x, y], [x, 47 - z], [y, 47 - z]]))
    assert np.array_equal(figure.axes[0].images[0].get_array(), arrays[1][round(z)])
    assert len(drawn(atlas.plot(1, sources=arrays).axes[1], "off the slice")) == 1
    assert "2 landmarks" in atlas._repr_html_()
