"""Repeat the experiments of Zhang's thesis, chapters 3 to 5. Prints a Markdown table for each.

A cell is the group mean error, with the seconds that the registration took. Under "pieces", "parts", "votes" and
"rounds", parts are not relearnt, so that a figure shows the piece under test.
"""

import argparse
import time
from functools import cache
from pathlib import Path

import numpy as np
from score import read_landmarks, read_units_per_pixel

import itk_pgreg
from itk_pgreg.compute.workers import Workers
from itk_pgreg.imaging import affine
from itk_pgreg.pipeline.first_atlas import Job
from itk_pgreg.pipeline.learn import learn
from itk_pgreg.pipeline.supervision import Supervision
from itk_pgreg.study.sources import sources_of

ALONE = {"relearn": False}
VARIANTS = {
    "default": {},
    "genetic": {"select": "genetic"},
    "SIFT": {"parts": "sift"},
    "ten models": {"models": 10},
    "hand-picked parts": {"start": "landmarks", "marked": 1},
}
EXPERIMENTS = {
    "variants": VARIANTS,
    "pieces": {
        "affine": {"start": "affine"},
        **{label.replace("default", "patch, voting"): ALONE | options for label, options in VARIANTS.items()},
        "true landmarks": {"start": "landmarks", "marked": None},
    },
    "parts": {f"{count} parts": ALONE | {"part_count": count} for count in (5, 10, 20, 40)},
    "votes": {f"{count} votes": ALONE | {"votes": count} for count in (1, 3, 30)},
    "regulariser": {"cascade": {"regulariser": "cascade"}},
    "images": {f"learnt from {count}": {"sample": count} for count in (5, 10, 30)},
}


class Set:
    def __init__(self, folder):
        self.folder, self.name = folder, folder.name
        self.truth, self.scale = read_landmarks(folder), read_units_per_pixel(folder)

    @cache  # noqa: B019
    def measure(self, **options):
        if "marked" in options:
            options["landmarks"] = dict(list(self.truth.items())[: options.pop("marked")])
        start = time.perf_counter()
        atlas = itk_pgreg.register(self.folder / "images", features="band", **options)
        seconds = time.perf_counter() - start
        curves = 4 if self.name == "spines" else None
        errors = itk_pgreg.evaluate(atlas, self.truth, scale=self.scale, curve_size=curves).errors
        return {kind: found.summary["mean"] for kind, found in errors.items()} | {"seconds": seconds}

    def cell(self, options):
        found = self.measure(**options)
        curve = f", curve {found['curve_after']:.1f}" if "curve_after" in found else ""
        return f"{found['point_after']:.2f}{curve} ({found['seconds']:.0f} s)"

    def references(self, options):
        names = list(self.truth)[:: len(self.truth) // 10][:10]
        errors = [self.measure(reference=name, **options)["point_after"] for name in names]
        return f"{min(errors):.2f} / {np.median(errors):.2f} / {max(errors):.2f}"

    def rounds(self, options):
        pictures, errors = (
            [source.open()[0] for source in sources_of([self.folder / "images" / n for n in self.truth])],
            [],
        )
        points = [affine.apply(np.linalg.inv(p.to_stored), t[:, ::-1]) for p, t in zip(pictures, self.truth.values())]
        units = np.array([self.scale[name] * affine.scale_of(p.to_stored) for name, p in zip(self.truth, pictures)])

        def record(group):
            mean = np.mean([warp.inverse(own) for warp, own in zip(group.warps, points)], 0)
            errors.append(
                np.mean(units * [np.linalg.norm(w(mean) - own, axis=1).mean() for w, own in zip(group.warps, points)])
            )

        with Workers() as workers:
            learn(
                Job(
                    dict(zip(self.truth, pictures)),
                    itk_pgreg.Settings(features="band", **options),
                    Supervision(),
                    workers,
                    record,
                ),
                units,
            )
        return " ".join(f"{error:.2f}" for error in errors)


def main():
    tables = {name: (Set.cell, rows) for name, rows in EXPERIMENTS.items()}
    tables["rounds"] = Set.rounds, {"affine": {"start": "affine"}, "parts": ALONE}
    tables["references"] = Set.references, {"one model": {}, "ten models": {"models": 10}}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of annotated sets")
    parser.add_argument("--sets", nargs="+", default=("hands", "wings", "spines"))
    parser.add_argument("--only", nargs="+", choices=tables, default=tables)
    arguments = parser.parse_args()
    sets = [Set(arguments.data / name) for name in arguments.sets]
    for title in arguments.only:
        print(f"\n| {title} | {' | '.join(arguments.sets)} |\n" + "|---" * (len(sets) + 1) + "|")
        cell, rows = tables[title]
        for label, options in rows.items():
            print(f"| {label} | {' | '.join(cell(each, options) for each in sets)} |", flush=True)


if __name__ == "__main__":
    main()
