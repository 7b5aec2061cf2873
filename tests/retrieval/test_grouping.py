"""Probabilities, groups and occasions, against simulations and slow references."""

from datetime import date, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from itk_pgreg import InputError
from itk_pgreg.retrieval.calibration import Calibration, Chance
from itk_pgreg.retrieval.grouping import contradiction, join, sort_pile
from itk_pgreg.study.occasions import of_folders, read_occasions

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
links = st.tuples(st.integers(0, 7), st.integers(0, 7)).filter(lambda link: link[0] < link[1])


@pytest.mark.parametrize(("centre", "spread", "recaptured"), [(1.0, 0.2, 0.6), (1.6, 0.3, 0.1)])
def test_probabilities_are_the_share_of_true_matches(centre, spread, recaptured):
    rng, count = np.random.default_rng(0), 4000
    strangers = centre - spread * np.log(rng.exponential(size=(count, 5)).cumsum(1)).ravel()
    mates = rng.uniform(0, 5, int(recaptured * count))
    chance = Chance.of(np.exp(rng.gumbel(centre, spread, count)))
    assert (chance.centre, chance.spread) == pytest.approx((centre, spread), abs=0.02)
    scores, true = np.exp(np.r_[strangers, mates]), np.arange(5 * count + len(mates)) >= 5 * count
    calibration = Calibration.of(chance, scores, count)
    said = np.array([calibration.probability(score) for score in scores])
    for low, high in (0.02, 0.3), (0.3, 0.8), (0.8, 1):
        chosen = (said > low) & (said <= high)
        assert true[chosen].mean() == pytest.approx(said[chosen].mean(), abs=0.12)
    assert calibration.probability(calibration.score_at(0.3)) == pytest.approx(0.3)
    assert calibration.probability(0.0) == 0 and np.isnan(calibration.probability(np.nan))


def test_a_gap_above_chance_casts_no_doubt_on_the_matches_beyond_it():
    calibration = Calibration.of(Chance(0.9, 0.24), np.geomspace(14, 60, 400), 143)
    said = [calibration.probability(score) for score in (3, 6, 10, 14, 60, 900)]
    assert said == sorted(said) and said[1] < 0.1 and said[3] > 0.99


@seeded
@given(st.lists(links, max_size=14), st.lists(links, max_size=4))
def test_links_join_in_turn_unless_that_would_unite_a_pair_that_is_apart(joined, apart):
    expected = np.arange(8)
    for first, second in joined:
        tried = np.where(expected == expected[second], expected[first], expected)
        expected = expected if any(tried[a] == tried[b] for a, b in apart) else tried
    found = np.array(join(8, joined, apart))
    np.testing.assert_array_equal(found[:, None] == found, expected[:, None] == expected)


@seeded
@given(st.dictionaries(links, st.floats(0, 1)), st.dictionaries(links, st.booleans(), max_size=5))
def test_decisions_are_obeyed_and_no_settled_pair_is_doubtful(probabilities, decided):
    groups, doubtful = sort_pile(8, probabilities, decided, 0.7)
    obeyed = all((groups[a] == groups[b]) == same for (a, b), same in decided.items())
    assert obeyed == (contradiction(8, decided) is None)
    asked = [frozenset((groups[a], groups[b])) for a, b in doubtful]
    assert len(set(asked)) == len(asked) and all(len(both) == 2 for both in asked)
    assert not set(asked) & {frozenset((groups[a], groups[b])) for a, b in decided}


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-05-13", "2024-04-02"),
        ("13/05/2024", "2/4/2024"),
        ("5/13/24", "4/2/24 9:30 AM"),
        ("13.05.2024", "02.04.2024"),
        ("13-May-24", "April 2, 2024"),
        ("2024:05:13 10:11:12", "2024-04-02T23:59:00+02:00"),
        ("20240513", "2024/4/2"),
        (date(2024, 5, 13), datetime(2024, 4, 2, 8)),
    ],
)
def test_dates_as_people_write_them(dates):
    found = read_occasions(dict(zip("ab", dates)), None)
    assert found.order == ("2024-04-02", "2024-05-13") and found.of == {"a": "2024-05-13", "b": "2024-04-02"}
    assert read_occasions(dict(zip("ab", dates)), "month").order == ("2024-04", "2024-05")


@pytest.mark.parametrize(
    ("rows", "order"),
    [
        ("image,occasion\na,S10\nb,S2\nc,", ("S2", "S10")),
        ("image,occasion\na,2025\nb,2024\n,2023", ("2023", "2024", "2025")),
        ("image,occasion\na,1-10\nb,1-9\nc,123", ("1-10", "1-9", "123")),
        ("Pond 4\nFile;Session\na;spring\nb;autumn", ("spring", "autumn")),
        ("image,occasion,date\na,autumn,2024-10-01\nb,spring,2024-03-01", ("spring", "autumn")),
    ],
)
def test_occasions_are_put_in_order(rows, order, tmp_path):
    (tmp_path / "when.csv").write_text(rows)
    assert read_occasions(tmp_path / "when.csv", None).order == order


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,01/02/2024\nb,03/02/2024", "'01/02/2024' could be 2024-01-02 or 2024-02-01"),
        ("a,13/02/2024\nb,02/13/2024\nc,01/02/2024", "could be"),
        ("a,2024-02-30", "'2024-02-30' is not a date"),
        ("a,45425", "'45425' is not a date"),
        ("a,2024-01-01\na,2024-01-02", "a is on two occasions"),
        ("a,", "no row has a date"),
    ],
)
def test_a_date_is_never_guessed(rows, cause, tmp_path):
    (tmp_path / "when.csv").write_text(f"image,date\n{rows}")
    with pytest.raises(InputError, match=f"when.csv: .*{cause}"):
        read_occasions(tmp_path / "when.csv", None)


def test_folders_are_occasions():
    found = of_folders(["day 10/a.jpg", "day 9/x/a.jpg", "loose.jpg"], None)
    assert found.order == ("day 9", "day 10") and set(found.of) == {"day 10/a.jpg", "day 9/x/a.jpg"}
