"""``itk_pgreg.match``, ``Gallery`` and ``pgreg match`` on generated animals."""

import csv
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import itk_pgreg
from itk_pgreg.cli.main import main
from itk_pgreg.datasets.animals import animal, belly


def animals(individuals, seed):
    rng = np.random.default_rng(seed)
    return {f"{k}.png": animal(k, rng) for k in individuals}


def images(individuals, seed):
    return {name: image for name, (image, _) in animals(individuals, seed).items()}


def write(folder, named):
    folder.mkdir(exist_ok=True)
    for name, image in named.items():
        Image.fromarray(image).save(folder / name)
    return str(folder)


def table(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def best(matches):
    return {answer.query: None if answer.probably_new else answer.candidates[0].image for answer in matches.answers}


@pytest.fixture(scope="module")
def gallery():
    return itk_pgreg.Gallery(images(range(10), 0))


def test_known_animals_are_found_and_others_are_new(gallery):
    matches = gallery.match(images([1, 4, 7, 50, 51], 1))
    assert best(matches) == {"1.png": "1.png", "4.png": "4.png", "7.png": "7.png", "50.png": None, "51.png": None}
    for answer in matches.answers:
        scores = [candidate.score for candidate in answer.candidates]
        compared = np.isfinite(scores).sum()
        assert compared >= 3 and scores[:compared] == sorted(scores[:compared], reverse=True)
        assert np.isnan([(one.score, one.probability) for one in answer.candidates[compared:]]).all()
        assert (answer.candidates[0].probability < 0.5) == answer.probably_new
        assert sorted(candidate.image for candidate in answer.candidates) == sorted(gallery.names)


@pytest.mark.parametrize("method", ["spots", "cascade"])
def test_a_photograph_is_never_its_own_match(method):
    pile = {
        "may/1.png": images([1], 0)["1.png"],
        "june/1.png": images([1], 1)["1.png"],
        "2.png": images([2], 2)["2.png"],
    }
    matches = itk_pgreg.match(pile, pile, method=method)
    assert [answer.candidates[0].image for answer in matches.answers[:2]] == ["june/1.png", "may/1.png"]
    assert len(rows := list(matches.rows())) == 6 and all(row["query"] != row["image"] for row in rows)
    alone = itk_pgreg.match({"a/2.png": pile["2.png"]}, {"2.png": pile["2.png"]}, method=method)
    assert not alone.answers and "no photograph but this one" in alone.unused_queries[0].reason


def test_a_score_is_the_same_in_both_directions_and_in_any_gallery(gallery):
    known, queries = images(range(10), 0), images([1, 50], 1)
    for answer in gallery.match(queries).answers:
        for one in answer.candidates[:2]:
            (back,) = itk_pgreg.match({"q": queries[answer.query]}, known[one.image]).answers[0].candidates
            assert back.score == one.score > 0
            np.testing.assert_array_equal(back.comparison.query, one.comparison.candidate)


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image[::-1, ::-1],
        lambda image: ndimage.zoom(image, 4, order=1),
        lambda image: np.pad(image, [(0, 0), (300, 50)], "edge").astype(np.uint16) * 200,
        lambda image: np.dstack([image, image * 0.7, image * 0 + 30]),
        lambda image: np.where(image > 10, image, np.random.default_rng(0).normal(90, 12, image.shape)),
    ],
    ids=["head to tail", "large", "wide and 16 bits", "colour", "noisy backdrop"],
)
def test_how_it_was_photographed_does_not_matter(gallery, change):
    assert best(gallery.match({"query": change(images([5], 2)["5.png"])})) == {"query": "5.png"}


@pytest.mark.parametrize("method", ["spots", "cascade"])
def test_light_spots_on_close_crops_either_way_up(method):
    rng = np.random.default_rng(0)
    known, queries = ({str(k): 255 - belly(k, rng) for k in range(count)} for count in (8, 4))
    assert best(itk_pgreg.match(known, queries, method=method, shortlist=3)) == {name: name for name in queries}


@pytest.mark.parametrize("given", [False, True])
def test_the_papers_pipeline_with_found_and_given_midlines(given):
    known, queries = animals(range(8), 0), animals(range(4), 1)
    (known, known_lines), (queries, lines) = (
        [{name: pair[k] for name, pair in some.items()} for k in (0, 1)] for some in (known, queries)
    )
    lines["2.png"] = lines["2.png"][::-1]
    gallery = itk_pgreg.Gallery(known, method="cascade", midlines=known_lines if given else None)
    assert best(gallery.match(queries, midlines=lines if given else None, shortlist=4)) == {n: n for n in queries}


