"""A Dask cluster as an executor. It needs the ``cluster`` extra."""

import logging
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future
from typing import Any

from itk_pgreg.errors import InputError

PATIENCE = 5
"""Seconds to wait for the scheduler."""


class DaskExecutor(Executor):
    """Connects to the scheduler at `address`. Dask runs again whatever a lost worker was doing.

    As a context manager, it turns a failure of the cluster into a `ConnectionError` that names the cause.
    """

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("--scheduler needs Dask; install itk-pgreg with its 'cluster' extra") from None
        logging.getLogger("distributed").setLevel(logging.ERROR)
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # it logs tracebacks for a lost scheduler
        try:
            self._client = Client(address, timeout=PATIENCE, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address}") from error
        self._address, self._executor = address, self._client.get_executor(pure=False)
        self._reached: dict[str, set[str]] = defaultdict(set)

    def submit(self, function: Callable, /, *arguments: Any, **keywords: Any) -> Future:
        return self._executor.submit(function, *arguments, **keywords)

    def broadcast(self, key: str, function: Callable, *arguments: Any) -> None:
        """Run `function` on each worker that no broadcast with this `key` has reached."""
        workers = set(self._client.nthreads()) - self._reached[key]
        self._reached[key] |= workers
        for worker, reply in self._client.run(function, *arguments, workers=list(workers), on_error="return").items():
            if isinstance(reply, Exception) and not isinstance(reply, OSError):  # an OSError is a worker that has left
                raise ConnectionError(f"the Dask worker at {worker} cannot run the job: {reply}") from reply

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._client.close()  # the scheduler drops the tasks of a client that has left

    def __exit__(self, kind: type | None, error: BaseException | None, _: object) -> None:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        lost = self._client.status != "running" or isinstance(error, CancelledError | CommClosedError)
        self.shutdown()
        if isinstance(error, KilledWorker):
            raise ConnectionError("Dask workers keep dying on one image; they may need more memory") from error
        if lost and isinstance(error, Exception):
            raise ConnectionError(f"the Dask scheduler at {self._address} was lost") from error
