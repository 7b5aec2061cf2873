"""The only file of the module that imports itk_pgreg. It runs as a process, in the package's own Python.

``register`` and ``mark`` read one request as JSON. ``serve`` answers a request on each line, until its input ends.
Every event is a line of JSON. One that holds an image is followed by the bytes of its pixels.
"""

import json
import os
import sys
from functools import cache
from typing import Any

import SimpleITK as sitk

import itk_pgreg
from itk_pgreg.study.sources import sources_of  # nothing public says which DICOM slices make up a named series

CHANNEL = os.fdopen(os.dup(1), "wb")


def send(image: sitk.Image | None = None, **event: Any) -> None:
    pixels = b""
    if image is not None:
        array = sitk.GetArrayViewFromImage(image)
        event["image"] = {"type": array.dtype.str, "shape": array.shape, "origin": image.GetOrigin()}
        event["image"] |= {"spacing": image.GetSpacing(), "direction": image.GetDirection()}
        pixels = array.tobytes()
    CHANNEL.write(json.dumps(event, default=lambda value: value.tolist()).encode() + b"\n")
    CHANNEL.write(pixels)
    CHANNEL.flush()


def register(**request: Any) -> None:
    itk_pgreg.register(**request, observer=lambda step: send(stage=step.stage, done=step.done, total=step.total))


def mark(result: str, marks: dict[str, Any]) -> None:
    report = itk_pgreg.load(result).mark(marks)
    for image in report.unused:
        send(note=f"{image} did not register, so its marks are not passed on.")
    for image, landmarks in report.disagreeing.items():
        send(note=f"Look at {image}, landmarks {', '.join(landmarks)}: its fit and its marks differ there.")
    for note in (*report.conflicts, *report.notes):
        send(note=f"{note}.")


class Reader:
    """Each method answers the request of its name."""

    def __init__(self, result: str, images: str | None) -> None:
        self.atlas = cache(lambda: itk_pgreg.load(result))
        self.files = cache(lambda: {source.name: source for source in sources_of(images)} if images else {})

    def load(self) -> None:
        self.atlas.cache_clear()
        atlas, rows = self.atlas(), []
        self.files()
        for row in atlas.rows:
            rows.append({key: getattr(row, key) for key in ("image", "id", "status", "reason", "fit", "marking_order")})
            if grid := row.geometry:
                rows[-1]["grid"] = {"shape": grid.shape, "to_file": grid.to_file, "to_physical": grid.to_physical}
        send(atlas.mean_image("SimpleITK"), rows=rows, warnings=atlas.warnings, landmark_names=atlas.landmark_names)

    def image(self, name: str) -> None:
        try:
            send(self.files()[name].read().image() if name in self.files() else None)
        except itk_pgreg.InputError as error:
            raise itk_pgreg.InputError(f"{name}: {error}") from error

    def landmarks(self, name: str) -> None:
        names = self.atlas().landmark_names
        send(landmarks=dict(zip(names, self.atlas().landmarks(name))) if names else {})

    def atlas_to_image(self, name: str) -> None:
        whole = self.atlas().atlas_to_image(name, "SimpleITK")
        affine, field = whole.GetNthTransform(0), whole.GetNthTransform(1)
        send(field.GetDisplacementField(), affine=[affine.GetMatrix(), affine.GetTranslation(), affine.GetCenter()])


def attempt(action: Any, *arguments: Any, **keywords: Any) -> bool:
    try:
        action(*arguments, **keywords)
    except (itk_pgreg.InputError, OSError) as error:
        send(error=str(error))
        return False
    return True


def main(command: str, result: str = "", images: str | None = None) -> int:
    # The decoders print straight to the descriptors, which would break an event and may quote a DICOM header.
    sys.stderr = os.fdopen(os.dup(2), "w", 1, "utf-8", "backslashreplace")
    with open(os.devnull, "wb") as nowhere:
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)
    if command != "serve":
        return 0 if attempt({"register": register, "mark": mark}[command], **json.load(sys.stdin)) else 2
    reader = Reader(result, images)
    for method, *arguments in map(json.loads, sys.stdin):
        attempt(getattr(reader, method), *arguments)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
