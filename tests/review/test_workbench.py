"""Changes from the page, without a browser: what they store, and that nothing beside them is lost."""

import errno
import io
import json
import shutil
import threading
import zipfile

import numpy as np
import pytest
from hands import by_hand, cells, edit, table
from review_page import hand_work

import itk_pgreg
from itk_pgreg.errors import InputError
from itk_pgreg.io.folder import in_background, locked
from itk_pgreg.review.commands import DECODER
from itk_pgreg.review.downloads import download
from itk_pgreg.review.overview import Overview
from itk_pgreg.review.workbench import Workbench
from itk_pgreg.study import actions, journal
from itk_pgreg.study import study as study_module


def do(bench, verb, **fields):
    return bench.save(DECODER.decode(json.dumps({"do": verb, **fields})))


def move(bench, image, landmark, *place):
    return do(bench, "move", image=f"hand_{image}.png", landmark=landmark, place=place)


def places(result):
    return {
        (image[5], name): entry.place for (image, name), entry in hand_work(result).points.items() if image[5] != "0"
    }


def shown(bench, image):
    return {point["name"]: point for point in bench.points(f"hand_{image}.png")["points"]}


def test_a_change_is_on_disk_at_once_while_another_run_holds_the_folder(result):
    bench = Workbench(result)
    with locked(result):
        move(bench, 1, "b", 50.25, 60.5)
        assert places(result) == {("1", "b"): (50.25, 60.5)} and bench.is_behind
    itk_pgreg.load(result).mark()
    assert by_hand(result)["hand_1", "b"] == (50.25, 60.5) and not bench.is_behind


@pytest.mark.parametrize(("module", "step"), [(actions, "undoing"), (study_module, "publish")])
def test_a_change_that_comes_in_the_middle_of_a_command_is_kept_and_seen(result, monkeypatch, module, step):
    bench, atlas, original = Workbench(result), itk_pgreg.load(result), getattr(module, step)
    move(bench, 1, "a", 10, 11)
    monkeypatch.setattr(module, step, lambda *given: (move(bench, 2, "b", 20, 21), original(*given))[1])
    atlas.undo()
    assert places(result) == {("2", "b"): (20, 21)}
    assert atlas.landmarks("hand_2.png")[1].tolist() == [20, 21] and shown(bench, 1)["a"]["state"] == "automatic"


