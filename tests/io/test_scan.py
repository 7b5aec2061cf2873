import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from itk_pgreg.errors import InputError
from itk_pgreg.io.scan import MARKER, NameIndex, find_inputs, ids_of


def names_in(*paths):
    return [entry.name for entry in find_inputs(paths)]


def test_a_scan_passes_by_hidden_files_results_and_loops(tmp_path):
    for name in (
        "a/IM1",
        "b/IM1",
        "b/DICOMDIR",
        ".x.png",
        ".git/y.png",
        "__MACOSX/z",
        f"out/{MARKER}",
        "out/atlas.nrrd",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert names_in(tmp_path, tmp_path / "a/IM1") == ["a/IM1", "b/DICOMDIR", "b/IM1"]
    assert names_in(tmp_path / "a/IM1", tmp_path / "b/IM1") == ["a/IM1", "b/IM1"]
    assert names_in(tmp_path / "b/DICOMDIR") == ["DICOMDIR", "IM1"]
    with pytest.raises(InputError, match="absent: no such file"):
        names_in(tmp_path / "absent")


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("itk_pgreg.io.scan.MOST_FILES", 2)
    for name in "abc":
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="limit of 2 files"):
        names_in(tmp_path)


def test_ids_are_stems_unless_they_collide():
    ids = ids_of(["x/a.png", "b.nii.gz", "1.2.840.5", "c.png", "y/C.jpg"])
    assert ids[:3] == ["a", "b", "1.2.840.5"] and ids[3].startswith("c-") and ids[4].startswith("C-")


@settings(max_examples=60, deadline=None, database=None, derandomize=True)
@given(st.lists(st.text("aAé./\\:\n", min_size=1, max_size=6), unique=True))
def test_ids_are_distinct_visible_file_names(names):
    ids = ids_of(names)
    assert len({id.casefold() for id in ids}) == len(names)
    assert all(id and id[0] != "." and not set(id) & set("/\\:\n") for id in ids)


def test_an_image_is_found_by_any_unique_ending():
    names = ["s/p/IM1", "s/q/IM1", "Zoë.png", "a.png", "a.jpg", "b.v2.nii.gz"]
    index = NameIndex(names)
    meanings = {"q\\im1": 1, "/mnt/s/p/IM1": 0, "Zoe\u0308": 2, "A.JPG": 4, "b.v2": 5, ids_of(names)[3]: 3}
    assert {wanted: names.index(index.find(wanted)) for wanted in meanings} == meanings
    assert [index.find(wanted) for wanted in ("r/IM1", "M1", "", "a.tif")] == [None] * 4
    for wanted in ("IM1", "a"):
        with pytest.raises(InputError, match="could be"):
            index.find(wanted)
