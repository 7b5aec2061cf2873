"""The thread pool, and the progress that it reports."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass

from itk_pgreg.compute.blas import one_blas_thread
from itk_pgreg.compute.remote import RemoteJob
from itk_pgreg.errors import InputError


@dataclass(frozen=True)
class Progress:
    """`done` of the `total` steps of a stage are finished."""

    stage: str
    done: int
    total: int


Observer = Callable[[Progress], None]
"""Called in the caller's thread. It stops the job by raising, for instance `Aborted`."""


class Workers:
    """Runs a function over items on all cores. Use it as a context manager.

    Results come in the order of the items and BLAS is held to one thread, so no sum depends on the
    number of threads.
    """

    def __init__(
        self, threads: int | None = None, observer: Observer | None = None, executor: Executor | None = None
    ) -> None:
        if threads is not None and threads < 1:
            raise InputError(f"threads must be 1 or more, not {threads}")
        self.threads = threads or os.process_cpu_count() or 1
        self.seconds: dict[str, float] = {}
        self._observer, self._executor = observer, executor
        self._progress: Progress | None = None

    def __enter__(self) -> Workers:
        self._held = ExitStack()
        self._pool = ThreadPoolExecutor(self.threads, initializer=self._held.enter_context(one_blas_thread()))
        self._held.callback(self._pool.shutdown, cancel_futures=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    @contextmanager
    def stage(self, name: str, steps: int = 0) -> Iterator[None]:
        """Time a stage. Each item mapped inside it is one step; `steps` is how many are expected."""
        start = time.perf_counter()
        self._report(Progress(name, 0, max(steps, 1)))
        yield
        self._report(Progress(name, max(steps, 1), max(steps, 1)))
        self._progress = None
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start

    def stream[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield results in order, with only a few in memory at a time."""
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(self._pool.submit(function, item))
            if len(pending) > 4 * self.threads:
                yield self._counted(pending.popleft().result())
        while pending:
            yield self._counted(pending.popleft().result())

    def distribute[Item, Result](self, job: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`stream` on the caller's executor, if there is one. The job and the items must be picklable."""
        if self._executor is None:
            return self.stream(job, items)
        remote = RemoteJob(job, self._executor)
        self._held.callback(remote.cancel)
        return map(self._counted, remote.results(items))

    def map[Result](self, function: Callable[..., Result], *arguments: Iterable) -> list[Result]:
        """Like the built-in `map`, as a list."""
        return self.begin(function, *arguments)()

    def begin[Result](self, function: Callable[..., Result], *arguments: Iterable) -> Callable[[], list[Result]]:
        """Queue a `map` that has too few items to fill the cores. Returns the function that waits for it."""
        futures = [self._pool.submit(function, *row) for row in zip(*arguments, strict=True)]

        def results() -> list[Result]:
            if not self._observer:  # waking for each result would take the GIL from the threads at work
                wait(futures, return_when=FIRST_EXCEPTION)
            return [self._counted(future.result()) for future in futures]

        return results

    def submit[Result](self, function: Callable[..., Result], *arguments: object) -> Future[Result]:
        """Queue one call, to run beside what the caller does next."""
        return self._pool.submit(function, *arguments)

    def _counted[Result](self, result: Result) -> Result:
        if now := self._progress:
            self._report(Progress(now.stage, min(now.done + 1, now.total - 1), now.total))
        return result

    def _report(self, progress: Progress) -> None:
        self._progress = progress
        if self._observer:
            self._observer(progress)


class InOneThread:
    """Stands in for `Workers` within work that is itself one item of a pool."""

    def stage(self, name: str, steps: int = 0) -> nullcontext[None]:
        return nullcontext()

    def map[Result](self, function: Callable[..., Result], *arguments: Iterable) -> list[Result]:
        return list(map(function, *arguments, strict=True))


type Runner = Workers | InOneThread
