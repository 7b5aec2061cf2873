"""Files of format version 1, as components of version 2.

Version 1 stored arrays under the paths of attributes, and left their parameters in the code. The numbers here are
those parameters. They belong to the format, so they never change, and nothing here names a class.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from itk_pgreg.study.components import Component

type Arrays = Mapping[str, np.ndarray]

_LEVEL = {
    "membrane": 0.15,
    "reach": 0,
    "rounds": 1,
    "iterations": 1,
    "caution": 1.0,
    "ring": 0,
    "guided": True,
    "wide": False,
}
_FINAL = {
    2: [{"step": 2, "cell": 4, "reach": 4, "stiffness": 0.15}],
    3: [{"step": 2, "cell": 2, "stiffness": 0.3, "iterations": 2}],
}
_FIRST_WIDE = {2: [{"step": 2, "cell": 4, "reach": 10, "stiffness": 0.02, "caution": 0.05}], 3: []}
_FINE = {
    2: [
        {"step": 1, "cell": 8, "reach": 6, "stiffness": 0.02, "caution": 0.3, "guided": False},
        {"step": 2, "cell": 2, "stiffness": 0.2, "iterations": 2, "guided": False},
        {"step": 1, "cell": 4, "stiffness": 0.25, "iterations": 4, "guided": False},
    ],
    3: [{"step": 1, "cell": 4, "stiffness": 0.3, "rounds": 2, "iterations": 2}],
}


def component(kind: str, parameters: Any = (), arrays: Any = (), **parts: Component | list[Component]) -> Component:
    listed = {name: part if isinstance(part, list) else [part] for name, part in parts.items()}
    return Component(kind, 1, dict(parameters), dict(arrays), listed)


def arrays_at(stored: Arrays, place: str, names: str) -> dict[str, np.ndarray]:
    return {name: stored[f"{place}.{name}"] for name in names.split()}


def values_at(stored: Arrays, place: str, names: str) -> dict[str, Any]:
    return {name: array.tolist() for name, array in arrays_at(stored, place, names).items()}


def model_of_version_1(stored: Arrays) -> Component:
    dimension = len(stored["model.locator.frame"])
    band = _band_pass(dimension, 0.5, 1.25, 1.8, 0.0)
    cut_out = bool(stored.get("model.cutter.used", False))
    scene = {"scene": stored["model.cutter.scene"]} if cut_out and stored["model.cutter.scene"].size else {}
    framed = bool(np.size(stored.get("model.framing.box", ())))
    means = {_level_at(stored, name)["step"]: name for name in ("bold", "fine", "coarse")}
    views = [
        component("mean_view", {"step": step}, arrays_at(stored, f"model.{name}.template", "mean weight"))
        for step, name in means.items()
    ]
    return component(
        "model",
        {
            "channels": len(stored["model.coarse.template.mean"]),
            "hand": None,
            **values_at(stored, "model", "pixel_size calibrated"),
        },
        {
            **arrays_at(stored, "model", "radii region"),
            "modes": stored["model.coarse.modes"],
            "mean_image": stored["means.after"],
            "start_image": stored["means.before"],
        },
        foreground=[component("foreground", {"pixels": 160_000, "detail": 0.25}, scene)] if cut_out else [],
        framing=[component("framing", (), arrays_at(stored, "model.framing", "box"))] if framed else [],
        pose=_pose_model(stored, dimension, band),
        detector=_part_detector(stored, dimension),
        schedule=_schedule(stored, dimension, framed),
        features=component("mean_features", source=band, views=views),
        statistics=component(
            "fit_statistics",
            values_at(stored, "model.standard", "typical spread chance")
            | {"least_clarity": 0.5, "strain": 0.0, "scatter": 0.0, "support": 0.0},
            arrays_at(stored, "model.standard", "usual importance"),
            window=component("correlation_window", {"reach": 1.2, "floor": 0.02}),
        ),
        shape=component("shape_model", (), arrays_at(stored, "model.shape", "sites mean modes explained")),
        appearance=component(
            "appearance_model", (), arrays_at(stored, "model.appearance", "shapes features greys explained")
        ),
    )


def _band_pass(dimension: int, inner: float, outer: float, energy: float, slope: float) -> Component:
    widths = {"inner": inner, "outer": outer, "energy": energy}
    return component("band_pass", {**widths, "floor": 0.3, "sparse": dimension == 3, "slope": slope})


def _pose_model(stored: Arrays, dimension: int, band: Component) -> Component:
    cells = 20 if dimension == 2 else 12
    return component(
        "pose_model",
        values_at(stored, "model.pose", "cell fill"),
        {**arrays_at(stored, "model.pose", "drawing turns odds"), "mean_shading": stored["model.pose.shading"]},
        sketcher=component("sketcher", {"cells": cells, "fine": 3, "local": 2.0, "floor": 0.5, "pool": 1.6}),
        shading=component("shading", {"cells": 1.5 * cells}, source=band),
    )


def _part_detector(stored: Arrays, dimension: int) -> Component:
    recipe = component(
        "patch_recipe",
        {"dimension": dimension, "radius": 12 if dimension == 2 else 6, "step": 2, "stride": 2},
        source=_band_pass(dimension, 0.84, 1.62, 2.16, 2.4),
    )
    patches = arrays_at(stored, "model.locator.parts", "sites radii mean weight usual")
    graphs = arrays_at(stored, "model.locator.graphs", "starts parts bases arcs offsets whiteners")
    return component(
        "part_detector",
        {**values_at(stored, "model.locator", "frame"), "spacing": 16.0 if dimension == 2 else 8.0},
        arrays_at(stored, "model.locator", "modes noise"),
        parts=component("patch_parts", (), patches, recipe=recipe),
        graphs=component("graphs", (), graphs),
    )


def _level_at(stored: Arrays, target: str) -> dict[str, Any]:
    place = f"model.{target}.template.level."
    return {name.removeprefix(place): array.item() for name, array in stored.items() if name.startswith(place)}


def _schedule(stored: Arrays, dimension: int, framed: bool) -> Component:
    wide = [{**level, "wide": True} for level in (*_FIRST_WIDE[dimension], _level_at(stored, "bold"))]
    phases = {
        "judge": [_level_at(stored, "coarse")],
        "final": _FINAL[dimension] + ([] if framed else wide),
        "fine": _FINE[dimension][-1 if framed else 0 :],
    }
    levels = {name: [component("level", _LEVEL | level) for level in phase] for name, phase in phases.items()}
    return component("schedule", **levels)


def fit_of_version_1(stored: Arrays) -> Component:
    fit = component(
        "fit",
        values_at(stored, "fit", "status reason digest agreement description_length size inverted"),
        arrays_at(stored, "fit", "local turn scores thumbnail"),
        warp=component(
            "warp", values_at(stored, "fit.warp", "spacing"), arrays_at(stored, "fit.warp", "affine displacement")
        ),
        matches=component(
            "part_matches",
            (),
            arrays_at(stored, "fit.sparse", "points confidence"),
            spline=component("spline", (), arrays_at(stored, "fit.sparse.spline", "source target")),
        ),
    )
    geometry = _geometry(values_at(stored, "geometry", "shape calibration to_file to_physical spacing_mm"))
    return component("fitted_image", {"content": ""}, fit=fit, geometry=geometry)


def _geometry(stored: Mapping[str, Any]) -> Component:
    parameters = {"shape": stored["shape"], "calibration": stored["calibration"], "orientation": 1}
    return component("geometry", parameters, {name: stored[name] for name in ("to_file", "to_physical", "spacing_mm")})


def index_of_version_1(rows: list[dict[str, Any]]) -> Component:
    return component(
        "image_index",
        rows=[
            component(
                "image_row",
                row | {"content": "", "digest": "", "kind_found": None},
                geometry=[_geometry(row["geometry"])] if row["geometry"] else [],
            )
            for row in rows
        ],
    )
