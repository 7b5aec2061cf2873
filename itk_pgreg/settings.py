"""The settings of a registration. Each default suits any set."""

from dataclasses import dataclass

from itk_pgreg.errors import InputError

CHOICES = {
    "parts": ("patch", "sift"),
    "select": ("voting", "genetic"),
    "start": ("parts", "affine", "landmarks"),
    "regulariser": ("bending", "cascade"),
    "features": ("auto", "band", "network"),
}
METHODS = ("mesh", "aam", "tps")
"""The ways to fit a new image, the most accurate first."""


@dataclass(frozen=True)
class Settings:
    """How a set is registered.

    Attributes
    ----------
    parts : ``patch`` or ``sift``.
    select : ``voting`` or ``genetic``.
    start : ``parts``, ``affine`` or ``landmarks``.
    regulariser : of the dense stage, ``bending`` or ``cascade``.
    features : ``band`` compares edges, ``network`` adds a pretrained network, and ``auto`` adds it where it pays.
    models : with more than one, each image starts from the model that suits it best.
    part_count : the number of parts in a selected model. By default the selector decides.
    votes : how many random models vote on each part, the thesis's ``r``.
    relearn : whether parts are learnt again from the first atlas, and every image searched again.
    mirror : whether an image may be found to be mirrored.
    handed : whether it may be so even if the object is much like its own mirror image.
    sample : the most images to learn from. The rest are fitted to what was learnt.
    seed : of every random choice.
    """

    parts: str = "patch"
    select: str = "voting"
    start: str = "parts"
    regulariser: str = "bending"
    features: str = "auto"
    models: int = 1
    part_count: int | None = None
    votes: int = 10
    relearn: bool = True
    mirror: bool = True
    handed: bool = False
    sample: int = 120
    seed: int = 0

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        limits = {
            "models": (1, 50),
            "part_count": (3, 500),
            "votes": (1, 1000),
            "sample": (2, 1000),
            "seed": (0, 2**63),
        }
        for name, (least, most) in limits.items():
            value = getattr(self, name)
            if (value is not None or name != "part_count") and not (isinstance(value, int) and least <= value <= most):
                raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
        if self.handed and not self.mirror:
            raise InputError("--handed contradicts --no-mirror")
        for name in ("parts", "select", "models", "part_count"):
            if self.start != "parts" and getattr(self, name) != getattr(Settings, name):
                raise InputError(f"--{name.replace('_', '-')} {getattr(self, name)} contradicts --start {self.start}")
