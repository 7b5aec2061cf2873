"""One way to compile a kernel.

Kernels are serial and release the GIL; threads come from `core.workers`. Numba's cache does not notice
a change in another file, so a kernel imports nothing of ours but plain numbers. Inner loops index
with `uintp`, because the wrap-around test for a signed index stops LLVM from vectorising them.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache

# Sums may be reordered, but NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


class _Cache(FunctionCache):
    def save_overload(self, *entry: Any) -> None:
        with suppress(OSError):  # Numba would fail the call, so a full home would stop jobs that write elsewhere
            super().save_overload(*entry)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, and keep the result on disk where there is a writable place."""
    compiled = numba.njit(function, nogil=True, fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True)
    with suppress(RuntimeError, OSError):  # with no writable place, or no source, every run compiles
        function.__qualname__ += f"_{_stamp(function)}"  # the cache names its files after this
        compiled._cache = _Cache(function)
    return compiled


def _stamp(function: Callable[..., Any]) -> str:
    """A hash of what the code is compiled from.

    Numba's own leaves out our options and imported numbers. It also writes its index before the code, so a save
    that was cut short would pass off an older release's code, in a file of the same name, as the new.
    """
    sources = [inspect.getsource(sys.modules[name]) for name in (__name__, function.__module__)]
    numbers = [value for value in function.__globals__.values() if isinstance(value, int | float)]
    return hashlib.sha256(repr((sources, numbers)).encode()).hexdigest()[:8]
