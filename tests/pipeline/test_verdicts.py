"""Each ground for doubt, on numbers."""

from dataclasses import replace

import numpy as np
import pytest

from itk_pgreg.model.statistics import CorrelationWindow, FitStatistics

USUAL = FitStatistics(0.8, 0.03, 0.3, 0.5, 0.1, 2.0, 0.9, CorrelationWindow(), np.full(100, 0.8), np.full(100, 0.01))


def reason(agreement, unmatched=0, statistics=USUAL, **signs):
    return statistics.verdict(agreement, np.where(np.arange(100) < unmatched, 0.1, 0.8), np.ones(100), **signs)[1]


@pytest.mark.parametrize(
    ("signs", "words"),
    [
        ({"strain": 0.3}, "bent 3.0 times"),
        ({"scatter": 4.0}, "starts disagree"),
        ({"unmatched": 8}, "8% of the object"),
    ],
)
def test_a_weak_sign_counts_only_against_a_fit_that_is_not_flawless(signs, words):
    assert reason(0.72) == reason(0.78, **signs) == "" and words in reason(0.72, **signs)


def test_a_fit_is_poor_only_by_the_spread_of_its_set():
    assert "fits poorly" in reason(0.68) and reason(0.68, statistics=replace(USUAL, spread=0.08)) == ""


def test_a_model_that_knows_no_usual_strain_or_scatter_does_not_judge_by_them():
    assert reason(0.72, statistics=replace(USUAL, strain=0.0, scatter=0.0), strain=9.0, scatter=9.0) == ""


@pytest.mark.parametrize(("usual", "own", "status"), [(0.9, 0.8, "doubtful"), (0.9, 0.5, "failed"), (0, 0, "failed")])
def test_an_image_that_the_network_knows_keeps_its_landmarks(usual, own, status):
    assert replace(USUAL, support=usual).verdict(0.4, np.full(100, 0.4), np.ones(100), support=own)[0] == status
