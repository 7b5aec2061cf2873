"""A damaged result folder gives an `InputError` that names the damage, and never another error."""

import json
import shutil
from functools import reduce
from operator import getitem

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import itk_pgreg

seeded = settings(
    max_examples=25, deadline=None, database=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
RECORDS = ["manifest.json", "fits/index.json", "fits/marks.json"]
NEEDED = [(version, name) for version in (1, 2) for name in (*RECORDS, "model.npz", "fits/hand_1.npz")]
NEEDED += [(1, "atlas_labels.nrrd"), (1, "labels/hand_0.nrrd"), (2, "handwork/changes/000001.json")]


def use(folder):
    """Read every file that later commands need, and return what follows from them."""
    atlas = itk_pgreg.load(folder)
    lengths = [row["value"] for row in atlas.measure({"first": atlas.landmark_names[:2]})]
    sizes = [atlas.label_map(row.image).GetSize() for row in atlas.fitted[:2] if row.status != "failed"]
    atlas.mark({"atlas.nrrd": {"centre": (80, 100)}})
    return lengths, sizes


@pytest.fixture
def fresh(stored, upgraded, tmp_path_factory):
    """Makes a copy of the stored result, in either format, for each example."""
    leave = shutil.ignore_patterns("*.h5", "*.html")
    folders = {1: stored / "result", 2: upgraded}
    return lambda version=1: shutil.copytree(folders[version], tmp_path_factory.mktemp("copy") / "result", ignore=leave)


@pytest.mark.parametrize("kept", [None, 0, 0.5])
@pytest.mark.parametrize(("version", "name"), NEEDED)
def test_a_missing_or_short_file_is_named(fresh, version, name, kept):
    path = fresh(version) / name
    content = path.read_bytes()
    path.unlink() if kept is None else path.write_bytes(content[: int(kept * len(content))])
    with pytest.raises(itk_pgreg.InputError, match="damaged") as raised:
        use(path.parents[name.count("/")])
    assert path.name in str(raised.value)


@pytest.mark.parametrize("name", ["model.npz", "fits/hand_1.npz"])
@seeded
@given(place=st.floats(0, 0.9999), flip=st.integers(1, 255))
def test_a_changed_byte_of_the_numbers_is_noticed_or_changes_nothing(fresh, stored, name, place, flip):
    folder = fresh()
    content = bytearray((folder / name).read_bytes())
    content[int(place * len(content))] ^= flip
    (folder / name).write_bytes(content)
    try:
        found = itk_pgreg.load(folder).landmarks("hand_1")
    except itk_pgreg.InputError as error:
        assert "damaged" in str(error)
    else:
        expected = json.loads((stored / "expected.json").read_text())["landmarks"]["hand_1.png"]
        np.testing.assert_allclose(found, expected, atol=1e-3)


def places_in(value, place=()):
    """The keys that lead to each value of a JSON document. A long list is sampled."""
    items = value.items() if isinstance(value, dict) else list(enumerate(value))[:2] if isinstance(value, list) else ()
    for key, item in items:
        yield (*place, key)
        yield from places_in(item, (*place, key))


@pytest.mark.parametrize(("version", "name"), [(version, name) for version, name in NEEDED if name.endswith(".json")])
@seeded
@given(data=st.data(), value=st.sampled_from([..., None, True, -1, 0, 1e300, float("nan"), "", "../x", [], [[1]], {}]))
def test_any_changed_or_dropped_value_gives_a_result_or_an_input_error(fresh, version, name, data, value):
    folder = fresh(version)
    document = json.loads((folder / name).read_text())
    *way, key = data.draw(st.sampled_from(list(places_in(document))))
    parent = reduce(getitem, way, document)
    parent.pop(key) if value is ... else parent.__setitem__(key, value)
    (folder / name).write_text(json.dumps(document))
    try:
        lengths, sizes = use(folder)
    except itk_pgreg.InputError as error:
        assert str(folder) in str(error)
    else:
        assert len(lengths) >= 2 and set(sizes) == {(112, 112)}


def test_a_slip_in_the_results_own_table_is_refused_and_changes_nothing(pgreg, result):
    lines, marks = (result / "landmarks.csv").read_text().splitlines(), (result / "fits/marks.json").read_bytes()
    cells = lines[-1].split(",")
    (result / "landmarks.csv").write_text("\n".join([*lines[:-1], ",".join([*cells[:2], "4125", *cells[3:]])]))
    assert "landmark 25 at (4125, " in pgreg("mark", result, status=2).err
    assert (result / "fits/marks.json").read_bytes() == marks
