"""Format version 2 of a result: every component that it may hold.

A parameter is stored if an array depends on it. To change what an array means, raise its kind's version, and have
`migrations` turn the older component into the new one. To rename an attribute, add it to `renamed`.
"""

from dataclasses import dataclass, field

import numpy as np

from itk_pgreg.features.band_pass import BandPass
from itk_pgreg.features.network import NetworkFeatures
from itk_pgreg.features.resnet import Block, Convolution, ResNet
from itk_pgreg.foreground.cut_out import Foreground
from itk_pgreg.foreground.swatches import Swatches
from itk_pgreg.geometry.graph import Graphs
from itk_pgreg.groupwise.levels import Level, Schedule
from itk_pgreg.groupwise.means import MeanFeatures, MeanView
from itk_pgreg.io.raster import Geometry, check_size
from itk_pgreg.landmarks.editions import Edition
from itk_pgreg.landmarks.label_maps import LabelMap, Segment
from itk_pgreg.landmarks.transfer import AtlasPoints
from itk_pgreg.model.appearance import AppearanceModel
from itk_pgreg.model.fit import Fit, PartMatches
from itk_pgreg.model.model import Model
from itk_pgreg.model.shape import ShapeModel
from itk_pgreg.model.statistics import CorrelationWindow, FitStatistics
from itk_pgreg.parts.patch import PatchParts, PatchRecipe
from itk_pgreg.pose.framing import Framing
from itk_pgreg.pose.search import PoseModel, Shading
from itk_pgreg.pose.sketch import Sketcher
from itk_pgreg.starts.detector import PartDetector
from itk_pgreg.study.components import Kind
from itk_pgreg.study.rows import ImageRow
from itk_pgreg.study.taught import Findings, Refit, Taught
from itk_pgreg.teaching.detector import Detectors
from itk_pgreg.teaching.lesson import Judge, Lesson
from itk_pgreg.teaching.shapes import ShapePrior
from itk_pgreg.transforms.tps import Spline
from itk_pgreg.transforms.warp import Warp


@dataclass(frozen=True)
class Fitted:
    """The content of an image's file under ``fits``."""

    fit: Fit
    geometry: Geometry
    content: str


@dataclass(frozen=True)
class PackedMap:
    """A label map by its runs of equal values, in which it takes little room."""

    shape: tuple[int, ...]
    values: np.ndarray
    lengths: np.ndarray
    segments: tuple[Segment, ...]

    @classmethod
    def of(cls, label_map: LabelMap) -> PackedMap:
        flat = label_map.layers.ravel()
        starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
        return cls(label_map.layers.shape, flat[starts], np.diff(starts, append=len(flat)), label_map.segments)

    def unpacked(self) -> LabelMap:
        check_size((int(self.lengths.sum()),))
        return LabelMap(np.repeat(self.values, self.lengths).reshape(self.shape), self.segments)


@dataclass(frozen=True)
class Published:
    """The content of ``fits/marks.json``: what was worked out from the hand work, and written for people to read.

    Attributes
    ----------
    after, images : how many changes and inputs there were.
    points : the landmarks in the frame.
    inherited, inherited_map : the landmarks, and the label map's digest, of the result that this was labelled with.
    written : the hash of each file that people may edit, which shows whether they have.
    basis : hashes of the hand work behind the outputs that are slow to write.
    taught : what the marks have taught, which has a file of its own.
    """

    after: int = 0
    images: int = 0
    points: AtlasPoints | None = None
    inherited: AtlasPoints | None = None
    inherited_map: str = ""
    written: dict[str, str] = field(default_factory=dict)
    basis: dict[str, str] = field(default_factory=dict)
    taught: Taught = field(default_factory=Taught)


@dataclass(frozen=True)
class Index:
    """The content of ``fits/index.json``."""

    rows: tuple[ImageRow, ...]


@dataclass(frozen=True)
class Learnt:
    """What an interrupted registration resumes from: its model, the start marks that it uses, and what it `lacked`."""

    model: Model
    landmarks: np.ndarray
    lacked: str


# Features.
BAND_PASS = Kind(
    "band_pass",
    1,
    BandPass,
    {"inner": float, "outer": float, "energy": float, "floor": float, "sparse": bool, "slope": float},
)
CONVOLUTION = Kind("convolution", 1, Convolution, {"stride": int}, ("weights", "bias"))
BLOCK = Kind(
    "residual_block",
    1,
    Block,
    parts=dict.fromkeys(("first", "second", "shortcut"), CONVOLUTION),
    optional=("shortcut",),
)
RESNET = Kind("resnet", 1, ResNet, parts={"stem": CONVOLUTION, "blocks": BLOCK}, lists=("blocks",))
NETWORK = Kind(
    "network_features",
    1,
    NetworkFeatures,
    {"frame": tuple[int, ...], "weight": float, "border": float},
    ("components",),
    {"network": RESNET},
)
SOURCES = (BAND_PASS, NETWORK)

