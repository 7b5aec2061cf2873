"""The page from end to end, with real mouse and key events. What it did is read from the disk."""

import shutil
import time

import numpy as np
import psutil
import pytest
from hands import by_hand, cells, edit, table
from PIL import Image
from review_page import command, hand_work

import itk_pgreg

pytestmark = pytest.mark.slow
NAME = "<img src=x onerror=alert(1)>"


def states(result, image):
    return {name: entry.state for (own, name), entry in hand_work(result).points.items() if own == image}


def test_a_first_study_from_the_empty_page_to_a_table_of_lengths(made, unmarked, review):
    tab, truth = review(unmarked, background=True), made[1]
    first = tab.text("#image-name")
    assert itk_pgreg.load(unmarked).row(first).marking_order == 1 and "first landmark" in tab.text("#hint")
    for name, place in truth[first].items():
        tab.click(*tab.screen_of(place))
        tab.answer(name)
    tab.press("j")
    second = tab.text("#image-name")
    assert second != first and tab.page.locator("#landmarks .automatic, #landmarks .doubtful").count() == 5
    for place in truth[second].values():
        tab.click(*tab.screen_of(place), shift=True)
    tab.until("() => document.getElementById('error').textContent.endsWith('px')")
    errors = itk_pgreg.load(unmarked).mark().leave_one_out
    assert float(tab.text("#error").split()[0]) == pytest.approx(np.mean(list(errors.values())), abs=0.06)
    assert tab.text("#reviewed") == "2 of 6 images"
    listed = tab.page.locator("#image-list span").all_inner_texts()
    order = sorted(itk_pgreg.load(unmarked).rows, key=lambda row: row.marking_order)
    assert listed == [first, second, *(row.image for row in order[:4])], "the rest follow the new marking order"

    tab.press("r")
    tab.click(*tab.screen_of([20, 20]))
    tab.click(*tab.screen_of([110, 140]))
    tab.page.check("#option")
    tab.page.focus("#answer")
    tab.answer("75,0 mm")
    for key, landmarks, name in (("l", "ac", "span"), ("g", "bad", "spread")):
        tab.press(key)
        for landmark in landmarks:
            tab.click(*tab.screen_of(truth[second][landmark]))
        tab.answer(name)
    tab.page.mouse.move(*tab.screen_of(truth[second]["a"]))
    tab.page.mouse.down()
    before = tab.text("#measurements")
    tab.page.mouse.move(*tab.screen_of(truth[second]["a"] + [20, 10]))
    live = [float(text.strip("° m")) for text in tab.page.locator("#measurements b").all_inner_texts()]
    assert tab.text("#measurements") != before
    tab.page.mouse.up()
    tab.page.click("text=Download")
    with tab.page.expect_download() as download:
        tab.page.click("[data-file='measurements.csv']")
    rows = table(download.value.path())
    assert [float(row["value"]) for row in rows if row["image"] == second] == pytest.approx(live, abs=0.06)
    for row in (row for row in rows if row["measurement"] == "span" and row["image"] != second):
        true = np.linalg.norm(truth[row["image"]]["a"] - truth[row["image"]]["c"]) / 2
        assert (float(row["value"]), row["unit"]) == (pytest.approx(true, rel=0.05), "mm")


def test_every_correction_reaches_the_disk_and_can_be_undone(result, review):
    tab, image = review(result), "hand_3.png"
    tab.show(image)
    a, b, c, *_ = itk_pgreg.load(result).landmarks(image)
    tab.click(*np.add(tab.screen_of(b), 2))
    tab.drag((300, 150), (340, 170))
    assert not states(result, image), "a click selects, and a drag beside the points pans"
    tab.drag(np.add(tab.screen_of(a), 3), np.add(tab.screen_of(a + [10, -6]), 3))
    tab.press("ArrowDown", "Shift+ArrowLeft")
    assert np.allclose(hand_work(result).points[image, "a"].place, a + [9.8, -5], atol=0.4)
    tab.press("n", "x", "a")
    assert states(result, image) == {"a": "placed", "b": "absent", "c": "accepted"}
    assert np.allclose(hand_work(result).points[image, "c"].place, c, atol=1)
    tab.press("b", "b", "Backspace", "e")
    assert "b" not in states(result, image) and hand_work(result).excluded == {image}
    tab.press("Control+z", "Control+z")
    assert states(result, image)["b"] == "absent" and not hand_work(result).excluded
    tab.press("Control+Shift+z", "Shift+A")
    assert states(result, image) == {"a": "placed", **dict.fromkeys("bcde", "accepted")}


