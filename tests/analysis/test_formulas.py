"""Formulas against known answers, simulated errors and any text."""

import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from itk_pgreg import InputError
from itk_pgreg.analysis.formula_functions import FUNCTIONS
from itk_pgreg.analysis.formula_syntax import DEEPEST, LONGEST
from itk_pgreg.analysis.formulas import MILLIMETRE, ONE, Definition, Formulas, Landmark, Number, OfStructure
from itk_pgreg.io.landmarks.measurements import read_measurements, shipped_definitions

PLANE = {"O": (0, 0), "A": (4, 0), "B": (4, 3), "C": (0, 3), "7": (2, -2), "left eye": (8, 3)}
SPACE = {name: (*point, 0) for name, point in PLANE.items()} | {"Z": (1, 1, 5)}


def run(texts, points, errors=0.0):
    """The last formula's values, errors and unit. Each of `points` is one place, or one for each image."""
    texts = {"x": texts} if isinstance(texts, str) else texts
    places = np.array(list(points.values()), float).reshape(len(points), -1, np.shape([*points.values()])[-1])
    curves = {name: "box" if name in "OABC" else "" for name in points}
    formulas = Formulas({n: Definition(t) for n, t in texts.items()}, curves, lambda: ["heart"], places.shape[2])
    if not isinstance(found := formulas.value(list(texts)[-1]), Number):
        return None
    ones = np.ones((places.shape[1], 1))
    inputs = {Landmark(k): each for k, each in enumerate(places)} | {ONE: ones, MILLIMETRE: ones}
    inputs |= {step.key: ones for step in formulas.calculation.steps if isinstance(step.key, OfStructure)}
    spreads = {Landmark(k): each * ones[:, 0] for k, each in enumerate(np.broadcast_to(errors, len(points)))}
    return *formulas.calculation.run([found.step], inputs, spreads)[0], found.unit.name("mm")


SLOPE = np.degrees(np.arctan2(3, 4))
KNOWN = [
    ("distance(O, B)", 5, "mm"),
    ('= DISTANCE(b; "left eye") − 1.5mm', 2.5, "mm"),
    ("angle(A, O, B)", SLOPE, "degrees"),
    ("angle(O, A, B, C)", 180, "degrees"),
    ("90 - angle(O, A, O, 7) + 1°", 46, "degrees"),
    ("signed_angle(A, O, B, toward=C)", SLOPE, "degrees"),
    ("signed_angle(A, O, 7, toward=C)", -45, "degrees"),
    ("signed_angle(O, A, B, O, away=C)", 180 - SLOPE, "degrees"),
    ("distance_to(7, O, A)", 2, "mm"),
    ("signed_distance(7, O, A, toward=B)", -2, "mm"),
    ("signed_distance(7, A, O, away=B)", 2, "mm"),
    ("along(B, 7, O, A)", -2, "mm"),
    ("distance(O, projection(A, O, B))", 3.2, "mm"),
    ("distance(C, midpoint(O, B))", 2.5, "mm"),
    ("distance(O, intersection(O, A, 7, B))", 2.8, "mm"),
    ("length(box)", 11, "mm"),
    ("perimeter(box)", 14, "mm"),
    ("area(box)", 12, "mm^2"),
    ("area(C, B, A, midpoint(box), O)", 9, "mm^2"),
    ("sqrt(distance(O, A)^2 + distance(A, B)^2)", 5, "mm"),
    ("-2^2 + 12 / 3 / 2 * (1 + 2)", 2, "ratio"),
    ("max(min(distance(O, A), distance(O, C)), 0) / mean(abs(-1), 2, 6)", 1, "mm"),
    ("angle(O, A, B) / length(O, A)", 22.5, "degrees/mm"),
]


@pytest.mark.parametrize("text, value, unit", KNOWN)
def test_a_value_is_the_same_however_the_specimen_lies(text, value, unit):
    turn = Rotation.random(rng=np.random.default_rng(0)).as_matrix()
    for points, move in (PLANE, np.eye(2)), (PLANE, [[0.6, 0.8], [0.8, -0.6]]), (SPACE, turn), (SPACE, -turn):
        values, _, found = run(text, {name: np.dot(point, move) + 100 for name, point in points.items()})
        assert (values[0], found) == (pytest.approx(value, abs=1e-9), unit)


