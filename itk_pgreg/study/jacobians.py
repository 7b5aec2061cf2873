"""Log-Jacobian maps: how much larger each place of the atlas is in an image."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from itk_pgreg.compute.workers import Workers
from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.sampling import sample
from itk_pgreg.io.images.writing import write_image
from itk_pgreg.io.tables import write_table
from itk_pgreg.selection.utility import volume_ratios
from itk_pgreg.study.derived import derived_folder
from itk_pgreg.study.marked import Marked
from itk_pgreg.study.specimens import calibrated, unregistered
from itk_pgreg.study.store import atlas_image
from itk_pgreg.study.wide_table import usual_unit

KIND, TABLE = "log-Jacobian maps", "jacobians.csv"


class Jacobians:
    """With `relative`, each object is first scaled to the atlas's size, so no calibration is needed."""

    def __init__(self, marked: Marked, scales: Mapping[str, float], relative: bool) -> None:
        self._marked, self._relative, self._unregistered = marked, relative, unregistered(marked)
        self._geometries = {row.image: calibrated(row, scales) for row in marked.fitted}
        steps = [affine.side_of(each.spacing_mm) for each in self._geometries.values() if each.calibration != "none"]
        units = ["pixels" if each.calibration == "none" else "mm" for each in self._geometries.values()]
        self._in_mm, self._pixel = marked.model.calibrated or usual_unit(units) == "mm", marked.model.pixel_size
        if steps and self._in_mm and not marked.model.calibrated:  # the atlas is in typical image pixels
            self._pixel *= float(np.median(steps))

    def obstacle(self, name: str) -> str:
        """Why an image has no map, or nothing."""
        if name in self._unregistered:
            return self._unregistered[name]
        if not self._relative and (self._geometries[name].calibration != "none") != self._in_mm:
            return f"it is {'not ' * self._in_mm}calibrated, unlike the others; pass --scale or --relative"
        return ""

    @cached_property
    def _region(self) -> np.ndarray:
        model = self._marked.model
        return sample(model.region[None], np.indices(model.frame, np.float32) / model.schedule.judge.step)[0]

    def of(self, name: str) -> sitk.Image:
        if obstacle := self.obstacle(name):
            raise InputError(f"{name} has no Jacobian map: {obstacle}")
        model, warp = self._marked.model, self._marked.fit(name).warp
        ratios = np.abs(volume_ratios(warp.field(model.frame)[None], 1.0)[0])
        if self._relative:
            ratios /= np.average(ratios, weights=self._region)
        else:
            ratios *= abs(np.linalg.det(self._geometries[name].axes / self._pixel))
        return atlas_image(model, np.log(np.maximum(ratios, 1e-6)).astype(np.float32))

    def write(self, folder: Path, overwrite: bool) -> dict[str, str]:
        """A file for each image, and a table of all. Returns why each image that has no file has none."""
        rows = self._marked.rows
        left_out = {row.image: obstacle for row in rows if (obstacle := self.obstacle(row.image))}
        files = {row.image: f"{row.id}.nrrd" for row in rows if row.image not in left_out}
        if not files:
            raise InputError("no image has a Jacobian map" + "".join(f"; {n}: {r}" for n, r in [*left_out.items()][:1]))
        with derived_folder(folder, KIND, [TABLE, *files.values()], overwrite) as staging, Workers() as workers:
            workers.map(lambda name: write_image(staging / files[name], self.of(name), compress=True), files)
            cells = (
                vars(row) | {"file": files.get(row.image), "reason": left_out.get(row.image, row.reason)}
                for row in rows
            )
            write_table(staging / TABLE, ("image", "file", "status", "reason"), cells)
        return left_out
