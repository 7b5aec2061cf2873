import csv
import errno
import itertools
import json
import os
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from itk_pgreg.errors import InputError
from itk_pgreg.io.folder import CONTENTS, MANIFEST, OutputFolder, listed_files, read_manifest, whole_file
from itk_pgreg.io.tables import from_text, write_table

quick = settings(
    max_examples=40, deadline=None, database=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
NAMES = ("a", "b", "t/c", "t/d")


def write(folder, files, text, overwrite=False):
    with OutputFolder(folder, ["a", "b", "t"], overwrite, text) as output:
        for name in files:
            (output.staging / name).parent.mkdir(exist_ok=True)
            (output.staging / name).write_text(text)
        output.finish({"text": text})


def content(folder):
    return {name: (folder / name).read_text() for name in NAMES if (folder / name).exists()}


@contextmanager
def failing_from(step, error, calls):
    """Every one of the `calls` raises `error`, from the `step`-th on."""
    count = itertools.count()

    def failing(real):
        def call(*arguments, **keywords):
            if next(count) >= step:
                raise error
            return real(*arguments, **keywords)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in calls:
            patch.setattr(owner, name, failing(getattr(owner, name)))
        yield


@quick
@given(old=st.sets(st.sampled_from(NAMES)), new=st.sets(st.sampled_from(NAMES), min_size=1), renames=st.integers(0, 10))
def test_an_overwrite_stopped_at_any_rename_is_never_loaded_mixed_and_can_be_repeated(
    tmp_path_factory, old, new, renames
):
    folder = tmp_path_factory.mktemp("result")
    write(folder, old, "old")
    (folder / "mine").write_text("mine")
    with suppress(KeyboardInterrupt), failing_from(renames, KeyboardInterrupt, [(os, "replace")]):
        write(folder, new, "new", overwrite=True)
    try:
        manifest = read_manifest(folder)
        assert content(folder) == dict.fromkeys(listed_files(folder) - {CONTENTS}, manifest["text"])
    except InputError as error:
        assert "unfinished" in str(error)
    write(folder, new, "new", overwrite=True)
    assert content(folder) == dict.fromkeys(new, "new") and (folder / "mine").exists()


def test_a_disk_that_fills_at_any_step_leaves_the_old_result_until_it_is_overwritten(tmp_path):
    for step in itertools.count():
        write(folder := tmp_path / str(step), ["a", "b"], "old")
        taking_room = [(Path, name) for name in ("write_bytes", "write_text", "touch", "mkdir")]
        with suppress(OSError), failing_from(step, OSError(errno.ENOSPC, "full"), taking_room):
            write(folder, ["a", "t/c"], "new", overwrite=True)
            break
        with pytest.raises(InputError, match="--overwrite"):
            write(folder, ["a"], "other")
        assert read_manifest(folder)["text"] == "old" and content(folder) == {"a": "old", "b": "old"}
    assert step > 5 and content(folder) == {"a": "new", "t/c": "new"}


def test_a_run_killed_at_any_removal_leaves_nothing_that_misleads_the_next(tmp_path):
    for step in itertools.count():
        write(folder := tmp_path / str(step), ["a", "t/d"], "old")
        with suppress(SystemExit), failing_from(step, SystemExit, [(os, "unlink"), (os, "rmdir")]):
            write(folder, ["a"], "new", overwrite=True)
            break
        write(folder, ["a", "t/c"], "new", overwrite=True)
        assert content(folder) == {"a": "new", "t/c": "new"} and listed_files(folder) == {"a", "t/c", CONTENTS}
    assert step > 5


def test_results_and_users_files_are_guarded(tmp_path):
    write(tmp_path, ["a"], "old")
    with pytest.raises(InputError, match="--overwrite"):
        write(tmp_path, ["a"], "new")
    with OutputFolder(tmp_path, [], True), pytest.raises(InputError, match="another run"):
        write(tmp_path, ["a"], "new", overwrite=True)
    (tmp_path / "b").write_text("mine")
    with pytest.raises(InputError, match="not part of a result"):
        write(tmp_path, ["b"], "new", overwrite=True)
    with pytest.raises(InputError, match="is a file"):
        write(tmp_path / "b" / "below", ["a"], "new")
    assert content(tmp_path) == {"a": "old", "b": "mine"}


def test_only_the_same_job_keeps_what_was_staged_and_a_refused_one_leaves_nothing(tmp_path):
    folder = tmp_path / "out"
    with OutputFolder(folder, [], False, "one") as output:
        (output.staging / "a").touch()
    for job, kept in (("one", True), ("two", False)):
        with OutputFolder(folder, [], False, job) as output:
            assert (output.staging / "a").exists() == kept
    with pytest.raises(InputError), OutputFolder(tmp_path / "refused", [], False):
        raise InputError
    assert not (tmp_path / "refused").exists()


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [({"format_version": 99}, "upgrade"), ([], "damaged"), ({"format_version": float("inf")}, "damaged")]
    + [({"format_version": 1, "files": files}, "damaged") for files in (["../x"], ["/x"], [""], [3], "ab")],
)
def test_a_bad_manifest(tmp_path, manifest, cause):
    (tmp_path / MANIFEST).write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=cause):
        read_manifest(tmp_path)


def test_a_failed_write_leaves_no_file(tmp_path):
    with pytest.raises(OSError), whole_file(tmp_path / "a.nii.gz") as scratch:
        scratch.write_text("half")
        raise OSError
    assert scratch.name.endswith(".nii.gz") and not any(tmp_path.iterdir())


@quick
@given(st.lists(st.text("'=+-@\t\r\n\",; a1é"), min_size=1))
def test_text_in_a_table_comes_back_and_is_never_a_formula(tmp_path, texts):
    write_table(tmp_path / "t.csv", ["text", "n"], ({"text": text, "n": 1} for text in texts))
    with open(tmp_path / "t.csv", newline="", encoding="utf-8") as file:
        cells = [row["text"] for row in csv.DictReader(file)]
    assert list(map(from_text, cells)) == texts
    assert not any(cell.lstrip(" ").startswith(tuple("=+-@\t\r")) for cell in cells)


def test_numbers_in_a_table(tmp_path):
    values = [np.float32(0.1), np.float32("nan"), -1.5, np.inf, None, np.True_, np.int64(3)]
    write_table(tmp_path / "t.csv", "abcdefgh", [dict(zip("abcdefg", values))])
    assert (tmp_path / "t.csv").read_text() == "a,b,c,d,e,f,g,h\n0.1,,-1.5,,,true,3,\n"
