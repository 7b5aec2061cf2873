"""Landmark files, and the tables of scales and measurements that go with them.

Each format is a module with ``read(path)``, which gives `Placed` points as the file holds them, and a function
that makes its text. `reading` and `writing` join them to images.
"""

from itk_pgreg.io.landmarks.frames import to_millimetres
from itk_pgreg.io.landmarks.measurements import read_measurements
from itk_pgreg.io.landmarks.reading import MarkFile, read_marks
from itk_pgreg.io.landmarks.scales import read_scales
from itk_pgreg.io.landmarks.writing import FORMATS, write_marks

__all__ = [
    "FORMATS",
    "MarkFile",
    "read_marks",
    "read_measurements",
    "read_scales",
    "to_millimetres",
    "write_marks",
]
