"""Landmark files, and the tables of scales and measurements that go with them.

Each format is a module with a ``read`` that gives `Placed` points as the file holds them, and may have a function
that makes its text. `formats` tells them apart, and `reading` and `writing` join them to images.
"""

from itk_pgreg.io.landmarks.frames import READINGS, to_millimetres
from itk_pgreg.io.landmarks.measurements import read_measurements
from itk_pgreg.io.landmarks.reading import MarkFile, read_marks
from itk_pgreg.io.landmarks.scales import read_scales
from itk_pgreg.io.landmarks.writing import FORMATS, Export, write_marks

__all__ = [
    "FORMATS",
    "READINGS",
    "Export",
    "MarkFile",
    "read_marks",
    "read_measurements",
    "read_scales",
    "to_millimetres",
    "write_marks",
]
