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


def cells(folder):
    """The rows of a result's landmarks, by image id and landmark."""
    return {(row["image"].rpartition(".")[0], row["landmark"]): row for row in table(folder / "landmarks.csv")}


def by_hand(folder):
    """The places of the points that are not automatic; None where one is absent."""
    held = {key: row for key, row in cells(folder).items() if row["source"] != "transferred"}
    return {key: (float(row["x"]), float(row["y"])) if row["x"] else None for key, row in held.items()}


def edit(path, changes):
    """Change the cells of a table of landmarks, given by image id and landmark."""
    rows = table(path)
    return save_table(path, [row | changes.get((row["image"].rpartition(".")[0], row["landmark"]), {}) for row in rows])


def write_marks(path, truth):
    lines = [f"{name},{k},{x},{y}" for name, points in truth.items() for k, (x, y) in enumerate(points)]
    path.write_text("\n".join(["image,landmark,x,y", *lines]))
    return path


def save_table(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path
