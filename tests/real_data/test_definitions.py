"""The shipped definitions on people's annotations give what clinicians expect, on a film and on its mirror image."""

from pathlib import Path

import numpy as np
import pytest
from definitions import annotated_value
from score import read_landmarks

pytestmark = pytest.mark.real_data
DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
USUAL = {
    "heads": {"SNA": (79, 85), "SNB": (77, 83), "ANB": (0, 4), "FMA": (22, 32), "SN_PP": (5, 12), "Y_axis": (55, 66)}
    | {"facial_angle": (84, 92), "AB_plane": (-8, 0), "convexity": (0, 8), "gonial_angle": (120, 135)},
    "hands": {"ratio_2D_4D": (0.88, 0.95)},
    "spines": {"cobb_largest": (25, 55)},
}


@pytest.mark.parametrize("name", USUAL)
def test_the_mean_of_a_set_is_in_the_usual_range(name):
    points = np.array(list(read_landmarks(DATA / name).values()))
    for measurement, (low, high) in USUAL[name].items():
        values = annotated_value(name, measurement, points)
        assert low < values.mean() < high, measurement
        np.testing.assert_allclose(annotated_value(name, measurement, points * (-1, 1)), values, atol=1e-9)
