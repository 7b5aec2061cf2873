"""`ShapeAnalysis`: what `Atlas.shape` returns."""

import os
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from itk_pgreg.analysis import procrustes
from itk_pgreg.compute.blas import one_blas_thread
from itk_pgreg.compute.workers import Workers
from itk_pgreg.errors import InputError
from itk_pgreg.interop.images import in_library
from itk_pgreg.io.covariates import Groups, read_covariates
from itk_pgreg.io.images.writing import write_image
from itk_pgreg.io.tables import write_table
from itk_pgreg.report.shape_page import write_shape_page
from itk_pgreg.study import batch, shape_files
from itk_pgreg.study.derived import derived_folder
from itk_pgreg.study.marked import Marked
from itk_pgreg.study.shape_pictures import mean_image
from itk_pgreg.study.shape_tests import MOST_PERMUTATIONS, Findings, compare
from itk_pgreg.study.shapes import Shapes, fit_shapes
from itk_pgreg.study.store import atlas_image

NAMES = (
    "procrustes.csv", "scores.csv", "components.csv", "modes.csv", "left_out.csv", "tests.csv", "pairs.csv",
    "groups.csv", "group_means.csv", "distances.csv", "shape.html", "means", "export",
)  # fmt: skip


class ShapeAnalysis:
    """Points have x first, and lie as the atlas does.

    Attributes
    ----------
    images, landmarks : the names along the first two axes of the arrays.
    aligned, mean : ``(images, landmarks, D)`` and ``(landmarks, D)``, each of centroid size 1.
    centroid_sizes : in mm for a calibrated image, and otherwise in pixels.
    scores, modes, explained : the principal components: ``(images, k)``, ``(k, landmarks, D)`` and ``(k,)``.
    group_means : the mean shape of each group.
    slopes : for each covariate, the change of shape for one unit of it.
    tests, pairs, left_out : the rows of the tables with those names.
    notes : for a person to read.
    """

    def __init__(self, marked: Marked, shapes: Shapes, found: Findings) -> None:
        self._marked, self._shapes, self._found, components = marked, shapes, found, shapes.components
        self.images, self.landmarks, self.centroid_sizes = shapes.images, shapes.landmarks, shapes.sizes
        self.aligned, self.mean, self.group_means, self.slopes = shapes.aligned, shapes.mean, found.means, found.slopes
        self.scores, self.modes, self.explained = components.scores, components.modes, components.explained
        self.tests, self.pairs, self.left_out = found.tests, found.pairs, shape_files.left_out_rows(shapes, found)
        self.notes = list(found.notes)
        if shapes.slide != "none":
            count = sum(len(curve) - 2 for curve in shapes.curves)
            self.notes.append(f"{count} landmarks slid along their curves, to the least {shapes.slide}")
        if len({each.unit for each in shapes.specimens}) > 1:
            self.notes.append("Only some images are calibrated, so the exported shapes all have size 1")

    @property
    def outliers(self) -> list[str]:
        return [image for image, far in zip(self.images, self._shapes.outliers) if far]

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """Of ``scores.csv``: one for every input."""
        return shape_files.score_rows(self._shapes, self._found, self._marked.rows)

    def distances(self) -> np.ndarray:
        """The partial Procrustes distance between each two images."""
        return np.array([procrustes.distances(self.aligned, each) for each in self.aligned])

    def mean_image(self, group: Any, library: str = "SimpleITK") -> Any:
        """The mean of a group's registered images, in its mean shape, on the atlas's grid."""
        if str(group) not in self.group_means:
            raise InputError(
                f"there is no group called {group}; the groups are {', '.join(self.group_means) or 'none'}"
            )
        return in_library(atlas_image(self._marked.model, self._mean_pixels(str(group))), library)

    def _mean_pixels(self, group: str) -> np.ndarray:
        members = (image for image, own in zip(self.images, self._found.groups) if own == group)
        return mean_image(self._marked, self._shapes, members, self.group_means[group])

    def save(self, folder: str | os.PathLike, *, overwrite: bool = False, distances: bool = False) -> None:
        """Write the tables, the exports and ``shape.html``; with `distances`, also those between all images."""
        with derived_folder(Path(folder), "shape analysis", NAMES, overwrite) as to, Workers() as workers:
            size, names = self.mean.shape[1], [f"PC{k + 1}" for k in range(len(self.modes))]
            shape_files.write_points(
                to / "procrustes.csv", "image", dict(zip(self.images, self.aligned)), self.landmarks, size
            )
            vectors = {
                "mean": self.mean,
                **dict(zip(names, self.modes)),
                **{f"per {n}": v for n, v in self.slopes.items()},
            }
            shape_files.write_points(to / "modes.csv", "mode", vectors, self.landmarks, size)
            write_table(to / "scores.csv", list(self.rows[0]), self.rows)
            columns = "component", "variance", "share", "cumulative_share"
            figures = zip(names, self._shapes.components.variances, self.explained, self.explained.cumsum())
            write_table(to / "components.csv", columns, (dict(zip(columns, row)) for row in figures))
            write_table(to / "left_out.csv", ("image", "left_out_of", "reason"), self.left_out)
            write_table(to / "tests.csv", shape_files.TEST_COLUMNS, self.tests)
            if distances:
                rows = (
                    {"image": image, "other": other, "distance": distance}
                    for k, image in enumerate(self.images)
                    for other, distance in zip(self.images, procrustes.distances(self.aligned[:k], self.aligned[k]))
                )
                write_table(to / "distances.csv", ("image", "other", "distance"), rows)
            means = dict(zip(self.group_means, workers.map(self._mean_pixels, self.group_means)))
            if means:
                self._write_groups(to, means)
            shape_files.write_exports(to / "export", self._shapes, self._found)
            write_shape_page(to / "shape.html", self._marked, self._shapes, self._found, means, self.notes, workers)

    def _write_groups(self, to: Path, means: dict[str, np.ndarray]) -> None:
        """The files are numbered, since a group may be called anything."""
        (to / "means").mkdir()
        rows = []
        for k, (group, pixels) in enumerate(means.items(), 1):
            write_image(to / f"means/{k}.nrrd", atlas_image(self._marked.model, pixels), compress=True)
            rows.append(
                {"group": group, "images": int((self._found.groups == group).sum()), "mean_image": f"means/{k}.nrrd"}
            )
        write_table(to / "groups.csv", list(rows[0]), rows)
        write_table(to / "pairs.csv", shape_files.PAIR_COLUMNS, self.pairs)
        shape_files.write_points(to / "group_means.csv", "group", self.group_means, self.landmarks, self.mean.shape[1])


