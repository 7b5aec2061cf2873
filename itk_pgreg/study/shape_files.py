"""The tables of a shape analysis, and its files for geomorph and MorphoJ."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from itk_pgreg.io.folder import write_bytes
from itk_pgreg.io.tables import write_table
from itk_pgreg.study.rows import ImageRow
from itk_pgreg.study.shape_tests import SIZE, Findings
from itk_pgreg.study.shapes import Shapes
from itk_pgreg.study.wide_table import distinct

type Rows = list[dict[str, Any]]
TEST_COLUMNS = ("term", "allowing_for", "images", "left_out", "df", "residual_df", "r_squared", "F", "p")
PAIR_COLUMNS = ("first", "second", "images", "distance", "p", "p_holm")


def score_rows(shapes: Shapes, found: Findings, images: Sequence[ImageRow]) -> Rows:
    """One for every input. Those that were left out have only the reason."""
    theirs: dict[str, np.ndarray] = {found.by: found.groups} if found.by else {}
    theirs |= {name: values for name, values in found.covariates.items() if name != SIZE}
    own = ["image", "status", "reason", "mirrored", "estimated", "centroid_size", "unit", "distance_from_mean"]
    own += ["outlier", "farthest_landmark", *(f"PC{k + 1}" for k in range(len(shapes.components.variances)))]
    columns = distinct([*own, *theirs])
    blank = dict.fromkeys(columns[:3] + columns[len(own) :] + columns[3 : len(own)])
    rows = {name: blank | {"image": name, "status": "left_out", "reason": why} for name, why in shapes.left_out.items()}
    farthest = np.linalg.norm(shapes.aligned - shapes.mean, axis=2).argmax(1)
    for k, specimen in enumerate(shapes.specimens):
        doubtful, estimated = (shapes.with_status(specimen, each) for each in (["doubtful"], ["absent", "out_of_view"]))
        cells: list[Any] = [specimen.row.image, "doubtful" if doubtful else "ok"]
        cells += [f"doubtful: {', '.join(doubtful)}" * bool(doubtful), specimen.mirrored, ", ".join(estimated)]
        cells += [float(shapes.sizes[k]), specimen.unit, float(shapes.from_mean[k]), bool(shapes.outliers[k])]
        cells += [shapes.landmarks[farthest[k]], *shapes.components.scores[k].tolist()]
        rows[specimen.row.image] = blank | dict(zip(columns, cells + [values.item(k) for values in theirs.values()]))
    return [rows[row.image] for row in images]


def left_out_rows(shapes: Shapes, found: Findings) -> Rows:
    rows = [(image, "everything", reason) for image, reason in shapes.left_out.items()]
    rows += [(image, f"whatever uses {term}", reason) for image, term, reason in found.left_out]
    return [dict(zip(("image", "left_out_of", "reason"), row)) for row in rows]


def write_points(path: Path, key: str, shapes: Mapping[str, np.ndarray], landmarks: Sequence[str], size: int) -> None:
    """Each of `shapes` is ``(landmarks, size)``."""
    columns = [key, "landmark", *"xyz"[:size]]

    def rows() -> Iterator[dict[str, Any]]:
        for name, points in shapes.items():
            yield from (dict(zip(columns, (name, *cells))) for cells in zip(landmarks, *points.T.tolist()))

    write_table(path, columns, rows())


def write_exports(folder: Path, shapes: Shapes, found: Findings) -> None:
    """The aligned shapes at their true sizes, so that another program's fit and centroid sizes agree with ours.

    Both programs draw y upward, and some of their readers take a negative number for a missing point.
    """
    folder.mkdir()
    one_unit = all(each.unit == shapes.unit for each in shapes.specimens)
    points = shapes.aligned * (shapes.sizes[:, None, None] if one_unit else 1)
    points = points * (1, -1) if points.shape[2] == 2 else points
    points = points - 1.1 * points.min()
    ids = distinct(_word(each.row.id) for each in shapes.specimens)
    numbers = [[[f"{number:.10g}" for number in point] for point in shape] for shape in points.tolist()]
    key = "LM" if points.shape[2] == 2 else "LM3"
    records = ([f"{key}={len(shape)}", *map(" ".join, shape), f"ID={id}"] for id, shape in zip(ids, numbers))
    _write_lines(folder / "landmarks.tps", [[line] for record in records for line in record])
    headings = [f"{axis}{k + 1}" for k in range(points.shape[1]) for axis in "xyz"[: points.shape[2]]]
    flat = [[id, *(number for point in shape for number in point)] for id, shape in zip(ids, numbers)]
    _write_lines(folder / "morphoj_landmarks.txt", [["ID", *headings], *flat])

    covariates = {name: values for name, values in found.covariates.items() if name != SIZE}
    columns = distinct(["ID", "image", *[found.by] * bool(found.by), *covariates])
    cells = zip(ids, shapes.images, *[found.groups] * bool(found.by), *covariates.values())
    write_table(folder / "specimens.csv", columns, (dict(zip(columns, row)) for row in cells))
    if found.by:
        words = dict(zip(found.means, distinct(map(_word, found.means))))
        labels = [[id, words[group]] for id, group in zip(ids, found.groups) if group]
        _write_lines(folder / "morphoj_classifiers.txt", [["ID", _word(found.by)], *labels])
    if covariates:
        values = np.array(list(covariates.values())).T
        known = [[id, *map(repr, own.tolist())] for id, own in zip(ids, values) if np.isfinite(own).all()]
        _write_lines(folder / "morphoj_covariates.txt", [["ID", *distinct(map(_word, covariates))], *known])
    if shapes.curves:
        trios = (np.add(trio, 1).tolist() for curve in shapes.curves for trio in zip(curve, curve[1:], curve[2:]))
        sides = "before", "slide", "after"
        write_table(folder / "sliders.csv", sides, (dict(zip(sides, trio)) for trio in trios))


def _word(text: str) -> str:
    """Neither program's files have quotes, so a name must hold no separator; nor may it start as a formula does."""
    return re.sub(r"[^\w.+-]|^[+-]", "_", text)


def _write_lines(path: Path, rows: Sequence[Sequence[str]]) -> None:
    write_bytes(path, "".join("\t".join(row) + "\n" for row in rows).encode())