# From a picture to its start.
SWATCHES = Kind("swatches", 1, Swatches, {"shape": tuple[int, ...], "cell": int}, ("ground", "figure"))
FOREGROUND = Kind(
    "foreground",
    1,
    Foreground,
    {"pixels": int, "detail": float},
    ("scene",),
    {"swatches": SWATCHES},
    optional=("scene", "swatches"),
)
FRAMING = Kind("framing", 1, Framing, arrays=("box",))
SKETCHER = Kind("sketcher", 1, Sketcher, {"cells": int, "fine": int, "local": float, "floor": float, "pool": float})
SHADING = Kind("shading", 1, Shading, {"cells": float}, parts={"source": SOURCES})
POSE_MODEL = Kind(
    "pose_model",
    1,
    PoseModel,
    {"cell": float, "fill": float},
    ("drawing", "mean_shading", "turns", "odds"),
    {"sketcher": SKETCHER, "shading": SHADING},
)
PATCH_RECIPE = Kind(
    "patch_recipe",
    1,
    PatchRecipe,
    {"dimension": int, "radius": int, "step": int, "stride": int},
    parts={"source": SOURCES},
)
PATCH_PARTS = Kind(
    "patch_parts", 1, PatchParts, arrays=("sites", "radii", "mean", "weight", "usual"), parts={"recipe": PATCH_RECIPE}
)
GRAPHS = Kind("graphs", 1, Graphs, arrays=("starts", "parts", "bases", "arcs", "offsets", "whiteners"))
PART_DETECTOR = Kind(
    "part_detector",
    1,
    PartDetector,
    {"frame": tuple[int, ...], "spacing": float},
    ("modes", "noise"),
    {"parts": PATCH_PARTS, "graphs": GRAPHS},
)

# The dense stage.
LEVEL = Kind(
    "level",
    1,
    Level,
    {
        **dict.fromkeys(("step", "cell", "reach", "rounds", "iterations", "ring"), int),
        **dict.fromkeys(("stiffness", "membrane", "caution"), float),
        **dict.fromkeys(("guided", "wide"), bool),
    },
    added={"membrane": 0.15},
)
_PHASES = ("coarse", "final", "fine")
SCHEDULE = Kind("schedule", 1, Schedule, parts=dict.fromkeys(("judge", *_PHASES), LEVEL), lists=_PHASES)
MEAN_VIEW = Kind("mean_view", 1, MeanView, {"step": int}, ("mean", "weight"))
MEAN_FEATURES = Kind("mean_features", 1, MeanFeatures, parts={"source": SOURCES, "views": MEAN_VIEW}, lists=("views",))

# The model.
WINDOW = Kind("correlation_window", 1, CorrelationWindow, {"reach": float, "floor": float})
STATISTICS = Kind(
    "fit_statistics",
    1,
    FitStatistics,
    dict.fromkeys(("typical", "spread", "chance", "least_clarity", "strain", "scatter", "support"), float),
    ("usual", "importance"),
    {"window": WINDOW},
    added={"support": 0.0},
)
SHAPE_MODEL = Kind("shape_model", 1, ShapeModel, arrays=("sites", "mean", "modes", "explained"))
APPEARANCE_MODEL = Kind("appearance_model", 1, AppearanceModel, arrays=("shapes", "features", "greys", "explained"))
MODEL = Kind(
    "model",
    1,
    Model,
    {"channels": int, "pixel_size": float, "calibrated": bool, "hand": tuple[int, int] | None},
    ("radii", "modes", "region", "detail_limit", "mean_image", "start_image"),
    {
        "foreground": FOREGROUND,
        "framing": FRAMING,
        "pose": POSE_MODEL,
        "detector": PART_DETECTOR,
        "schedule": SCHEDULE,
        "features": MEAN_FEATURES,
        "statistics": STATISTICS,
        "shape": SHAPE_MODEL,
        "appearance": APPEARANCE_MODEL,
    },
    optional=("foreground", "framing", "detail_limit"),
    lists=("features",),
)
LEARNT = Kind("learnt", 1, Learnt, {"lacked": str}, ("landmarks",), {"model": MODEL})

