"""The landmark files of Fiji, napari, DeepLabCut, LabelMe, COCO and dlib, and wide tables."""

import json
import re
import zipfile
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import SimpleITK as sitk
from roifile import ROI_TYPE, ImagejRoi, roiwrite

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks import read_marks, write_marks
from itk_pgreg.io.raster import Geometry
from itk_pgreg.landmarks.marks import Mark

nan = np.nan


def geometry(size, spacing=None, calibration=None):
    image = sitk.Image(size, sitk.sitkUInt8)
    if spacing:
        image.SetSpacing(spacing)
        image.SetOrigin([7, -3, 2][: len(size)])
    return Geometry.of(image, calibration)


GEOMETRIES = {
    "a.png": geometry([60, 40]),
    "film.dcm": geometry([200, 200], [0.5, 0.5], "detector"),
    "scan.tif": geometry([600, 400], [25.4 / 300] * 2),
    "stack.tif": geometry([60, 40, 20], [0.05, 0.05, 0.2]),
    "scaled.png": geometry([60, 40]).scaled(0.5),
    "turned.jpg": replace(geometry([60, 40]), orientation=6),
}


@pytest.fixture
def read(tmp_path):
    def read(name, content=None, **options):
        if content is not None:
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return read_marks(tmp_path / name, GEOMETRIES, **options)

    return read


def assert_points(found, image, expected):
    assert [(mark.image, mark.landmark) for mark in found.marks] == [(image, name) for name in expected]
    np.testing.assert_allclose([mark.point[::-1] for mark in found.marks], list(expected.values()), atol=1e-3)


def labelme(*shapes, image="a.png", size=(60, 40)):
    shapes = [{"label": name, "shape_type": kind, "points": points} for name, kind, points in shapes]
    return {"version": "5.5.0", "shapes": shapes, "imagePath": image, "imageWidth": size[0], "imageHeight": size[1]}


def coco(*keypoints, width=60):
    return {
        "images": [{"id": 7, "file_name": "train/a.png", "width": width, "height": 40}],
        "annotations": [{"image_id": 7, "category_id": 3, "keypoints": points} for points in keypoints],
        "categories": [{"id": 3, "keypoints": ["s", "t"]}],
    }


def dlib(*boxes):
    parts = "".join(f"<box top='1' left='1' width='9' height='9'>{box}</box>" for box in boxes)
    return f"<?xml version='1.0' encoding='ISO-8859-1'?><dataset><images><image file='train/a.jpg'>{parts}</image></images></dataset>"  # noqa: E501


DLC = "scorer,me,me,me,me\nbodyparts,s,s,t,t\ncoords,x,y,x,y\n"
ANIMALS = "scorer,,,me,me,me,me,me,me\nindividuals,,,m1,m1,m2,m2,m2,m2\nbodyparts,,,s,s,s,s,t,t\ncoords,,,x,y,x,y,x,y\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.csv", "image,s_x,s_y,t_x,t_y\na,30.5,20,,\n"),
        ("m.csv", "ID;Y.s;X.s;X.t;Y.t;sex\na;20;30,5;NA;NA;f\n"),
        ("m.csv", '"","s.x","s.y","t.x","t.y"\n"a.png",30.5,20,NA,NA\n'),
        ("m.csv", DLC + "labeled-data\\v\\a.png,30.5,20,,\nlabeled-data/v/film.dcm,,,,\n"),
        ("m.csv", ANIMALS + "labeled-data,v,a.png,,,30.5,20,,\n"),
        ("a.csv", "index,axis-0,axis-1,label\n0.0,20,30.5,s\n1.0,nan,nan,t\n"),
        ("m.json", coco([0] * 6, [30.5, 20, 1, 0, 0, 0])),
        ("m.xml", dlib("", "<part name='s' x='30.5' y='20'/><part name='t' x='2147483647' y='2147483647'/>")),
    ],
)
def test_each_tool_gives_the_same_point_and_the_same_gap(read, name, content):
    assert_points(read(name, content), "a.png", {"s": (30.5, 20), "t": (nan, nan)})


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("image,x1,y1,z1\nstack,30,20,4\n", "1"),
        ("image,x1_mm,y1_mm,z1_mm\nstack,8.5,-2,2.8\n", "1"),
        ("index,axis-0,axis-1,axis-2\n0,4,20,30\n", "0"),
        (" ,Label,Area,X,Y,Slice\n1,stack.tif:5,0,1.5,1,5\n", "0"),
        (" ,Label,Area,X,Y,Slice\n1,stack.tif:tip:5,0,1500,1000,5\n", "tip"),
    ],
)
def test_points_in_a_volume(read, content, name):
    assert_points(read("stack.csv", content), "stack.tif", {name: (30, 20, 4)})