def analyse_shape(
    marked: Marked,
    groups: Groups | None = None,
    *,
    by: str | None = None,
    covariates: str | Sequence[str] = (),
    curves: Sequence[Sequence[Any]] = (),
    slide: str = "bending",
    omit: str | Collection[Any] = (),
    leave_out: str | Collection[str] = (),
    permutations: int = 9999,
    seed: int = 0,
    scale: batch.Scale = None,
) -> ShapeAnalysis:
    """The work of `Atlas.shape`.

    Parameters
    ----------
    groups, by, covariates : a table of the images, its column of groups, and its columns to regress shape on.
    curves : lists of landmarks, in place of the curves of the marks. Their ends stay, and the rest slide.
    slide : what sliding makes least, ``bending`` or ``distance``; or ``none``.
    omit : landmarks to do without.
    leave_out : any of ``doubtful``, ``incomplete`` and ``outliers``.
    """
    if not 1 <= permutations <= MOST_PERMUTATIONS or seed < 0:
        raise InputError(f"permutations must be from 1 to {MOST_PERMUTATIONS:,}, and the seed 0 or more")
    covariates, omit, leave_out = (
        [each] if isinstance(each, str) else [*each] for each in (covariates, omit, leave_out)
    )
    names = [row.image for row in marked.rows]
    table = None if groups is None else read_covariates(groups, names)
    with one_blas_thread():
        shapes = fit_shapes(marked, batch.scales_of(scale, names), curves, omit, slide, leave_out)
        return ShapeAnalysis(marked, shapes, compare(shapes, table, by, covariates, permutations, seed))
