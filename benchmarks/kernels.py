"""Each kernel's share of a registration's time and of one core's peak, and the widest registers that it uses.

The peak is that of a large float32 matrix product. Operations are counted from the arguments of every call.
The register names are x86's. Prints a Markdown table.
"""

import argparse
import os
import re
import sys
import tempfile
import time
import timeit
from collections import Counter
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

NEWTON_STEPS, NEWTON_STEP = 2, 100
"""A point's usual steps, and the operations in one."""


def smoothing(image, weights):
    return image.size * (2 + (image.shape[1] > 1)) * (3 * len(weights) - 2)


def climb(_image, _offsets, strides, _nearby, counts, *_):
    return 9 * counts[:, 1].sum() * (15 + 5 * (2 * len(strides) + 4))


def conjugate_gradients(offsets, _diagonals, relief, blocks, _damping, iterations, force, *_):
    return iterations * len(force) * (2 * len(offsets) + 4 * len(relief) + 2 * len(blocks) + 14)


KERNELS = {
    "parts.search._search_tile": lambda _, _t, _m, filters, starts, width, *_r: 2 * filters.size * len(starts) * width,
    "imaging.correlation.correlate_into": lambda filters, _, _t, starts, width, _r: (
        2 * filters.size * len(starts) * width
    ),
    "groupwise.search._correlate": lambda mean, _, starts, _r, volume: 2 * volume.size * starts.shape[1] * len(mean),
    "groupwise.search._sweep": lambda costs, hops, *_: 2 * costs.size * (8 * len(hops) + 5),
    "groupwise.regulariser._conjugate_gradients": conjugate_gradients,
    "imaging.sampling._sample": lambda image, _, field, *_r: field.size * 6 + field.size * len(image) * 4.5,
    "features.band_pass._subtract_blur": lambda image, inner, outer, _: (
        smoothing(image, inner) + smoothing(image, outer)
    ),
    "imaging.contrast._normalise": lambda image, _, weights, *_r: smoothing(image[:1], weights) + 6 * image.size,
    "imaging.grid_interpolation._spread": lambda _, _r, result: 3 * result.size,
    "imaging.grid_interpolation._pool": lambda fields, *_: 4 * fields.size,
    "parts.search._climb": climb,
    "geometry.matching._match": lambda _, parts, _b, arcs, *_r: 2 * 16**3 * len(parts) + 6 * 16**2 * len(arcs),
    "geometry.shape_prior._improve": lambda rows, outer, shifts, _e, _p, scores, *_: (
        len(scores) * (4 * rows.size + 2 * outer.size + 18 * shifts.size)
    ),
    "transforms.inversion._newton": lambda _, targets, _f: len(targets) * NEWTON_STEPS * NEWTON_STEP,
}


def widest(kernel):
    """Of the registers in its packed arithmetic, its helpers' included."""
    code = "".join(kernel.compiled.inspect_asm().values())
    used = re.findall(r"\b(?:vfn?m(?:add|sub)\d+|v?(?:add|sub|mul|min|max))p[sd]\s.*%([xyz])mm", code)
    return {"x": "128", "y": "256", "z": "512"}[max(used)] if used else "none"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    images, seconds, operations, widths = parser.parse_args().images, Counter(), Counter(), {}

    def timed(name, kernel):
        def call(*arguments):
            start = time.perf_counter()
            kernel(*arguments)
            seconds[name] += time.perf_counter() - start
            operations[name] += int(KERNELS[name](*arguments))

        return call

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["NUMBA_CACHE_DIR"] = scratch  # cached code has no assembly
        from itk_pgreg import register

        register(images, output=Path(scratch, "first"))
        for name in KERNELS:
            module, attribute = f"itk_pgreg.{name}".rsplit(".", 1)
            kernel = getattr(sys.modules[module], attribute)
            widths[name] = widest(kernel)
            setattr(sys.modules[module], attribute, timed(name, kernel))
        whole = timeit.timeit(lambda: register(images, output=Path(scratch, "second"), threads=1), number=1)
    square = np.ones((1500, 1500), np.float32)
    with threadpool_limits(1):
        peak = 2 * len(square) ** 3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=10))
    print(f"Peak: {peak / 1e9:.0f} GFLOP/s. These kernels take {seconds.total() / whole:.0%} of {whole:.1f} s.\n")
    print("| Kernel | Share of the time | GFLOP/s | Share of the peak | Widest arithmetic, bits |\n" + "|---" * 5 + "|")
    for name, spent in seconds.most_common():
        rate = operations[name] / spent
        print(f"| `{name}` | {spent / whole:.1%} | {rate / 1e9:.0f} | {rate / peak:.0%} | {widths[name]} |")


if __name__ == "__main__":
    main()
