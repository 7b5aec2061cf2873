import csv
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import itk_pgreg
from itk_pgreg.io.raster import frame_of
from itk_pgreg.study.sources import read_one

pytestmark = pytest.mark.real_data
DATA = Path(__file__).resolve().parents[3] / "shared" / "data" / "dicom"


def test_real_radiographs_convert_with_their_known_values(tmp_path, capfd):
    rows = {row.image: row for row in itk_pgreg.convert(DATA, tmp_path / "out")}
    expected = list(csv.DictReader((DATA / "expected.csv").read_text().splitlines()))
    assert len(expected) == 4
    for values in expected:
        name = values.pop("file")
        assert {column: str(getattr(rows[name], column) or "") for column in values} == values
        plain = sitk.ReadImage(DATA / name)[:, :, 0]
        converted = sitk.ReadImage(tmp_path / "out" / rows[name].output)
        np.testing.assert_allclose(sitk.GetArrayViewFromImage(converted), sitk.GetArrayViewFromImage(plain), rtol=1e-5)
        np.testing.assert_allclose(read_one(DATA / name).geometry.to_file, frame_of(plain))
    assert capfd.readouterr().err == ""
