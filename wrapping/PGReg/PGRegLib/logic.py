"""What the module does to a scene. It needs no Qt, and reaches the package only through other processes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import SimpleITK as sitk

from PGRegLib import environment, nodes, unsent
from PGRegLib.background import Job
from PGRegLib.result import Result

ATLAS = "atlas.nrrd"
WORST_FIRST = ("failed", "doubtful", "ok")
SOURCE = "PGReg.image"
"""The attribute that holds a volume's name in the result, so that renaming the node does no harm."""
UNMOVED = 1e-3
"""Pixels. A point that is no further from where it was put has only been rounded."""


class Logic:
    """One result in one scene. An image is called by its name in ``images.csv``, and the atlas by `ATLAS`.

    Attributes
    ----------
    atlas : the open `Result`, or None.
    current, volume, markups : the image that is shown, its node, and the point list of its landmarks.
    """

    def __init__(self, scene: Any) -> None:
        self.scene = scene
        self.atlas: Any = None
        self.current = ""
        self.volume: Any = None
        self.markups: Any = None
        self._mean: Any = None
        self._shown: list[Any] = []
        self._saved: dict[str, np.ndarray] = {}
        self._sending: list[tuple[Job, unsent.Points]] = []

    # Long work

    def register(self, images: Path | Sequence[Any], output: Path, **options: Any) -> Job:
        """Start on a folder, or on volume nodes. `options` are keywords of `itk_pgreg.register`."""
        worker, scratch = environment.worker(), TemporaryDirectory(prefix="pgreg-", ignore_cleanup_errors=True)
        inputs = images if isinstance(images, Path) else self._export(images, Path(scratch.name))
        return Job({"starting": [*worker, "register"]}, {"images": inputs, "output": output, **options}, scratch)

    def _export(self, volumes: Sequence[Any], folder: Path) -> dict[str, str]:
        if len(volumes) < 2:
            raise ValueError("Choose two or more volumes.")
        files, counts = {}, Counter(volume.GetName() for volume in volumes)
        for k, volume in enumerate(volumes):
            if volume.GetImageData() is None or sorted(volume.GetImageData().GetDimensions())[1] < 2:
                raise ValueError(f"{volume.GetName()} holds no image.")
            name = volume.GetName()
            name += f" ({k + 1})" * (counts[name] > 1 or name == ATLAS)
            files[name] = str(folder / f"{k}.nrrd")
            sitk.WriteImage(nodes.image_of(volume), files[name])
            for earlier in self._volumes():
                if earlier.GetAttribute(SOURCE) == name:
                    earlier.RemoveAttribute(SOURCE)
            volume.SetAttribute(SOURCE, name)
        return files

    def send_marks(self, markups: Any = None) -> Job:
        """Start transferring points of the current image to all: those of `markups`, or those placed or moved."""
        self._check_labels(markups or self.markups)
        own = markups in (None, self.markups)
        points = self._edits() if own else [(label, point) for _, label, point in self._placed(markups)]
        if not points:
            raise ValueError("Place some points first, or move one.")
        return self._change("mark", points if own else [], marks={self.current: self._listed(points)})

    def accept(self, *labels: str) -> Job:
        """Start vouching for these points of the current image, or for all, where they are now.

        One that has been placed or moved is sent, and counts as placed by hand.
        """
        self._check_labels(self.markups)
        shown = {label: point for _, label, point in self._placed(self.markups) if not labels or label in labels}
        if not shown or set(labels) - set(shown):
            raise ValueError(f"{', '.join(sorted(set(labels) - set(shown))) or self.current} has no place to accept.")
        moved = [(label, point) for label, point in self._edits() if label in shown]
        seen = [(label, point) for label, point in shown.items() if label not in dict(moved)]
        return self._change("accept", moved, image=self.current, seen=self._listed(seen), moved=self._listed(moved))

    def absent(self, label: str) -> Job:
        """Start recording that the current specimen lacks a landmark."""
        return self._withdraw("absent", label)

    def reset(self, label: str) -> Job:
        """Start making a point of the current image automatic again."""
        return self._withdraw("reset", label)

    def _withdraw(self, command: str, label: str) -> Job:
        """If the point has been dragged, that place is given up too."""
        dragged = [(each, point) for each, point in self._edits() if each == label]
        return self._change(command, dragged, image=self.current, landmarks=[label])

    def _change(self, command: str, settled: unsent.Points, **request: Any) -> Job:
        """Once the job has succeeded, the `settled` points no longer wait to be sent."""
        job = Job({"sending": [*environment.worker(), command]}, {"result": self.atlas.folder, **request})
        self._sending.append((job, settled))
        return job

    def _listed(self, points: unsent.Points) -> dict[str, list[float]]:
        return {label: point[: self.atlas.dimension].tolist() for label, point in points}

    def _check_labels(self, markups: Any) -> None:
        labels = set()
        for k, label, _ in self._placed(markups):
            if not label or label in labels:
                raise ValueError(f"Point {k + 1} needs a label of its own.")
            labels.add(label)

    def _placed(self, markups: Any) -> Iterator[tuple[int, str, np.ndarray]]:
        """The number and label of each point that has a place, and that place in the current image's pixels."""
        to_pixels = np.linalg.inv(nodes.pixel_to_ras(self.volume))
        apart = markups.GetParentTransformNode() is not self.volume.GetParentTransformNode()
        for k in range(markups.GetNumberOfControlPoints()):
            if markups.GetNthControlPointPositionStatus(k) == markups.PositionDefined:
                point = list(markups.GetNthControlPointPosition(k))
                if apart and self.scene.IsNodePresent(self.volume):
                    self.volume.TransformPointFromWorld(markups.GetNthControlPointPositionWorld(k), point)
                yield k, markups.GetNthControlPointLabel(k), nodes.moved(to_pixels, np.array(point))

    def _edits(self) -> unsent.Points:
        """The points of the current image that are neither as the result gave them nor as it has since taken them."""
        saved = self._saved | {label: point for job, sent in self._sending if job.succeeded for label, point in sent}
        return [
            (label, point)
            for _, label, point in self._placed(self.markups)
            if not np.allclose(point, saved.get(label, np.nan), rtol=0, atol=UNMOVED)
        ]

    # The result

    def open(self, result: Path, images: Path | None = None) -> None:
        """Load a result and its atlas. Its images are found in the folder `images`, or else in the scene."""
        atlas = Result(result, images)
        self.close()
        self.atlas = atlas
        self._mean = nodes.add_volume(self.scene, atlas.mean_image, "Atlas")

    def reload(self) -> None:
        """Take up the landmarks that a job has written."""
        self.atlas.reload()

    def close(self) -> None:
        """Remove the nodes that were made for this result, except those of unsent points, and end its process."""
        self._put_away()
        self._remove([self._mean])
        if self.atlas:
            self.atlas.close()
        self.atlas = self._mean = None

    @property
    def mean(self) -> Any:
        """The atlas's volume node."""
        if not self.scene.IsNodePresent(self._mean):
            self._mean = nodes.add_volume(self.scene, self.atlas.mean_image, "Atlas")
        return self._mean

    def summary(self) -> str:
        counts = Counter(row.status for row in self.atlas.rows)
        return " ".join([*self.atlas.warnings, ", ".join(f"{n} {status}" for status, n in counts.most_common()) + "."])

    def worst_first(self, flagged_only: bool = False) -> list[Any]:
        """The rows of the fitted images."""
        rows = sorted(self.atlas.fitted, key=lambda row: (WORST_FIRST.index(row.status), row.fit))
        return [row for row in rows if not flagged_only or row.status != "ok"]

    def best_to_mark(self) -> str:
        return min(
            ((row.marking_order, row.image) for row in self.atlas.rows if row.marking_order), default=(0, ATLAS)
        )[1]

    def unsent_images(self) -> list[str]:
        """The images, other than the current one, whose points have been kept but not sent."""
        return unsent.images(self.scene, self.atlas.identity) if self.atlas else []

    # One image

    def show(self, name: str, on_atlas: bool = False) -> None:
        """Put an image, its transform and its landmarks into the scene, in place of the last image's.

        With `on_atlas`, the image and its landmarks lie under the transform. A user's own volume is never changed:
        what is shown is a second node over the same pixels. Unsent points are kept until their image is shown again.
        """
        # All that can fail comes before the scene is changed.
        landmarks = self.atlas.landmarks(name)
        atlas_to_image = None if name == ATLAS else self.atlas.atlas_to_image(name)
        volume = self._volume_of(name)
        self._put_away()
        self.current, self.volume = name, volume
        self.markups = self.scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", "Landmarks")
        self.markups.CreateDefaultDisplayNodes()
        self._shown = [self.markups]
        if atlas_to_image is not None:
            to_ras = nodes.pixel_to_ras(volume) @ np.linalg.inv(self.atlas.row(name).to_physical)
            transform = nodes.add_transform(self.scene, atlas_to_image, to_ras, f"{name} to atlas")
            self._shown += [volume, transform]
            for node in (volume, self.markups) if on_atlas else ():
                node.SetAndObserveTransformNodeID(transform.GetID())
        self._add_points(landmarks)

    def select(self, label: str) -> int | None:
        """Give one point of the current image the colour of a selection. Returns its number, if it has a place."""
        for k in range(self.markups.GetNumberOfControlPoints()):
            self.markups.SetNthControlPointSelected(k, self.markups.GetNthControlPointLabel(k) == label)
        return next((k for k, each, _ in self._placed(self.markups) if each == label), None)

    def _add_points(self, landmarks: dict[str, np.ndarray]) -> None:
        """The result's landmarks, with the unsent points in place of those that have their labels."""
        self._saved, self._sending = {label: nodes.padded(point) for label, point in landmarks.items()}, []
        kept = unsent.lists(self.scene, self.atlas.identity, self.current)
        points = unsent.laid_over(self._saved, kept)
        for label, point in points:
            ras = nodes.moved(nodes.pixel_to_ras(self.volume), point)
            k = self.markups.AddControlPoint(np.nan_to_num(ras).tolist(), label)
            if np.isnan(point).any():
                self.markups.UnsetNthControlPointPosition(k)
        self._remove(kept)
        # Slicer numbers a new point by how many came before it, which could repeat an existing label.
        prefix = "L"
        while any(label.startswith(prefix) and label.removeprefix(prefix).isdecimal() for label, _ in points):
            prefix += "'"
        self.markups.SetControlPointLabelFormat(prefix + "%d")

    def _put_away(self) -> None:
        """Take the current image out of the scene, and keep what was done to its points."""
        if self.current and self.scene.IsNodePresent(self.markups) and (edits := self._edits()):
            unsent.keep(self.scene, self.atlas.identity, self.current, edits, nodes.pixel_to_ras(self.volume))
        self._remove(self._shown)
        self.current, self.volume, self.markups, self._shown = "", None, None, []

    def _volumes(self) -> list[Any]:
        return list(self.scene.GetNodesByClass("vtkMRMLScalarVolumeNode"))

    def user_volumes(self) -> list[Any]:
        """The volumes that may be registered: not label maps, and not those made here."""
        ours = [*self._shown, self._mean]
        return [v for v in self._volumes() if v not in ours and not v.IsA("vtkMRMLLabelMapVolumeNode")]

    def _volume_of(self, name: str) -> Any:
        if name == ATLAS:
            return self.mean
        if (image := self.atlas.image(name)) is not None:
            self._check_grid(name, image)
            return nodes.add_volume(self.scene, image, name)
        volumes, names = [v for v in self.user_volumes() if v.GetImageData()], (name, self.atlas.row(name).id)
        found = [v for v in volumes if v.GetAttribute(SOURCE) == name] or [v for v in volumes if v.GetName() in names]
        if not found:
            raise ValueError(f"{name} is neither in the image folder nor in the scene.")
        self._check_grid(name, nodes.image_of(found[0]))
        volume = self.scene.AddNewNodeByClass(found[0].GetClassName(), f"{name} (registered)")
        volume.CopyOrientation(found[0])
        volume.SetAndObserveImageData(found[0].GetImageData())
        volume.CreateDefaultDisplayNodes()
        return volume

    def _check_grid(self, name: str, image: sitk.Image) -> None:
        """Slicer reverses the slices of a left-handed volume as it loads it, so the size alone proves nothing."""
        row = self.atlas.row(name)
        if image.GetSize() != row.size or not any(
            np.allclose(nodes.pixel_to_lps(image), frame, atol=1e-3) for frame in (row.to_file, row.to_physical)
        ):
            raise ValueError(f"{name} is not on the grid that was registered; open the result with its image folder.")

    def _remove(self, made: Sequence[Any]) -> None:
        for node in made:
            if node is not None and self.scene.IsNodePresent(node):
                displays = [node.GetNthDisplayNode(k) for k in range(node.GetNumberOfDisplayNodes())]
                for part in (*filter(None, displays), node):
                    self.scene.RemoveNode(part)
