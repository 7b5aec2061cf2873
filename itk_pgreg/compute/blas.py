"""Holding BLAS to one thread, which keeps it from crowding our pool and makes its sums repeatable.

The limit is the whole process's in the OpenBLAS of PyPI, and each thread's own in MKL and in OpenBLAS on OpenMP.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from threadpoolctl import ThreadpoolController

_lock, _holders, _held = threading.Lock(), 0, ExitStack()


@contextmanager
def one_blas_thread() -> Iterator[Callable[[], Any]]:
    """Limit the process and this thread. Yields a function that limits a new thread for the rest of its life."""
    limit = partial(ThreadpoolController().limit, limits=1, user_api="blas")
    with _until_the_last_job_ends(limit), limit():
        yield limit


@contextmanager
def _until_the_last_job_ends(limit: Callable[[], Any]) -> Iterator[None]:
    """Only the thread that set a process's limit can lift it, and the first job may not be the last to end.

    So a thread of its own does both.
    """
    global _holders
    with _lock:
        if not _holders:
            keeper, limits = _held.enter_context(ThreadPoolExecutor(1)), ExitStack()
            _held.callback(keeper.submit, limits.close)
            keeper.submit(lambda: limits.enter_context(limit())).result()
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _held.close()
