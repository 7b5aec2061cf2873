"""``report.html``: one offline file that says whether a run worked, and where the landmarks lie."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from itk_pgreg.compute.workers import Workers
from itk_pgreg.io.folder import write_bytes
from itk_pgreg.landmarks.transfer import AtlasPoints, Transferred
from itk_pgreg.model.fit import Fit
from itk_pgreg.model.model import Model
from itk_pgreg.report.figures import Figures
from itk_pgreg.report.markers import COLOURS
from itk_pgreg.report.page_landmarks import PageLandmarks
from itk_pgreg.study.marked import Marked
from itk_pgreg.study.rows import USABLE, ImageRow

WORST_FIRST = ("failed", "unreadable", "doubtful", "ok", "skipped")
MOST_PICTURES = 300
TO_MARK = 5
BINS = 40


@dataclass(frozen=True)
class Content:
    """What a report shows. `fit_of` loads the fit of an image by its name, and `transferred` its `landmarks`."""

    model: Model
    rows: Sequence[ImageRow]
    fit_of: Callable[[str], Fit]
    info: Mapping[str, Any]
    warnings: Sequence[str]
    landmarks: AtlasPoints | None = None
    transferred: Callable[[ImageRow], Transferred] | None = None

    @classmethod
    def of(cls, marked: Marked, info: dict[str, Any]) -> Content:
        def transferred(row: ImageRow) -> Transferred:
            return next(marked.transferred([row]))[1]

        return cls(marked.model, marked.rows, marked.fit, info, marked.warnings(info), marked.points, transferred)


def write_report(path: Path, content: Content, workers: Workers) -> None:
    """Every input is listed. Only the worst images and those to mark are drawn, so the size is bounded."""
    model, atlas, rows = content.model, content.landmarks, worst_first(content.rows)
    figures = Figures(model, atlas.points if atlas else None)
    usable = [k for k, row in enumerate(rows) if row.status in USABLE]
    to_mark = sorted(usable, key=lambda k: rows[k].marking_order or math.inf)[:TO_MARK]
    counts, sheet = Counter(row.status for row in rows), figures.sheet
    landmarks = PageLandmarks(atlas, sheet) if atlas else None
    drawn = sorted({*usable[: min(MOST_PICTURES, landmarks.most_images) if landmarks else MOST_PICTURES], *to_mark})

    def draw(row: ImageRow) -> dict[str, Any]:
        fit = content.fit_of(row.image)
        marks = landmarks.on_image(fit, content.transferred(row)) if landmarks and content.transferred else None
        return figures.image(fit) | {"landmarks": marks}

    images = workers.map(draw, [rows[k] for k in drawn])
    data = {
        "size": [sheet.width, sheet.height],
        "nodeSpacing": figures.spacing,
        "partCount": len(model.radii),
        "modes": figures.modes(),
        "rows": [[row.image, row.status, row.reason, _fit(row), _pose(row)] for row in rows],
        "drawn": dict(zip(drawn, images)),
        "landmarks": landmarks and landmarks.on_atlas([image["landmarks"] for image in images]),
        "toMark": to_mark,
    }
    page = template("page.html").render(
        colours=COLOURS,
        data=data,
        sheet=sheet,
        means=figures.means(),
        parts=figures.parts(),
        verdict=verdict_of(counts, content.warnings),
        warnings=content.warnings,
        counts={status: counts[status] for status in ("ok", "doubtful", "failed", "unreadable", "skipped")},
        histogram=_histogram(rows),
        model=model,
        info=content.info,
        undrawn=len(usable) - len(drawn),
    )
    write_bytes(path, page.encode(errors="replace"))


@cache
def template(name: str) -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template(name)


def worst_first(rows: Iterable[ImageRow]) -> list[ImageRow]:
    return sorted(rows, key=lambda row: (WORST_FIRST.index(row.status), _fit(row) or 0, row.image))


def _fit(row: ImageRow) -> float | None:
    return round(row.fit, 3) if math.isfinite(row.fit) else None


def _pose(row: ImageRow) -> str:
    """What is out of the ordinary in the way an image lies."""
    if row.status not in USABLE:
        return ""
    notes = (
        (row.mirrored, "mirrored"),
        (row.inverted, "inverted"),
        (abs(row.turn_degrees) >= 20, f"turned {row.turn_degrees:.0f}°"),
        (row.scale < 0.7 or row.scale > 1.4, f"scale {row.scale:.1f}"),
    )
    return ", ".join(text for holds, text in notes if holds)


def verdict_of(counts: Counter[str], warnings: Sequence[str]) -> dict[str, str]:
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
