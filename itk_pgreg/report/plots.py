"""Landmarks, curves and labels on a result's originals: which images go on which figure, and into which file."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_pdf import PdfPages

from itk_pgreg.compute.workers import Observer, Workers
from itk_pgreg.errors import InputError
from itk_pgreg.io.folder import refuse_existing, whole_file
from itk_pgreg.io.scan import MARKER
from itk_pgreg.io.units import INCH
from itk_pgreg.landmarks.marks import ATLAS
from itk_pgreg.report.markers import Legend, kinds_of
from itk_pgreg.report.originals import Originals
from itk_pgreg.report.plate import ANY, AS_TEXT, GAP, TITLE, Plate, Tile, draw_plate, refuse_large
from itk_pgreg.report.style import Style
from itk_pgreg.report.views import Upright, views_of
from itk_pgreg.study.intake import some
from itk_pgreg.study.study import Study

FORMATS: dict[str, dict[str, Any]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
"""With the metadata that would differ from one run to the next."""
MOST_ON_SHEET = 400
SINGLE, PAGE, CELL, LEAST_CELL = 120, 180, 30, 8
"""Widths in mm: of one plane image, of a sheet, of an image on a sheet that grows, and the least that can be drawn."""
PAGE_HEIGHT = 255


class Plots:
    """The figures of the images `names`, or of all that are fitted. Edits that wait in the result's files count."""

    def __init__(self, study: Study, names: Sequence[str], sources: Any, style: Style) -> None:
        self._marked = marked = study.current(maps=style.labels)
        self._style, self.names = style, list(names) or [row.image for row in marked.fitted] or [ATLAS]
        if unfitted := next((name for name in self.names if name not in marked.geometries), None):
            raise InputError(f"{unfitted} was not fitted: {marked.by_name[unfitted].reason}")
        self._legend = Legend.of(marked.points, style.closed) if marked.points else Legend()
        self._hidden = ~_chosen(self._legend, style.landmarks)
        self._segments = marked.atlas_map.segments if style.labels and marked.atlas_map else ()
        if self.names != [ATLAS] and not marked.points and not marked.atlas_map:
            raise InputError(f"{study.folder or 'the result'} has no landmarks or label maps yet; mark an image first")
        self._originals = Originals(study, self.names, sources)
        self._planes = 1 if len(marked.model.frame) == 2 else 3

    def figure(self) -> Plate:
        with Workers() as workers:
            return next(self._plates(self._one_sheet(), self._columns(), workers))

    def write(self, path: Path, format: str | None, overwrite: bool, observer: Observer | None) -> list[Path]:
        """A file if `path` has the suffix of a format, and otherwise a folder with a file for each image."""
        format, is_file = _format_of(path, format)
        if not is_file:
            self.names = list(dict.fromkeys(self.names))
            stems = ("atlas.nrrd" if name == ATLAS else self._marked.by_name[name].id for name in self.names)
            files = [path / f"{stem}.{format}" for stem in stems]
            sheets, columns = [[name] for name in self.names], 1
        elif format == "pdf":
            files, columns = [path], self._columns(most=4 if self._planes == 1 else 2)
            count = min(columns * self._rows_on_page(columns), MOST_ON_SHEET)
            sheets = [self.names[k : k + count] for k in range(0, len(self.names), count)]
        else:
            files, sheets, columns = [path], self._one_sheet(), self._columns()
        with Workers(observer=observer) as workers, workers.stage("draw", len(self.names)):
            plates = self._plates(sheets, columns, workers)
            self._make_room(files, overwrite, marker=not is_file and not path.exists())
            for file in files:
                with whole_file(file) as scratch:
                    _save(plates if is_file else [next(plates)], scratch, format)
        return files

    def _make_room(self, files: Sequence[Path], overwrite: bool, marker: bool) -> None:
        """A `marker` keeps a later scan for images out of the folder."""
        if taken := [file for file in files if file.is_file()]:
            originals = {_identity(file) for file in self._originals.files if file.is_file()}
            if original := next((file for file in taken if _identity(file) in originals), None):
                raise InputError(f"{original} is one of the study's images; write the pictures elsewhere")
        for file in files:
            refuse_existing(file, overwrite)
        if marker:
            (files[0].parent / MARKER).touch()

    def _one_sheet(self) -> list[list[str]]:
        if len(self.names) > MOST_ON_SHEET:
            raise InputError(
                f"{len(self.names):,} images are too many for one sheet, whose limit is {MOST_ON_SHEET}; "
                "name fewer, or write a PDF or a folder"
            )
        return [self.names]

    def _columns(self, most: float = math.inf) -> int:
        count = len(self.names)
        square = count if count * self._planes <= 4 else math.ceil(math.sqrt(count / self._planes))
        return min(count, self._style.columns or int(min(square, most)))

    def _rows_on_page(self, columns: int) -> int:
        """Of whole images, so that a page has at most the proportions of a printed one."""
        uprights = (Upright.of(self._marked.geometries[name]) for name in self.names[:MOST_ON_SHEET])
        sizes = np.array([each.shape * each.steps for each in uprights]).T
        ratios = sizes[0] / sizes[1] if self._planes == 1 else sizes[:2].max(0) / (2 * sizes[2] + sizes[1])
        return max(1, int(PAGE_HEIGHT / (PAGE / columns * float(np.median(ratios)) + TITLE + GAP)))

    def _plates(self, sheets: Sequence[Sequence[str]], columns: int, workers: Workers) -> Iterator[Plate]:
        """A layout that cannot be drawn is refused at once. Only the images of one sheet are held at a time."""
        style, alone, planes = self._style, len(sheets[0]) == 1, self._planes
        width = style.width or (SINGLE if alone and planes == 1 else max(PAGE, CELL * columns * (planes + 1) / 2))
        style = replace(style, names=alone if style.names is None else style.names)
        if (cell := (width + GAP) / columns - GAP) < LEAST_CELL:
            raise InputError(f"{columns} columns do not fit into {width:g} mm; choose fewer, or a greater width")
        refuse_large(width, cell / planes * math.ceil(len(sheets[0]) / columns) / 2, style.dpi)
        across = math.ceil(cell / INCH * style.dpi)
        tiles = workers.stream(lambda name: self._tile(name, across), (name for sheet in sheets for name in sheet))
        return (
            draw_plate([next(tiles) for _ in sheet], self._legend, self._segments, columns, width, style)
            for sheet in sheets
        )

    def _tile(self, name: str, across: int) -> Tile:
        marked, style, geometry = self._marked, self._style, self._marked.geometries[name]
        points, kinds = np.zeros((0, len(geometry.shape))), [ANY] * len(self._hidden)
        if marked.points and name == ATLAS:
            points = marked.points.points
        elif marked.points:
            found = next(marked.transferred([marked.by_name[name]]))[1]
            points, kinds = found.points, kinds if style.plain else kinds_of(found)
        label_map = marked.label_map(name) if self._segments and not marked.is_lost(name) else None
        views = views_of(
            self._originals.pixels(name),
            geometry,
            np.where(self._hidden[:, None], np.nan, points),
            label_map.layers if label_map else np.zeros((0, *geometry.shape), bool),
            across=across,
            crop=style.crop,
            window=style.window,
        )
        status = "ok" if name == ATLAS else marked.by_name[name].status
        note = "" if status == "ok" or style.plain else "excluded" if name in marked.work.excluded else status
        title, segments = "atlas" if name == ATLAS else name, label_map.segments if label_map else ()
        return Tile(title, note, views, kinds, segments, geometry.calibration != "none")


