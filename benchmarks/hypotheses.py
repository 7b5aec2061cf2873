"""Switch each hypothesis off in turn, on the annotated sets, untidy copies of two, and the generated photographs.

Prints a Markdown table of group mean errors, or Dice, over the seeds. A run is repeated without a hypothesis only if
that ever took the lead in it, since otherwise nothing would change.
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from perturb import CHANGES, perturb
from scenes import KINDS, scenes, write_set
from score import read_landmarks, read_units_per_pixel, score

import itk_pgreg
from itk_pgreg.pipeline import hypotheses, image_hypotheses, set_hypotheses

ANNOTATED = ("hands", "heads", "wings", "spines", "teeth", "chests", "leaves", "photos", "hippocampi")
UNTIDY = ("untidy hands", "untidy wings")


def folder_of(name, data, scratch):
    if name in UNTIDY:
        perturb(data / name.removeprefix("untidy "), scratch / name, list(CHANGES))
    elif name in KINDS:
        write_set(scratch / name, *scenes(name, 40, seed=1))
    return (data if name in ANNOTATED else scratch) / name


def figure(folder, seed):
    if (folder / "labels").is_dir():
        with tempfile.TemporaryDirectory() as result:
            itk_pgreg.register(folder / "images", output=result, seed=seed)
            return score(folder, Path(result))["dice_mean"]
    atlas, units = itk_pgreg.register(folder / "images", seed=seed), read_units_per_pixel(folder)
    truth = read_landmarks(folder)
    mean = np.mean([atlas.warp_points(points, name) for name, points in truth.items()], 0)
    misses = (np.linalg.norm(atlas.warp_points(mean, None, n) - p, axis=1).mean() * units[n] for n, p in truth.items())
    return np.mean(list(misses))


def run(folder, seed, without=()):
    """The figure, and how often each hypothesis took the lead."""
    leads = Counter()

    def choose(first, entries, *rules):
        owners, leaders = {}, []

        def watched(entry):
            def propose(leader):
                leaders.append(leader)
                for candidate in entry.propose(leader):
                    owners[id(candidate)] = entry.name, candidate
                    yield candidate

            return replace(entry, propose=propose)

        won = hypotheses.choose(first, [watched(entry) for entry in entries if entry.name not in without], *rules)
        leads.update({owners[id(each)][0] for each in (*leaders, won.candidate) if id(each) in owners})
        return won

    with patch.object(image_hypotheses, "choose", choose), patch.object(set_hypotheses, "choose", choose):
        return figure(folder, seed), leads


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of annotated sets")
    parser.add_argument("--sets", nargs="+", default=(*ANNOTATED, *UNTIDY, *KINDS))
    parser.add_argument("--seeds", nargs="+", type=int, default=(0, 1, 2))
    parser.add_argument("--only", nargs="*", help="the hypotheses to switch off (default: all)")
    arguments = parser.parse_args()
    print("| Set | With all | Without one (times that it led) |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.sets:
            folder = folder_of(name, arguments.data, Path(scratch))
            runs, cells = {seed: run(folder, seed) for seed in arguments.seeds}, []
            for entry, count in sum((leads for _, leads in runs.values()), Counter()).most_common():
                if arguments.only is None or entry in arguments.only:
                    found = [run(folder, s, [entry])[0] if leads[entry] else own for s, (own, leads) in runs.items()]
                    cells.append(f"{entry} {np.mean(found):.3f} ({count})")
                else:
                    cells.append(f"{entry} ({count})")
            print(f"| {name} | {np.mean([own for own, _ in runs.values()]):.3f} | {', '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
