"""A folder of generated images to try the package on."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from itk_pgreg.datasets.hands import phantom
from itk_pgreg.io.folder import OutputFolder
from itk_pgreg.io.images.itk_files import writable
from itk_pgreg.io.images.writing import write_image
from itk_pgreg.io.tables import write_table


def write_phantoms(
    folder: Path,
    count: int,
    *,
    size: int = 320,
    dimension: int = 2,
    spread: float = 1.0,
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, np.ndarray]:
    """Write ``images/`` and ``landmarks.csv``. Returns each image's true joints, in pixels."""
    rng, truth, axes = np.random.default_rng(seed), {}, "xyz"[:dimension]
    with OutputFolder(writable(folder), ("images", "landmarks.csv"), overwrite, scanned=True) as output:
        (output.staging / "images").mkdir()
        for k in range(count):
            hand, name = phantom(rng, size, dimension, spread), f"hand_{k:03d}.{'png' if dimension == 2 else 'nrrd'}"
            write_image(output.staging / "images" / name, sitk.GetImageFromArray(hand.pixels))
            truth[name] = hand.joints[:, ::-1]
        rows = (
            {"image": n, "landmark": k, **dict(zip(axes, p))} for n, own in truth.items() for k, p in enumerate(own)
        )
        write_table(output.staging / "landmarks.csv", ["image", "landmark", *axes], rows)
        output.finish({"kind": "phantoms"})
    return truth
