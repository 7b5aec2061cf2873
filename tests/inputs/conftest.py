import shutil
from pathlib import Path

import pytest

import itk_pgreg


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """What version 0.1.0 made of three generated hands, the first of them marked with points and a label map.

    The folder holds ``images``, ``new.png``, ``result`` and ``expected.json``. The archive stands for the results
    that users keep, so it is never made again.
    """
    folder = tmp_path_factory.mktemp("version_1")
    shutil.unpack_archive(Path(__file__).with_name("version_1.tar.xz"), folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def upgraded(stored, tmp_path_factory):
    """The stored result, saved again in today's format."""
    folder = tmp_path_factory.mktemp("upgraded") / "result"
    itk_pgreg.load(stored / "result").save(folder)
    return folder


@pytest.fixture
def result(stored, tmp_path):
    """A copy of the stored result, free to change."""
    return shutil.copytree(stored / "result", tmp_path / "result")
