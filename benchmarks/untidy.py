"""Accuracy, verdicts and expected errors on the annotated sets, their untidy copies and the generated photographs.

Prints two Markdown tables, and how well the hands' measurements keep their variation.
"""

import argparse
import csv
import itertools
import tempfile
from pathlib import Path

import numpy as np
from labelling import write_suggested_marks
from perturb import CHANGES, perturb
from scenes import KINDS, scenes, write_set
from score import read_landmarks, read_units_per_pixel, score_landmarks

import itk_pgreg

DIGITS = (range(18, 21), range(21, 25), range(25, 29), range(29, 33), range(33, 37))
"""The hands' landmarks along each digit, from the knuckle to the tip."""


def verdicts(folder, atlas):
    """For each image: its group error, that as a share of its landmarks' diagonal, and whether it is flagged."""
    errors, truth = score_landmarks(folder, atlas.folder, per_image=True), read_landmarks(folder)
    units = read_units_per_pixel(folder)
    diagonals = {name: np.linalg.norm(np.ptp(points, axis=0)) * units[name] for name, points in truth.items()}
    return np.array([(e, e / diagonals[name], atlas.row(name).status != "ok") for name, e in errors.items()])


def transferred(folder, atlas, scratch):
    """With one image marked: the others' true and transferred landmarks and expected errors, in the set's units."""
    atlas.mark(write_suggested_marks(folder, atlas.folder, 1, scratch / "marks.csv"))
    truth, units = read_landmarks(folder), read_units_per_pixel(folder)
    with open(atlas.folder / "landmarks.csv", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["source"] == "transferred"]
    names = list(dict.fromkeys(row["image"] for row in rows))
    cells = [[float(row[key] or "nan") * units[row["image"]] for key in ("x", "y", "expected_error")] for row in rows]
    found = np.reshape(cells, (len(names), -1, 3))
    return np.array([truth[name] * units[name] for name in names]), found[..., :2], found[..., 2]


def bone_slopes(true, found):
    """The slope of each finger bone's measured length on its true length."""
    slopes = []
    for a, b in (bone for digit in DIGITS for bone in itertools.pairwise(digit)):
        x, y = (np.linalg.norm(points[:, a] - points[:, b], axis=1) for points in (true, found))
        slopes.append(np.polyfit(x[np.isfinite(y)], y[np.isfinite(y)], 1)[0])
    return np.array(slopes)


def procrustes_variance(shapes):
    """The mean squared distance of shapes of unit size from their mean, after turning each onto it."""
    shapes = shapes @ (1, 1j)
    shapes -= shapes.mean(1, keepdims=True)
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True)
    mean = np.linalg.svd(shapes)[2][0]
    return np.mean(1 - np.abs(shapes @ mean.conj()) ** 2)


def variance_ratio(true, found):
    whole = np.isfinite(found).all((1, 2))
    return procrustes_variance(found[whole]) / procrustes_variance(true[whole])


def sets(data, scratch):
    for name in ("hands", "heads", "wings", "spines"):
        yield name, data / name
    for name, changes in itertools.product(("hands", "wings"), [*([change] for change in CHANGES), list(CHANGES)]):
        label = f"{name}, {changes[0] if len(changes) == 1 else 'all five'}"
        perturb(data / name, scratch / label, changes)
        yield label, scratch / label
    for kind in KINDS:
        write_set(scratch / kind, *scenes(kind, 40, seed=1))
        yield kind, scratch / kind


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of annotated sets")
    data, calibration, totals = parser.parse_args().data, [], np.zeros(4, int)
    print("| set | mean | median | worst | bad | flagged | good | flagged |\n" + "|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, folder in sets(data, Path(scratch)):
            atlas = itk_pgreg.register(folder / "images", output=Path(scratch, "result"), overwrite=True)
            errors, shares, flagged = verdicts(folder, atlas).T
            counts = [int(n) for kind in (shares > 0.02, shares < 0.01) for n in (kind.sum(), flagged[kind].sum())]
            figures = [f"{value:.2f}" for value in (errors.mean(), np.median(errors), errors.max())]
            print(f"| {name} |", *(f"{cell} |" for cell in figures + counts), flush=True)
            totals += np.array(counts) * (name not in KINDS)
            if folder.parent == data:
                true, found, expected = transferred(folder, atlas, Path(scratch))
                pairs = np.c_[expected.ravel(), np.linalg.norm(found - true, axis=-1).ravel()]
                pairs = pairs[np.isfinite(pairs[:, 1])]
                fifths = (part.mean(0) for part in np.array_split(pairs[pairs[:, 0].argsort()], 5))
                calibration.append(f"| {name} | " + " | ".join(f"{a:.1f}, {b:.1f}" for a, b in fifths) + " |")
                if name == "hands":
                    kept = f"slopes {bone_slopes(true, found).round(2)}, variance {variance_ratio(true, found):.2f}"
    print("| all but the generated | | | |", *(f"{count} |" for count in totals))
    print(
        "\n| expected, real error | lowest fifth | 2 | 3 | 4 | highest |\n" + "|---" * 6 + "|", *calibration, sep="\n"
    )
    print("\nHands, against the annotations:", kept)


if __name__ == "__main__":
    main()
