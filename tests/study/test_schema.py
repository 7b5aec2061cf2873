"""The stored format: what it holds, and that it does not follow the code."""

import dataclasses
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hands import hands
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import itk_pgreg
from itk_pgreg.errors import InputError
from itk_pgreg.features import defaults
from itk_pgreg.groupwise import levels
from itk_pgreg.parts.patch import PatchRecipe
from itk_pgreg.pose import sketch
from itk_pgreg.study import gallery_files, schema
from itk_pgreg.study.components import Kind, from_archive, from_json, part_of_result, to_archive, to_json

KINDS = [kind for module in (schema, gallery_files) for kind in vars(module).values() if isinstance(kind, Kind)]


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_every_field_of_a_stored_class_is_in_the_schema(kind):
    stored = {kind.renamed.get(name, name) for name in (*kind.parameters, *kind.arrays, *kind.parts)}
    stored |= {"taught"} if kind is schema.PUBLISHED else set()  # which has a file of its own
    assert stored == {field.name for field in dataclasses.fields(kind.make)}


@dataclass(frozen=True)
class Leaf:
    values: np.ndarray
    name: str


@dataclass(frozen=True)
class Tree:
    leaves: tuple[Leaf, ...]
    top: Leaf | None
    shape: tuple[int, ...]
    weight: float


LEAF = Kind("leaf", 1, Leaf, {"name": str}, ("values",))
TREE = Kind(
    "tree",
    1,
    Tree,
    {"shape": tuple[int, ...], "weight": float},
    (),
    {"leaves": (LEAF,), "top": LEAF},
    ("top",),
    ("leaves",),
)
leaf = st.builds(
    Leaf,
    arrays.arrays(st.sampled_from(["f4", "i8", "?"]), arrays.array_shapes(min_side=0, max_side=3)),
    st.text("aé ="),
)
trees = st.builds(
    Tree,
    st.lists(leaf, max_size=2).map(tuple),
    st.none() | leaf,
    st.lists(st.integers(0, 999), max_size=3).map(tuple),
    st.floats(allow_infinity=False),
)
SAMPLE = Tree((Leaf(np.arange(3.0), "a"),), None, (2, 3), 0.5)


def read(path, kind=TREE):
    with part_of_result(path):
        return kind.decode(from_archive(path))


@settings(max_examples=40, deadline=None, database=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(tree=trees, place=st.floats(0, 0.999), flip=st.integers(1, 255))
def test_a_record_comes_back_exactly_or_is_called_damaged(tmp_path, tree, place, flip):
    path, stored = tmp_path / "r.npz", bytearray(to_archive(TREE.encode(tree)))
    path.write_bytes(stored)
    assert repr(read(path)) == repr(tree)
    stored[int(place * len(stored))] ^= flip
    path.write_bytes(stored)
    try:
        assert repr(read(path)) == repr(tree)
    except InputError as error:
        assert "r.npz: the result is damaged" in str(error)


def test_a_renamed_class_reads_the_same_file():
    @dataclass(frozen=True)
    class Blade:
        numbers: np.ndarray
        name: str

    renamed = replace(LEAF, make=Blade, renamed={"values": "numbers"})
    assert renamed.decode(from_json(to_json(LEAF.encode(SAMPLE.leaves[0])))).numbers.tolist() == [0, 1, 2]


@pytest.mark.parametrize("newer", [replace(LEAF, version=2), replace(LEAF, name="needle")])
def test_a_component_of_a_later_release_asks_for_an_upgrade(newer, tmp_path):
    (tmp_path / "r.npz").write_bytes(to_archive(replace(TREE, parts={"leaves": newer, "top": LEAF}).encode(SAMPLE)))
    with pytest.raises(InputError, match="r.npz: holds .* upgrade itk-pgreg"):
        read(tmp_path / "r.npz")


def test_a_model_made_with_other_constants_keeps_its_meaning(tmp_path, monkeypatch):
    images, _ = hands(6, size=160, spread=0.5)
    new, band = [images.pop("hand_5")], defaults.BandPass
    with monkeypatch.context() as patch:
        patch.setattr(defaults, "BandPass", lambda **given: band(**{**given, "outer": 1.5 * given["outer"]}))
        patch.setitem(sketch.SKETCHERS, 2, sketch.Sketcher(cells=16, fine=2))
        patch.setattr(PatchRecipe, "usual", lambda dimension: PatchRecipe(dimension, defaults.patch_source(2), 9))
        patch.setitem(levels.SCHEDULES, 2, replace(levels.SCHEDULES[2], fine=(levels.FINE_GRID,)))
        then = itk_pgreg.register(images, output=tmp_path).label(new).fit(0)
    atlas = itk_pgreg.load(tmp_path)
    assert atlas.model.features[0].source != defaults.dense_sources(2)[0]
    now = atlas.label(new).fit(0)
    np.testing.assert_array_equal(now.warp.positions(), then.warp.positions())
    assert (now.status, now.agreement) == ("ok", then.agreement)


def test_a_level_that_was_stored_without_its_membrane_has_the_one_that_it_was_fitted_with():
    stored = schema.LEVEL.encode(schema.Level(step=2, cell=4, stiffness=0.1, membrane=0.45))
    assert schema.LEVEL.decode(stored).membrane == 0.45
    del stored.parameters["membrane"]
    assert schema.LEVEL.decode(stored).membrane == 0.15