def test_planes_and_signs_without_a_side():
    assert run("signed_angle(A, O, 7)", PLANE)[0] == pytest.approx(45)  # y is downward, so this is anticlockwise
    assert run("signed_distance(B, O, A)", PLANE)[0] == pytest.approx(-3)
    assert run("signed_distance(Z, O, A, B)", SPACE)[0] == pytest.approx(5)
    assert run("signed_distance(midpoint(Z, O), O, B, A, away=Z)", SPACE)[0] == pytest.approx(-2.5)
    assert run("distance(O, projection(Z, O, A, B))", SPACE)[0] == pytest.approx(np.sqrt(2))
    with pytest.raises(InputError, match="name a side"):
        run("signed_angle(A, O, B)", SPACE)


@pytest.mark.parametrize(
    "text",
    ["angle(O, O, A)", "1 / 0", "sqrt(0 - 1)", "1e300 * 1e300", "distance(O, intersection(O, A, C, B))"]
    + ["signed_distance(B, O, A, toward=midpoint(O, A))"],
)
def test_what_has_no_meaning_is_blank(text):
    assert np.isnan(run(text, {name: np.dot(p, [[0.6, 0.8], [0.8, -0.6]]) for name, p in PLANE.items()})[:2]).all()


@pytest.mark.parametrize("text", [text for text, value, _ in KNOWN if value != 180 and "2^2" not in text])
def test_expected_errors_are_those_of_a_simulation(text):
    rng = np.random.default_rng(0)
    spreads = rng.uniform(0.002, 0.02, len(PLANE))
    shaken = {name: rng.normal(point, spread, (4000, 2)) for (name, point), spread in zip(PLANE.items(), spreads)}
    assert run(text, PLANE, spreads)[1][0] == pytest.approx(run(text, shaken)[0].std(), rel=0.05)


def test_a_landmark_that_is_used_twice_errs_once():
    texts = {"twice": "b + b", "b": "distance(O, B)"}
    assert run(texts | {"x": "twice - 2 * b"}, PLANE, 1.0)[1] == pytest.approx(0, abs=1e-6)
    assert run(texts | {"x": "twice"}, PLANE, 1.0)[1] == pytest.approx(2 * np.sqrt(2), rel=1e-4)


