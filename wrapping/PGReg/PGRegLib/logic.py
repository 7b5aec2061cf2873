"""What the module does to a scene. It needs no Qt, and imports the package only once it is asked to work."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import SimpleITK as sitk

from PGRegLib import nodes
from PGRegLib.background import Job

ATLAS = "atlas.nrrd"
WORST_FIRST = ("failed", "doubtful", "ok")
SOURCE = "PGReg.image"
"""The attribute that holds a volume's name in the result, so that renaming the node does no harm."""


class Logic:
    """One result in one scene. An image is called by its name in ``images.csv``, and the atlas by `ATLAS`.

    Attributes
    ----------
    atlas : the open `itk_pgreg.Atlas`, or None.
    current, volume, markups : the image that is shown, its node, and the point list of its landmarks.
    """

    def __init__(self, scene: Any) -> None:
        self.scene = scene
        self.atlas: Any = None
        self.current = ""
        self.volume: Any = None
        self.markups: Any = None
        self._files: dict[str, Any] = {}
        self._mean: Any = None
        self._shown: list[Any] = []

    # Long work

    def register(self, images: Path | Sequence[Any], output: Path, **options: Any) -> Job:
        """Start on a folder, or on volume nodes. `options` are keywords of `itk_pgreg.register`."""
        scratch = TemporaryDirectory(prefix="pgreg-")
        inputs = str(images) if isinstance(images, Path) else self._export(images, Path(scratch.name))
        return Job({"images": inputs, "output": str(output), **options}, scratch)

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
        """Start transferring the points placed on the current image, by default those of `markups`, to all."""
        markups, points = markups or self.markups, {}
        to_pixels = np.linalg.inv(nodes.pixel_to_ras(self.volume))
        for k in range(markups.GetNumberOfControlPoints()):
            if markups.GetNthControlPointPositionStatus(k) != markups.PositionDefined:
                continue
            label, point = markups.GetNthControlPointLabel(k), list(markups.GetNthControlPointPosition(k))
            if not label or label in points:
                raise ValueError(f"Point {k + 1} needs a label of its own.")
            if markups.GetParentTransformNode() is not self.volume.GetParentTransformNode():
                self.volume.TransformPointFromWorld(markups.GetNthControlPointPositionWorld(k), point)
            points[label] = nodes.moved(to_pixels, np.array(point))[: len(self.atlas.model.frame)].tolist()
        if not points:
            raise ValueError("Place some points first.")
        return Job({"output": str(self.atlas.folder), "marks": {self.current: points}}, TemporaryDirectory())

    # The result

    def open(self, result: Path, images: Path | None = None) -> None:
        """Load a result and its atlas. Its images are found in the folder `images`, or else in the scene."""
        import itk_pgreg
        from itk_pgreg.study.sources import sources_of

        atlas, files = itk_pgreg.load(result), {s.name: s for s in sources_of(images)} if images else {}
        self.close()
        self.atlas, self._files = atlas, files
        self._mean = nodes.add_volume(self.scene, atlas.mean_image("SimpleITK"), "Atlas")

    def reload(self) -> None:
        """Take up the landmarks that a job has written."""
        import itk_pgreg

        self.atlas = itk_pgreg.load(self.atlas.folder)

    def close(self) -> None:
        """Remove the nodes that were made for this result."""
        self._remove([*self._shown, self._mean])
        self.atlas = self.volume = self.markups = self._mean = None
        self.current, self._shown = "", []

    @property
    def mean(self) -> Any:
        """The atlas's volume node."""
        if not self.scene.IsNodePresent(self._mean):
            self._mean = nodes.add_volume(self.scene, self.atlas.mean_image("SimpleITK"), "Atlas")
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

    # One image

    def show(self, name: str, on_atlas: bool = False) -> None:
        """Put an image, its transform and its landmarks into the scene, in place of the last image's.

        With `on_atlas`, the image and its landmarks lie under the transform. A user's own volume is never changed:
        what is shown is a second node over the same pixels.
        """
        volume = self._volume_of(name)
        self._remove(self._shown)
        self.current, self.volume = name, volume
        self.markups = self.scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", "Landmarks")
        self.markups.CreateDefaultDisplayNodes()
        self._shown = [self.markups]
        if name != ATLAS:
            transform = self.add_transform(name, volume)
            self._shown += [volume, transform]
            for node in (volume, self.markups) if on_atlas else ():
                node.SetAndObserveTransformNodeID(transform.GetID())
        if self.atlas.landmark_names:
            pixels = self.atlas.marking.points.points[:, ::-1] if name == ATLAS else self.atlas.landmarks(name)
            for label, point in zip(self.atlas.landmark_names, nodes.moved(nodes.pixel_to_ras(volume), pixels)):
                k = self.markups.AddControlPoint(np.nan_to_num(point).tolist(), label)
                if np.isnan(point).any():
                    self.markups.UnsetNthControlPointPosition(k)
        # Slicer numbers a new point by how many came before it, which could repeat an existing label.
        self.markups.SetControlPointLabelFormat(self._unused_prefix() + "%d")

    def _unused_prefix(self) -> str:
        prefix = "L"
        while any(
            name.removeprefix(prefix).isdecimal() and name.startswith(prefix) for name in self.atlas.landmark_names
        ):
            prefix += "'"
        return prefix

    def add_transform(self, name: str, volume: Any) -> Any:
        """A transform node that puts `volume`, which holds the image `name`, onto the atlas."""
        from itk_pgreg.io.raster import place

        geometry = self.atlas.geometries[name]
        grid = place(sitk.Image([1] * len(geometry.shape), sitk.sitkUInt8), geometry.to_physical)
        to_ras = nodes.pixel_to_ras(volume) @ np.linalg.inv(nodes.pixel_to_lps(grid))
        return nodes.add_transform(self.scene, self.atlas.atlas_to_image(name, "SimpleITK"), to_ras, f"{name} to atlas")

    def _volumes(self) -> list[Any]:
        return list(self.scene.GetNodesByClass("vtkMRMLScalarVolumeNode"))

    def user_volumes(self) -> list[Any]:
        """The volumes that may be registered: not label maps, and not those made here."""
        ours = [*self._shown, self._mean]
        return [v for v in self._volumes() if v not in ours and not v.IsA("vtkMRMLLabelMapVolumeNode")]

    def _volume_of(self, name: str) -> Any:
        if name == ATLAS:
            return self.mean
        if name in self._files:
            try:
                image = self._files[name].read().image()
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from error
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
        from itk_pgreg.io.raster import frame_of

        geometry = self.atlas.geometries[name]
        if image.GetSize()[::-1] != geometry.shape or not any(
            np.allclose(frame_of(image), frame, atol=1e-3) for frame in (geometry.to_file, geometry.to_physical)
        ):
            raise ValueError(f"{name} is not on the grid that was registered; open the result with its image folder.")

    def _remove(self, made: Sequence[Any]) -> None:
        for node in made:
            if node is not None and self.scene.IsNodePresent(node):
                displays = [node.GetNthDisplayNode(k) for k in range(node.GetNumberOfDisplayNodes())]
                for part in (*filter(None, displays), node):
                    self.scene.RemoveNode(part)