def test_writers_at_the_same_time_lose_nothing(result):
    def write(image):
        bench = Workbench(result)
        for step in range(10):
            move(bench, image, "abcde"[step % 5], step, image)

    threads = [threading.Thread(target=write, args=(image,)) for image in (1, 2, 3)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert places(result) == {(str(i), name): (5 + k, i) for i in (1, 2, 3) for k, name in enumerate("abcde")}
    assert len(itk_pgreg.load(result).history()) == 31


def test_a_command_waits_for_the_background(result):
    held, done = threading.Event(), threading.Event()

    def background():
        with in_background(result), locked(result):
            held.set()
            done.wait(0.5)

    (thread := threading.Thread(target=background)).start()
    held.wait()
    assert itk_pgreg.load(result).absent("hand_1.png", "a").change == 2
    thread.join()


def test_a_save_that_fails_leaves_no_trace(result, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    bench = Workbench(result)
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(journal, "write_bytes", full)
        move(bench, 1, "a", 10, 11)
    move(bench, 1, "b", 20, 21)
    assert places(result) == {("1", "b"): (20, 21)} and shown(bench, 1)["a"]["state"] == "automatic"


def test_a_point_is_accepted_where_it_was_shown_and_never_over_hand_work(result):
    bench = Workbench(result)
    move(bench, 1, "b", 20, 21)
    do(bench, "set", state="accepted", points={"hand_1.png": {"a": [7, 8], "b": [1, 2]}})
    assert places(result) == {("1", "a"): (7, 8), ("1", "b"): (20, 21)}


def test_undo_and_redo_walk_the_history_and_new_work_ends_the_redoing(result):
    bench = Workbench(result)
    for x in (1, 2, 3):
        move(bench, 1, "a", x, 0)
    for verb, x in (("undo", 2), ("undo", 1), ("redo", 2), ("undo", 1), ("redo", 2), ("redo", 3), ("undo", 2)):
        assert do(bench, verb)["image"] == "hand_1.png" and places(result) == {("1", "a"): (x, 0)}
    move(bench, 1, "a", 9, 0)
    with pytest.raises(InputError, match="nothing to redo"):
        do(bench, "redo")


@pytest.mark.parametrize(
    ("verb", "fields", "cause"),
    [
        ("move", {"image": "../hand_1.png", "landmark": "a", "place": [1, 1]}, "no fitted image"),
        ("move", {"image": "hand_1.png", "landmark": "gone", "place": [1, 1]}, "no landmark called gone"),
        ("move", {"image": "hand_1.png", "landmark": "a", "place": [1, 1, 1]}, "2 coordinates"),
        ("move", {"image": "hand_1.png", "landmark": "a", "place": [1, 900]}, "is outside"),
        ("add", {"image": "hand_1.png", "landmark": "A", "place": [1, 1]}, "a is taken"),
        ("add", {"image": "hand_1.png", "landmark": "two\nlines", "place": [1, 1]}, "one line"),
        ("rename", {"landmark": "a", "to": "b"}, "b is taken"),
        ("rename", {"landmark": "a", "to": ""}, "one line"),
        ("ruler", {"image": "hand_1.png", "ends": [[1, 1], [1, 1]], "millimetres": 5}, "lie apart"),
        ("measure", {"name": "m", "landmarks": ["a", "a"]}, "two landmarks"),
    ],
)
def test_what_cannot_be_done_is_refused_and_stores_nothing(result, verb, fields, cause):
    with pytest.raises(InputError, match=cause):
        do(Workbench(result), verb, **fields)
    assert len(itk_pgreg.load(result).history()) == 1


def redefine(bench):
    """Two landmarks swap their names, one goes and another takes its name, and the order changes."""
    for old, new in (("a", "swap"), ("b", "a"), ("swap", "b")):
        do(bench, "rename", landmark=old, to=new)
    do(bench, "remove", landmark="c")
    do(bench, "rename", landmark="d", to="c")
    do(bench, "order", landmarks=["e", "c"])


def test_landmarks_take_their_points_notes_and_measurements_along_and_all_can_be_undone(result):
    bench, atlas = Workbench(result), itk_pgreg.load(result)
    edit(result / "landmarks.csv", {("hand_1", "a"): {"remark": "faint"}})
    atlas.mark()
    before = atlas.landmarks("hand_1.png")
    do(bench, "measure", name="kept", landmarks=["a", "e"])
    do(bench, "measure", name="lost", landmarks=["a", "c"])
    redefine(bench)
    assert np.allclose([point["place"] for point in shown(bench, 1).values()], before[[4, 3, 0, 1]], atol=0.5)
    atlas.mark()
    assert atlas.landmark_names == ("e", "c", "b", "a") and cells(result)["hand_1", "b"]["remark"] == "faint"
    assert hand_work(result).measurements == {"kept": ("b", "e")}
    for _ in range(6):
        do(bench, "undo")
    atlas.mark()
    assert atlas.landmark_names == tuple("abcde") and np.allclose(atlas.landmarks("hand_1.png"), before)


@pytest.mark.parametrize(("format", "edited"), [("table", True), ("csv", False), ("fcsv", True), ("pts", True)])
def test_a_file_from_before_the_renaming_brings_only_its_edits(result, tmp_path, format, edited):
    atlas, back = itk_pgreg.load(result), tmp_path / ("back.csv" if format in ("table", "csv") else "back")
    x = atlas.landmarks("hand_1.png")[0, 0]
    shutil.copy(result / "landmarks.csv", back) if format == "table" else atlas.export_landmarks(back, format)
    redefine(Workbench(result))
    atlas.mark()
    if edited:
        file = back / f"hand_1.{format}" if back.is_dir() else back
        text, whole = file.read_text(), f"{int(x)}.{f'{x % 1:.6f}'[2:4]}"
        assert whole in text
        file.write_text(text.replace(whole, f"{int(x) + 5}.{whole[-2:]}", 1))
    atlas.mark(back)
    assert list(places(result)) == [("1", "b")] * edited and atlas.landmark_names == ("e", "c", "b", "a")
    assert not edited or places(result)["1", "b"][0] == pytest.approx(x + 5, abs=0.01)


def test_the_queue_and_the_sheet_go_by_the_expected_error_and_pass_by_hand_work(result):
    bench, atlas = Workbench(result), itk_pgreg.load(result)
    overview = Overview.of(bench.marked)
    move(bench, 1, "a", 10, 11)
    do(bench, "exclude", image="hand_2.png", excluded=True)
    expected = {
        (row.image, name): (found.statuses[k] != "ok", found.errors[k] / row.scale)
        for row, found in itk_pgreg.load(result).transferred()
        for k, name in enumerate(atlas.landmark_names)
        if found.sources[k] == "transferred" and row.image != "hand_1.png"
    }
    queue = [(entry["image"], entry["landmark"]) for entry in overview.queue(bench.marked, 100)]
    assert len(queue) == 19 and [key for key in queue if key in expected] == sorted(expected, key=expected.get)[::-1]
    sheet = overview.sheet(bench.marked, "a")
    assert [cell["image"] for cell in sheet[:3]] == [image for image, name in queue if name == "a"]
    assert [cell["state"] for cell in sheet[3:]] == ["placed"] * 2


def test_downloads_hold_the_last_change(result, tmp_path, pgreg):
    bench = Workbench(result)
    do(bench, "measure", name="=span", landmarks=["a", "b"])
    do(bench, "measure", name="bend", landmarks=["a", "b", "c"])
    move(bench, 1, "a", 10, 10), move(bench, 1, "b", 13, 14)
    for kind in ("landmarks.csv", "measurements.csv", "definitions.csv"):
        (tmp_path / kind).write_bytes(download(bench, kind)[1])
    assert by_hand(tmp_path)["hand_1", "b"] == (13, 14)
    lengths = {(row["image"], row["measurement"]): row["value"] for row in table(tmp_path / "measurements.csv")}
    assert lengths["hand_1.png", "'=span"] == "5"
    printed = pgreg("measure", result, "--measurements", tmp_path / "definitions.csv").out
    assert printed == (tmp_path / "measurements.csv").read_text()
    assert "hand_1.pts" in zipfile.ZipFile(io.BytesIO(download(bench, "pts")[1])).namelist()
    with pytest.raises(InputError, match="no download"):
        download(bench, "fits/sources.json")


@pytest.mark.slow
def test_work_goes_on_after_the_atlas_is_rebuilt(result):
    bench = Workbench(result)
    move(bench, 1, "a", 10, 11)
    edition = bench.state()["edition"]
    itk_pgreg.register(
        bench.study.locations.images["hand_1.png"].paths[0].parent, output=result, overwrite=True, seed=1
    )
    move(bench, 2, "a", 12, 13)
    assert bench.state()["edition"] != edition and places(result) == {("1", "a"): (10, 11), ("2", "a"): (12, 13)}