@pytest.mark.parametrize(
    "text, cause, after",
    [
        ("distance(O, Q)", "no landmark 'Q'", "Q)"),
        ("distnce(O, A)", "is it 'distance'", "distnce"),
        ("distance(O, A) + angle(O, A, B)", "an angle does not go with a length", "angle"),
        ("distance(O, A) - 2", "write mm", "2"),
        ("sqrt(distance(O, A))", "no unit", "sqrt"),
        ("2 * (1 + 2", "never closed", "(1"),
        ("1 + 2)", "never opened", ")"),
        ("0,5 * 2", "decimals take a point", ",5"),
        ("distance(O, left eye)", "needs quotes", "eye"),
        ("distance(O, 'A)", "quotation mark", "'A"),
        ("1 +", "expected a name", ""),
        ("", "expected a name", ""),
        ("angle(O, A)", "takes three points", "angle"),
        ("O + 1", "is a landmark", "O"),
        ("midpoint(O, A) + 1", "this is a point", "midpoint"),
        ("distance(O, A, toward=B)", "no keyword", "B"),
        ("signed_angle(A, O, B, toward=O)", "off the line", "O)"),
        ("volume(heart)", "no meaning in 2D", "volume"),
        ("width(lung)", "no structure 'lung'", "lung"),
        ("1 + x", "x uses x", "x"),
        ("1e999", "too large", "1e999"),
        ("__import__('os').getcwd()", "has no meaning", "."),
        ("(" * 900 + "1" + ")" * 900, f"limit of {DEEPEST}", "("),
        ("-" * 900 + "1", f"limit of {DEEPEST}", "-"),
        ("1+" * LONGEST, f"limit of {LONGEST}", "1"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_pointed_at(text, cause, after):
    with pytest.raises(InputError, match=f"^x: .*{re.escape(cause)}.*at character .*>>> ?{re.escape(after)}"):
        run(text, PLANE)


def test_the_limits_leave_room_and_hold_across_formulas():
    assert run("(1+1*" * DEEPEST + "1" + ")" * DEEPEST, PLANE)[0] == DEEPEST + 1
    assert run("+".join("1" * (LONGEST // 2)), PLANE)[0] == LONGEST // 2
    with pytest.raises(InputError, match="nested too deeply"):
        run({f"m{k}": f"abs(m{k + 1})" for k in range(3000, -1, -1)}, PLANE)
    texts = {f"m{k}": f"length({'box,' * 450} 7)" for k in range(200)}
    with pytest.raises(InputError, match="steps"):
        run(texts | {"x": "+".join(texts)}, PLANE)
    doubling = {f"m{k}": f"m{k - 1} + m{k - 1}" if k else "1" for k in range(41)}
    assert run(doubling, PLANE)[0] == 2**40


WORDS = [*FUNCTIONS, *PLANE, "box", "heart", "width", "structure", "max", "sqrt", "x", "mm", "1e308", "0", "toward="]
LEAVES = st.sampled_from(["O", "A", "B", "7", "box", "heart", "2", "0", "1mm", "1e300", "away=C"])
TREES = st.recursive(
    LEAVES,
    lambda inner: (
        st.builds(lambda f, parts: f"{f}({','.join(parts)})", st.sampled_from(WORDS), st.lists(inner, max_size=4))
        | st.builds("({}{}{})".format, inner, st.sampled_from("+-*/^"), inner)
    ),
    max_leaves=10,
)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(TREES | st.text(max_size=30) | st.lists(st.sampled_from([*WORDS, *"()(),,+-*/^='\" "])).map("".join))
def test_any_text_gives_a_value_or_a_message(text):
    for points in PLANE, SPACE:
        with suppress(InputError):
            found = run(text, points, 0.1)
            assert found is None or not np.isinf(found[:2]).any()


def shipped(file, name, points):
    texts = dict(read_measurements(shipped_definitions()[file]))
    return run(texts | {"x": name}, points)[0][0]


def test_shipped_angles_have_their_clinical_signs_on_either_side():
    face = {"S": (-70, 0), "N": (0, 0), "A": (0, 60), "B": (-10, 100), "Pog": (-10, 115), "Me": (-15, 122)}
    face |= {"PNS": (-50, 50), "ANS": (0, 55)}
    tenth, chin = np.degrees(np.arctan([0.1, 10 / 115]))
    convex = {"ANB": tenth, "SN_PP": tenth, "convexity": np.degrees(np.arctan(10 / 55))}
    convex |= {"AB_plane": chin - np.degrees(np.arctan(10 / 40)), "A_to_NPog": 60 * np.sin(np.radians(chin))}
    for side in 1, -1:
        points = {name: (side * x, y) for name, (x, y) in face.items()}
        assert {name: shipped("cephalometric", name, points) for name in convex} == pytest.approx(convex)
        assert shipped("cephalometric", "ANB", points | {"B": (side * 10, 100)}) == pytest.approx(-tenth)


def test_cobbs_angle_is_between_the_most_tilted_end_plates():
    vertebrae, points = [f"T{k}" for k in range(1, 13)] + [f"L{k}" for k in range(1, 6)], {}
    for k, vertebra in enumerate(vertebrae):
        for plate, y in ("U", 30 * k), ("L", 30 * k + 20):
            tilt = np.radians({"T5U": 14, "T11L": -23, "L2U": -9}.get(vertebra + plate, 0))
            for corner, x in ("L", -20), ("R", 20):
                points[f"{vertebra}_{plate}{corner}"] = x * np.cos(tilt), y + x * np.sin(tilt)
    assert shipped("cobb", "cobb_largest", points) == pytest.approx(37)


@pytest.mark.parametrize("file", shipped_definitions())
def test_every_shipped_formula_has_a_value(file):
    texts, rng = dict(read_measurements(shipped_definitions()[file])), np.random.default_rng(0)
    names = set(re.findall(r"\b[A-Za-z]\w*\b(?![(=])", " ".join(texts.values()))) - set(texts)
    points = {name: rng.normal(size=2) for name in sorted(names)}
    maps = dict.fromkeys(("left_lung", "right_lung"), "structure(heart)")
    assert all(np.isfinite(run(maps | texts | {"x": name}, points)[0]) for name in texts if name[0] != "_")
