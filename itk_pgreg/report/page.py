"""``report.html``: one offline file that says whether a run worked."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from itk_pgreg.compute.workers import Workers
from itk_pgreg.io.folder import write_bytes
from itk_pgreg.model.fit import Fit
from itk_pgreg.model.model import Model
from itk_pgreg.report.figures import Figures
from itk_pgreg.study.rows import ImageRow

WORST_FIRST = ("failed", "unreadable", "doubtful", "ok", "skipped")
MOST_PICTURES = 300
TO_MARK = 5
BINS = 40


@dataclass(frozen=True)
class Content:
    """What a report shows. `fit_of` loads the fit of an image by its name."""

    model: Model
    rows: Sequence[ImageRow]
    fit_of: Callable[[str], Fit]
    info: Mapping[str, Any]
    warnings: Sequence[str]


def write_report(path: Path, content: Content, workers: Workers) -> None:
    """Every input is listed. Only the worst images and those to mark are drawn, so the size is bounded."""
    model, figures = content.model, Figures(content.model)
    rows = sorted(content.rows, key=lambda row: (WORST_FIRST.index(row.status), _fit(row) or 0, row.image))
    usable = [k for k, row in enumerate(rows) if row.status in ("ok", "doubtful")]
    to_mark = sorted(usable, key=lambda k: rows[k].marking_order or math.inf)[:TO_MARK]
    drawn = sorted({*usable[:MOST_PICTURES], *to_mark})
    counts, sheet = Counter(row.status for row in rows), figures.sheet
    data = {
        "size": [sheet.width, sheet.height],
        "nodeSpacing": figures.spacing,
        "partCount": len(model.radii),
        "modes": figures.modes(),
        "rows": [[row.image, row.status, row.reason, _fit(row), _pose(row)] for row in rows],
        "drawn": dict(zip(drawn, workers.map(lambda k: figures.image(content.fit_of(rows[k].image)), drawn))),
        "toMark": to_mark,
    }
    page = _template().render(
        data=data,
        sheet=sheet,
        means=figures.means(),
        parts=figures.parts(),
        verdict=_verdict(counts, content.warnings),
        warnings=content.warnings,
        counts={status: counts[status] for status in ("ok", "doubtful", "failed", "unreadable", "skipped")},
        histogram=_histogram(rows),
        model=model,
        info=content.info,
        undrawn=len(usable) - len(drawn),
    )
    write_bytes(path, page.encode(errors="replace"))


@cache
def _template() -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template("page.html")


def _fit(row: ImageRow) -> float | None:
    return round(row.fit, 3) if math.isfinite(row.fit) else None


def _pose(row: ImageRow) -> str:
    """What is out of the ordinary in the way an image lies."""
    if row.status not in ("ok", "doubtful"):
        return ""
    notes = (
        (row.mirrored, "mirrored"),
        (row.inverted, "inverted"),
        (abs(row.turn_degrees) >= 20, f"turned {row.turn_degrees:.0f}°"),
        (row.scale < 0.7 or row.scale > 1.4, f"scale {row.scale:.1f}"),
    )
    return ", ".join(text for holds, text in notes if holds)


def _verdict(counts: Counter[str], warnings: Sequence[str]) -> dict[str, str]:
    """The headline, and the status whose colour it takes. Files that hold no image do not count."""
    images = counts.total() - counts["skipped"]
    flagged = images - counts["ok"]
    if warnings:
        return {"status": "failed", "text": "Check this result before you use it"}
    if not flagged:
        return {"status": "ok", "text": f"All {images:,} images registered" if images > 1 else "The image registered"}
    text = f"{counts['ok']:,} of {images:,} registered well; {flagged:,} need{'s' * (flagged == 1)} a look"
    return {"status": "doubtful" if counts["ok"] >= flagged else "failed", "text": text}


def _histogram(rows: Sequence[ImageRow]) -> list[dict[str, float]]:
    """For each bin of the fit from 0 to 1, the height of each status, as a share of the tallest bin."""
    bins: list[Counter[str]] = [Counter() for _ in range(BINS)]
    for row in rows:
        if math.isfinite(row.fit):
            bins[min(max(int(row.fit * BINS), 0), BINS - 1)][row.status] += 1
    tallest = max(1, *(counts.total() for counts in bins))
    return [{status: count / tallest for status, count in counts.items()} for counts in bins]