def test_landmarks_and_curves_are_named_ordered_and_deleted_and_names_stay_text(result, review):
    tab = review(result)
    tab.show("hand_0.png")
    tab.press("c")
    tab.answer("rim")
    for place in ([30, 30], [40, 25], [50, 30]):
        tab.click(*tab.screen_of(place))
    tab.press("Enter")
    tab.page.dblclick("#landmarks li")
    tab.answer(NAME)
    tab.press("Shift+N", "n", "Shift+Delete")
    assert tab.page.locator("#landmarks span").all_inner_texts() == ["b", NAME, "d", "e", "rim_1", "rim_2", "rim_3"]
    assert tab.page.locator("img").count() == 0
    itk_pgreg.load(result).mark()
    rows = [(name, row["curve"]) for (image, name), row in cells(result).items() if image == "hand_4"]
    assert rows == [*((name, "") for name in ("b", NAME, "d", "e")), *((f"rim_{k}", "rim") for k in (1, 2, 3))]


def test_the_queue_works_by_keyboard_alone_and_starts_with_the_damaged_finger(made, result, review, tmp_path):
    pixels, (x, y) = np.array(Image.open(made[0] / "images/hand_4.png")), made[1]["hand_4.png"]["d"].astype(int)
    pixels[max(y - 14, 0) : y + 22, x - 8 : x + 8] = np.median(pixels)
    Image.fromarray(pixels).save(tmp_path / "damaged.png")
    itk_pgreg.load(result).add(tmp_path / "damaged.png")
    tab = review(result, background=True)
    tab.press("q")
    tab.until("() => document.querySelector('#queue-list [aria-current]') && document.getElementById('empty').hidden")
    tab.until("() => document.getElementById('image-name').textContent === 'damaged.png'")
    reason = tab.text("#queue-list li:first-child p")
    assert tab.text("#queue-list li:first-child b") == "d" and reason and reason in tab.text("#hint")
    listed = [text.split()[1::-1] for text in tab.page.locator("#queue-list li").all_inner_texts()[:4]]
    tab.press("x", "a", "n", "ArrowUp", "Enter")
    done = [states(result, image).get(landmark) for image, landmark in listed]
    assert done == ["absent", "accepted", None, "placed"]

    tab.press("s")
    tab.page.click("#landmarks li[title=a]")
    tab.until("() => document.getElementById('sheet-title').textContent === 'a'")
    left = sum("a" not in states(result, row.image) for row in itk_pgreg.load(result).fitted)
    tab.until(f"() => document.getElementById('accept-page').textContent.startsWith('Accept these {left} ')")
    tab.press("Shift+A")
    assert left >= 3 and all("a" in states(result, row.image) for row in itk_pgreg.load(result).fitted)
    second = tab.page.locator("#cells li").nth(1).get_attribute("title").split("\n")[0]
    tab.press("ArrowRight", "Enter")
    assert tab.text("#image-name") == second and tab.text("#landmarks [aria-current] span") == "a"


