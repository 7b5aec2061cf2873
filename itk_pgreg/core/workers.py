"""The thread pool, and the progress that it reports."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Progress:
    """`done` of the `total` steps of a stage are finished."""

    stage: str
    done: int
    total: int


Observer = Callable[[Progress], None]
"""Called in the caller's thread. It stops the job by raising, for instance `Aborted`."""


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """Runs a function over items on all cores. Use it as a context manager.

    Results come in the order of the items and BLAS is held to one thread, so no sum depends on the
    number of threads.
    """

    def __init__(self, threads: int | None = None, observer: Observer | None = None) -> None:
        self.threads = threads or core_count()
        self.seconds: dict[str, float] = {}
        self._observer = observer
        self._pool = ThreadPoolExecutor(self.threads)
        self._progress: Progress | None = None

    def __enter__(self) -> "Workers":
        self._blas = threadpool_limits(1)
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._blas.restore_original_limits()

    @contextmanager
    def stage(self, name: str, steps: int = 0) -> Iterator[None]:
        """Time a stage. Each item mapped inside it is one step; `steps` is how many are expected."""
        start = time.perf_counter()
        self._report(Progress(name, 0, max(steps, 1)))
        yield
        self._report(Progress(name, max(steps, 1), max(steps, 1)))
        self._progress = None
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start

    def stream(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield results in order, with only a few in memory at a time."""
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(self._pool.submit(function, item))
            if len(pending) > 2 * self.threads:
                yield self._collect(pending.popleft())
        while pending:
            yield self._collect(pending.popleft())

    def map(self, function: Callable[..., Result], *arguments: Sequence) -> list[Result]:
        """Like the built-in `map`, as a list."""
        futures = [self._pool.submit(function, *row) for row in zip(*arguments, strict=True)]
        return [self._collect(future) for future in futures]

    def _collect(self, future: "Future[Result]") -> Result:
        result = future.result()
        if now := self._progress:
            self._report(Progress(now.stage, min(now.done + 1, now.total - 1), now.total))
        return result

    def _report(self, progress: Progress) -> None:
        self._progress = progress
        if self._observer:
            self._observer(progress)
