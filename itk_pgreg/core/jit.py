"""One way to compile a kernel.

Kernels are serial and release the GIL; threads come from `core.workers`. Numba's cache does not notice
a change to a callee in another file, so a kernel calls only kernels of its own module. Inner loops index
with `uintp`, because the wrap-around test for a signed index stops LLVM from vectorising them.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

# Sums may be reordered, but NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, and keep the result on disk where there is a writable place."""
    compiled = numba.njit(function, nogil=True, fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True)
    with suppress(RuntimeError):  # a read-only install with no writable home compiles on every run
        compiled.enable_caching()
    return compiled
