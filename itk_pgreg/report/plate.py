"""A figure of one image or a contact sheet, drawn with Matplotlib. Lengths on the page are in mm, from its top left."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from itk_pgreg.errors import InputError
from itk_pgreg.io.units import INCH
from itk_pgreg.landmarks.label_maps import Segment
from itk_pgreg.report.markers import COLOURS, Legend, caption_centres
from itk_pgreg.report.style import Style
from itk_pgreg.report.views import View

POINT = INCH / 72
GAP, TITLE, KEY_ROW = 1.2, 3.6, 4.0
FONT = 7
MOST_PIXELS, MOST_IN_KEY = 150_000_000, 40
OFF_SLICE, ANY = "off the slice", "landmark"
"""Two more kinds of point. The second says nothing of how it was placed, and needs no key."""
SEGMENT_COLOURS = ("#ff6ec7", "#5be37d", "#ffa53c", "#b78cff", "#3fe0d0", "#f4f06a", "#6aa5ff", "#ff7b72")
AS_TEXT: dict[Any, Any] = {"svg.fonttype": "none", "pdf.fonttype": 42, "svg.hashsalt": "pgreg"}
"""Letters stay letters that can be edited, as journals ask, and the same figure gives the same file."""
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


@dataclass(frozen=True)
class Tile:
    """One image: its `views`, the kind of each of its landmarks, and the `segments` of its label map."""

    title: str
    note: str
    views: Sequence[View]
    kinds: Sequence[str]
    segments: Sequence[Segment]
    calibrated: bool

    @property
    def size(self) -> tuple[float, float]:
        """The true width and height of its views, side by side."""
        return sum(view.size[0] for view in self.views), max(view.size[1] for view in self.views)


class Plate(Figure):
    """A Matplotlib figure that shows itself in a notebook, with or without pyplot."""

    def savefig(self, *arguments: Any, **keywords: Any) -> None:
        with matplotlib.rc_context(AS_TEXT):
            super().savefig(*arguments, **keywords)

    def _repr_png_(self) -> bytes:
        self.savefig(stream := io.BytesIO(), format="png", dpi=min(self.dpi, 130))
        return stream.getvalue()


def draw_plate(
    tiles: Sequence[Tile], legend: Legend, segments: Sequence[Segment], columns: int, width: float, style: Style
) -> Plate:
    """`segments` are the atlas's, which give the colours. Each image is as large as its cell allows."""
    cell = (width - GAP * (columns - 1)) / columns
    tall = cell * min(float(np.median([tile.size[1] / tile.size[0] for tile in tiles])), 4)
    pitch, rows = TITLE * style.titles + tall + GAP, math.ceil(len(tiles) / columns)
    colours = _segment_colours([*segments, *(segment for tile in tiles for segment in tile.segments)])
    key = _key(tiles, colours)
    key_columns = max(1, int(width / (10 + 0.6 * FONT * POINT * max(map(len, key), default=0))))
    height = rows * pitch - GAP + (KEY_ROW * math.ceil(len(key) / key_columns) + GAP if key else 0)
    refuse_large(width, height, style.dpi)
    plate = Plate((width / INCH, height / INCH), dpi=style.dpi, facecolor="white")
    plate.set_layout_engine("none")
    for k, tile in enumerate(tiles):
        gaps = GAP / 3 * (len(tile.views) - 1)
        scale = min((cell - gaps) / tile.size[0], tall / tile.size[1])
        left = k % columns * (cell + GAP) + (cell - gaps - scale * tile.size[0]) / 2
        top = k // columns * pitch + TITLE * style.titles
        if style.titles:
            _title(plate, tile, ((k % columns * (cell + GAP) + cell / 2) / width, 1 - (top - 0.9) / height), cell)
        for view in tile.views:
            across, down = scale * view.size
            bottom = top + (scale * tile.size[1] + down) / 2
            axes = plate.add_axes((left / width, 1 - bottom / height, across / width, down / height), label=tile.title)
            pen = _Pen(axes, view, scale, float(np.clip(cell / len(tile.views) ** 0.5 / 55, 0.85, 1.6)))
            pen.image()
            pen.outlines(tile.segments, colours)
            pen.landmarks(legend, tile.kinds)
            if style.names:
                pen.names(legend)
            if style.scale_bar and tile.calibrated and view is tile.views[0]:
                pen.scale_bar()
            left += across + GAP / 3
    if key:
        options = {"fontsize": FONT, "frameon": False, "borderaxespad": 0, "handlelength": 1.2, "handletextpad": 0.4}
        box = plate.legend(list(key.values()), list(key), loc="lower center", ncols=key_columns, **options)
        for text in box.get_texts():
            text.set(color="black", **_LITERAL)
    return plate