def test_outlines_the_atlas_the_window_and_the_loupe_show_where_they_should(result, review):
    labels = np.zeros((192, 192), np.uint8)
    labels[100:150, 40:70] = 1
    itk_pgreg.load(result).mark_labels({"hand_0.png": labels})
    tab = review(result)
    tab.show("hand_0.png")
    tab.press("h")
    tab.page.wait_for_timeout(500)
    pixels, corner = tab.pixels()
    outline = np.argwhere(pixels[..., 0] - pixels[..., 2] > 50)[:, ::-1] + corner + 0.5
    assert np.allclose(
        [outline.min(0), outline.max(0)], [tab.screen_of([39.5, 99.5]), tab.screen_of([69.5, 149.5])], atol=2
    )

    def middle():
        return tab.pixels()[0][120:420, 310:520, 1].astype(float)

    tab.press("o")
    plain = middle()
    tab.page.locator("#blend").fill("1")
    tab.settle()
    assert np.abs(middle() - plain).mean() > 5 and np.corrcoef(middle().ravel(), plain.ravel())[0, 1] > 0.8
    tab.page.locator("#blend").fill("0")
    tab.drag((600, 300), (520, 240), "right")
    assert middle().mean() > plain.mean() + 10 and middle().std() > 1.2 * plain.std()
    tab.press("w")
    assert np.array_equal(middle(), plain)
    tab.press("p")
    tab.page.mouse.move(*tab.screen_of([96, 96]))
    tab.settle()
    assert np.ptp(tab.pixels()[0][60:120, -120:-60, 1]) > np.ptp(pixels[60:120, -120:-60, 1]) + 50


def test_moved_images_can_be_pointed_at_and_another_picture_is_not_shown(made, result, review, tmp_path):
    (result / "fits/sources.json").unlink()
    tab, moved = review(result), shutil.copytree(made[0] / "images", tmp_path / "moved")
    tab.show("hand_2.png")
    tab.press("a")
    assert tab.page.is_visible("#missing") and not states(result, "hand_2.png")
    tab.page.fill("#folder", str(tmp_path / "nowhere"))
    tab.press("Enter")
    tab.until("() => document.getElementById('notice').textContent.includes('no such folder')")
    tab.page.fill("#folder", str(moved))
    tab.press("Enter")
    tab.until("() => document.getElementById('missing').hidden")
    shutil.copy(moved / "hand_0.png", moved / "hand_5.png")
    tab.show("hand_5.png")
    assert "not the picture that was registered" in tab.text("#missing")


def test_a_refused_save_shows_as_failed_and_can_be_tried_again(result, review):
    tab, changes = review(result), result / "handwork/changes"
    tab.show("hand_2.png")
    changes.rename(result / "aside")
    changes.write_text("a file where the folder should be")
    tab.press("a")
    assert tab.text("#saved") == "Not saved" and "accepting a on hand_2.png" in tab.text("#banners")
    tab.until("() => !document.querySelector('#landmarks .accepted')")
    changes.unlink()
    (result / "aside").rename(changes)
    tab.page.click("text=Try again")
    tab.settle()
    assert tab.text("#saved") == "Saved" and states(result, "hand_2.png") == {"a": "accepted"}


def test_two_tabs_a_command_an_edited_table_a_reload_and_a_kill_lose_nothing(result, review, pgreg):
    with command(result) as (process, address):
        one, two = review(address), review(address)
        one.show("hand_2.png"), two.show("hand_2.png")
        edit(result / "landmarks.csv", {("hand_2", "e"): {"x": 70, "y": 80}})
        one.press("a")
        two.press("n", "x")
        pgreg("mark", result, "--absent", "hand_2.png", "d")
        one.until("() => document.querySelectorAll('#landmarks :is(.accepted, .absent, .placed)').length === 4")
        two.page.reload()
        two.settle()
        assert two.text("#image-name") == "hand_2.png" and two.page.locator("#landmarks .absent").count() == 2
        two.press("n", "n", "ArrowUp")
        children = psutil.Process(process.pid).children()
        process.kill()
        two.press("x")
        assert two.text("#saved") == "Not saved" and "does not answer" in two.text("#banners")
    assert states(result, "hand_2.png") == dict(a="accepted", b="absent", c="placed", d="absent", e="placed")
    deadline = time.monotonic() + 60
    while any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children):
        assert time.monotonic() < deadline, "the background outlives the server"
        time.sleep(0.1)


def test_stopping_brings_the_tables_up_to_date(result, review):
    with command(result) as (process, address):
        tab = review(address)
        tab.show("hand_2.png")
        tab.press("x")
        process.terminate()
        assert process.wait(60) == 0
    assert by_hand(result)["hand_2", "a"] is None
