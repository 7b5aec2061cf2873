"""Recognition of real newts."""

from pathlib import Path

import numpy as np
import pytest
from degraded import degraded
from recognition import identities, pairwise

import itk_pgreg

pytestmark = pytest.mark.real_data
NEWTS = Path(__file__).resolve().parents[3] / "shared" / "data" / "newts"


def test_the_right_newt_comes_first():
    found = itk_pgreg.match(NEWTS / "gallery", NEWTS / "queries").evaluate(NEWTS / "identities.csv")
    assert found.queries == 97 and found.within(1) >= 0.95 and found.within(5) >= 0.99


def test_newts_that_are_not_in_the_gallery_are_called_new():
    individual = identities()
    kept = sorted((NEWTS / "gallery").iterdir())[10:]
    present = {individual[path.name] for path in kept}
    answers = itk_pgreg.match(kept, NEWTS / "queries").answers
    known, called = np.array([(individual[answer.query] in present, answer.probably_new) for answer in answers]).T
    assert called[~known].mean() >= 0.8 and called[known].mean() <= 0.1


def test_one_pile_is_sorted_into_its_newts():
    """TK-025 and TK-026 have the same spots, which costs three pairs of 300."""
    precision, recall = pairwise(itk_pgreg.group([NEWTS / "gallery", NEWTS / "queries"]), identities())
    assert precision >= 0.99 and recall >= 0.95


@pytest.mark.parametrize("change", ["glare", "loose"])
def test_newts_are_recognised_in_worse_photographs(change):
    gallery, queries = (
        {path.name: degraded(path, change, 0) for path in sorted((NEWTS / part).iterdir())[::every]}
        for part, every in (("gallery", 1), ("queries", 3))
    )
    assert itk_pgreg.match(gallery, queries).evaluate(identities()).within(1) >= 0.75


def test_the_cascade_improves_on_multiscale_pca():
    gallery = itk_pgreg.Gallery(NEWTS / "gallery", method="cascade")
    alone, both = (gallery.match(NEWTS / "queries", shortlist=n).evaluate(NEWTS / "identities.csv") for n in (0, 20))
    assert both.within(1) > alone.within(1) + 0.1
