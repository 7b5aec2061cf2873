"""``pgreg`` as a process of its own."""

import faulthandler
import io
import os
import sys
from typing import cast

from itk_pgreg.cli.main import main


def run() -> int:
    """Run the command with standard error kept for Python alone.

    The decoders inside ITK and Pillow print straight to the descriptor, from any thread, without naming the file,
    and may quote a DICOM header. A file that they cannot read is reported by name in any case.
    """
    sys.stderr = os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")
    cast(io.TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")  # a piped table is the same as a written one
    faulthandler.enable()  # or a crash in a library would leave no word
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    return main()
