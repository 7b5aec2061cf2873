"""Format version 2 of a result: every component that it may hold.

A parameter is stored if an array depends on it. To change what an array means, raise its kind's version, and have
`migrations` turn the older component into the new one. To rename an attribute, add it to `renamed`.
"""

from dataclasses import dataclass

import numpy as np

from itk_pgreg.features.band_pass import BandPass
from itk_pgreg.foreground.cut_out import Foreground
from itk_pgreg.geometry.graph import Graphs
from itk_pgreg.groupwise.levels import Level, Schedule
from itk_pgreg.groupwise.means import MeanFeatures
from itk_pgreg.io.raster import Geometry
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
from itk_pgreg.transforms.tps import Spline
from itk_pgreg.transforms.warp import Warp


@dataclass(frozen=True)
class Fitted:
    """The content of an image's file under ``fits``."""

    fit: Fit
    geometry: Geometry


@dataclass(frozen=True)
class Index:
    """The content of ``fits/index.json``."""

    rows: tuple[ImageRow, ...]


@dataclass(frozen=True)
class Learnt:
    """What an interrupted registration resumes from: its model, and the numbers of the start marks that it uses."""

    model: Model
    landmarks: np.ndarray


# Features.
BAND_PASS = Kind(
    "band_pass",
    1,
    BandPass,
    {"inner": float, "outer": float, "energy": float, "floor": float, "sparse": bool, "slope": float},
)
SOURCES = (BAND_PASS,)

# From a picture to its start.
FOREGROUND = Kind("foreground", 1, Foreground, {"pixels": int, "detail": float}, ("scene",), optional=("scene",))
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
        **dict.fromkeys(("stiffness", "caution"), float),
        **dict.fromkeys(("guided", "wide"), bool),
    },
)
SCHEDULE = Kind("schedule", 1, Schedule, parts={"judge": LEVEL, "final": LEVEL, "fine": LEVEL}, lists=("final", "fine"))
MEAN_FEATURES = Kind("mean_features", 1, MeanFeatures, {"step": int}, ("mean", "weight"), {"source": SOURCES})

# The model.
WINDOW = Kind("correlation_window", 1, CorrelationWindow, {"reach": float, "floor": float})
STATISTICS = Kind(
    "fit_statistics",
    1,
    FitStatistics,
    {"typical": float, "spread": float, "chance": float},
    ("usual", "importance"),
    {"window": WINDOW},
)
SHAPE_MODEL = Kind("shape_model", 1, ShapeModel, arrays=("sites", "mean", "modes", "explained"))
APPEARANCE_MODEL = Kind("appearance_model", 1, AppearanceModel, arrays=("shapes", "features", "greys", "explained"))
MODEL = Kind(
    "model",
    1,
    Model,
    {"channels": int, "pixel_size": float, "calibrated": bool},
    ("radii", "modes", "region", "mean_image", "start_image"),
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
    optional=("foreground", "framing"),
    lists=("features",),
)
LEARNT = Kind("learnt", 1, Learnt, arrays=("landmarks",), parts={"model": MODEL})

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
FITTED = Kind("fitted_image", 1, Fitted, parts={"fit": FIT, "geometry": GEOMETRY})
ROW = Kind(
    "image_row",
    1,
    ImageRow,
    {
        **dict.fromkeys(("image", "id", "status", "reason", "library"), str),
        **dict.fromkeys(("fit", "description_length", "turn_degrees", "scale", "centroid_size"), float),
        **dict.fromkeys(("mirrored", "inverted"), bool | None),
        "scores": tuple[float, ...],
        "marking_order": int | None,
    },
    parts={"geometry": GEOMETRY},
    optional=("geometry",),
)
INDEX = Kind("image_index", 1, Index, parts={"rows": ROW}, lists=("rows",))
