import json
import re
from contextlib import suppress

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks import FORMATS, read_marks, read_measurements, read_scales, to_millimetres, write_marks
from itk_pgreg.io.raster import Geometry
from itk_pgreg.landmarks.marks import ATLAS, Mark

nan = np.nan
quick = settings(
    max_examples=30, deadline=None, database=None, derandomize=True, suppress_health_check=list(HealthCheck)
)


def oblique(dimension):
    image = sitk.Image([60, 40, 20][:dimension], sitk.sitkUInt8)
    image.SetSpacing([0.5, 0.25, 2][:dimension])
    image.SetOrigin([10, -20, 5][:dimension])
    image.SetDirection(np.array([[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, 1]])[:dimension, :dimension].ravel())
    return image


PLAIN = Geometry.of(sitk.Image(60, 40, sitk.sitkUInt8))
GEOMETRIES = {"a.png": PLAIN, "b.nrrd": Geometry.of(oblique(2)), "p/IM1": PLAIN, "q/IM1": PLAIN, ATLAS: PLAIN}
FILES = {format: f"m.{format}" for format in FORMATS} | {"wide": "m.csv", "dlib": "m.xml", "coco": "m.json"}


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def assert_marks(marks, expected):
    assert [(mark.image, mark.landmark) for mark in marks] == [row[:2] for row in expected]
    np.testing.assert_allclose([mark.point[::-1] for mark in marks], [row[2:] for row in expected], atol=1e-3)