@pytest.mark.parametrize(
    ("image", "content", "point"),
    [
        ("film.dcm", " ,Area,Mean,Min,Max,X,Y\n1,0.000,104,104,104,45,70\n", (90, 140)),
        ("film.dcm", "Label\tArea\tMean\tX\tY\nfilm.dcm:0140-0090\t0\t1\t45\t70\nMean\t0\t1\t45\t70\n", (90, 140)),
        ("film.dcm", " ,X,Y\n1,90,140\n", (90, 140)),
        ("film.dcm", " ,X,Y,unit\n1,45,70,pixels\n", (45, 70)),
        ("film.dcm", " ,Area,X,Y\n1,2.25,45.25,70.25\n", (90, 140)),
        ("a.png", " ,X,Y\n1,45,20\n", (45, 20)),
        ("scan.tif", " ,X,Y\n1,1.5,1\n", (450, 300)),
        ("scaled.png", " ,X,Y\n1,45,20\n", (45, 20)),
        ("scaled.png", " ,X,Y,unit\n1,20,10,mm\n", (40, 20)),
    ],
)
def test_fijis_results_are_in_the_unit_that_the_image_had_there(read, image, content, point):
    assert_points(read("Results.csv", content, image=image), image, {"0": point})


def test_only_the_points_among_fijis_results_are_counted(read):
    rows = "units,,,,\n1,0,45,70,0\n2,0,0,0,12.5\n3,0,,,0\n4,0,50,30,0\nMean,0,47,50,0\n"
    found = read("film.csv", " ,Area,X,Y,Length\n" + rows)
    assert_points(found, "film.dcm", {"0": (90, 140), "1": (nan, nan), "2": (100, 60)})


def test_numbered_columns_are_read_in_their_order(read):
    assert_points(read("m.csv", "image,x10,x2,y10,y2\na,1,3,2,4\n"), "a.png", {"2": (3, 4), "10": (1, 2)})


def selection(kind, points, name="", **fields):
    roi = ImagejRoi.frompoints(np.array(points), name=name)
    return replace(roi, roitype=kind, name=name, **fields)


def test_fijis_selections(read, tmp_path):
    rois = [
        selection(ROI_TYPE.POINT, [[10.25, 20.5], [3, 4]], "0020-0010"),
        selection(ROI_TYPE.POINT, [[5, 6]], "tip"),
        ImagejRoi(roitype=ROI_TYPE.RECT, name="box", right=9, bottom=9),
        selection(ROI_TYPE.POLYGON, [[1, 2], [8, 2], [8, 9]], "rim"),
    ]
    roiwrite(tmp_path / "a_RoiSet.zip", rois)
    expected = {"0": (10.25, 20.5), "1": (3, 4), "tip": (5, 6), "3": (0.5, 1.5), "4": (7.5, 1.5), "5": (7.5, 8.5)}
    assert_points(found := read("a_RoiSet.zip"), "a.png", expected)
    assert [mark.curve for mark in found.marks] == [""] * 3 + ["rim"] * 3
    positions = {"counters": np.zeros(2, np.uint8), "counter_positions": np.array([3, 9], np.uint32)}
    selection(ROI_TYPE.POINT, [[1, 2], [3, 4]], "stack", **positions).tofile(tmp_path / "stack.roi")
    assert_points(read("stack.roi"), "stack.tif", {"0": (1, 2, 2), "1": (3, 4, 8)})


@pytest.mark.parametrize("name", ["a.roi", "a.zip"])
def test_a_damaged_selection_gives_marks_or_an_input_error(read, tmp_path, name):
    roiwrite(path := tmp_path / name, selection(ROI_TYPE.POINT, [[10.25, 20.5], [3, 4]], "s"))
    content, refused = path.read_bytes(), 0
    for k in range(len(content)):
        for damaged in content[:k], content[:k] + b"\xff" + content[k + 1 :], content[:k] + b"\x0c" + content[k + 1 :]:
            path.write_bytes(damaged)
            try:
                assert not np.isinf([mark.point for mark in read(name).marks]).any()
            except InputError as error:
                refused += name in str(error)
    assert refused > 64


def test_other_archives_and_xml_in_a_folder_are_passed_over(read, tmp_path):
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        archive.writestr("a.txt", "")
    (tmp_path / "camera.xml").write_text("<camera/>")
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    assert_points(read("."), "a.png", {"0": (1, 2)})
    with pytest.raises(InputError, match="no .roi"):
        read("photos.zip")


def test_labelme_counts_from_the_corner_of_the_picture_as_it_is_shown(read):
    shapes = ("s", "point", [[10.5, 20.5]]), ("b", "rectangle", [[0, 0], [9, 9]]), ("c", "linestrip", [[1, 2], [3, 4]])
    found = read("m.json", labelme(*shapes, image="..\\images\\a.png"))
    assert_points(found, "a.png", {"s": (10, 20), "c_0": (0.5, 1.5), "c_1": (2.5, 3.5)})
    assert [mark.curve for mark in found.marks] == ["", "c", "c"]
    for size, point, frame in ((40, 60), (20, 29), "viewed"), ((60, 40), (10, 20), "stored"):
        found = read("m.json", labelme(shapes[0], image="turned.jpg", size=size))
        assert_points(found, "turned.jpg", {"s": point})
        assert found.frames == {"turned.jpg": frame}


