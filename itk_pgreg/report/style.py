"""The choices that a user has about a plot."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from itk_pgreg.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Style:
    """The keywords of `Atlas.plot`.

    Attributes
    ----------
    landmarks : the names of the landmarks or curves to draw. None is all of them.
    labels : outline the label maps.
    names : write the landmarks' names. None does so on a picture of one image.
    titles : write each image's name.
    plain : draw all points alike, whether they were placed by hand or are doubtful, and write no verdicts.
    scale_bar : draw one on each image that has a calibration.
    crop : show only the surroundings of what is drawn.
    closed : whether curves are closed. None closes those whose ends lie close together.
    window : the values that are black and white.
    columns : of a contact sheet.
    width : of the figure, in mm.
    dpi : the resolution of a PNG file, and of the images within the other formats.
    """

    landmarks: Sequence[str] | None = None
    labels: bool = True
    names: bool | None = None
    titles: bool = True
    plain: bool = False
    scale_bar: bool = True
    crop: bool = False
    closed: bool | None = None
    window: tuple[float, float] | None = None
    columns: int | None = None
    width: float | None = None
    dpi: float = 300

    def __post_init__(self) -> None:
        if self.window is not None and not (len(self.window) == 2 and -1e30 < self.window[0] < self.window[1] < 1e30):
            raise InputError("a window is two numbers: the value that is black, and a greater one that is white")
        for name, least, most in ("columns", 1, math.inf), ("width", 20, 2000), ("dpi", 30, 2400):
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                bounds = f"from {least} to {most}" if most < math.inf else f"{least} or more"
                raise InputError(f"{name} must be {bounds}{' mm' * (name == 'width')}, not {value}")
