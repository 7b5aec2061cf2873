"""The only file of the module that imports itk_pgreg. It runs as a process, in the package's own Python.

Each of `JOBS` reads one request as JSON. ``serve`` answers a request on each line, until its input ends.
Every event is a line of JSON. One that holds an image is followed by the bytes of its pixels.
"""

import json
import math
import os
import sys
from functools import cache
from typing import Any

import SimpleITK as sitk

import itk_pgreg
from itk_pgreg.study.sources import sources_of  # nothing public says which DICOM slices make up a named series

CHANNEL = os.fdopen(os.dup(1), "wb")
SOURCES = {"transferred": "automatic", "manual": "by hand", "accepted": "accepted"}
SAME = 0.01
"""Pixels. A point that is no further from where it was shown has not changed."""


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
    tell(itk_pgreg.load(result).mark(marks))


def accept(result: str, image: str, seen: dict[str, list[float]], moved: dict[str, list[float]]) -> None:
    """The points that were `seen` come first, since those that were `moved` would draw them along."""
    atlas = itk_pgreg.load(result)
    now = dict(zip(atlas.landmark_names, atlas.landmarks(image)))
    if not all(label in now and math.dist(now[label], point) < SAME for label, point in seen.items()):
        raise itk_pgreg.InputError(
            f"The landmarks of {image} have changed since they were shown. Open the result again."
        )
    if seen:
        tell(atlas.accept(image, *seen))
    if moved:
        tell(atlas.mark({image: moved}))


def absent(result: str, image: str, landmarks: list[str]) -> None:
    tell(itk_pgreg.load(result).absent(image, *landmarks))


def reset(result: str, image: str, landmarks: list[str]) -> None:
    tell(itk_pgreg.load(result).reset(image, *landmarks))


JOBS = {job.__name__: job for job in (register, mark, accept, absent, reset)}


def tell(report: Any) -> None:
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

    def states(self, name: str) -> None:
        atlas, states = self.atlas(), {}
        if atlas.landmark_names and name in (row.image for row in atlas.fitted):
            found = next(atlas.transferred([atlas.row(name)]))[1]
            for label, status, source in zip(atlas.landmark_names, found.statuses, found.sources):
                states[label] = SOURCES[source] if status == "ok" else status.replace("_", " ")
        send(states=states)

    def doubts(self) -> None:
        """The greatest expected error first, as a share of the object's size."""
        atlas, doubts = self.atlas(), []
        for row, found in atlas.transferred() if atlas.landmark_names else ():
            for label, status, error, reason in zip(atlas.landmark_names, found.statuses, found.errors, found.reasons):
                if status == "doubtful":
                    doubts.append((-error / row.scale, row.image, label, reason, error))
        send(doubts=[doubt[1:] for doubt in sorted(doubts)])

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
        return 0 if attempt(JOBS[command], **json.load(sys.stdin)) else 2
    reader = Reader(result, images)
    for method, *arguments in map(json.loads, sys.stdin):
        attempt(getattr(reader, method), *arguments)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
