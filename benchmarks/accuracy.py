"""Errors, verdicts and times of `pgreg register` on the annotated sets, as a Markdown table of means over the seeds.

An image is wrong if its error is over three times its set's median, and sound if it is under 1.25 times. For a set of
label maps, the error is one less the Dice.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
from perturb import CHANGES, perturb
from score import dice_of_each, score_landmarks
from speed import pgreg

import itk_pgreg

SETS = ("leaves", "photos", "teeth", "chests", "spines", "heads", "hands", "wings", "hippocampi")
COPIES = {
    "untidy photos": ("photos", list(CHANGES), None),
    "untidy teeth": ("teeth", [change for change in CHANGES if change != "mirror"], None),
    "24 photos": ("photos", [], 24),
}


def folder_of(name, data, scratch):
    if name not in COPIES:
        return data / name
    source, changes, count = COPIES[name]
    perturb(data / source, scratch / name, changes, count=count)
    for image in () if changes else (scratch / name / "images").iterdir():  # the copies have lost their colour
        shutil.copyfile(data / source / "images" / image.name, image)
    return scratch / name


def measure(folder, result, *options):
    """The mean, median and worst figure and the seconds; and the counts of images."""
    seconds = pgreg("register", folder / "images", "-o", result, "--overwrite", *options)[0]
    atlas, labels = itk_pgreg.load(result), (folder / "labels").is_dir()
    each = dice_of_each(folder, result) if labels else score_landmarks(folder, result, per_image=True)
    figures, rows = np.array(list(each.values())), [atlas.row(name.partition(".")[0]) for name in each]
    errors = 1 - figures if labels else figures
    flagged = np.array([row.status != "ok" and "as a whole" not in row.reason for row in rows])
    wrong, sound = errors > 3 * np.median(errors), errors < 1.25 * np.median(errors)
    counts = sum(row.mirrored for row in rows), flagged[wrong].sum(), wrong.sum(), flagged[sound].sum(), sound.sum()
    return (figures.mean(), np.median(figures), figures[errors.argmax()], seconds), (
        *counts,
        atlas.model.statistics.weak,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of annotated sets")
    parser.add_argument("--sets", nargs="+", default=(*SETS, *COPIES))
    parser.add_argument("--seeds", nargs="+", type=int, default=(0, 1, 2))
    parser.add_argument("--features", default="auto")
    parser.add_argument("--references", action="store_true", help="name another reference with each seed")
    arguments = parser.parse_args()
    columns = (
        "Set, Mean, Each seed, Median, Worst image, Seconds, Mirrored, Wrong flagged, Sound flagged, Runs in doubt"
    )
    print("|", columns.replace(",", " |"), "|\n" + "|---" * 10 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.sets:
            folder, runs = folder_of(name, arguments.data, Path(scratch)), []
            images = sorted((folder / "images").iterdir())
            for seed, reference in zip(arguments.seeds, images[:: len(images) // len(arguments.seeds)]):
                options = "--seed", seed, "--features", arguments.features
                options += ("--reference", reference) * arguments.references
                runs.append(measure(folder, Path(scratch, "result"), *options))
            (mean, median, worst, seconds), counts = np.mean([r[0] for r in runs], 0), np.sum([r[1] for r in runs], 0)
            cells = name, f"{mean:.3f}", ", ".join(f"{r[0][0]:.3f}" for r in runs), f"{median:.3f}", f"{worst:.2f}"
            cells += f"{seconds:.0f}", counts[0], "{} of {}".format(*counts[1:3]), "{} of {}".format(*counts[3:5])
            print("|", *(f"{cell} |" for cell in (*cells, counts[5])), flush=True)


if __name__ == "__main__":
    main()
