"""Register a folder of images, mark one of them, and read the landmarks on the others."""

import tempfile
from pathlib import Path

import numpy as np

import itk_pgreg
from itk_pgreg.api.demo import write_phantoms

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    joints = write_phantoms(folder, 6, size=200, spread=0.4)  # stands in for your images

    atlas = itk_pgreg.register(folder / "images", output=folder / "atlas")

    # Mark the image that passes its marks on best. A file from Slicer or tpsDig would do as well as this array.
    marked = next(row.image for row in atlas.rows if row.marking_order == 1)
    atlas.mark({marked: joints[marked]})

    for row in atlas.rows:
        landmarks = atlas.landmarks(row.image)  # (x, y) in pixels, as in atlas/landmarks.csv
        error = np.linalg.norm(landmarks - joints[row.image], axis=1).mean()
        print(f"{row.image}: {row.status}, {len(landmarks)} landmarks, {error:.2f} pixels from the truth")
