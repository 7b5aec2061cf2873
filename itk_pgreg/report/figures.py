"""What the report draws, as pictures and coordinates on a `Sheet`."""

from typing import Any

import numpy as np

from itk_pgreg.geometry.graph import Graphs
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.model.fit import FOUND, Fit
from itk_pgreg.model.model import Model
from itk_pgreg.model.statistics import UNMATCHED
from itk_pgreg.report.sheet import Sheet, data_url, to_grey
from itk_pgreg.transforms.tps import coefficients, design_matrix

MODES = 6
MODE_SITES, MODE_CELLS = 160, 28


class Figures:
    """The drawings of one model. They are cropped to its object and to any `landmarks`."""

    def __init__(self, model: Model, landmarks: np.ndarray | None = None) -> None:
        self.model, self.step = model, model.schedule.judge.step
        self.sheet = Sheet.around(model.region, (model.judge.template.mean**2).sum(0), self.step, landmarks)
        self.sites = model.detector.sites[: len(model.radii)]
        self._near = [np.flatnonzero(panel.depth(self.sites) < model.radii) for panel in self.sheet.panels]
        self.spacing, importance = model.schedule.judge.spacing, model.statistics.importance
        on_object = sample(model.region[None], np.indices(importance.shape) * (self.spacing / self.step))[0] > 0.9
        self._judged = on_object & (importance > 0.3 * importance.mean())

    def means(self) -> dict[str, str]:
        """The mean image before and after the dense stage."""
        sheet, region = self.sheet, self.sheet.flatten(self.model.region, self.step)
        after = sheet.flatten(self.model.mean_image, 1)
        shown = sample(region[None], np.indices(after.shape) / self.step)[0]
        before = to_grey(sheet.flatten(self.model.start_image, self.step), region)
        return {"before": data_url(before, 90), "after": data_url(to_grey(after, shown), 90)}

    def parts(self) -> dict[str, list]:
        """``[x, y, radius]`` of each part that a panel cuts, and ``[x, y, x, y]`` of the arcs that reach them."""
        ends = np.zeros((0, 2), int)
        if len(self.sites) > 1:
            graph = Graphs.link([np.arange(len(self.sites))], self.sites, 1.0)
            ends = graph.parts[graph.ends]
        discs, arcs = [], []
        for panel, near in zip(self.sheet.panels, self._near):
            places = panel.place(self.sites)
            radii = np.sqrt(self.model.radii[near] ** 2 - panel.depth(self.sites[near]) ** 2)
            discs += rounded(np.c_[places[near], radii])
            arcs += rounded(places[ends[np.isin(ends, near).any(1)]].reshape(-1, 4))
        return {"discs": discs, "arcs": arcs}

    def modes(self) -> dict[str, Any]:
        """For each panel, a grid of how far one standard deviation of each leading mode moves it in its plane."""
        shape, few = self.model.shape, slice(None, None, 1 + len(self.model.shape.sites) // MODE_SITES)
        centres, panels = shape.sites[few].astype(float), []
        fitted = coefficients(centres, shape.modes[:MODES, few], 1.0)
        for panel in self.sheet.panels:
            cell = max(panel.width, panel.height) // MODE_CELLS + 1
            points = panel.points(cell)
            moves = design_matrix(points.reshape(-1, centres.shape[1]).astype(float), centres) @ fitted @ panel.axes
            box = {name: getattr(panel, name) for name in ("left", "top", "width", "height")}
            grid = {"cell": cell, "rows": points.shape[0], "columns": points.shape[1]}
            panels.append({**box, **grid, "moves": [rounded(move.ravel(), 2) for move in moves]})
        return {"explained": shape.explained[:MODES].tolist(), "panels": panels}

    def image(self, fit: Fit) -> dict[str, Any]:
        """An image in the frame, its matches ``[x, y, x, y]`` from each part, and where it is unlike the atlas."""
        points, found = fit.warp.inverse(fit.matches.points), fit.matches.confidence >= FOUND
        unlike = np.argwhere((fit.local < UNMATCHED) & self._judged) * self.spacing
        matches, missing, spots = [], [], []
        for panel, near in zip(self.sheet.panels, self._near):
            sites = panel.place(self.sites[near])
            matches += rounded(np.c_[sites, panel.place(points[near])][found[near]])
            missing += rounded(sites[~found[near]])
            spots += np.rint(panel.place(unlike[panel.depth(unlike) <= self.spacing / 2])).astype(int).tolist()
        return {
            "picture": data_url(self.sheet.flatten(fit.thumbnail, self.step)),
            "found": int(found.sum()),
            "matches": matches,
            "missing": missing,
            "unlike": spots,
        }


def rounded(values: np.ndarray, digits: int = 1) -> list:
    return np.nan_to_num(values).astype(float).round(digits).tolist()
