"""Register the first three fifths of each set by name, mark the suggested images, and label the rest.

Prints a Markdown table of the errors by method, and of the times of the whole commands.
"""

import argparse
import csv
import tempfile
from pathlib import Path

from score import score_marks
from speed import pgreg


def write_suggested_marks(folder, atlas, count, path):
    """The annotations of the `count` images that the atlas ranks most worth marking."""
    with open(atlas / "images.csv", newline="") as file:
        best = {row["image"] for row in csv.DictReader(file) if 0 < int(row["marking_order"] or 0) <= count}
    header, *lines = (folder / "landmarks.csv").read_text().splitlines()
    path.write_text("\n".join([header, *(line for line in lines if line.split(",")[0] in best)]))
    return path


def split(folder):
    images = sorted((folder / "images").iterdir())
    return images[: round(0.6 * len(images))], images[round(0.6 * len(images)) :]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of annotated sets")
    parser.add_argument("--sets", nargs="+", default=("hands", "heads", "wings", "teeth", "leaves", "photos", "spines"))
    arguments = parser.parse_args()
    print(
        "| set | one marked | ten, mesh | ten, aam | ten, tps | most missing % | s, one image | s, each further |\n"
        + "|---" * 8
        + "|"
    )
    for name in arguments.sets:
        with tempfile.TemporaryDirectory() as scratch:
            folder, atlas, out = arguments.data / name, Path(scratch, "atlas"), Path(scratch, "out")
            (old, new), figures, times = split(folder), [], []
            pgreg("register", *old, "-o", atlas)
            for count, method in (1, "mesh"), (10, "mesh"), (10, "aam"), (10, "tps"):
                marks = write_suggested_marks(folder, atlas, count, Path(scratch, "marks.csv"))
                options = "-o", out, "--overwrite", "--landmarks", marks
                times.append(pgreg("label", atlas, *new, *options, "--method", method)[0])
                figures.append(score_marks(folder, out))
            single = pgreg("label", atlas, new[0], *options)[0]
            errors = " | ".join(f"{row['mean']:.2f}" for row in figures)
            missing, each = max(row["missing_percent"] for row in figures), (times[1] - single) / (len(new) - 1)
            print(f"| {name} | {errors} | {missing:.1f} | {single:.1f} | {each:.3f} |", flush=True)


if __name__ == "__main__":
    main()
