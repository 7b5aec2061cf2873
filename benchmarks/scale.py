"""Time and memory of `pgreg register` on large volumes, and as the number of images grows."""

import argparse
import tempfile
from pathlib import Path

from perturb import perturb
from score import score
from speed import pgreg

import itk_pgreg
from itk_pgreg.api.demo import write_phantoms


def volumes(scratch):
    """Twenty jointed volumes of 160 voxels a side, from parts and from the affine start."""
    truth = write_phantoms(scratch / "volumes", 20, size=160, dimension=3, spread=2.0)
    for start in ("parts", "affine"):
        seconds, memory, _ = pgreg("register", scratch / "volumes/images", "-o", scratch / start, "--start", start)
        errors = itk_pgreg.evaluate(scratch / start, truth).errors["point_after"].summary
        print(
            f"{start}: mean {errors['mean']:.2f} voxels, worst {errors['worst']:.2f}, {seconds:.0f} s, {memory:.0f} MB"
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
