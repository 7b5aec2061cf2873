import shutil

import pytest
from hands import hands, write_marks
from PIL import Image

from itk_pgreg.cli.main import main


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """A folder with ``images``, ``new`` images and the first's ``atlas``; and the true joints."""
    folder, (images, truth) = tmp_path_factory.mktemp("study"), hands(16, spread=0.8)
    for k, (name, image) in enumerate(images.items()):
        (folder / ("images" if k < 12 else "new")).mkdir(exist_ok=True)
        Image.fromarray(image).save(folder / ("images" if k < 12 else "new") / f"{name}.png")
    (folder / "images" / "broken.png").write_bytes(b"\x89PNG and no more")
    (folder / "images" / "notes.txt").write_text("not an image")
    assert main(["register", str(folder / "images"), "-o", str(folder / "atlas")]) == 0
    return folder, {f"{name}.png": points for name, points in truth.items()}


@pytest.fixture
def atlas(study, tmp_path):
    """A copy of the study's atlas, free to change."""
    return shutil.copytree(study[0] / "atlas", tmp_path / "atlas")


@pytest.fixture(scope="session")
def marked_once(study):
    folder = shutil.copytree(study[0] / "atlas", study[0] / "marked")
    marks = write_marks(study[0] / "first.csv", {"hand_0.png": study[1]["hand_0.png"]})
    assert main(["mark", str(folder), str(marks)]) == 0
    return folder


@pytest.fixture
def marked(marked_once, tmp_path):
    """A copy of the study's atlas with the true joints of ``hand_0.png`` marked."""
    return shutil.copytree(marked_once, tmp_path / "marked")
