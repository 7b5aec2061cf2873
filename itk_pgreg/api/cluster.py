"""A Dask cluster as an executor. It needs the ``cluster`` extra."""

import logging
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

from itk_pgreg.core.errors import InputError

PATIENCE = 5
"""Seconds to wait for the scheduler."""


class DaskExecutor(Executor):
    """Connects to the scheduler at `address`. Dask runs again whatever a lost worker was doing."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("--scheduler needs Dask; install itk-pgreg with its 'cluster' extra") from None
        logging.getLogger("distributed").setLevel(logging.ERROR)
        try:
            self._client = Client(address, timeout=PATIENCE, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address}") from error
        self._executor = self._client.get_executor(pure=False)

    def submit(self, function: Callable, /, *arguments: Any, **keywords: Any) -> Future:
        return self._executor.submit(function, *arguments, **keywords)

    def broadcast(self, function: Callable, *arguments: Any) -> None:
        """Run `function` once on every worker that is there now."""
        self._client.run(function, *arguments, on_error="ignore")

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._executor.shutdown(wait=False)
        self._client.close()
