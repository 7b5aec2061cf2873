"""Running one job on many items in any executor, without sending the job with every item."""

import pickle
import uuid
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

from itk_pgreg import __version__
from itk_pgreg.compute.blas import one_blas_thread

BACKLOG = 512
_jobs: OrderedDict[str, Callable] = OrderedDict()  # in a worker: the last few jobs that it was sent
_KEPT = 4


def _install(key: str, version: str, job: bytes) -> None:
    if version != __version__:
        raise ImportError(f"it has itk-pgreg {__version__}, and the caller has {version}")
    _jobs[key] = pickle.loads(job)  # the caller's own bytes, by the channel that carries this call
    while len(_jobs) > _KEPT:
        _jobs.popitem(last=False)


def _run(key: str, item: Any, *job: Any) -> tuple[bool, Any]:
    if job and key not in _jobs:
        _install(key, *job)
    if (function := _jobs.get(key)) is None:
        return False, None
    with one_blas_thread():
        return True, function(item)


@dataclass
class _Sent:
    item: Any
    reply: Future


class RemoteJob:
    """An item goes out alone. A worker that lacks the job says so, and the item goes again with it.

    An executor with a ``broadcast(key, function, *arguments)`` method gives the job to its workers itself.
    """

    def __init__(self, job: Callable, executor: Executor) -> None:
        self._key, self._job, self._executor = uuid.uuid4().hex, (__version__, pickle.dumps(job)), executor
        self._pending: deque[_Sent] = deque()

    def results(self, items: Iterable) -> Iterator[Any]:
        """In order. The backlog grows from nothing, so that few items are sent before workers have the job."""
        self._broadcast()
        for count, item in enumerate(items):
            self._pending.append(_Sent(item, self._executor.submit(_run, self._key, item)))
            if len(self._pending) > min(count // 2, BACKLOG):
                yield self._first_result()
        while self._pending:
            yield self._first_result()

    def cancel(self) -> None:
        """Withdraw the items that wait. The executor is the caller's, and outlives a job that has stopped."""
        for sent in self._pending:
            sent.reply.cancel()

    def _broadcast(self) -> bool:
        if broadcast := getattr(self._executor, "broadcast", None):
            broadcast(self._key, _install, self._key, *self._job)
        return bool(broadcast)

    def _first_result(self) -> Any:
        first = self._pending[0]
        while not first.reply.result()[0]:
            # A new worker turns items down so fast that it may take the whole backlog, so all go again together.
            given = self._broadcast()
            for sent in self._pending:
                if sent.reply.done() and not sent.reply.result()[0]:
                    job = self._job if sent is first or not given else ()
                    sent.reply = self._executor.submit(_run, self._key, sent.item, *job)
        return self._pending.popleft().reply.result()[1]
