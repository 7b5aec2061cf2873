"""What a pretrained convolutional network sees: texture and context, where the band-pass sees only edges."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.features.resnet import ResNet
from itk_pgreg.features.source import FeatureView
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.contrast import energy_of
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.grid_interpolation import spread
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.transforms.warp import Warp

COMPONENTS = 24
EXAMPLES = 16
"""The components are learnt from this many pictures."""
STRIDE = 8
"""Of the network's second stage. The third has twice that."""
LIKE_POSE = 0.3
"""A look serves any pose that moves no corner of the frame by more than this share of its side."""
TO_RGB = np.array([[1, 1, 1], [1, -1, 0], [2 / 3, 2 / 3, -4 / 3]], np.float32)
"""From the channels of a `Picture`."""


@dataclass(frozen=True)
class Look:
    """The `features` of a picture in one `pose`, and the map from the picture's indices to theirs."""

    pose: np.ndarray
    to_features: np.ndarray
    features: np.ndarray


@dataclass(frozen=True)
class Looks:
    """A picture, and the looks that have been `taken` at it. The network is not blind to a turn or a size."""

    picture: Picture
    taken: list[Look] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class NetworkFeatures:
    """A `FeatureSource` for plane images: two stages of a `network`, each of unit length, in a few components.

    Attributes
    ----------
    frame, border : it looks at the frame under a pose, and this share of the frame's side beyond it.
    components : ``(channels of both stages, components)``, the directions in which the set's features vary most.
    """

    network: ResNet
    frame: tuple[int, ...]
    components: np.ndarray
    weight: float
    border: float = 0.06
    finest: ClassVar[int] = 4

    @classmethod
    def learn(
        cls,
        network: ResNet,
        pictures: Sequence[Picture],
        poses: Sequence[np.ndarray],
        frame: tuple[int, ...],
        weight: float,
        workers: Workers,
    ) -> NetworkFeatures:
        """From the first few `pictures`, which keep their looks."""
        blank, pictures, poses = cls(network, frame, np.zeros(0), weight), pictures[:EXAMPLES], poses[:EXAMPLES]
        stages = workers.map(blank._stages, pictures, poses)
        both = [np.concatenate([second[::2, ::2], third], -1) for second, third in stages]
        rows = np.reshape(both, (-1, both[0].shape[-1]))
        components = np.linalg.eigh((rows.T @ rows).astype(float))[1][:, ::-1][:, :COMPONENTS]
        source = replace(blank, components=np.ascontiguousarray(components, np.float32))
        for picture, look in zip(pictures, workers.map(source._look, poses, stages)):
            picture.prepared[source] = replace(source.prepare(picture), taken=[look])
        return source

    def prepare(self, picture: Picture) -> Looks:
        return Looks(replace(picture, uncut=None))

    def view(self, prepared: Looks, warp: Warp, shape: Sequence[int], step: float) -> FeatureView:
        look, places = self._look_for(prepared, warp.affine), warp.field(shape, step)
        features = smooth(look.features, 0.7) if step > 1.5 * STRIDE else look.features
        values = sample(features, affine.apply_to_field(look.to_features, places))
        inside = prepared.picture.view(places, 0)[1]
        values *= inside / np.sqrt(energy_of(values) + np.float32(1e-3))
        return FeatureView(values, inside)

    def derived_channels(self, dimension: int) -> int:
        return 0

    def _look_for(self, looks: Looks, pose: np.ndarray) -> Look:
        corners = affine.corners(self.frame)
        for look in looks.taken:
            moves = affine.apply(np.linalg.inv(look.pose) @ pose, corners) - corners
            if np.linalg.norm(moves, axis=1).max() < LIKE_POSE * affine.side_of(self.frame):
                return look
        looks.taken.append(self._look(pose, self._stages(looks.picture, pose)))
        return looks.taken[-1]

    def _window(self) -> tuple[np.ndarray, list[int]]:
        """The map from the network's input to the frame, and the input's shape."""
        frame = np.array(self.frame)
        shape = 2 * STRIDE * np.ceil((frame + 2 * self.border * affine.side_of(frame)) / (2 * STRIDE)).astype(int) + 1
        return affine.matrix(np.eye(2), (frame - shape) / 2), shape.tolist()

    def _stages(self, picture: Picture, pose: np.ndarray) -> list[np.ndarray]:
        """Less their means over the picture, which tell its camera and exposure, and nothing of any place."""
        to_frame, shape = self._window()
        values = picture.view_affine(pose @ to_frame, shape)[0]
        stages = self.network(np.clip(np.moveaxis(values, 0, -1) @ TO_RGB[: len(values)], 0, 1))
        for stage in stages:
            stage /= np.linalg.norm(stage, axis=-1, keepdims=True) + np.float32(1e-6)
            stage -= stage.mean((0, 1))
        return list(stages)

    def _look(self, pose: np.ndarray, stages: Sequence[np.ndarray]) -> Look:
        parts = np.split(self.components, [stages[0].shape[-1]])
        second, third = (np.ascontiguousarray(np.moveaxis(s @ part, -1, 0)) for s, part in zip(stages, parts))
        features = second + spread(third, second.shape[1:], 0.5)
        features /= np.sqrt(energy_of(features) + np.float32(1e-9))
        return Look(pose, np.linalg.inv(pose @ self._window()[0] @ affine.scaling(STRIDE, 2)), features)
