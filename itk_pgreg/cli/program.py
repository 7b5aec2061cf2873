"""``pgreg`` as a process of its own."""

import ctypes
import faulthandler
import gc
import io
import os
import platform
import sys
from contextlib import suppress
from typing import cast

from itk_pgreg.cli.main import main

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3


def tune_process() -> None:
    """For a process that does nothing but our jobs. Call it before NumPy loads."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # jobs use no more, and NumPy's and SciPy's spare ones spin as they load
    gc.set_threshold(50_000)  # nearly all objects come from imports and stay, so looking for cycles only takes time
    # glibc would return each image's arrays to the system, and fault the pages in again for the next image.
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        for option, size in (_TRIM_THRESHOLD, 2**28), (_TOP_PAD, 2**26), (_MMAP_THRESHOLD, 2**25):
            ctypes.CDLL(None).mallopt(option, size)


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
    tune_process()
    try:
        return main()
    finally:
        gc.freeze()  # nor need they be looked through at exit
        with suppress(OSError):  # or Python would try again at exit to write what a closed pipe did not take
            sys.stdout.close()
