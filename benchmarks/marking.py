"""What marking and correcting are worth. Prints the Markdown tables of docs/marks.md, as means over the seeds.

The first three fifths of a set by name are registered, the suggested images are marked, and the rest are labelled.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import numpy as np
import SimpleITK as sitk
from score import read_landmarks, read_units_per_pixel
from untidy import bone_slopes, variance_ratio

import itk_pgreg
from itk_pgreg.cli.program import tune_process
from itk_pgreg.study.batch import FitJob

SETS = ("hands", "heads", "wings", "teeth", "leaves", "photos", "spines", "chests")
TABLES = (
    ("1 marked", "3", "10", "all", "missing %", "variance kept", "s to mark 10"),
    ("wrong in tenth %", "wrong flagged %", "all flagged %", "expected over real", "corrected ratio"),
    ("Dice, 1 map", "Dice, 5", "Dice, all"),
    ("lowest slope", "highest slope"),
)


def fitting_once():
    """An image's fit does not depend on the marks, so it is made once for all the counts of them."""
    fit, known = FitJob.__call__, {}

    def remembered(job, item):
        if (key := (id(job.model), item[0].name)) not in known:
            known[key] = fit(job, item)
        return known[key]

    return patch.object(FitJob, "__call__", remembered)


def registered(folder, seed):
    """The atlas, its images in the order in which to mark them, and the new images."""
    files = sorted((folder / "images").iterdir())
    atlas = itk_pgreg.register(files[: len(files) * 3 // 5], seed=seed)
    order = sorted((row for row in atlas.rows if row.marking_order), key=lambda row: row.marking_order)
    return atlas, [row.image for row in order], files[len(files) * 3 // 5 :]


def read(atlas, names, truth, units):
    """Points, errors and expected errors in the set's units, and which points are not ``ok``."""
    found, unit = {row.image: each for row, each in atlas.transferred()}, np.array([units[n] for n in names])[:, None]
    points = np.array([found[name].points[:, ::-1] for name in names])
    errors = np.linalg.norm(points - [truth[name] for name in names], axis=-1) * unit
    flagged = np.array([found[name].statuses for name in names]) != "ok"
    return points * unit[..., None], errors, np.array([found[name].errors for name in names]) * unit, flagged


def with_landmarks(folder, seed):
    (atlas, best, new), truth, units = registered(folder, seed), read_landmarks(folder), read_units_per_pixel(folder)
    names, figures = [path.name for path in new], {"missing %": 0.0}
    true = np.array([truth[name] * units[name] for name in names])
    for column, count in zip(TABLES[0], (1, 3, 10, len(best))):
        labelled = atlas.label(new, landmarks={name: truth[name] for name in best[:count]})
        points, errors, expected, flagged = read(labelled, names, truth, units)
        figures[column] = np.nanmean(errors)
        figures["missing %"] = max(figures["missing %"], 100 * np.isnan(errors).mean())
        if count == 3:
            wrong, tenth = errors > 4 * np.nanmedian(errors), expected >= np.nanpercentile(expected, 90)
            figures |= {
                "all flagged %": 100 * flagged.mean(),
                "expected over real": np.nanmean(expected) / figures["3"],
            }
            if wrong.any():
                figures |= {
                    "wrong in tenth %": 100 * tenth[wrong].mean(),
                    "wrong flagged %": 100 * flagged[wrong].mean(),
                }
        if count == 10:
            figures["variance kept"] = variance_ratio(true, points)
        if count == 10 and folder.name == "hands":
            figures |= dict(zip(TABLES[3], np.percentile(bone_slopes(true, points), [0, 100])))
    start = time.perf_counter()
    atlas.mark({name: truth[name] for name in best[:10]})
    figures["s to mark 10"] = time.perf_counter() - start
    return figures | {"corrected ratio": corrected_ratio(atlas, best, truth, units)}


def corrected_ratio(atlas, best, truth, units):
    """With one image marked, the 2 % of points with the highest expected error are put right, five times over."""
    atlas.mark({best[0]: truth[best[0]]}, replace_all=True)
    before = read(atlas, best[1:], truth, units)[1]
    untouched = np.ones(before.shape, bool)
    for _ in range(5):
        expected = np.nan_to_num(read(atlas, best[1:], truth, units)[2]) * untouched
        worst, marks = np.argsort(-expected, axis=None)[: before.size // 50], defaultdict(dict)
        for image, landmark in zip(*np.unravel_index(worst, before.shape)):
            marks[best[1 + image]][str(landmark)] = truth[best[1 + image]][landmark]
            untouched[image, landmark] = False
        atlas.mark(marks)
    after = read(atlas, best[1:], truth, units)[1]
    both = untouched & np.isfinite(before + after)
    return after[both].mean() / before[both].mean()


def with_label_maps(folder, seed):
    (atlas, best, new), figures = registered(folder, seed), {}
    maps = {path.name.split(".")[0]: path for path in (folder / "labels").iterdir()}

    def dice(labelled, name):
        true = sitk.GetArrayFromImage(sitk.ReadImage(maps[name.split(".")[0]]))
        found = 0 * true if labelled.row(name).status == "failed" else sitk.GetArrayFromImage(labelled.label_map(name))
        pairs = [(true == value, found == value) for value in np.unique(true)[1:]]
        return np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs])

    for column, count in zip(TABLES[2], (1, 5, len(best))):
        atlas.mark_labels({name: maps[name.split(".")[0]] for name in best[:count]})
        labelled = atlas.label(new)
        figures[column] = np.mean([dice(labelled, path.name) for path in new])
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of annotated sets")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--seeds", nargs="+", type=int, default=(0, 1, 2))
    arguments, runs = parser.parse_args(), defaultdict(list)
    tune_process()
    for seed in arguments.seeds:
        for name in arguments.sets:
            measure = with_label_maps if (arguments.data / name / "labels").is_dir() else with_landmarks
            with fitting_once():
                runs[name].append(measure(arguments.data / name, seed))
            print(name, seed, {key: round(float(value), 3) for key, value in runs[name][-1].items()}, flush=True)
    for columns in TABLES:
        print("\n| Set | " + " | ".join(columns) + " |\n" + "|---" * (1 + len(columns)) + "|")
        for name, each in runs.items():
            values = [[run[column] for run in each if column in run] for column in columns]
            if any(values):
                print(f"| {name} | " + " | ".join(f"{np.mean(v):.3g}" if v else "" for v in values) + " |")


if __name__ == "__main__":
    main()
