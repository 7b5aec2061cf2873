"""Long work in other processes, so that Slicer stays responsive and can stop it at once."""

import json
import os
import subprocess
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from PGRegLib import environment


class Job:
    """Runs named commands in turn until one fails. Each can read `request` as JSON, and print events as `worker` does.

    `scratch` holds the request's temporary files, and is removed at the end.

    Attributes
    ----------
    stage, fraction : how far it is.
    notes : warnings for the user.
    error : why it failed, once it is no longer `running`; empty if it `succeeded` or was `cancelled`.
    """

    def __init__(
        self, steps: Mapping[str, Sequence[str]], request: Any = None, scratch: TemporaryDirectory | None = None
    ) -> None:
        self.stage, self.fraction, self.error = next(iter(steps)), 0.0, ""
        self.cancelled = self.succeeded = False
        self.notes: list[str] = []
        self._request, self._scratch = json.dumps(request, default=os.fspath).encode(), scratch
        self._options = environment.process_options()  # only the main thread may ask the application
        self._process: subprocess.Popen | None = None
        self._starting = threading.Lock()
        self._thread = threading.Thread(target=self._run, args=[steps], daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def wait(self, seconds: float | None = None) -> None:
        self._thread.join(seconds)

    def cancel(self) -> None:
        """Result folders appear whole or not at all, so the work may be ended at any moment."""
        with self._starting:
            if self.running and not self.succeeded:
                self.cancelled = True
                if self._process:
                    self._process.kill()

    def _run(self, steps: Mapping[str, Sequence[str]]) -> None:
        try:
            for k, (stage, command) in enumerate(steps.items()):
                self.stage, self.fraction = stage, k / len(steps)
                if not self._step(command):
                    return
            with self._starting:
                self.cancelled, self.succeeded = False, True
        except OSError as error:
            self.error = str(error)
        finally:
            if self._scratch:
                self._scratch.cleanup()

    def _step(self, command: Sequence[str]) -> bool:
        with self._starting, TemporaryFile() as request:
            if self.cancelled:
                return False
            request.write(self._request)
            request.seek(0)
            self._process = process = subprocess.Popen(
                command, stdin=request, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **self._options
            )
        last: deque[str] = deque(maxlen=3)
        with process:
            for line in process.stdout or ():
                if not line.startswith(b'{"'):  # pip's words, or a traceback
                    last.extend(filter(None, [line.decode(errors="replace").strip()]))
                elif not line.endswith(b"\n"):  # cut short by `cancel`
                    break
                elif "stage" in (event := json.loads(line)):
                    self.stage, self.fraction = event["stage"], event["done"] / max(event["total"], 1)
                elif "note" in event:
                    self.notes.append(event["note"])
                else:
                    self.error = event["error"]
        if process.returncode and not self.cancelled:
            self.error = self.error or "\n".join([f"The work ended with status {process.returncode}.", *last])
        return not process.returncode
