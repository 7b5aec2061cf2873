"""Time and memory of `pgreg register` on large volumes, and as the number of images grows."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from perturb import perturb
from score import score
from speed import pgreg

import itk_pgreg
from itk_pgreg.api.demo import write_phantoms

DIGITS = np.repeat(range(6), [2, 5, 5, 5, 5, 4])
"""The forearm or the digit that each of a phantom's joints belongs to."""


def wrong_digits(atlas, truth):
    """How many joints, carried from their median place in the atlas, land nearest to a joint of another digit."""
    median = np.median([atlas.warp_points(points, name) for name, points in truth.items()], 0)
    gaps = [np.linalg.norm(atlas.warp_points(median, None, n)[:, None] - p, axis=2) for n, p in truth.items()]
    return int((DIGITS[np.argmin(gaps, 2)] != DIGITS).sum())


def volumes(scratch):
    """Twenty jointed volumes of 160 voxels a side, ever more varied, from parts and from the affine start."""
    for spread in (1.3, 1.8, 2.3):
        truth = write_phantoms(scratch / "set", 20, size=160, dimension=3, spread=spread, overwrite=True)
        for start in ("parts", "affine"):
            result = scratch / f"{start}-{spread}"
            seconds, memory, _ = pgreg("register", scratch / "set/images", "-o", result, "--start", start)
            errors = itk_pgreg.evaluate(result, truth).errors["point_after"].summary
            print(
                f"spread {spread}, {start}: mean {errors['mean']:.2f} voxels, worst {errors['worst']:.2f},",
                f"{wrong_digits(itk_pgreg.load(result), truth)} on a wrong digit, {seconds:.0f} s, {memory:.0f} MB",
            )


def growth(scratch, folder, counts):
    """Copies of a set, each with its own margins and size."""
    for count in counts:
        copy, result = scratch / f"set-{count}", scratch / f"result-{count}"
        perturb(folder, copy, ["frame"], count=count)
        seconds, memory, _ = pgreg("register", copy / "images", "-o", result)
        print(f"{count} images: {seconds:.0f} s, {memory:.0f} MB", flush=True)
        # score.py compares all pairs of images, so a fixed number of them are scored.
        header, *lines = (copy / "landmarks.csv").read_text().splitlines()
        (copy / "landmarks.csv").write_text("\n".join([header, *lines[: len(lines) // count * min(count, 290)]]))
        print(f"  mean error of the first 290: {score(copy, result)['group_mean']:.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", nargs="?", type=Path, help="an annotated set to multiply; without it, the volumes")
    parser.add_argument("--counts", nargs="+", type=int, default=(58, 500, 5000))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        growth(Path(folder), arguments.set, arguments.counts) if arguments.set else volumes(Path(folder))
