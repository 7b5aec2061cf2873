"""How far the shipped measurements are from those of the annotations, as a Markdown table of means over the seeds.

Each set is registered, and the first images in the order that it suggests are marked. The other images are scored,
whatever their status. "Guess" is the miss of giving every image the annotations' mean.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image
from score import read_landmarks, read_units_per_pixel

import itk_pgreg
from itk_pgreg.analysis.formulas import Definition, Formulas, Landmark
from itk_pgreg.io.landmarks.measurements import read_measurements, shipped_definitions

VERTEBRAE = [f"T{k}" for k in range(1, 13)] + [f"L{k}" for k in range(1, 6)]
HEAD = "S N Or Po A B Pog Me Gn Go L1_tip U1_tip Ls Li Sn soft_Pog PNS ANS Ar"
HAND = [f"wrist{k}" for k in range(13)] + ["CMC2", "CMC5", "CMC4", "CMC3", "CMC1", "MCP1", "IP1", "TIP1"]
SETS = {
    "heads": ("cephalometric", HEAD.split()),
    "hands": ("fingers", HAND + [f"{joint}{k}" for k in range(2, 6) for joint in ("MCP", "PIP", "DIP", "TIP")]),
    "spines": ("cobb", [f"{vertebra}_{corner}" for vertebra in VERTEBRAE for corner in ("UL", "UR", "LL", "LR")]),
    "chests": ("cardiothoracic", ["heart_right", "heart_left", "chest_right", "chest_left"]),
}
ALIASES = {
    "spines": {"upper_left": "T5_UL", "upper_right": "T5_UR", "lower_left": "T12_LL", "lower_right": "T12_LR"},
    "chests": {"right_lung": "1", "left_lung": "2", "heart": "3"},
}


def aliases(name):
    kind = "structure" if name == "chests" else "point"
    return {alias: f"{kind}({own})" for alias, own in ALIASES.get(name, {}).items()}


def chest_annotations(folder):
    """The four landmarks that each label map implies, and the ratio of its widths along the image's rows."""
    points, ratios = {}, {}
    for image in sorted((folder / "images").iterdir()):
        labels = np.array(Image.open(folder / "labels" / f"{image.stem}.png"))
        heart, lungs = (np.argwhere(np.isin(labels, values))[:, ::-1] for values in (3, (1, 2)))
        ends = [part[[part[:, 0].argmin(), part[:, 0].argmax()]].astype(float) for part in (heart, lungs)]
        ends[1][:, 1] = ends[1][:, 1].mean()
        points[image.name], ratios[image.name] = np.r_[*ends], (np.ptp(heart[:, 0]) + 1) / (np.ptp(lungs[:, 0]) + 1)
    return points, ratios


def annotated_value(name, measurement, points):
    """Of `points` ``(images, landmarks, 2)``."""
    file, landmarks = SETS[name]
    texts = dict(read_measurements(shipped_definitions()[file])) | aliases(name)
    formulas = Formulas({key: Definition(text) for key, text in texts.items()}, dict.fromkeys(landmarks, ""), list, 2)
    inputs = {Landmark(k): points[:, k] for k in range(len(landmarks))}
    return formulas.calculation.run([formulas.value(measurement).step], inputs, {})[0][0]


def compare(name, folder, seed, counts, scratch):
    """Yields the measurement and its unit, the count of marked images, and ours, theirs and our expected errors."""
    file, landmarks = SETS[name]
    if name == "chests":
        (points, ratios), scales = chest_annotations(folder), defaultdict(lambda: 1.0)
    else:
        points, scales = read_landmarks(folder), read_units_per_pixel(folder)
    atlas = itk_pgreg.register(folder / "images", output=scratch / f"{name}{seed}", seed=seed)
    order = [row.image for row in sorted(atlas.rows, key=lambda row: row.marking_order or np.inf)]
    for count in sorted(counts):
        atlas.mark({image: dict(zip(landmarks, points[image])) for image in order[:count]})
        if name == "chests":
            atlas.mark_labels({image: folder / "labels" / f"{Path(image).stem}.png" for image in order[:count]})
        rows = defaultdict(list)
        for row in atlas.measure([file, aliases(name)], {image: scales[image] for image in order}):
            rows[row["measurement"], row["unit"]] += [row] * (row["image"] not in order[:count])
        for (measurement, unit), own in rows.items():
            if measurement == "CTR_from_maps":
                theirs = np.array([ratios[row["image"]] for row in own])
            else:
                theirs = annotated_value(
                    name, measurement, np.array([points[r["image"]] * scales[r["image"]] for r in own])
                )
            ours, expected = (np.array([row[column] for row in own]) for column in ("value", "expected_error"))
            yield (measurement, unit), count, ours, theirs, expected


def figures(ours, theirs, expected):
    known = np.isfinite(ours)
    misses, guesses = np.abs(ours - theirs)[known], np.abs(theirs - theirs.mean())[known]
    return {
        "mean": theirs.mean(),
        "sd": theirs.std(ddof=1),
        "guess": guesses.mean(),
        "miss": misses.mean(),
        "r": np.corrcoef(ours[known], theirs[known])[0, 1],
        "within": 100 * np.mean(misses < 2 * expected[known]) if np.isfinite(expected).any() else np.nan,
        "blank": 100 * np.mean(~known),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of annotated sets")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--seeds", nargs="+", type=int, default=(0, 1, 2))
    parser.add_argument("--marked", nargs="+", type=int, default=(3, 10), help="how many images to mark")
    arguments = parser.parse_args()
    counts = sorted(arguments.marked)
    columns = ["Set", "Measurement", "Unit", "Annotations", "Guess", *(f"Miss, {count} marked" for count in counts)]
    columns += ["r", "Within 2 errors", "Blank"]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for name in arguments.sets:
        runs = defaultdict(lambda: defaultdict(list))
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as scratch:
                for key, count, *values in compare(name, arguments.data / name, seed, counts, Path(scratch)):
                    runs[key][count].append(figures(*values))
        for (measurement, unit), own in runs.items():
            means = [{key: np.mean([run[key] for run in own[count]]) for key in own[count][0]} for count in counts]
            last, digits = means[-1], 3 if unit == "ratio" else 1
            cells = [name, f"`{measurement}`", unit, f"{last['mean']:.{digits}f} ± {last['sd']:.{digits}f}"]
            cells += [f"{value:.{digits}f}" for value in (last["guess"], *(each["miss"] for each in means))]
            cells += [f"{last['r']:.2f}", *(f"{last[key]:.0f} %".replace("nan %", "") for key in ("within", "blank"))]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