def refuse_large(width: float, height: float, dpi: float) -> None:
    if (pixels := width * height * (dpi / INCH) ** 2) > MOST_PIXELS:
        raise InputError(
            f"the figure would have about {pixels:,.0f} pixels, and the limit is {MOST_PIXELS:,}; "
            "choose fewer images, more columns, or a lower width or dpi"
        )


def _legible(text: str, most: int = 60) -> str:
    """A name on one line. A long one keeps its end, which is what tells paths apart."""
    text = "".join(letter if letter.isprintable() else "?" for letter in text)
    return text if len(text) <= most else "…" + text[len(text) - max(most - 1, 1) :]


def _title(plate: Plate, tile: Tile, place: tuple[float, float], cell: float) -> None:
    size, note = FONT if cell > 40 else FONT - 1.5, f" ({tile.note})" * bool(tile.note)
    text = _legible(tile.title, int(cell / (0.62 * size * POINT)) - len(note)) + note
    plate.text(*place, text, size=size, ha="center", va="baseline", color="#b3261e" if note else "black", **_LITERAL)


def _name_of(segment: Segment) -> str:
    return segment.name or f"label {segment.value}"


def _segment_colours(segments: Sequence[Segment]) -> dict[str, Any]:
    colours: dict[str, Any] = {}
    for segment in segments:
        colours.setdefault(_name_of(segment), segment.colour or SEGMENT_COLOURS[len(colours) % len(SEGMENT_COLOURS)])
    return colours


def _marker(kind: str, diameter: float) -> dict[str, Any]:
    """The keywords of a line that is only markers. The dark rim shows them on bone and on paper."""
    shape, size = {"by hand": ("s", 0.9), "doubtful": ("^", 1.25), OFF_SLICE: ("o", 1.0)}.get(kind, ("o", 1.0))
    colour, size = COLOURS.get(kind, COLOURS["automatic"]), size * diameter / POINT
    fill, rim, width = ("none", colour, 0.2) if kind == OFF_SLICE else (colour, "black", 0.11)
    return {"linestyle": "none", "marker": shape, "ms": size, "mfc": fill, "mec": rim, "mew": width * size}


def _kinds(view: View, kinds: Sequence[str]) -> np.ndarray:
    """As they are drawn in a view. A point that is not drawn has none."""
    drawn = np.where(view.near, np.array(kinds, str), OFF_SLICE)
    return np.where(np.isfinite(view.points).all(1), drawn, "")


def _key(tiles: Sequence[Tile], colours: dict[str, Any]) -> dict[str, Line2D]:
    drawn = {kind for tile in tiles for view in tile.views for kind in _kinds(view, tile.kinds)}
    kinds = [kind for kind in (*COLOURS, OFF_SLICE) if kind in drawn]
    key = {kind: Line2D([], [], **_marker(kind, 1.6)) for kind in kinds}
    if len(colours) <= MOST_IN_KEY:
        key |= {_legible(name, 30): Line2D([], [], color=colour, linewidth=2) for name, colour in colours.items()}
    return key


