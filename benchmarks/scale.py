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
    """For each volume, how many joints, carried from their median place in the atlas, land on another digit."""
    median = np.median([atlas.warp_points(points, name) for name, points in truth.items()], 0)
    gaps = [np.linalg.norm(atlas.warp_points(median, None, n)[:, None] - p, axis=2) for n, p in truth.items()]
    return (DIGITS[np.argmin(gaps, 2)] != DIGITS).sum(1)


def volumes(scratch, draws=3):
    """Sets of twenty jointed volumes of 160 voxels a side, ever more varied, from parts and from the affine start."""
    print("| spread | start | mean, voxels | wrong joints | volumes with any | with this start alone | s | MB |")
    print("|---" * 8 + "|")
    for spread in (1.3, 1.8, 2.3):
        runs = {"parts": [], "affine": []}
        for seed in range(draws):
            truth = write_phantoms(scratch / "set", 20, size=160, dimension=3, spread=spread, seed=seed, overwrite=True)
            for start, rows in runs.items():
                result = scratch / f"{start}-{spread}-{seed}"
                seconds, memory, _ = pgreg("register", scratch / "set/images", "-o", result, "--start", start)
                error = itk_pgreg.evaluate(result, truth).errors["point_after"].summary["mean"]
                rows.append((error, wrong_digits(itk_pgreg.load(result), truth), seconds, memory))
        both = np.all([[row[1] for row in rows] for rows in runs.values()], 0).sum()
        for start, rows in runs.items():
            errors, wrong, seconds, memory = map(np.array, zip(*rows))
            counts = f"{wrong.sum()} | {np.count_nonzero(wrong)} | {np.count_nonzero(wrong) - both}"
            print(f"| {spread} | {start} | {errors.mean():.2f} | {counts} | {seconds.max():.0f} | {memory.max():.0f} |")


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
