"""Marks whose file does not say which way the picture lay, or which way y runs."""

import numpy as np
import pytest
from hands import write_marks
from PIL import Image, ImageOps

import itk_pgreg

UNDO = {3: Image.Transpose.ROTATE_180, 6: Image.Transpose.ROTATE_90, 8: Image.Transpose.ROTATE_270}


def stored_turned(study, folder, code):
    """Saves ``hand_12`` so that viewers show it upright. Returns the true joints on the stored grid."""
    upright, exif = Image.open(study[0] / "new/hand_12.png"), Image.Exif()
    exif[0x0112] = code
    upright.transpose(UNDO[code]).save(folder / "turned.jpg", exif=exif, quality=95)
    assert np.abs(np.array(ImageOps.exif_transpose(Image.open(folder / "turned.jpg")), int) - upright).mean() < 5
    (x, y), (width, height) = study[1]["hand_12.png"].T, np.subtract(upright.size, 1)
    return np.transpose({3: (width - x, height - y), 6: (y, width - x), 8: (height - y, x)}[code])


@pytest.mark.parametrize("code", [3, 6, 8])
@pytest.mark.parametrize("viewed", [True, False])
def test_the_registration_tells_how_a_turned_photograph_was_marked(study, marked, tmp_path, code, viewed):
    stored, atlas = stored_turned(study, tmp_path, code), itk_pgreg.load(marked)
    atlas.add(tmp_path / "turned.jpg")
    marks = write_marks(tmp_path / "marks.csv", {"turned.jpg": study[1]["hand_12.png"] if viewed else stored})
    assert any("--frame viewed" in note for note in atlas.mark(marks).notes) == viewed
    np.testing.assert_allclose(atlas.landmarks("turned"), stored, atol=1e-6)
    assert atlas.mark(marks).change is None


def test_where_nothing_tells_the_frame_has_to_be_stated(pgreg, study, atlas, tmp_path):
    stored = stored_turned(study, tmp_path, 3)
    pgreg("add", atlas, tmp_path / "turned.jpg")
    marks = write_marks(tmp_path / "marks.csv", {"turned.jpg": study[1]["hand_12.png"][:2]})
    assert "--frame viewed" in pgreg("mark", atlas, marks, status=2).err
    pgreg("mark", atlas, marks, "--frame", "viewed")
    np.testing.assert_allclose(itk_pgreg.load(atlas).landmarks("turned"), stored[:2], atol=1e-6)


def test_a_y_axis_that_points_up_is_seen_from_the_other_marks(study, marked, tmp_path):
    truth, atlas = study[1]["hand_3.png"], itk_pgreg.load(marked)
    height = atlas.row("hand_3").geometry.shape[0]
    report = atlas.mark(write_marks(tmp_path / "up.csv", {"hand_3.png": truth * (1, -1) + (0, height)}))
    assert "--frame flipped" in report.notes[0]
    np.testing.assert_allclose(atlas.landmarks("hand_3"), truth, atol=1e-6)