CLEAN = "image,landmark,x,y\na.png,épi,1234.5,2.25\na.png,=b,,\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",é", ",\N{NO-BREAK SPACE}é"),
        CLEAN.replace("=b", "'=b"),
        'Our "study of x and y\n\n,,,\n' + CLEAN + ",,,\n# the end\n" + CLEAN,
        "sep=;\nY (px);X (px);Landmark;File name;note\n2,25;1.234,5;épi;C:\\scans\\A.PNG;x\nNA;NA;=b;a\n",
        'image,landmark,x,y\na.png,épi,"1234,5","2,250"\na.png,=b\n',
        'image,landmark,x,y\na.png,épi,"1,234.5",2.250\na.png,=b\n',
        "image  landmark x y\na.png  épi 1234.5 2.25\na.png =b NA NA\n",
        "image,landmark,x_mm,y_mm,x,y\na.png,épi,7,7,1234.5,2.25\na.png,=b,7,7,,\n",
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(saved, content):
    marks = read_marks(saved("marks.csv", content), GEOMETRIES).marks
    assert_marks(marks, [("a.png", "épi", 1234.5, 2.25), ("a.png", "=b", nan, nan)])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.csv", "", "empty"),
        ("m.xlsx", b"PK\3\4\0\0", "not a text file"),
        ("m.csv", "image,landmark,x,y\n", "no points"),
        ("m.csv", "a.png,1,2,3\n", "no header"),
        ("m.csv", "image,x,y,X\n", "line 1: two columns"),
        ("m.csv", "image,x,y\na,1,5,2,5\n", "line 2: has 5 cells"),
        ("m.csv", "image;x;y\n\na;1,234;2\n", "line 3: x is '1,234', which could be 1.234 or 1234"),
        ("m.csv", "image,x,y\na,inf,2\n", "line 2: x is 'inf'"),
        ("m.csv", "image,l,p\nb,1e308,1e308\n", "far too large"),
        ("m.csv", "image,x,y\na,1\n", "line 2: one coordinate"),
        ("m.csv", "image,x,y\n,1,2\n", "line 2: the image is blank"),
        ("m.csv", 'image,landmark,x,y\na,"b,1,2\na,c,1,2\n', "line 2: a quotation mark"),
        ("m.csv", "image,x,y\nIM1,1,2\n", "line 2: 'IM1' could be p/IM1 or q/IM1"),
        ("m.csv", "image,x_mm,y_mm\na,1,2\n", "no calibration"),
        ("m.csv", "image,x,y,z\na,1,2,3\na,1,2,9\n", "differ in z"),
        (
            "m.csv",
            "image,landmark,x,y\na,t,1,2\nA.png,t,3,4\n",
            "line 3: landmark t of a.png is at another place in line 2",
        ),
        ("m.csv", "x,y\n1,2\n", "which image"),
        ("a.pts", "version: 1\nn_points: 2\n{\n1 2\n}", "n_points is 2"),
        ("a.pts", "version: 1\nn_points: 1\n{\n1 2", "not a whole"),
        ("a.pts", "version: 1\nn_points: 1\n{\n1 b\n}", "line 4: 'b'"),
        ("m.tps", "LM=2\n1 2\nID=a\n", "line 1: LM=2, but 1"),
        ("m.tps", "LM3=1\n1 2 3\n", "LM3"),
        ("a.fcsv", "# CoordinateSystem = IJK\n", "IJK"),
        ("a.mrk.json", "{", "not valid JSON"),
        ("a.mrk.json", "[]", "not a Slicer markups file"),
        ("a.mrk.json", '{"markups": [{"controlPoints": [{"position": [1, 2]}]}]}', "point 1: its position"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(saved, name, content, cause):
    with pytest.raises(InputError, match=f"{name}: .*{re.escape(cause)}"):
        read_marks(saved(name, content), GEOMETRIES)


def test_unknown_and_transferred_rows_are_kept_apart(saved):
    rows = "a,0,1,2,manual\na,1,3,4,transferred\nc.png,0,1,1,manual\natlas,0,5,6,\na,2,1,1,transferred\na,2,7,8,\n"
    found = read_marks(saved("m.csv", "image,landmark,x,y,source\n" + rows), GEOMETRIES)
    assert_marks(found.marks, [("a.png", "0", 1, 2), ("a.png", "2", 7, 8), (ATLAS, "0", 5, 6)])
    assert_marks(found.transferred, [("a.png", "1", 3, 4)])
    assert found.unknown == ["c.png"]


def test_a_file_for_one_image_finds_it(saved):
    path = saved("marks/q/IM1.csv", "x,y\n1,2\n")
    assert_marks(read_marks(path, GEOMETRIES, image="a").marks, [("a.png", "0", 1, 2)])
    saved("marks/a.png.pts", "n_points: 1\n{\n3 4\n}")
    assert_marks(read_marks(path.parents[1], GEOMETRIES).marks, [("a.png", "0", 3, 4), ("q/IM1", "0", 1, 2)])


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("system", ["LPS", "RAS"])
def test_physical_points_land_where_itk_puts_them(saved, dimension, system):
    image, index = oblique(dimension), (3.5, 7.0, 2.0)[:dimension]
    lps = [*image.TransformContinuousIndexToPhysicalPoint(index), 0][:3]
    x, y, z = (np.array(lps) * ([-1, -1, 1] if system == "RAS" else 1)).tolist()
    points = [{"label": "t", "position": [x, y, z]}, {"label": "u", "position": [0, 0, 0], "positionStatus": "preview"}]
    files = {
        "v.mrk.json": json.dumps(
            {"markups": [{"type": "Fiducial", "coordinateSystem": system, "controlPoints": points}]}
        ),
        "v.fcsv": f"# CoordinateSystem = {system}\n1,{x},{y},{z},0,0,0,1,1,1,0,t,,,2,0\n"
        "2,0,0,0,0,0,0,1,1,1,0,u,,,0,0\n",
        "v.tsv": f"label,{','.join(system)},defined\nt,{x},{y},{z},1\nu,0,0,0,0\n",
        "v.csv": "landmark,x_mm,y_mm,z_mm\nt,{},{},{}\nu,,,\n".format(*lps),
    }
    for name, content in files.items():
        marks = read_marks(saved(name, content), {"v.nrrd": Geometry.of(image)}).marks
        assert_marks(marks, [("v.nrrd", "t", *index), ("v.nrrd", "u", *[nan] * dimension)])


def test_millimetres():
    point, geometry = np.array([4.0, 2.0]), GEOMETRIES["b.nrrd"]
    physical = oblique(2).TransformContinuousIndexToPhysicalPoint((2, 4))
    np.testing.assert_allclose(to_millimetres(geometry, point)[::-1], physical)
    np.testing.assert_allclose(to_millimetres(geometry.scaled(3), point), [6, 6])
    assert np.isnan(to_millimetres(PLAIN, point)).all()


def test_tps_counts_y_upward_and_has_curves_gaps_and_scales(saved):
    text = "lm=2\n1. 10,5\n-1.00 -1.00\nCURVES=1\nPOINTS=1\n3 4\n"
    text += "OUTLINES=1\nPOINTS=1\n9 9\nIMAGE=a.png\nID=0\nSCALE=0.25\n"
    path = saved("m.TPS", text.replace("\n", "\r\n"))
    marks = read_marks(path, GEOMETRIES).marks
    assert_marks(marks, [("a.png", "0", 1, 29.5), ("a.png", "1", nan, nan), ("a.png", "2", 3, 36)])
    assert [mark.curve for mark in marks] == ["", "", "curve_0"]
    assert read_scales(path, list(GEOMETRIES)) == {"a.png": 0.25}


def test_a_written_tps_holds_complete_ok_specimens_and_scales_all_or_none(tmp_path):
    marks = [Mark(image, name, np.array([1.0, x])) for image in list(GEOMETRIES)[:4] for x, name in enumerate("st")]
    marks[4:6] = marks[5], marks[4]
    statuses = {"a.png": "ok", "b.nrrd": "doubtful", "p/IM1": "ok", "q/IM1": "ok", "c.png": "unreadable"}
    geometries, path = {**GEOMETRIES, "p/IM1": PLAIN.scaled(0.5)}, tmp_path / "m.tps"
    assert write_marks(path, marks[:1] + marks[2:], geometries, statuses, "tps", reasons={"c.png": "cut short"}) == {
        "a.png": "landmark t is missing",
        "b.nrrd": "its status is doubtful",
        "c.png": "its status is unreadable: cut short",
    }
    assert path.read_text().count("LM=2\n0.00000 39.00000\n1.00000 39.00000\n") == 2
    assert len(set(re.findall("ID=.*", path.read_text()))) == 2
    assert "SCALE" not in path.read_text()
    write_marks(path, marks[4:], {**geometries, "q/IM1": PLAIN.scaled(2)}, statuses, "tps", overwrite=True)
    assert read_scales(path, list(geometries)) == {"p/IM1": 0.5, "q/IM1": 2}


@pytest.mark.parametrize("format", FORMATS)
def test_nothing_is_overwritten_unasked(tmp_path, format):
    write_marks(tmp_path / "out", [Mark("a.png", "0", np.ones(2))], GEOMETRIES, {}, format)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match="already exists"):
        write_marks(
            tmp_path / "out", [Mark(name, "0", np.zeros(2)) for name in ("p/IM1", "a.png")], GEOMETRIES, {}, format
        )
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


