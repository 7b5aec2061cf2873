"""The figures of docs/align.md, docs/match.md and docs/group.md.

python benchmarks/recognition.py [align] [newts] [paper] [pile] [worse] [growth]     (all of them by default)
"""

import csv
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from degraded import CHANGES, degraded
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


def identities():
    with open(NEWTS / "identities.csv", newline="") as file:
        return {row["image"]: row["individual"] for row in csv.DictReader(file)}


def pairwise(found, truth):
    """The precision and recall of `Individuals`, over all pairs of photographs."""

    def pairs(labels):
        return sum(count * (count - 1) // 2 for count in Counter(labels).values())

    ours, true = list(found.individual.values()), [truth[name] for name in found.individual]
    right = pairs(zip(ours, true))
    return right / max(pairs(ours), 1), right / pairs(truth.values())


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

    individual = identities()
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
        shares = f"top1 {found.within(1):.3f}  top5 {found.within(5):.3f}"
        print(f"{name}: {shares}  {time.perf_counter() - start:.1f} s")


def pile():
    """All the newts as one pile, on one thread."""
    start = time.process_time()
    found = itk_pgreg.group([NEWTS / "gallery", NEWTS / "queries"], threads=1)
    precision, recall = pairwise(found, identities())
    counts = f"{len(found)} individuals, {len(found.doubtful)} doubtful pairs"
    print(f"pile: precision {precision:.4f}, recall {recall:.4f}, {counts}, {time.process_time() - start:.0f} s of CPU")


def worse():
    """The newts with both the gallery and the queries degraded, for three seeds."""
    for change in CHANGES:
        shares = []
        for seed in range(3):
            gallery, queries = (
                {path.name: degraded(path, change, seed) for path in sorted((NEWTS / part).iterdir())}
                for part in ("gallery", "queries")
            )
            found = itk_pgreg.match(gallery, queries, threads=1).evaluate(identities())
            shares.append([found.within(rank) * found.queries / len(queries) for rank in (1, 5)])
        print("{}: top1 {:.3f}  top5 {:.3f}".format(change, *np.mean(shares, 0)), flush=True)


def growth():
    """Piles of generated bellies, three of each animal on average; then each as a gallery. All on one thread."""
    for size in 500, 5000:
        rng = np.random.default_rng(0)
        truth = {str(k): int(individual) for k, individual in enumerate(rng.integers(size // 3, size=size))}
        images = {name: belly(individual, rng)[28:-28] for name, individual in truth.items()}
        start = time.process_time()
        found = itk_pgreg.group(images, threads=1)
        seconds = time.process_time() - start
        shares = "precision {:.4f}, recall {:.4f}".format(*pairwise(found, truth))
        print(f"pile of {size}: {seconds:.0f} s of CPU, {shares}, {len(found.doubtful)} doubtful pairs", flush=True)
        asked = [truth[str(k)] for k in range(50)] + list(range(size, size + 150))
        answers = found.gallery.match([belly(k, rng)[28:-28] for k in asked], threads=1).answers
        known = [truth[one.candidates[0].image] == k and not one.probably_new for one, k in zip(answers[:50], asked)]
        new = [answer.probably_new for answer in answers[50:]]
        print(f"  as a gallery: recognised {np.mean(known):.3f}, strangers called new {np.mean(new):.3f}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (align, newts, paper, pile, worse, growth)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
