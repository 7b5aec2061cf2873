"""Running one job on many items in any executor, without sending the job with every item."""

import pickle
import uuid
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

from itk_pgreg.core.blas import one_blas_thread

_jobs: OrderedDict[str, Callable] = OrderedDict()  # in a worker: the last few jobs that it was sent
_KEPT = 4


def install(key: str, job: bytes) -> None:
    _jobs[key] = pickle.loads(job)  # the caller's own bytes, by the channel that carries this call
    while len(_jobs) > _KEPT:
        _jobs.popitem(last=False)


def _run(key: str, item: Any, job: bytes | None = None) -> tuple[bool, Any]:
    if job is not None and key not in _jobs:
        install(key, job)
    if (function := _jobs.get(key)) is None:
        return False, None
    with one_blas_thread():
        return True, function(item)


class RemoteJob:
    """An item goes out alone. A worker that lacks the job says so, and the item goes again with it.

    An executor with a ``broadcast(function, *arguments)`` method gives the job to its workers beforehand.
    """

    def __init__(self, job: Callable, executor: Executor) -> None:
        self._key, self._job, self._executor = uuid.uuid4().hex, pickle.dumps(job), executor
        if broadcast := getattr(executor, "broadcast", None):
            broadcast(install, self._key, self._job)

    def submit(self, item: Any) -> Future:
        return _Reply(self._executor.submit(_run, self._key, item), lambda: self._again(item))

    def _again(self, item: Any) -> Future:
        return self._executor.submit(_run, self._key, item, self._job)


class _Reply(Future):
    """The result of the first try, or of the second if the worker lacked the job."""

    def __init__(self, first: Future, again: Callable[[], Future]) -> None:
        super().__init__()
        self._first, self._again = first, again

    def result(self, timeout: float | None = None) -> Any:
        done, value = self._first.result(timeout)
        return value if done else self._again().result(timeout)[1]
