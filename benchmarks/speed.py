"""Time `pgreg register`, stage by stage, beside established tools, and score each result.

Every tool runs as a whole command, one after another. Prints a Markdown table.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from score import score

SETS = ("hands", "heads", "wings", "spines", "hippocampi")


def run(*command):
    """Seconds, peak memory in MB, and the output of a command."""
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        log.seek(0)
        output = log.read()
    if status:
        sys.exit(f"{command} failed:\n{output[-2000:]}")
    return seconds, usage.ru_maxrss / 1024, output


def pgreg(*arguments):
    return run(sys.executable, "-m", "itk_pgreg", *arguments)


def accuracy(folder, result):
    figures = score(folder, result)
    if "dice_mean" in figures:
        return f"Dice {figures['dice_mean']:.3f} | | {figures['dice_worst']:.2f} | |"
    keys = "group_mean", "group_median", "group_worst", "folded_percent"
    return " | ".join(f"{figures[key]:.2f}" for key in keys) + f" | {figures['round_trip_p99']:.3f}"


def threads_and_compilation(images, scratch, repeats=3):
    """Median seconds on one thread and on two, taken in turns, and of a first run that has to compile."""

    def seconds(threads):
        # The system would write out earlier results on the core that one thread leaves free and two need.
        shutil.rmtree(result := Path(scratch, "threads"), ignore_errors=True)
        os.sync()
        return pgreg("register", images, "-o", result, "--threads", threads)[0]

    runs = [(seconds(1), seconds(2)) for _ in range(repeats)]
    one, two = map(statistics.median, zip(*runs))
    os.environ["NUMBA_CACHE_DIR"] = str(Path(scratch, "kernels"))
    first = seconds(2)
    print(f"\nOne thread {one:.2f} s, two {two:.2f} s: {one / two:.2f} times. Compiling adds {first - two:.1f} s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of annotated sets")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--peers", nargs="*", default=["greedy"], choices=("greedy", "ants", "elastix"))
    parser.add_argument("--peer-python", default=sys.executable, help="an interpreter that has the peers")
    parser.add_argument(
        "--threads", action="store_true", help="also time one thread, and compilation, on the first set"
    )
    arguments = parser.parse_args()
    print(
        "| set | tool | mean | median | worst | folded % | round trip p99 | seconds | MB | stages |\n"
        + "|---" * 10
        + "|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        pgreg("demo", "-o", Path(scratch, "demo"), "--count", 4)  # compiles the kernels, if need be
        for name in arguments.sets:
            folder, result = arguments.data / name, Path(scratch, name)
            seconds, memory, _ = pgreg("register", folder / "images", "-o", result)
            stages = json.loads((result / "manifest.json").read_text())["seconds"]
            listed = ", ".join(f"{stage} {value:.1f}" for stage, value in stages.items())
            print(
                f"| {name} | pgreg | {accuracy(folder, result)} | {seconds:.1f} | {memory:.0f} | {listed} |", flush=True
            )
            for peer in arguments.peers:
                result = Path(scratch, f"{name}-{peer}")
                _, memory, said = run(arguments.peer_python, Path(__file__).with_name("peers.py"), peer, folder, result)
                seconds = re.search(rf"{peer} {name} seconds (\S+)", said)[1]  # without the export for scoring
                print(f"| {name} | {peer} | {accuracy(folder, result)} | {seconds} | {memory:.0f} | |", flush=True)
        if arguments.threads:
            threads_and_compilation(arguments.data / arguments.sets[0] / "images", scratch)


if __name__ == "__main__":
    main()
