"""The first three stages of a ResNet-18 (He et al. 2016), as matrix products."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
"""Of the red, green and blue of the photographs that the network was trained on."""
WINDOWS = 1024
"""About this many windows are copied out at a time, so that they stay in the cache."""


@dataclass(frozen=True, eq=False)
class Convolution:
    """`weights` ``(side, side, inputs, outputs)`` and a `bias`. Output ``i`` is centred on input ``i * stride``."""

    weights: np.ndarray
    bias: np.ndarray
    stride: int

    @classmethod
    def of(cls, tensors: Mapping[str, np.ndarray], name: str, norm: str, stride: int) -> Convolution:
        """With the batch normalisation that follows it folded in. Half precision halves a saved atlas."""
        gain = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + 1e-5)
        weights = tensors[f"{name}.weight"].transpose(2, 3, 1, 0) * gain
        bias = tensors[f"{norm}.bias"] - gain * tensors[f"{norm}.running_mean"]
        return cls(np.ascontiguousarray(weights, np.float16), bias.astype(np.float32), stride)

    @cached_property
    def _matrix(self) -> np.ndarray:
        return self.weights.reshape(-1, len(self.bias)).astype(np.float32)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Of ``(rows, columns, inputs)``. Edge values continue outward, since zeros would draw a border."""
        side = len(self.weights)
        windows = sliding_window_view(_padded(image, side // 2), (side, side), (0, 1))
        windows = windows[:: self.stride, :: self.stride].transpose(0, 1, 3, 4, 2)
        result, rows = np.empty((*windows.shape[:2], len(self.bias)), np.float32), -(-WINDOWS // windows.shape[1])
        for row in range(0, len(result), rows):
            strip = result[row : row + rows].reshape(-1, len(self.bias))
            np.matmul(windows[row : row + rows].reshape(len(strip), -1), self._matrix, out=strip)
            strip += self.bias
        return result


@dataclass(frozen=True, eq=False)
class Block:
    """Two convolutions, added to their input, or to its `shortcut` where the size changes."""

    first: Convolution
    second: Convolution
    shortcut: Convolution | None

    def __call__(self, image: np.ndarray) -> np.ndarray:
        result = self.second(_rectified(self.first(image)))
        result += self.shortcut(image) if self.shortcut else image
        return _rectified(result)


@dataclass(frozen=True, eq=False)
class ResNet:
    """A `stem`, and two `blocks` for each stage."""

    stem: Convolution
    blocks: tuple[Block, ...]

    @classmethod
    def of(cls, tensors: Mapping[str, np.ndarray]) -> ResNet:
        """From tensors with the names that torchvision and timm give them."""

        def block(name: str) -> Block:
            halves = f"{name}.downsample.0.weight" in tensors
            return Block(
                Convolution.of(tensors, f"{name}.conv1", f"{name}.bn1", 1 + halves),
                Convolution.of(tensors, f"{name}.conv2", f"{name}.bn2", 1),
                Convolution.of(tensors, f"{name}.downsample.0", f"{name}.downsample.1", 2) if halves else None,
            )

        blocks = tuple(block(f"layer{stage}.{k}") for stage in (1, 2, 3) for k in (0, 1))
        return cls(Convolution.of(tensors, "conv1", "bn1", 2), blocks)

    def __call__(self, colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From ``(rows, columns, 3)`` between 0 and 1, the second and third stage: at every 8th and 16th pixel."""
        image = _rectified(_pooled(self.stem((colours - MEAN) / DEVIATION)))
        second = reduce(lambda values, block: block(values), self.blocks[:4], image)
        return second, reduce(lambda values, block: block(values), self.blocks[4:], second)


def _padded(image: np.ndarray, border: int) -> np.ndarray:
    return np.pad(image, [(border, border), (border, border), (0, 0)], "edge")


def _rectified(image: np.ndarray) -> np.ndarray:
    return np.maximum(image, 0, out=image)


def _pooled(image: np.ndarray) -> np.ndarray:
    """The greatest of three by three values, at every second pixel."""
    image = _padded(image, 1)
    image = np.maximum(np.maximum(image[:-2:2], image[1:-1:2]), image[2::2])
    return np.maximum(np.maximum(image[:, :-2:2], image[:, 1:-1:2]), image[:, 2::2])
