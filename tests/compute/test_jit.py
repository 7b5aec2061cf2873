"""What Numba's cache does and does not look after."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import itk_pgreg

PACKAGE = Path(itk_pgreg.__file__).parent
MODULE = "from itk_pgreg.compute.jit import kernel\nfrom other import VALUE\n@kernel\ndef answer():\n    return {}\n"
CALL = "import module; print(module.answer(), sum(module.answer.compiled.stats.cache_hits.values()))"


@pytest.fixture
def install(tmp_path):
    """A folder with the decorator and one kernel."""
    (tmp_path / "itk_pgreg/compute").mkdir(parents=True)
    for name in ("__init__.py", "compute/__init__.py", "compute/jit.py", "compute/simd.py"):
        shutil.copy(PACKAGE / name, tmp_path / "itk_pgreg" / name)
    (tmp_path / "module.py").write_text(MODULE.format("VALUE"))
    (tmp_path / "other.py").write_text("VALUE = 1")
    return tmp_path


def call(install, prelude=""):
    """The kernel's answer in a new process with no home, and whether it came from the cache."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA", "XDG"))}
    command = [sys.executable, "-B", "-c", prelude + CALL]
    done = subprocess.run(command, cwd=install, env={**environment, "HOME": os.devnull}, capture_output=True, text=True)
    assert done.stderr == ""
    return tuple(map(int, done.stdout.split()))


def test_a_kernel_runs_with_nowhere_to_keep_it(install):
    (install / "__pycache__").touch()  # permissions do not stop root, but a file in the folder's place does
    assert call(install) == (1, 0)


def test_old_code_is_not_revived_by_a_number_from_another_file_or_by_a_full_disk(install):
    assert call(install) == (1, 0)
    (install / "other.py").write_text("VALUE = 2")
    assert call(install) == (2, 0)
    (install / "module.py").write_text(MODULE.format("-VALUE"))
    room_for_the_index = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)); "
    assert [call(install, room_for_the_index), call(install), call(install)] == [(-2, 0), (-2, 0), (-2, 1)]


@pytest.mark.parametrize("decorator", ["kernel", "inlined"])
def test_old_code_is_not_revived_by_a_change_in_a_helper_from_another_file(install, decorator):
    (install / "module.py").write_text(MODULE.format("VALUE()"))
    for value in (1, 2):
        helper = f"from itk_pgreg.compute.jit import {decorator}\n@{decorator}\ndef VALUE():\n    return {value}\n"
        (install / "other.py").write_text(helper)
        assert [call(install), call(install)] == [(value, 0), (value, 1)]


def test_a_full_disk_does_not_stop_a_kernel_that_calls_another(install):
    (install / "module.py").write_text(MODULE.format("VALUE() + 1"))
    (install / "other.py").write_text("from itk_pgreg.compute.jit import kernel\n@kernel\ndef VALUE():\n    return 4\n")
    assert call(install, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)); ") == (5, 0)


def test_checked_and_unchecked_code_are_kept_apart(install):
    checked = "import os; os.environ['NUMBA_BOUNDSCHECK'] = '1'; "
    assert [call(install, prelude) for prelude in ("", checked, "", checked)] == [(1, 0), (1, 0), (1, 1), (1, 1)]
