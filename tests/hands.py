"""Generated hands, and their errors, for the tests of whole jobs."""

import csv

import numpy as np

from itk_pgreg.datasets.hands import phantom


def hands(count, seed=0, **options):
    """Images and true joints (x, y), by name."""
    rng = np.random.default_rng(seed)
    made = {f"hand_{k}": phantom(rng, **{"size": 256, **options}) for k in range(count)}
    return {n: hand.pixels for n, hand in made.items()}, {n: hand.joints[:, ::-1] for n, hand in made.items()}


def group_errors(atlas, truth):
    mean = np.mean([atlas.warp_points(points, name) for name, points in truth.items()], 0)
    return np.array([np.linalg.norm(atlas.warp_points(mean, None, n) - p, axis=1).mean() for n, p in truth.items()])


def table(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_marks(path, truth):
    lines = [f"{name},{k},{x},{y}" for name, points in truth.items() for k, (x, y) in enumerate(points)]
    path.write_text("\n".join(["image,landmark,x,y", *lines]))
    return path
