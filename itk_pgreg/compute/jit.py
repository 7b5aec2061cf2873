"""One way to compile a kernel.

Kernels are serial and release the GIL; threads come from `compute.workers`. Two threads lose time whenever one
asks for the GIL that the other holds, so a kernel should do the work of many NumPy calls. Hot loops use
`compute.simd`, or index with `uintp`: the wrap-around test for a signed index stops LLVM from vectorising.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

from itk_pgreg.compute import simd

# Sums may be reordered, but NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
_OPTIONS: dict[str, Any] = {"fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Without first loading Numba's compiler, which takes a quarter of a second and is needed only on a miss."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, *entry: Any) -> None:
        with suppress(OSError):  # Numba would fail the call, so a full home would stop jobs that write elsewhere
            super().save_overload(*entry)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, and keep the result on disk where there is a writable place."""
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError, OSError):  # with no writable place, or no source, every run compiles
        function.__qualname__ += f"_{_stamp(function)}"  # the cache names its files after this
        compiled._cache = _Cache(function)
    return compiled


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A helper that is compiled into the kernels that call it, which saves the call in their inner loops."""
    with suppress(OSError):
        function.__qualname__ += f"_{_stamp(function)}"  # which goes into its callers' stamps
    return numba.njit(function, forceinline=True, **_OPTIONS)


def _stamp(function: Callable[..., Any]) -> str:
    """A hash of what the code is compiled from.

    Numba's own leaves out our options and all that is imported. It also writes its index before the code, so a
    save that was cut short would pass off an older release's code, in a file of the same name, as the new.
    """
    sources = [_digest(name) for name in (__name__, simd.__name__, function.__module__)]
    known = function.__globals__.values()
    numbers = [value for value in known if isinstance(value, int | float)]
    stamps = [value.py_func.__qualname__ for value in known if isinstance(value, Dispatcher)]
    return hashlib.sha256(repr((sources, numbers, stamps)).encode()).hexdigest()[:8]


@cache
def _digest(module: str) -> str:
    return hashlib.sha256(inspect.getsource(sys.modules[module]).encode()).hexdigest()
