"""``itk_pgreg.group``, ``pgreg group`` and its page, on generated animals."""

import csv
import json
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np
import pytest
from PIL import Image
from review_page import CHROMIUM, chromium

import itk_pgreg
from itk_pgreg.datasets.animals import belly
from itk_pgreg.review.pairs import PairsPage
from itk_pgreg.review.serving import listening

ODD = "june/=<b>2.png"
PILE = {ODD: 2, "june/a.png": 1, "may/a.png": 0, "may/b.png": 0, "may/c.png": 1}


def table(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def groups(found):
    return list(found.individual.values())


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for name, individual in PILE.items():
        (folder / name).parent.mkdir(exist_ok=True)
        Image.fromarray(belly(individual, rng)[28:-28]).save(folder / name)
    (folder / "june" / "broken.png").write_bytes(b"\x89PNG and no more")
    return folder


@pytest.fixture(scope="module")
def gallery(photos):
    return itk_pgreg.Gallery(photos)


def test_the_command_writes_individuals_and_their_history(pgreg, photos, tmp_path):
    dates = "image;date\nmay/a;13.05.2024\nb.png;14.05.2024\nc.png;14.05.2024\njune/a.png;2.6.2024\ngone.png;1.7.2024"
    (tmp_path / "when.csv").write_text(dates)
    call = "group", photos, "-o", tmp_path / "who.csv", "--occasions", tmp_path / "when.csv", "--period", "month"
    said = pgreg(*call).err
    assert "5 photographs show 3 individuals" in said and "not in the pile: gone.png" in said
    assert "broken.png is left out" in said and f"not in the history: {ODD}" in said
    assert [row["individual"] for row in table(tmp_path / "who.csv")] == ["3", "2", "1", "1", "2", ""]
    assert (tmp_path / "who.history.csv").read_text() == "individual,2024-05,2024-06,2024-07\n1,1,0,0\n2,1,1,0\n"
    assert (tmp_path / "who.history.inp").read_text() == "/* 1 */ 100 1;\n/* 2 */ 110 1;\n"
    assert "already exists" in pgreg(*call, status=2).err


def test_decisions_are_kept_and_obeyed_when_the_pile_changes(photos, gallery, tmp_path):
    output, kept = tmp_path / "who.csv", tmp_path / "who.decisions.csv"
    found = itk_pgreg.group(gallery, output, occasions="folders")
    assert groups(found) == [1, 2, 3, 3, 2] and found.history() == {1: (1, 0), 2: (1, 1), 3: (0, 1)}
    kept.write_text("Second;First;Decision;Notes\nmay/a.png;B;Different;a scar\nmay/a.png;b;;\n")
    found.decide(ODD, "may/c.png", True)
    assert groups(found) == [1, 1, 2, 3, 1] == [int(row["individual"]) for row in table(output)[:5]]
    assert [list(row.values())[2:] for row in table(kept)] == [["Different", "a scar"], ["", ""], ["same", ""]]

    before = kept.read_bytes()
    fewer = itk_pgreg.group({name: photos / name for name in PILE if name != ODD}, output, overwrite=True)
    assert groups(fewer) == [1, 2, 3, 1] and fewer.absent == (ODD,) and kept.read_bytes() == before
    assert not (tmp_path / "who.history.csv").exists()
    fewer.decide("may/b.png", "may/a.png", None)
    assert groups(fewer) == [1, 2, 2, 1] and len(table(kept)) == 4


def test_a_decision_that_contradicts_others_changes_nothing(gallery, tmp_path):
    found = itk_pgreg.group(gallery, decisions=[(ODD, "may/b.png", True), ("may/b.png", "may/c.png", True)])
    found.save(tmp_path / "who.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(itk_pgreg.InputError, match="other decisions make them the same"):
        found.decide(ODD, "may/c.png", False)
    assert len(found) == 1 and before == {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert len(table(tmp_path / "who.decisions.csv")) == 2


@pytest.mark.parametrize(
    ("options", "decisions", "cause"),
    [
        ({"probability": 1}, "", "between 0 and 1"),
        ({"period": "day"}, "", "a period needs occasions"),
        ({"occasions": {"x.png": 1}}, "", "none of its names is that of a photograph"),
        ({"decisions": [("b", "c", "no")]}, "", "True, False or None, not 'no'"),
        ({}, "b,c,perhaps", "who.decisions.csv: line 2: the decision is 'perhaps'"),
        ({}, "a.png,c,same", "who.decisions.csv: 'a.png' could be june/a.png or may/a.png"),
        ({}, "b,may/b.png,same", "are one photograph"),
    ],
)
def test_a_wrong_call_gives_its_cause(gallery, tmp_path, options, decisions, cause):
    (tmp_path / "who.decisions.csv").write_text(f"first,second,decision\n{decisions}")
    with pytest.raises(itk_pgreg.InputError, match=cause):
        itk_pgreg.group(gallery, tmp_path / "who.csv", **options)
    assert not (tmp_path / "who.csv").exists()


def test_one_photograph_is_one_individual(photos):
    assert itk_pgreg.group(photos / "may" / "a.png").individual == {"a.png": 1}


@pytest.mark.slow
def test_two_long_bursts_of_one_animal_are_joined():
    rng = np.random.default_rng(0)
    views = [belly(individual, rng)[28:-28] for individual in (0, 0, *range(1, 9))]
    frames = [view + rng.normal(0, 1, view.shape) for view in views[:2] for _ in range(15)]
    assert groups(itk_pgreg.group(frames + views[2:])) == [1] * 30 + list(range(2, 10))


def test_the_page_s_server_shows_pairs_and_takes_decisions(gallery, tmp_path):
    found = itk_pgreg.group(gallery, tmp_path / "who.csv", probability=1 - 1e-15)
    with listening(PairsPage(found).app()) as address:

        def ask(path, body=None):
            with urlopen(address + path, body and json.dumps(body).encode()) as response:
                return response.read()

        pair, _ = json.loads(ask("state"))["pairs"]["doubtful"]
        first, second = pair["first"], pair["second"]
        for path in f"photograph?name={first}", f"aligned?name={first}&other={second}":
            assert ask(path).startswith(b"\xff\xd8")
        assert json.loads(ask("decide", {"first": first, "second": second, "same": True}))["individuals"] == 4
        for path, body in ("photograph?name=../who.csv", None), ("decide", {"first": first, "same": True}):
            with pytest.raises(HTTPError, match="400") as refusal:
                ask(path, body)
            refusal.value.close()
    assert table(tmp_path / "who.decisions.csv") == [{"first": first, "second": second, "decision": "same"}]


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_pairs_are_decided_with_keys_in_the_browser(photos, tmp_path):
    (kept := tmp_path / "who.decisions.csv").write_text(f"first,second,decision\n{ODD},may/b.png,different\n")
    options = "-o", tmp_path / "who.csv", "--probability", str(1 - 1e-15), "--review", "--no-browser"
    call = sys.executable, "-m", "itk_pgreg", "group", photos, *options
    with subprocess.Popen(call, stdout=subprocess.PIPE, text=True) as process, chromium() as browser:
        try:
            page = browser.new_page()
            page.goto(process.stdout.readline().strip())
            for key, doubtful in ("s", 2), ("d", 1), ("z", 0), ("s", 1):
                page.get_by_role("button", name=f"Doubtful {doubtful}").wait_for()
                page.keyboard.press(key)
            page.get_by_text("5 photographs, 3 individuals").wait_for()
            page.get_by_role("button", name="Decided 3").click()
            page.keyboard.press("ArrowRight")
            page.keyboard.press("ArrowRight")
            page.get_by_text(ODD, exact=True).wait_for()
            page.get_by_role("button", name="Finish").click()
            assert process.wait(30) == 0
        finally:
            process.terminate()
    assert [row["decision"] for row in table(kept)] == ["different", "same", "different", "undecided", "same"]
    assert [row["individual"] for row in table(tmp_path / "who.csv")[:5]] == ["1", "2", "3", "3", "2"]
