import shutil
from contextlib import ExitStack

import numpy as np
import pytest
from hands import hands
from PIL import Image
from review_page import CHROMIUM, Tab, chromium

import itk_pgreg
from itk_pgreg.review.routes import review_app
from itk_pgreg.review.serving import listening
from itk_pgreg.review.workbench import Workbench


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """A folder with ``images``, their ``result``, and that result ``marked`` on one hand; and the true points."""
    folder, (images, joints) = tmp_path_factory.mktemp("review"), hands(6, size=192, spread=0.6)
    (folder / "images").mkdir()
    for name, image in images.items():
        Image.fromarray(image).save(folder / "images" / f"{name}.png")
    truth = {f"{name}.png": dict(zip("abcde", np.array(own)[[0, 6, 11, 16, 25]])) for name, own in joints.items()}
    itk_pgreg.register(folder / "images", output=folder / "result")
    itk_pgreg.load(shutil.copytree(folder / "result", folder / "marked")).mark({"hand_0.png": truth["hand_0.png"]})
    return folder, truth


@pytest.fixture
def unmarked(made, tmp_path):
    return shutil.copytree(made[0] / "result", tmp_path / "result")


@pytest.fixture
def result(made, tmp_path):
    """With the landmarks ``a`` to ``e`` on ``hand_0.png``."""
    return shutil.copytree(made[0] / "marked", tmp_path / "marked")


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture
def review(browser):
    """Opens a tab on a result or on an address. The tables follow only if there is a `background`."""
    tabs = []
    with ExitStack() as stack:

        def review(where, background=False, **options):
            if not isinstance(where, str):
                bench = stack.enter_context(Workbench(where)) if background else Workbench(where)
                where = stack.enter_context(listening(review_app(bench)))
            tabs.append(Tab(browser, where, **options))
            stack.callback(tabs[-1].page.context.close)
            return tabs[-1]

        yield review
    assert [error for tab in tabs for error in tab.errors] == []