def test_naparis_shapes(read):
    rows = "0,rectangle,0,1,1\n1,path,0,2,3\n1,path,1,4,5\n2,line,0,6,7\n"
    found = read("a.csv", "index,shape-type,vertex-index,axis-0,axis-1\n" + rows)
    assert_points(found, "a.png", {"0": (3, 2), "1": (5, 4), "2": (7, 6)})
    assert [mark.curve for mark in found.marks] == ["curve_1", "curve_1", ""]


def test_deeplabcuts_unlikely_predictions_are_no_points(read):
    head = "scorer,n,n,n,n,n,n\nbodyparts,s,s,s,t,t,t\ncoords,x,y,likelihood,x,y,likelihood\n"
    assert_points(read("m.csv", head + "a.png,1,2,0.99,3,4,0.01\n"), "a.png", {"s": (1, 2)})


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("scaled.csv", " ,X,Y\n1,20,10\n", "add a column 'unit'"),
        ("a.csv", " ,X,Y\n1,2.5,1.75\n", "add a column 'unit'"),
        ("a.csv", " ,X,Y,unit\n1,20,10,mm\n", "no calibration"),
        ("m.csv", ANIMALS + "d,v,a.png,1,2,,,3,4\n", "line 5: m1 and m2 are both on"),
        ("m.csv", "scorer,n,n,n\nbodyparts,s,s,s\ncoords,x,y,z\na,1,2,3\n", "triangulated"),
        ("a.csv", "index,axis-0,axis-1,axis-2,axis-3\n0,1,2,3,4\n", "'axis-3'"),
        ("m.csv", "image,x1,y1,x2\na,1,2,3\n", "'x2'"),
        ("m.csv", "image,s_x,s_y,tip_x,tpi_y\na,1,2,3,4\n", "'tip_x'"),
        ("m.csv", "image,landmark,x1,y1,x2,y2\na,s,1,2,3,4\n", "'landmark'"),
        ("m.csv", "image,x1,y1,x1,y1\na,1,2,3,4\n", "two columns"),
        ("m.csv", "image,x1,y1\na,1,\n", "line 2: one coordinate of x1, y1"),
        ("m.csv", "image,x_cm,y_cm\na,1,2\n", "no header"),
        ("m.json", coco([1, 2, 2, 3, 4, 2], [5, 6, 2, 7, 8, 2]), "one specimen"),
        ("m.json", coco([1, 2, 3, 4]), "not 6 numbers"),
        ("m.json", coco([1, 2, 2, 3, 4, 2], width=30), "a picture of 30 x 40 pixels, and the image has 60 x 40"),
        ("m.xml", dlib("<part name='s' x='1' y='2'/>", "<part name='t' x='3' y='4'/>"), "2 boxes"),
        ("m.xml", dlib("<part name='s' x='1'/>"), "needs numbers"),
    ],
)
def test_what_could_be_misread_is_refused(read, name, content, cause):
    with pytest.raises(InputError, match=f"{name}: .*{re.escape(cause)}"):
        read(name, content)


MARKS = [
    Mark("a.png", "0", np.array([10.25, 20.75])),
    Mark("a.png", "1", np.full(2, nan)),
    Mark("a.png", "2", np.array([30.0, 40])),
]


def test_what_other_tools_are_given(tmp_path):
    for format in "wide", "dlib", "coco":
        write_marks(tmp_path / format, MARKS, GEOMETRIES, {}, format)
    assert (tmp_path / "wide").read_text() == "image,x0,y0,x1,y1,x2,y2\na.png,20.75,10.25,,,40,30\n"
    [box] = ElementTree.parse(tmp_path / "dlib").iterfind("images/image[@file='a.png']/box")
    assert box.attrib == {"top": "10", "left": "21", "width": "20", "height": "21"}
    assert [part.attrib for part in box] == [{"name": "0", "x": "21", "y": "10"}, {"name": "2", "x": "40", "y": "30"}]
    document = json.loads((tmp_path / "coco").read_text())
    [annotation] = document["annotations"]
    assert (annotation["keypoints"], annotation["num_keypoints"]) == ([20.75, 10.25, 2, 0, 0, 0, 40, 30, 2], 2)
    assert annotation["bbox"] == pytest.approx([18.725, 8.175, 24.3, 24.9], abs=0.01)
    assert document["images"] == [{"id": 1, "file_name": "a.png", "width": 60, "height": 40}]


@pytest.mark.parametrize(
    ("format", "reason"),
    [
        ("tps", "landmarks 0, 2 are doubtful; landmark 1 is out of view"),
        ("coco", "landmarks 0, 2 are doubtful"),
        ("dlib", "landmarks 0, 2 are doubtful"),
        ("wide", None),
    ],
)
def test_an_export_names_the_landmarks_that_leave_a_specimen_out(tmp_path, format, reason):
    marks = MARKS + [Mark("film.dcm", str(k), np.array([k, 5.0])) for k in range(3)]
    flags = {("a.png", "0"): "doubtful", ("a.png", "1"): "out_of_view", ("a.png", "2"): "doubtful"}
    assert write_marks(tmp_path / "out", marks, GEOMETRIES, {}, format, flags=flags).get("a.png") == reason
