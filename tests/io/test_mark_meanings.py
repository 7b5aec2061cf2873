"""What the numbers and columns of a landmark file mean: placeholders, notes, units and frames."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image, ImageOps
from scipy.spatial.transform import Rotation

from itk_pgreg.errors import InputError
from itk_pgreg.io.landmarks import READINGS, read_marks, read_measurements, read_scales, write_marks
from itk_pgreg.io.raster import Geometry
from itk_pgreg.landmarks.marks import Mark
from itk_pgreg.study.photographs import Guides

PLAIN = Geometry.of(sitk.Image(60, 40, sitk.sitkUInt8))
GEOMETRIES = {"a.png": PLAIN, "b.png": PLAIN.scaled(0.5)}


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return save


def points(found):
    return {(mark.image, mark.landmark): mark.point[::-1].round(3).tolist() for mark in found.marks}


@pytest.mark.parametrize("filler", ["0 0", "-1 -1", "9999 9999", "-999 -999", "17 23"])
def test_a_specimen_that_is_not_digitised_has_no_marks(saved, filler):
    cells = filler.replace(" ", ",")
    files = {
        "m.tps": f"LM=2\n1 38\n3 36\nID=a\nLM=2\n{filler}\n{filler}\nID=b\n",
        "m.csv": f"image,x,y\na,1,2\na,3,4\nb,{cells}\nb,{cells}\n",
        "w.csv": f"image,x0,y0,x1,y1\na,1,2,3,4\nb,{cells},{cells}\n",
    }
    for name, content in files.items():
        found = read_marks(saved(name, content), GEOMETRIES)
        assert points(found) == {("a.png", "0"): [1, 2], ("a.png", "1"): [3, 4]}
        assert found.placeholders == [("b.png", "0"), ("b.png", "1")]
    with pytest.raises(InputError, match="only placeholders"):
        read_marks(saved("b.pts", f"n_points: 2\n{{\n{filler}\n{filler}\n}}"), GEOMETRIES)


def test_placeholders_among_real_points(saved):
    found = read_marks(saved("a.csv", "x,y\n0,0\n0,5\n-1,-1\n9999,9999\n9,9\n"), GEOMETRIES)
    assert points(found) == {("a.png", "1"): [0, 5], ("a.png", "4"): [9, 9]}
    assert len(read_marks(saved("a.csv", "l,p,s\n0,0,0\n1,2,0\n"), GEOMETRIES).marks) == 2
    assert len(read_marks(saved("a.csv", "l,p,s\n0,0,0\n0,0,0\n1,2,0\n9999,9999,9999\n"), GEOMETRIES).marks) == 1


def test_notes_sources_and_origins(saved, tmp_path):
    header = "image,landmark,x,y,x_mm,y_mm,expected_error,Source,status,My Note,p,X-ray date,,\n"
    long = saved("l.csv", header + "a,s,1,2,,,0,Manual,ok,'=worn,low,May,stray,\na,t,,,,,,transferred,ok,,,,,\n")
    wide = saved("w.csv", "id,Sex,x1,y1\nb,f,3,4\n")
    found = read_marks(tmp_path, GEOMETRIES)
    assert found.notes == {
        ("a.png", "s"): {"My Note": "=worn", "p": "low", "X-ray date": "May", "column 13": "stray"},
        ("a.png", "t"): {"My Note": "", "p": "", "X-ray date": "", "column 13": ""},
        ("b.png", ""): {"Sex": "f"},
    }
    assert {key: cell.source for key, cell in found.cells.items()} == {
        ("a.png", "s"): "manual",
        ("a.png", "t"): "transferred",
        ("b.png", "1"): None,
    }
    assert found.origins == {("a.png", "s"): long, ("a.png", "t"): long, ("b.png", "1"): wide}


def test_a_unit_column_is_obeyed(saved):
    found = read_marks(saved("b.csv", "x,y,unit\n1,2,px\n1,2,mm\n1,2,cm\n1000,500,µm\n"), GEOMETRIES)
    assert list(points(found).values()) == [[1, 2], [2, 4], [20, 40], [2, 1]]
    assert list(points(read_marks(saved("b.csv", "x,y,Units\n1,2,mm\n3,4,\n"), GEOMETRIES)).values())[1] == [6, 8]
    assert read_scales(saved("s.csv", "image,units_per_pixel,unit,note\na,20,um,x\n"), ["a.png"]) == {"a.png": 0.02}


READERS = {
    "marks": lambda path: read_marks(path, GEOMETRIES, "b"),
    "scales": lambda path: read_scales(path, ["a.png"]),
    "measurements": read_measurements,
    "midlines": lambda path: Guides(midlines=path),
}


@pytest.mark.parametrize(
    ("kind", "content", "cause"),
    [
        ("measurements", "name,from,to,via,from2,to2\nFMA,3,2,,9,7\n", "line 2: the column 'from2'"),
        ("measurements", "name,from,to,\nFMA,3,2,9\n", "column 4"),
        ("marks", "x,y,x2,y2\n1,2,,\n1,2,3,4\n", "line 3: the column 'x2'"),
        ("marks", "x,y,X (cm)\n1,2,3\n", r"'X \(cm\)'"),
        ("marks", "x,y,new x,new y\n1,2,3,4\n", "'new x'"),
        ("marks", "x,y,missing\n1,2,yes\n", "'missing'"),
        ("marks", "x,y,unit\n1,2,%\n", "the unit is '%'"),
        ("marks", "x_mm,y_mm,unit\n1,2,cm\n", "the unit is cm"),
        ("marks", "x,y,unit\n1,2,cm\n3,4,mm\n5,6,\n", "line 4: the unit is blank"),
        ("scales", "image,mm_per_pixel,mm_per_pixel_y\na,1,2\n", "'mm_per_pixel_y'"),
        ("scales", "image,mm_per_pixel,unit\na,1,um\n", "the unit is um"),
        ("midlines", "image,x,y,unit\na,1,2,mm\na,3,4,mm\n", "'unit'"),
    ],
)
def test_a_table_is_never_half_read(saved, kind, content, cause):
    with pytest.raises(InputError, match=f"t.csv: .*{cause}"):
        READERS[kind](saved("t.csv", content))


def test_remarks_and_empty_columns_are_welcome_among_measurements(saved):
    assert read_measurements(saved("m.csv", ",name,from,to,Notes,from2,\n1,L,1,2,long,,\n")) == [("L", ("1", "2"))]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_reading_finds_the_pixel_that_was_marked(saved, orientation):
    image = Image.new("L", (60, 40))
    image.putpixel((7, 11), 255)
    image.getexif()[274] = orientation
    geometries = {"a.png": replace(PLAIN, orientation=orientation)}
    for frame in READINGS:
        shown = np.array(ImageOps.exif_transpose(image) if "viewed" in frame else image)
        [[y, x]] = np.argwhere(shown)
        down, up = (len(shown) - y, y) if "flipped" in frame else (y, len(shown) - y)
        for path in saved("a.csv", f"x,y\n{x},{down}\n"), saved("a.tps", f"LM=1\n{x} {up}\n"):
            plain, right = read_marks(path, geometries), {("a.png", "0"): [7, 11]}
            assert plain.in_pixels == {"a.png"}
            assert points(read_marks(path, geometries, frame=frame)) == right
            assert points(plain.reframed({"a.png": frame}, geometries)) == right
            assert plain.reread("a.png", geometries["a.png"], frame)["0"].tolist() == [11, 7]


def test_physical_points_have_one_reading(saved):
    found = read_marks(saved("b.csv", "x_mm,y_mm\n1,2\n"), GEOMETRIES, frame="flipped")
    assert (points(found), found.in_pixels) == ({("b.png", "0"): [2, 4]}, set())


def test_slicer_3_wrote_ras(saved):
    text = "# Fiducial List file a.fcsv\n# version = 2\n# columns = label,x,y,z,sel,vis\nwrist,-42.5,-30,0,1,1\n"
    assert points(read_marks(saved("a.fcsv", text), GEOMETRIES)) == {("a.png", "wrist"): [42.5, 30]}


def test_slicers_points_go_to_and_from_a_tilted_plane(saved, tmp_path):
    along, down, normal = Rotation.from_euler("yx", [82, 20], degrees=True).as_matrix().T
    origin, to_patient = np.array([10.0, -20, 30]), np.eye(4)
    to_patient[:3] = np.c_[normal, 0.25 * down, 0.5 * along, origin][::-1]
    geometries, pixels = {"a.png": replace(PLAIN, to_patient=to_patient)}, np.array([[3.0, 7], [50, 30]])
    lps, expected = origin + pixels @ [0.5 * along, 0.25 * down], {("a.png", "0"): [3, 7], ("a.png", "1"): [50, 30]}

    def table(header, places):
        return saved("a.csv", header + "".join("\n{:.5f},{:.5f},{:.5f}".format(*place) for place in places))

    assert points(read_marks(table("l,p,s", lps + 5 * normal), geometries)) == expected
    assert points(read_marks(table("r,a,s", lps * [-1, -1, 1]), geometries)) == expected
    with pytest.raises(InputError, match="one plane parallel to the image: their depths differ by 3 mm"):
        read_marks(table("l,p,s", lps + np.outer([0, 3], normal)), geometries)
    marks = [Mark("a.png", str(k), pixel[::-1]) for k, pixel in enumerate(pixels)]
    for format in "mrk.json", "fcsv":
        [file] = write_marks(tmp_path / format, marks, geometries, {}, format).files
        assert points(read_marks(file, geometries)) == expected
    np.testing.assert_allclose(np.loadtxt(file, delimiter=",", usecols=(1, 2, 3)), lps)


@pytest.mark.parametrize("rows", [1, 100_000])
def test_a_table_piped_into_head_gives_no_error(rows):
    program = (
        "import sys; from itk_pgreg.cli import measure, program; from itk_pgreg.io.tables import print_table\n"
        f"measure.run = lambda _: print_table(sys.stdout, ['a'], [{{'a': 1}}] * {rows}); sys.exit(program.run())"
    )
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([sys.executable, "-c", program, "measure", "atlas"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")
