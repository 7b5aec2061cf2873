"""The figures of docs/align.md and docs/match.md.

python benchmarks/recognition.py [align] [newts] [paper] [growth]     (all of them by default)
"""

import csv
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

import itk_pgreg
from itk_pgreg.datasets.animals import belly

SHARED = Path(__file__).resolve().parents[2] / "shared"
NEWTS = SHARED / "data" / "newts"


def align():
    """Textures under a smooth warp whose longest displacement is 10 pixels, with 5 % noise."""
    errors, seconds = [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        template = ndimage.gaussian_filter(rng.normal(size=(256, 256)), 2)
        field = ndimage.gaussian_filter(rng.normal(size=(2, 256, 256)), (0, 30, 30))
        field *= 10 / np.linalg.norm(field, axis=0).max()
        target = ndimage.map_coordinates(template, np.indices(template.shape) + field, mode="nearest")
        target += rng.normal(0, 0.05 * template.std(), target.shape)
        start = time.perf_counter()
        transform = itk_pgreg.align(template, target).target_to_template
        seconds.append(time.perf_counter() - start)
        found = sitk.GetArrayFromImage(sitk.TransformToDisplacementField(transform, size=(256, 256)))
        errors.append(np.linalg.norm(found[..., ::-1] - np.moveaxis(field, 0, -1), axis=-1).mean())
    print(f"align: mean error {np.mean(errors):.2f} px (worst pair {max(errors):.2f}), {np.median(seconds):.2f} s")


def timed(*command):
    start = time.perf_counter()
    output = subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - start, output.strip().split("\n")[-1]


def newts():
    """The whole command, start-up and page included, against the SIFT baseline; then animals that are new."""
    script = SHARED / "bench" / "retrieval.py"
    itk_pgreg.match(sorted((NEWTS / "gallery").iterdir())[:4], next((NEWTS / "queries").iterdir()))  # compiles
    with tempfile.TemporaryDirectory() as folder:
        ranks = Path(folder, "ranks.csv")
        ours, _ = timed("-m", "itk_pgreg", "match", NEWTS / "gallery", NEWTS / "queries", "-o", ranks)
        print(f"spots: {timed(script, 'score', NEWTS, ranks)[1]}  {ours:.1f} s")
        theirs, score = timed(script, "sift", NEWTS, ranks)
        print(f"SIFT:  {score}  {theirs:.1f} s; ratio {ours / theirs:.2f}")

    with open(NEWTS / "identities.csv", newline="") as file:
        individual = {row["image"]: row["individual"] for row in csv.DictReader(file)}
    queried = sorted({individual[path.name] for path in (NEWTS / "queries").iterdir()})
    absent = set(np.random.default_rng(0).choice(queried, 10, replace=False))
    kept = [path for path in sorted((NEWTS / "gallery").iterdir()) if individual[path.name] not in absent]
    answers = itk_pgreg.match(kept, NEWTS / "queries").answers
    new = np.array([individual[answer.query] in absent for answer in answers])
    best = np.array([answer.candidates[0].score for answer in answers])
    called = np.array([answer.probably_new for answer in answers])
    caught = np.mean(best[new] < np.quantile(best[~new], 0.1))
    print(f"ten animals out: {caught:.0%} of their {new.sum()} queries are new while 90% of the others are not")
    print(f"  at the default threshold: {called[new].mean():.0%} of them, and {called[~new].mean():.0%} of the others")


def paper():
    """The paper's pipeline on the newts, with midlines found from their outlines."""
    gallery = itk_pgreg.Gallery(NEWTS / "gallery", method="cascade")
    for name, shortlist in ("multiscale PCA alone", 0), ("with the cascade", 20):
        start = time.perf_counter()
        found = gallery.match(NEWTS / "queries", shortlist=shortlist).evaluate(NEWTS / "identities.csv")
        shares = f"top1 {found.within(1):.3f}  top5 {found.within(5):.3f}  ROC area {found.area:.3f}"
        print(f"{name}: {shares}  {time.perf_counter() - start:.1f} s")


def growth():
    """One gallery of generated bellies, added to twice. Queries run on one thread."""
    rng, gallery = np.random.default_rng(0), itk_pgreg.Gallery()
    queries = {str(k): belly(k, rng)[28:-28] for k in range(20)}
    strangers = {str(k): belly(k, rng)[28:-28] for k in range(9000, 9020)}
    for size in 50, 500, 5000:
        images = {str(k): belly(k, rng)[28:-28] for k in range(len(gallery), size)}
        start = time.perf_counter()
        gallery.add(images).match({"first": queries["0"]})
        built = time.perf_counter()
        answers = gallery.match(queries, threads=1).answers
        each = 1000 * (time.perf_counter() - built) / len(queries)
        first = np.mean([answer.candidates[0].image == answer.query for answer in answers])
        new = np.mean([answer.probably_new for answer in gallery.match(strangers).answers])
        shares = f"top1 {first:.2f}, strangers called new {new:.2f}"
        print(f"gallery of {size}: {each:.0f} ms a query, {shares}; adding took {built - start:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (align, newts, paper, growth)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