labels = st.text(st.characters(exclude_categories=["C", "Z"]) | st.sampled_from(" ,;\"'=-#"), min_size=1, max_size=8)


@pytest.mark.parametrize("format", FORMATS)
@quick
@given(
    names=st.lists(labels.filter(lambda name: name == name.strip()), min_size=3, max_size=5, unique=True),
    seed=st.integers(0, 99),
)
def test_what_is_written_is_read_back(tmp_path_factory, format, names, seed):
    random, named = np.random.default_rng(seed), format not in ("pts", "tps")
    curved = format in ("csv", "mrk.json", "fcsv", "tps")
    if format == "wide":  # headings lose their punctuation, so "#_x" would be the x of a long table
        names = [f"p{name}" for name in names]
    marks = [
        Mark(image, name if named else str(k), random.uniform(0, 39, 2), "curve_0" * (k > 1 and curved))
        for image in GEOMETRIES
        for k, name in enumerate(names)
    ]
    if format not in ("tps", "fcsv", "dlib"):
        marks[1].point[:] = nan
    path = tmp_path_factory.mktemp("marks") / (FILES[format] if seed % 2 or format in FORMATS[4:] else "each")
    export = write_marks(path, marks, GEOMETRIES, {}, format)
    assert export == {}
    assert set(export.files) == {file for file in path.parent.rglob("*") if file.is_file()}
    assert [image for images in export.files.values() for image in images] == list(GEOMETRIES)
    if format == "dlib":
        marks = [Mark(mark.image, mark.landmark, mark.point.round()) for mark in marks]
    found = sorted(read_marks(path, GEOMETRIES).marks, key=lambda mark: list(GEOMETRIES).index(mark.image))
    assert_marks(found, [(mark.image, mark.landmark, *mark.point[::-1]) for mark in marks])
    assert [mark.curve for mark in found] == [mark.curve for mark in marks]