@dataclass(frozen=True)
class _Pen:
    """Draws a view at `scale` mm of the page for each unit of its size, with points of `diameter` mm."""

    axes: Axes
    view: View
    scale: float
    diameter: float

    @property
    def _page_steps(self) -> np.ndarray:
        return self.scale * self.view.steps

    @property
    def _font(self) -> float:
        return FONT if self.diameter > 1 else FONT - 2

    def image(self) -> None:
        (left, top), (right, bottom) = self.view.low, self.view.high
        grey: dict[str, Any] = {"cmap": "gray", "vmin": 0, "vmax": 255} if self.view.pixels.ndim == 2 else {}
        extent = left, right, bottom, top
        self.axes.imshow(self.view.pixels, origin="upper", extent=extent, aspect="auto", interpolation="none", **grey)
        self.axes.set(xlim=(left, right), ylim=(bottom, top))
        self.axes.set_axis_off()

    def outlines(self, segments: Sequence[Segment], colours: dict[str, Any]) -> None:
        view, width = self.view, 0.22 * self.diameter / POINT
        for segment in segments:
            region = view.layers[segment.layer] == segment.value
            if region.any():
                spans = (np.flatnonzero(region.any(axis))[[0, -1]] for axis in (0, 1))
                x, y = (np.arange(first - 1, last + 2) for first, last in spans)
                inside = np.pad(region[y[1] : y[-1], x[1] : x[-1]], 1)
                x, y = (low + 0.5 + view.stride * each for low, each in zip(view.low, (x, y)))
                colour = colours[_name_of(segment)]
                self.axes.contour(x, y, inside, [0.5], colors=[colour], linewidths=width).set_label(_name_of(segment))

    def landmarks(self, legend: Legend, kinds: Sequence[str]) -> None:
        points, drawn = self.view.points, _kinds(self.view, kinds)
        width = 0.2 * self.diameter / POINT
        rim = [withStroke(linewidth=1.8 * width, foreground="black", alpha=0.5)]
        for curve, line in legend.lines:
            flat = self.view.near[list(line)].all()
            look: dict[str, Any] = {"color": COLOURS["automatic"], "lw": width, "linestyle": "-" if flat else ":"}
            self.axes.plot(*points[list(line)].T, label=curve, path_effects=rim if flat else [], **look)
        for kind in (OFF_SLICE, ANY, *COLOURS):
            for chosen, size in (legend.on_curves, 0.65), (~legend.on_curves, 1):
                if (chosen := chosen & (drawn == kind)).any():
                    self.axes.plot(*points[chosen].T, label=kind, **_marker(kind, size * self.diameter))

    def names(self, legend: Legend) -> None:
        view = self.view
        shown = ((view.points >= view.low) & (view.points <= view.high)).all(1)
        captions = {k: _legible(text, 30) for k, text in legend.captions(shown).items()}
        on_page = (view.points - view.low) * self._page_steps
        centres = caption_centres(on_page, captions, self._font * POINT, self.scale * view.size)
        for text, centre in zip(captions.values(), view.low + centres / self._page_steps):
            self._text(centre, text, ha="center", va="center_baseline")

    def scale_bar(self) -> None:
        """1, 2 or 5 times a power of ten, and at most a quarter of the width."""
        room = self.view.size[0] / 4
        power = 10.0 ** math.floor(math.log10(room))
        length = max(factor * power for factor in (1, 2, 5) if factor == 1 or factor * power <= room)
        x, y = self.view.high - 1.3 * self.diameter / self._page_steps
        width = 0.4 * self.diameter / POINT
        look: dict[str, Any] = {"color": "white", "lw": width, "solid_capstyle": "butt", "label": "scale bar"}
        rim = [withStroke(linewidth=1.6 * width, foreground="black", alpha=0.55)]
        self.axes.plot([x - length / self.view.steps[0], x], [y, y], path_effects=rim, **look)
        text = f"{length:g} mm" if length >= 1 else f"{1000 * length:g} µm"
        self._text((x, y - 0.7 * self.diameter / self._page_steps[1]), text, ha="right", va="bottom")

    def _text(self, place: Any, text: str, **alignment: Any) -> None:
        """On a dark ground. A rim around the letters would have them saved as outlines."""
        ground = {"boxstyle": "round,pad=0.1,rounding_size=0.2", "facecolor": "black", "alpha": 0.55, "linewidth": 0}
        x, y = place
        self.axes.text(x, y, text, size=self._font, color="white", bbox=ground, clip_on=True, **alignment, **_LITERAL)
