"""A page that shows each query beside its aligned candidates. It is one file, and works offline."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader
from PIL import Image, ImageOps
lazy from matplotlib.figure import Figure

from itk_pgreg.io.folder import write_bytes
from itk_pgreg.retrieval.answers import Candidate, Ranked
from itk_pgreg.retrieval.performance import Performance

SHOWN = 3


def _inline(content: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _photograph(grey: np.ndarray) -> str:
    content = io.BytesIO()
    ImageOps.autocontrast(Image.fromarray(grey), 0.5).save(content, "JPEG", quality=85)
    return _inline(content, "jpeg")


def _verdict(candidate: Candidate) -> str:
    if np.isnan(candidate.score):
        return "not compared"
    probability = "" if np.isnan(candidate.probability) else f", probability {candidate.probability:.2f}"
    return f"score {candidate.score:.3g}{probability}"


def _curves(performance: Performance) -> str:
    figure = Figure((8, 3), dpi=110, layout="constrained")
    ranks, roc = figure.subplots(1, 2, sharey=True)
    ranks.plot(np.arange(len(performance.rank_k))[:20] + 1, performance.rank_k[:20], "o-", markersize=3)
    ranks.set(title="Rank-k", xlabel="k", ylabel="share of right answers found", ylim=(0, 1.03))
    ranks.locator_params("x", integer=True)
    roc.plot(performance.false_rates, performance.true_rates)
    roc.set_xscale("symlog", linthresh=1e-3)
    roc.set(title="ROC", xlabel="share of wrong pairs accepted", xlim=(0, 1))
    content = io.BytesIO()
    figure.savefig(content, format="png")
    return _inline(content, "png")


def write_match_page(
    path: Path, matches: Ranked, performance: Performance | None, judged: Mapping[str, Mapping[str, bool]]
) -> None:
    """The weakest matches come first, since they are the ones to check.

    Where identities are known, `performance` adds the curves and `judged` says which candidates are right.
    """
    pages = Environment(loader=PackageLoader("itk_pgreg", "report"), autoescape=True, trim_blocks=True)
    pages.filters.update(photograph=_photograph, curves=_curves, verdict=_verdict)
    page = pages.get_template("match_page.html").render(
        matches=matches,
        answers=sorted(matches.answers, key=lambda answer: np.nan_to_num(answer.candidates[0].score)),
        performance=performance,
        judged=judged,
        shown=SHOWN,
    )
    write_bytes(path, page.encode(errors="backslashreplace"))
