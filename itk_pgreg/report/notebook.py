"""A result in a few lines, for a notebook. Notebooks are passed around, so the only picture is the atlas."""

import base64
import io
from collections import Counter

from itk_pgreg.errors import InputError
from itk_pgreg.landmarks.marks import ATLAS
from itk_pgreg.report.page import template, verdict_of, worst_first
from itk_pgreg.report.plots import Plots
from itk_pgreg.report.style import Style
from itk_pgreg.study.study import Study

LISTED = 8


def notebook_html(study: Study) -> str:
    """It has no script and no style sheet, which a notebook would strip or apply to all its cells."""
    try:
        marked, picture = study.current(maps=True), io.BytesIO()
        style = Style(titles=False, dpi=200, width=90 if len(marked.model.frame) == 2 else 150)
        Plots(study, [ATLAS], None, style).figure().savefig(picture, format="png")
    except InputError as error:  # such as a slip in landmarks.csv, which must not end in a traceback under the cell
        return template("notebook.html").render(error=str(error))
    counts, warnings = Counter(row.status for row in marked.rows), marked.warnings(study.info)
    flagged = [row for row in worst_first(marked.rows) if row.status not in ("ok", "skipped")]
    return template("notebook.html").render(
        error="",
        picture=base64.b64encode(picture.getvalue()).decode(),
        volume=len(marked.model.frame) == 3,
        headline=verdict_of(counts, warnings)["text"] if counts else "An atlas without its images",
        warnings=warnings,
        counts=counts.most_common(),
        landmarks=len(marked.points.names) if marked.points else 0,
        segments=len(marked.atlas_map.segments) if marked.atlas_map else 0,
        by_hand=len({image for image, _ in marked.work.points}.union(marked.work.maps) - {ATLAS}),
        best=min(((row.marking_order, row.image) for row in marked.rows if row.marking_order), default=(0, ""))[1],
        flagged=flagged[:LISTED],
        unlisted=max(len(flagged) - LISTED, 0),
    )
