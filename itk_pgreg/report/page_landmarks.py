"""The report's landmarks: on the atlas, on each image that is drawn, and as a table."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from itk_pgreg.landmarks.transfer import AtlasPoints, Transferred
from itk_pgreg.model.fit import Fit
from itk_pgreg.report.figures import rounded
from itk_pgreg.report.markers import COLOURS, Legend, caption_centres, kinds_of
from itk_pgreg.report.sheet import Sheet

KINDS = (*COLOURS, "missing")
NEAR = 2.0
"""A landmark within so many frame pixels of a slice lies on it."""
MOST_POINTS = 40_000
"""On all images together. Where there are very many landmarks, fewer images show them."""


class PageLandmarks:
    """The landmarks of an `atlas`, in the coordinates of a `sheet`. Every panel of a volume shows them all."""

    def __init__(self, atlas: AtlasPoints, sheet: Sheet) -> None:
        self._atlas, self._sheet, self._legend = atlas, sheet, Legend.of(atlas)
        self.most_images = max(1, MOST_POINTS // (len(atlas.names) * len(sheet.panels)))

    def _placed(self, points: np.ndarray) -> list[list[list[float] | None]]:
        """For each panel and landmark: x, y, and 1 if it is off the slice. One that has no place is None."""
        known = np.isfinite(points).all(1)
        rows = (rounded(np.c_[panel.place(points), panel.depth(points) > NEAR]) for panel in self._sheet.panels)
        return [[row if there else None for row, there in zip(panel, known)] for panel in rows]

    def on_image(self, fit: Fit, found: Transferred) -> dict[str, Any]:
        """Warped onto the atlas with the image. A kind is a place in `KINDS`."""
        points, known = found.points.copy(), np.isfinite(found.points).all(1)
        if known.any():
            points[known] = fit.warp.inverse(points[known])
        kinds = [KINDS.index(kind if kind in COLOURS else "missing") for kind in kinds_of(found)]
        return {"points": self._placed(points), "kinds": kinds}

    def on_atlas(self, images: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """With the names, and for each landmark how many of these `images` have it as each kind."""
        sheet, legend, points = self._sheet, self._legend, self._atlas.points
        em, texts = max(sheet.width / 48, sheet.height / 40), legend.captions(np.ones(len(points), bool))
        captions = []
        for panel in sheet.panels:
            corner = panel.left, panel.top
            centres = caption_centres(panel.place(points) - corner, texts, em, (panel.width, panel.height)) + corner
            captions += [[text, *centre] for text, centre in zip(texts.values(), rounded(centres))]
        counts = [Counter(image["kinds"][k] for image in images) for k in range(len(points))]
        return {
            "names": legend.names,
            "curves": self._atlas.curves,
            "lines": [line for _, line in legend.lines],
            "kinds": KINDS,
            "points": self._placed(points),
            "captions": captions,
            "em": round(em, 2),
            "counts": [[count[kind] for kind in range(len(KINDS))] for count in counts],
            "images": len(images),
        }
