"""``shape.html``: one offline file that shows a shape analysis."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from itk_pgreg.compute.workers import Workers
from itk_pgreg.io.folder import write_bytes
from itk_pgreg.report.figures import Figures, rounded
from itk_pgreg.report.page import template
from itk_pgreg.report.sheet import data_url
from itk_pgreg.study.marked import Marked
from itk_pgreg.study.shape_files import left_out_rows
from itk_pgreg.study.shape_pictures import in_frame, specimen_at
from itk_pgreg.study.shape_tests import Findings
from itk_pgreg.study.shapes import Shapes
from itk_pgreg.transforms.tps import coefficients, design_matrix

MOST_PICTURES, COMPONENTS, CELLS = 500, 10, 18


def write_shape_page(
    path: Path,
    marked: Marked,
    shapes: Shapes,
    found: Findings,
    mean_images: Mapping[str, np.ndarray],
    notes: Sequence[str],
    workers: Workers,
) -> None:
    """Every specimen is a point. Those farthest from the mean have pictures, so that the size is bounded."""
    drawing, components = _Drawing(marked, shapes), shapes.components
    pictured = np.argsort(-shapes.from_mean)[:MOST_PICTURES].tolist()
    pictures, groups = dict(zip(pictured, workers.map(drawing.specimen, pictured))), list(found.means)
    specimens = [
        {
            "name": each.row.image,
            "group": groups.index(found.groups[k]) if found.groups[k] else None,
            "size": f"{shapes.sizes[k]:.4g} {each.unit}",
            "distance": round(float(shapes.from_mean[k]), 4),
            "outlier": bool(shapes.outliers[k]),
            "mirrored": each.mirrored,
            "doubtful": shapes.with_status(each, ["doubtful"]),
            "estimated": shapes.with_status(each, ["absent", "out_of_view"]),
            "points": drawing.points(shapes.aligned[k]),
            "picture": pictures.get(k),
        }
        for k, each in enumerate(shapes.specimens)
    ]
    axes = [
        {
            "name": f"PC{k + 1} ({100 * share:.1f} %)",
            "component": True,
            "values": components.scores[:, k].round(6).tolist(),
        }
        for k, share in enumerate(components.explained[:COMPONENTS])
    ]
    modes = [
        {"name": axis["name"], **drawing.change(mode * np.sqrt(variance))}
        for axis, mode, variance in zip(axes, components.modes, components.variances)
    ]
    for name, values in found.covariates.items():
        axes.append({"name": name, "values": [value if np.isfinite(value) else None for value in values.tolist()]})
        if name in found.slopes:
            modes.append({"name": f"With {name}", **drawing.change(found.slopes[name] * np.nanstd(values))})
    data = {
        "box": drawing.box,
        "sheet": [drawing.sheet.width, drawing.sheet.height],
        "landmarks": shapes.landmarks,
        "curves": shapes.curves,
        "mean": drawing.points(shapes.mean),
        "grids": [rounded(panel.place(grid), 2) for panel, grid in zip(drawing.sheet.panels, drawing.grids)],
        "specimens": specimens,
        "axes": axes,
        "modes": modes,
        "groups": [
            {
                "name": name,
                "count": int((found.groups == name).sum()),
                "picture": data_url(drawing.sheet.flatten(mean_images[name], 1).astype(np.uint8), 90),
                **drawing.change(mean - shapes.mean),
            }
            for name, mean in found.means.items()
        ],
        "atlas": drawing.atlas,
    }
    page = template("shape_page.html").render(
        data=data, shapes=shapes, found=found, notes=notes, left_out=left_out_rows(shapes, found)
    )
    write_bytes(path, page.encode(errors="replace"))


class _Drawing:
    """Shapes on the report's `Sheet`. A volume's are seen along each axis, with grids through their centre."""

    def __init__(self, marked: Marked, shapes: Shapes) -> None:
        self._marked, self._shapes, self._mean = marked, shapes, in_frame(shapes, shapes.mean)
        figures = Figures(marked.model)
        self.sheet, self.atlas = figures.sheet, figures.means()["after"]
        self.grids, self._cell = [], np.ptp(self._mean, axis=0).max() / CELLS
        centre = (self._mean.min(0) + self._mean.max(0)) / 2
        for panel in self.sheet.panels:
            halves = np.ceil(np.ptp(self._mean @ panel.axes, axis=0) / (2 * self._cell) + 0.5)
            across, down = np.meshgrid(*(np.arange(-half, half + 1) * self._cell for half in halves))
            self.grids.append(centre + np.stack([across, down], -1) @ panel.axes.T)
        corners = np.concatenate([p.place(grid).reshape(-1, 2) for p, grid in zip(self.sheet.panels, self.grids)])
        low, high = corners.min(0) - 2.5 * self._cell, corners.max(0) + 2.5 * self._cell
        self.box = rounded(np.r_[low, high - low], 2)

    def points(self, aligned: np.ndarray) -> list[Any]:
        """``[panel][landmark][x, y]``."""
        return [rounded(panel.place(in_frame(self._shapes, aligned)), 1) for panel in self.sheet.panels]

    def change(self, vector: np.ndarray) -> dict[str, Any]:
        """How far a change of shape moves the landmarks, and the nodes of the grids, in each panel."""
        moves, panels = in_frame(self._shapes, self._shapes.mean + vector) - self._mean, self.sheet.panels
        fitted, size = coefficients(self._mean, moves, 1e-3), moves.shape[1]
        bent = [(design_matrix(grid.reshape(-1, size), self._mean) @ fitted).reshape(grid.shape) for grid in self.grids]
        return {
            "points": [rounded(moves @ panel.axes, 2) for panel in panels],
            "grids": [rounded(each @ panel.axes, 2) for each, panel in zip(bent, panels)],
        }

    def specimen(self, k: int) -> str:
        step = self._marked.model.schedule.judge.step
        flat = np.zeros((self.sheet.height // step, self.sheet.width // step), np.uint8)
        for panel in self.sheet.panels:
            places = panel.points(step)
            grey = specimen_at(self._marked, self._shapes, k, places.reshape(-1, places.shape[-1]).astype(float))
            flat[panel.top // step :, panel.left // step :][: len(places), : places.shape[1]] = grey.reshape(
                places.shape[:2]
            )
        return data_url(flat)