@pytest.mark.parametrize("format", FORMATS)
@quick
@given(
    place=st.floats(0, 1),
    cut=st.integers(0, 400),
    noise=st.binary(max_size=4) | st.text('{}[]",=\n-e9').map(str.encode),
)
def test_a_damaged_file_gives_marks_or_an_input_error(tmp_path_factory, format, place, cut, noise):
    folder = tmp_path_factory.mktemp("marks")
    marks = [Mark("a.png", str(k), np.array([k, 2.5]), "c" * (k > 1)) for k in range(4)]
    write_marks(folder / FILES[format], marks, GEOMETRIES, {}, format)
    [path] = [path for path in folder.rglob("*") if path.is_file()]
    content = path.read_bytes()
    start = int(place * len(content))
    path.write_bytes(content[:start] + noise + content[start + cut :])
    try:
        assert all(
            mark.point.shape == (2,) and not np.isinf(mark.point).any() for mark in read_marks(path, GEOMETRIES).marks
        )
    except InputError as error:
        assert path.name in str(error)


def test_scales(saved):
    names = ["a.png", "b.png"]
    assert read_scales(saved("s.csv", "Image;units_per_pixel\na;0,225\nb;\nc;1\n"), names) == {"a.png": 0.225}
    for rows, cause in {"a,0": "line 2.*above 0", "a,1\na,2": "line 3.*another scale", "c,1": "none of these"}.items():
        with pytest.raises(InputError, match=f"s.csv: .*{cause}"):
            read_scales(saved("s.csv", f"image,mm_per_pixel\n{rows}"), names)


def test_measurements(saved):
    found = read_measurements(saved("m.csv", "name,from,to,via\nwrist,1,5\nbend,1,5,3\n"))
    assert found == [("wrist", ("1", "5")), ("bend", ("1", "3", "5"))]
    for rows, cause in {"a,1,": "'to' is blank", "a,1,1": "twice", "a,1,2\na,1,3": "already", "": "no measure"}.items():
        with pytest.raises(InputError, match=f"m.csv: .*{cause}"):
            read_measurements(saved("m.csv", f"name,from,to\n{rows}"))


@pytest.mark.parametrize("format", ["csv", "mrk.json", "fcsv", "pts", "wide"])
@quick
@given(points=st.lists(st.tuples(*[st.floats(0.01, 59.5)] * 3), min_size=1, max_size=4, unique_by=lambda p: p[0] // 1))
def test_the_points_of_an_oblique_volume_are_read_back(tmp_path_factory, format, points):
    folder, geometries = tmp_path_factory.mktemp("marks"), {"v é.nrrd": Geometry.of(oblique(3))}
    marks = [Mark("v é.nrrd", str(k), np.array(point)) for k, point in enumerate(points)]
    write_marks(folder / FILES[format], marks, geometries, {}, format)
    assert_marks(read_marks(folder, geometries).marks, [(m.image, m.landmark, *m.point[::-1]) for m in marks])


@pytest.mark.parametrize("format", ["mrk.json", "pts", "tps", "dlib", "coco"])
def test_a_file_that_states_its_length_and_is_cut_anywhere_never_gives_other_points(tmp_path, format):
    marks = [Mark("a.png", str(k), np.array([k + 10.25, 22.5]).round(2 * (format != "dlib"))) for k in range(2)]
    write_marks(tmp_path / FILES[format], marks, GEOMETRIES, {}, format)
    [path] = [path for path in tmp_path.rglob("*") if path.is_file()]
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with suppress(InputError):
            if found := read_marks(path, GEOMETRIES).marks:
                assert_marks(found, [(mark.image, mark.landmark, *mark.point[::-1]) for mark in marks])


@pytest.mark.parametrize("format", FORMATS)
@quick
@given(
    data=st.data(), token=st.sampled_from(["", "1e308", "-1e999", "9" * 400, "NaN", "null", "[]", "{}", "٣", "\ud800"])
)
def test_any_word_or_number_replaced_gives_marks_or_an_input_error(tmp_path_factory, format, data, token):
    folder = tmp_path_factory.mktemp("marks")
    marks = [Mark("b.nrrd", name, np.array([1.0, k])) for k, name in enumerate("st")]
    write_marks(folder / FILES[format], marks, GEOMETRIES, {}, format)
    [path] = [path for path in folder.rglob("*") if path.is_file()]
    word = data.draw(st.sampled_from(list(re.finditer(r"[\w.-]+", text := path.read_text()))))
    path.write_bytes((text[: word.start()] + token + text[word.end() :]).encode(errors="backslashreplace"))
    try:
        found = read_marks(path, GEOMETRIES).marks
    except InputError as error:
        assert path.name in str(error)
    else:
        assert all(not np.isinf(mark.point).any() and f"{mark.landmark} {mark.curve}".encode() for mark in found)
