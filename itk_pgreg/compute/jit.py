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
from functools import cache, wraps
from typing import Any

import numba
from numba.extending import overload

from itk_pgreg.compute import simd

# Sums may be reordered, but NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
_OPTIONS: dict[str, Any] = {"fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}

_stamps: dict[int, str] = {}
"""By the `id` of each kernel and helper."""


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, and keep the result on disk where there is a writable place.

    The kernel's attribute ``compiled`` is Numba's dispatcher.
    """

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        try:
            return compiled(*arguments, **named)
        except OSError:  # from saving to a full disk: the code is compiled, and has yet to run
            return compiled(*arguments, **named)

    try:
        _stamps[id(call)] = _stamp(function)
        function.__qualname__ += f"_{_stamps[id(call)]}"  # the cache names its files after this
        compiled = numba.njit(function, nogil=True, cache=True, **_OPTIONS)
    except RuntimeError, OSError:  # with no writable place, or no source, every run compiles
        compiled = numba.njit(function, nogil=True, **_OPTIONS)
    # Called from another kernel, it is saved only as part of that one, so no save can fail halfway through compiling.
    overload(call, jit_options=_OPTIONS, strict=False)(lambda *_types, **_named: function)
    vars(call)["compiled"] = compiled
    return call


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A helper that is compiled into the kernels that call it, which saves the call in their inner loops."""
    compiled = numba.njit(function, forceinline=True, **_OPTIONS)
    with suppress(OSError):
        _stamps[id(compiled)] = _stamp(function)
    return compiled


def _stamp(function: Callable[..., Any]) -> str:
    """A hash of what the code is compiled from.

    Numba's own leaves out our options, its bounds checks and all that is imported. It also writes its index before
    the code, so a save that was cut short would pass off an older release's code, under the same name, as the new.
    """
    sources = [_digest(name) for name in (__name__, simd.__name__, function.__module__)]
    known = function.__globals__.values()
    numbers = [value for value in known if isinstance(value, int | float)]
    helpers = [_stamps[id(value)] for value in known if id(value) in _stamps]
    return hashlib.sha256(repr((sources, numbers, helpers, simd.CHECKED)).encode()).hexdigest()[:8]


@cache
def _digest(module: str) -> str:
    return hashlib.sha256(inspect.getsource(sys.modules[module]).encode()).hexdigest()