def test_a_mask_picks_one_of_two_animals(gallery):
    left, right = images([2, 6], 3).values()
    both, masks = (
        np.hstack([left, right]),
        {"a": np.hstack([left > 10, 0 * right]), "b": np.hstack([0 * left, right > 10])},
    )
    assert best(gallery.match({"a.jpg": both, "b.jpg": both}, masks=masks)) == {"a.jpg": "2.png", "b.jpg": "6.png"}


@pytest.mark.parametrize("method", ["spots", "cascade"])
def test_a_gallery_is_saved_and_added_to(method, tmp_path):
    known, queries = images(range(4), 0), images([0, 3], 1)
    first = itk_pgreg.Gallery({"0.png": known.pop("0.png")}, method=method)
    assert first.match(queries).answers[0].candidates[0].image == "0.png"
    first.save(tmp_path / "gallery.npz")
    loaded = itk_pgreg.Gallery.load(tmp_path / "gallery.npz").add(known)
    np.testing.assert_equal(list(loaded.match(queries).rows()), list(first.add(known).match(queries).rows()))
    assert best(loaded.match(queries)) == {"0.png": "0.png", "3.png": "3.png"}
    with pytest.raises(itk_pgreg.InputError, match="already holds an image called 1.png"):
        loaded.add(known)
    with pytest.raises(itk_pgreg.InputError, match="already exists"):
        loaded.save(tmp_path / "gallery.npz")


