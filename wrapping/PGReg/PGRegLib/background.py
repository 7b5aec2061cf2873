"""A request that runs in another process, so that Slicer stays responsive and can stop it at once."""

import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any


class Job:
    """Runs `worker.py`. `scratch` holds the request's temporary files, and is removed when the process ends.

    Attributes
    ----------
    stage, fraction : how far it is.
    notes : warnings for the user.
    error : why it failed, once it is no longer `running`; empty if it finished or was `cancelled`.
    """

    def __init__(self, request: dict[str, Any], scratch: TemporaryDirectory) -> None:
        self.stage, self.fraction, self.error, self.cancelled = "starting", 0.0, "", False
        self.notes: list[str] = []
        self._scratch, file = scratch, Path(scratch.name, "request.json")
        file.write_text(json.dumps(request))
        self._process = subprocess.Popen(
            [python(), str(Path(__file__).with_name("worker.py")), str(file)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def running(self) -> bool:
        return self._reader.is_alive()

    def wait(self, seconds: float | None = None) -> None:
        self._reader.join(seconds)

    def cancel(self) -> None:
        """Result folders appear whole or not at all, so the work may be ended at any moment."""
        self.cancelled = self.running
        Path(self._scratch.name, "request.json").unlink(missing_ok=True)

    def _read(self) -> None:
        last = ""
        with self._process as process:
            for line in process.stdout or ():
                if not line.startswith(b'{"'):  # a library's message, or a traceback
                    last = line.decode(errors="replace").strip() or last
                elif "stage" in (event := json.loads(line)):
                    self.stage, self.fraction = event["stage"], event["done"] / event["total"]
                elif "note" in event:
                    self.notes.append(event["note"])
                else:
                    self.error = event["error"]
        if not process.returncode:
            self.cancelled = False
        elif not self.cancelled:
            self.error = self.error or f"The work ended with status {process.returncode}. {last}"
        self._scratch.cleanup()


def python() -> str:
    """Slicer's own Python, whose launcher sets up its paths."""
    return shutil.which("PythonSlicer") or sys.executable
