"""The process that does the long work. It reads one request as JSON, and prints a line of JSON for each event."""

import json
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any


def send(**event: Any) -> None:
    print(json.dumps(event), flush=True)


def end_without(file: Path) -> None:
    """Deleting the request cancels it. A signal would end only Slicer's launcher, and leave this process running."""
    while file.exists():
        time.sleep(0.1)
    os._exit(1)


def main(request: dict[str, Any]) -> int:
    import itk_pgreg

    try:
        if "images" in request:
            itk_pgreg.register(**request, observer=lambda progress: send(**vars(progress)))
        else:
            report = itk_pgreg.load(request["output"]).mark(request["marks"])
            for image in report.unused:
                send(note=f"{image} did not register, so its marks are not passed on.")
            for image, landmarks in report.disagreeing.items():
                send(note=f"{image} disagrees with the other marked images at {', '.join(landmarks)}.")
    except (itk_pgreg.InputError, OSError) as error:
        send(error=str(error))
        return 2
    return 0


if __name__ == "__main__":
    threading.Thread(target=end_without, args=[Path(sys.argv[1])], daemon=True).start()
    sys.exit(main(json.loads(Path(sys.argv[1]).read_bytes())))
