"""A figure like the paper's figure 2: what each band did to the template, and to the error."""

from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from itk_pgreg.cascade.alignment import Band, band_field
from itk_pgreg.cascade.descent import Pair
from itk_pgreg.cascade.rings import ring_radius
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.transforms.warp import Warp

ARROWS = 14
INK = "#1f5fa8"


class Alignment(Protocol):
    """What the figure needs of the result of `align`."""

    method: str
    pair: Pair
    start: Warp
    bands: list[Band]

    @property
    def errors(self) -> np.ndarray: ...

    def displacement(self, band: int) -> np.ndarray: ...


def _plane(array: np.ndarray) -> np.ndarray:
    """The middle slice of a volume."""
    return array[len(array) // 2] if array.ndim == 3 else array


def _show_image(axes: Axes, grey: np.ndarray, title: str) -> None:
    axes.imshow(_plane(grey), cmap="gray", vmin=0, vmax=1)
    axes.set(title=title, xticks=[], yticks=[])


def _show_field(axes: Axes, field: np.ndarray, spacing: float, shape: tuple[int, ...], title: str) -> None:
    """Arrows the way that the template's content moves. The longest is as long as their spacing."""
    step = max(shape[-2:]) / ARROWS
    lines = [[n // 2] for n in shape[:-2]] + [np.arange(min(step, n) / 2, n, step) for n in shape[-2:]]
    points = np.array(np.meshgrid(*lines, indexing="ij"))
    (y, x), (dy, dx) = (map(_plane, values[-2:]) for values in (points, -sample(field, points / spacing)))
    longest = float(np.hypot(dy, dx).max())
    axes.quiver(x, y, dx, dy, color=INK, angles="xy", scale_units="xy", scale=max(longest, 0.1) / step, width=0.008)
    axes.set(title=title, xlim=(0, shape[-1]), ylim=(shape[-2], 0), aspect=1, xticks=[], yticks=[])
    axes.set_xlabel(f"up to {longest:.{0 if longest >= 10 else 2}f} px" if longest >= 0.005 else "no motion")


def draw_alignment(found: Alignment) -> Figure:
    """The template, each band in a column, and the target. A volume shows its middle slice."""
    pair, bands, shape = found.pair, found.bands, found.pair.target.shape
    figure = Figure((1.9 * (len(bands) + 2), 6.6), dpi=100, layout="constrained")
    grid = figure.add_gridspec(3, len(bands) + 2)
    _show_image(figure.add_subplot(grid[0, 0]), pair.view(found.start).values[0], "template")
    _show_image(figure.add_subplot(grid[0, -1]), pair.target.levels[0][0], "target")
    total, spacing = band_field(found.start, bands[-1].warp), bands[-1].warp.spacing
    _show_field(figure.add_subplot(grid[1, 0]), total, spacing, shape, "total field")
    difference = bands[-1].pair.view(bands[-1].warp)
    left = 0.5 + (pair.target.levels[0][0] - difference.values[0]) * difference.weights
    _show_image(figure.add_subplot(grid[1, -1]), left, "what is left")
    first, shared = 0, None
    for k, band in enumerate(bands):
        if found.method == "cascade":
            name, detail = f"ring {k}", f"frequency {ring_radius(k):g}" if k else "translation"
        else:
            name, detail = f"level {k}", "all frequencies"
        _show_image(figure.add_subplot(grid[0, k + 1]), band.pair.view(band.warp).values[0], f"after {name}")
        _show_field(figure.add_subplot(grid[1, k + 1]), found.displacement(k), band.warp.spacing, shape, detail)
        axes = figure.add_subplot(grid[2, k + 1], sharey=shared)
        axes.plot(first + np.arange(len(band.errors)), band.errors, color=INK)
        axes.set(xlabel="iteration", ylim=(0, 1.05 * found.errors.max() + 1e-9))
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelleft=not k)
        if not k:
            axes.set_ylabel("mean squared error", in_layout=False)
        first, shared = first + len(band.errors) - 1, axes
    return figure
