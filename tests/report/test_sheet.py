import numpy as np
import pytest

from itk_pgreg.report.sheet import Sheet


@pytest.mark.parametrize("shape", [(21, 30), (15, 22, 31)])
@pytest.mark.parametrize("step", [1, 2])
def test_a_point_is_drawn_on_its_own_pixel_in_every_panel(shape, step):
    region = np.zeros(shape)
    region[(slice(3, -2),) * len(shape)] = 1
    sheet = Sheet.around(region, region, 2)
    assert len(sheet.panels) == (1 if len(shape) == 2 else 3)
    point = np.array([8, 12, 20][-len(shape) :])
    for panel in sheet.panels if len(shape) == 3 else ():
        across = np.abs(panel.axes).sum(1) == 0
        point[across] = panel.origin[across]
    array = np.zeros(np.array(shape) * 2 // step)
    array[tuple(point // step)] = 1
    flat = sheet.flatten(array, step)
    assert flat.sum() == len(sheet.panels)
    for panel in sheet.panels:
        x, y = (panel.place(point[None])[0] // step).astype(int)
        assert flat[y, x] == 1 and panel.depth(point[None]) == 0


def test_the_crop_takes_in_landmarks_beside_the_object():
    region = np.zeros((50, 50))
    region[20:30, 20:30] = 1
    sheet = Sheet.around(region, region, 2, points := np.array([[3.0, 50], [50, 90]]))
    places = sheet.panels[0].place(points)
    assert (places > 0).all() and (places < (sheet.width, sheet.height)).all() and sheet.height < 70


def test_the_slices_cross_where_the_detail_is():
    detail = np.zeros((10, 12, 14))
    detail[2, 9, 4] = 1
    sheet = Sheet.around(np.ones_like(detail), detail, 2)
    assert sheet.flatten(detail, 2).sum() == 3


def test_a_volume_is_drawn_with_z_upward():
    sheet = Sheet.around(np.ones((10, 12, 14)), np.ones((10, 12, 14)), 2)
    for panel in sheet.panels[1:]:
        low, high = panel.place(np.array([[2, 5, 5], [9, 5, 5]]))[:, 1]
        assert high < low
