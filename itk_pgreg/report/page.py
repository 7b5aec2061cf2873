"""``report.html``."""

import html
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from itk_pgreg.core.workers import Workers
from itk_pgreg.io.folder import write_bytes
from itk_pgreg.io.rows import Row
from itk_pgreg.labelling.model import Fit, Model
from itk_pgreg.labelling.summary import Means


@dataclass(frozen=True)
class Content:
    """What a report shows. `fit_of` loads the fit of an image by its name."""

    model: Model
    means: Means
    rows: Sequence[Row]
    fit_of: Callable[[str], Fit]
    info: Mapping[str, Any]
    warnings: Sequence[str]


def write_report(path: Path, content: Content, workers: Workers) -> None:
    lines = [*content.warnings, *(f"{row.image}: {row.status} {row.reason}" for row in content.rows)]
    write_bytes(path, ("<!doctype html><meta charset=utf-8><pre>" + html.escape("\n".join(lines))).encode())