def _chosen(legend: Legend, wanted: Sequence[Any] | None) -> np.ndarray:
    """Whether each landmark is one of those `wanted`, or lies on such a curve."""
    if wanted is None:
        return np.ones(len(legend.names), bool)
    known = dict(legend.lines) | {name: (k,) for k, name in enumerate(legend.names)}
    names = [wanted] if isinstance(wanted, str) else list(map(str, wanted))
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"there is no landmark or curve called {unknown[0]}; there are {some(list(known)) or 'none'}")
    return np.isin(np.arange(len(legend.names)), [k for name in names for k in known[name]])


def _format_of(path: Path, stated: str | None) -> tuple[str, bool]:
    """The format, and whether `path` is a file."""
    suffix, choices = "" if path.is_dir() else path.suffix.lower()[1:], ", ".join(FORMATS)
    if stated not in (None, *FORMATS):
        raise InputError(f"the format must be one of {choices}, not {stated!r}")
    if suffix in FORMATS and stated not in (None, suffix):
        raise InputError(f"{path}: its suffix is not that of the format {stated}")
    if suffix not in FORMATS and re.fullmatch("[a-z]{2,4}", suffix):
        raise InputError(f"{path}: pictures are written as {choices}, or into a folder whose name has no such suffix")
    return (suffix, True) if suffix in FORMATS else (stated or "png", False)


def _identity(file: Path) -> tuple[int, int]:
    """The same under any link or letter case."""
    state = os.stat(file)
    return state.st_dev, state.st_ino


def _save(plates: Iterator[Plate] | list[Plate], path: Path, format: str) -> None:
    """Only a PDF holds more than one."""
    with matplotlib.rc_context(AS_TEXT | {"savefig.bbox": None, "savefig.dpi": "figure"}):
        if format != "pdf":
            next(iter(plates)).savefig(path, format=format, metadata=FORMATS[format])
            return
        with PdfPages(path, metadata=FORMATS[format]) as pages:
            for plate in plates:
                pages.savefig(plate)