def test_a_gallery_of_another_version_or_a_damaged_one_is_refused(gallery, tmp_path):
    path = tmp_path / "gallery.npz"
    gallery.save(path)
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    tree = arrays["components.json"].tobytes().replace(b'"version":1', b'"version":99', 1)
    np.savez(path, **{**arrays, "components.json": np.frombuffer(tree, np.uint8)})
    with pytest.raises(itk_pgreg.InputError, match="gallery.npz: holds version 99 of a gallery.*upgrade"):
        itk_pgreg.Gallery.load(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(itk_pgreg.InputError, match="gallery.npz: not a saved gallery"):
        itk_pgreg.Gallery.load(path)


def test_threads_and_executors_give_the_same_ranks(gallery):
    queries, stages = images([1, 2, 60], 1), []
    expected = list(gallery.match(queries, threads=1, observer=stages.append).rows())
    with ThreadPoolExecutor(2) as executor:
        found = list(pickle.loads(pickle.dumps(gallery)).match(queries, executor=executor).rows())
    np.testing.assert_equal(found, expected)
    assert stages[-1].done == stages[-1].total == 3


@pytest.mark.parametrize("method", ["spots", "cascade"])
def test_odd_images_are_answered_or_listed(method):
    rng = np.random.default_rng(0)
    odd = {
        "tiny": rng.random((12, 12)),
        "thin": rng.random((12, 900)),
        "noise": rng.random((200, 200)),
        "ramp": np.indices((60, 60))[0] * 1.0,
        "dot": np.pad(np.ones((2, 2)), 40),
        "disc": np.hypot(*(np.indices((90, 90)) - 45)).clip(max=30),
        "line": np.pad(rng.random((1, 70)) + 1, 8),
        "volume": rng.random((20, 20, 20)),
    }
    matches = itk_pgreg.match(odd | images([0], 0), odd | images([0], 1), method=method, shortlist=3)
    assert len(matches.answers) + len(matches.unused_queries) == 9
    assert best(matches)["0.png"] == "0.png"
    assert np.isfinite([row["score"] for row in matches.rows() if row["rank"] <= 3]).all()
    assert "volume" in {unused.image for unused in matches.unused_gallery}


def test_the_command_lists_what_it_cannot_rank_and_keeps_names_as_text(tmp_path):
    known = write(tmp_path / "known", images(range(4), 0) | {"blank.png": np.zeros((50, 50), np.uint8)})
    one, two, new = images([1, 2, 70], 1).values()
    queries = write(tmp_path / "queries", {"=1+<img src=x>.png": one, "two.png": two, "new.png": new})
    (tmp_path / "queries" / "broken.png").write_bytes(b"\x89PNG and no more")
    lines = ["image,individual", *(f"{k}.png,{k}" for k in range(4)), "=1+<img src=x>.png,1", "two.png,2", "new.png,70"]
    (tmp_path / "who.csv").write_text("\n".join(lines))
    code = "import sys; from itk_pgreg.cli.main import main; sys.exit(main() or 'itk' in sys.modules)"
    call = ["match", known, queries, "-o", str(tmp_path / "ranks.csv"), "--identities", str(tmp_path / "who.csv")]
    said = subprocess.run([sys.executable, "-c", code, *call], check=True, capture_output=True, text=True).stderr
    assert "first for 100.0%" in said and "--curve" in said and "broken.png is not ranked" in said

    ranks = table(tmp_path / "ranks.csv")
    assert list(ranks[0]) == ["query", "rank", "image", "score", "probability"] and len(ranks) == 12
    assert list(ranks[0].values())[:3] == ["'=1+<img src=x>.png", "1", "1.png"]
    verdicts = {row["image"]: row["status"] for row in table(tmp_path / "ranks.images.csv")}
    assert [verdicts[f"{n}.png"] for n in ("two", "new", "broken", "blank")] == ["matched", "new", *["unreadable"] * 2]
    page = (tmp_path / "ranks.html").read_text()
    assert "<img src=x>" not in page and "&lt;img src=x&gt;" in page and "Rank-k" in page and "probably new" in page
    assert main(call) == 2


def test_masks_and_midlines_that_name_no_photograph_are_reported(pgreg, tmp_path):
    known, queries = write(tmp_path / "known", images([0], 0)), write(tmp_path / "queries", images([1], 1))
    whole = {name: np.ones_like(image) for name, image in (images([0], 0) | images([1], 1)).items()}
    masks = write(tmp_path / "masks", whole | {"1_mask.png": whole["1.png"]})
    (tmp_path / "masks" / "notes.txt").write_text("drawn on Monday")
    (tmp_path / "lines.csv").write_text("image,x,y\nknown/0.png,9,9\nknown/0.png,60,60\n7.png,9,9\n7.png,60,60\n")
    options = "--masks", masks, "--midlines", tmp_path / "lines.csv", "--method", "cascade"
    said = pgreg("match", known, queries, "-o", tmp_path / "ranks.csv", "--shortlist", 0, *options).err
    assert "masks name no photograph, and are not used: 1_mask.png\n" in said and "are not used: 7.png\n" in said
    skipped = [(row["image"], row["role"]) for row in table(tmp_path / "ranks.images.csv")[1:]]
    assert skipped == [("1_mask.png", "mask"), ("7.png", "midline")]
    assert "1.png, 1_mask.png" in pgreg("match", known, "--save-gallery", tmp_path / "g.npz", *options).err


def test_the_command_builds_extends_and_queries_a_saved_gallery(tmp_path):
    saved, ranks = str(tmp_path / "gallery.npz"), tmp_path / "ranks.csv"
    assert main(["match", write(tmp_path / "a", images(range(3), 0)), "--save-gallery", saved]) == 0
    add = ["match", saved, "--add", write(tmp_path / "b", images([8], 0)), "--save-gallery", saved]
    assert (main(add), main([*add, "--overwrite"])) == (2, 0)
    assert main(["match", saved, write(tmp_path / "c", images([8], 1)), "-o", str(ranks), "--top", "1"]) == 0
    assert [row["image"] for row in table(ranks)] == ["8.png"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--curve", "0", "2"], "both above 0"),
        (["--identities", "{file}"], "lines.csv: no header such as image,individual"),
        (["--midlines", "{file}"], "only by the method cascade"),
        (["--midlines", "{file}", "--method", "cascade"], "lines.csv: 0.png needs two or more points"),
        (["--add", "{empty}"], "no images were found in"),
        (["--masks", "{empty}"], "no masks were found in"),
        (["--save-gallery", "{file}"], "must end in .npz"),
    ],
)
def test_a_wrong_call_gives_its_cause(tmp_path, capsys, options, cause):
    folder, file = write(tmp_path / "known", images([0], 0)), tmp_path / "lines.csv"
    file.write_text("image,x,y\n0.png,3,4\n")
    options = [option.format(file=file, empty=write(tmp_path / "empty", {})) for option in options]
    assert main(["match", folder, folder, "-o", str(tmp_path / "ranks.csv"), *options]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "ranks.csv").exists()