# One image.
GEOMETRY = Kind(
    "geometry",
    1,
    Geometry,
    {"shape": tuple[int, ...], "calibration": str, "orientation": int},
    ("to_file", "to_physical", "spacing_mm", "to_patient"),
    optional=("to_patient",),
)
WARP = Kind("warp", 1, Warp, {"spacing": float}, ("affine", "displacement"))
SPLINE = Kind("spline", 1, Spline, arrays=("source", "target"))
PART_MATCHES = Kind("part_matches", 1, PartMatches, arrays=("points", "confidence"), parts={"spline": SPLINE})
FIT = Kind(
    "fit",
    1,
    Fit,
    {
        **dict.fromkeys(("status", "reason", "digest"), str),
        **dict.fromkeys(("agreement", "description_length", "size"), float),
        "inverted": bool,
    },
    ("local", "departure", "turn", "scores", "thumbnail"),
    {"warp": WARP, "matches": PART_MATCHES},
    optional=("departure",),
)
FITTED = Kind("fitted_image", 1, Fitted, {"content": str}, parts={"fit": FIT, "geometry": GEOMETRY})
ROW = Kind(
    "image_row",
    1,
    ImageRow,
    {
        **dict.fromkeys(("image", "id", "status", "reason", "library", "content", "digest"), str),
        **dict.fromkeys(("fit", "description_length", "turn_degrees", "scale", "centroid_size"), float),
        **dict.fromkeys(("mirrored", "inverted"), bool | None),
        "scores": tuple[float, ...],
        **dict.fromkeys(("marking_order", "kind_found"), int | None),
    },
    parts={"geometry": GEOMETRY},
    optional=("geometry",),
)
INDEX = Kind("image_index", 1, Index, parts={"rows": ROW}, lists=("rows",))

# Marks. The changes that people make are stored as `landmarks.hand_work` defines them.
_NAMES = tuple[str, ...]
ATLAS_POINTS = Kind("atlas_points", 1, AtlasPoints, {"names": _NAMES, "curves": _NAMES}, ("points", "errors"))
PUBLISHED = Kind(
    "published",
    1,
    Published,
    {"after": int, "images": int, "inherited_map": str, "written": dict[str, str], "basis": dict[str, str]},
    parts={"points": ATLAS_POINTS, "inherited": ATLAS_POINTS},
    optional=("points", "inherited"),
)
EDITION = Kind(
    "edition",
    1,
    Edition,
    {"after": int, **dict.fromkeys(("images", "contents", "landmarks", "exported", "digests"), _NAMES)},
    ("points", "by_hand", "spacings"),
)
SEGMENT = Kind(
    "segment", 1, Segment, {"name": str, "colour": tuple[float, float, float] | None, "layer": int, "value": int}
)
LABEL_MAP = Kind(
    "label_map",
    1,
    PackedMap,
    {"shape": tuple[int, ...]},
    ("values", "lengths"),
    {"segments": SEGMENT},
    lists=("segments",),
)

# What marks teach. A detector's arrays depend on the constants of `teaching.patches` and `teaching.detector`.
DETECTORS = Kind("detectors", 1, Detectors, arrays=("filters", "slopes", "offsets"))
SHAPE_PRIOR = Kind("shape_prior", 1, ShapePrior, {"side": float, "count": int}, ("mean", "modes", "usual"))
JUDGE = Kind("judge", 1, Judge, {}, ("usual", "scatters", "sharpness"), {"shapes": SHAPE_PRIOR}, optional=("shapes",))
LESSON = Kind(
    "lesson",
    1,
    Lesson,
    {"typical": float, "examples": int},
    ("detected", "mixture", "shifts", "signs", "errors"),
    {"atlas": ATLAS_POINTS, "judge": JUDGE, "detectors": DETECTORS},
    optional=("detectors",),
)
FINDINGS = Kind("findings", 1, Findings, {"images": _NAMES}, ("offsets", "errors", "causes"), {"lesson": LESSON})
REFIT = Kind("refit", 1, Refit, parts={"row": ROW, "fit": FIT})
_LEARNT: dict[str, Kind] = {
    "landmarks": FINDINGS,
    "outlines": FINDINGS,
    "inherited_landmarks": LESSON,
    "inherited_outlines": LESSON,
}
TAUGHT = Kind(
    "taught",
    1,
    Taught,
    {
        **dict.fromkeys(("landmarks_basis", "outlines_basis"), str),
        **dict.fromkeys(("unread", "ever_refitted", "order", "marked"), _NAMES),
    },
    parts={**_LEARNT, "refits": REFIT},
    optional=tuple(_LEARNT),
    lists=("refits",),
)
