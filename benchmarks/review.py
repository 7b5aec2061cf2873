"""How fast the review page is, in headless Chromium on generated hands. It ends with status 1 if a limit is passed."""

import argparse
import os
import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import itk_pgreg
from itk_pgreg.datasets.hands import phantom
from itk_pgreg.study.locations import Locations
from itk_pgreg.study.store import ROWS, write_rows

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from review_page import SETTLED, Tab, chromium, command  # noqa: E402

SIDE, COUNT, MANY = 3000, 10, 10_000
TIMER = f"""() => {{
    const settled = {SETTLED};
    window.timed = new Promise((resolve) => addEventListener('keyup', async (event) => {{
        do await new Promise(requestAnimationFrame); while (!settled());
        resolve((performance.now() - window.pressed) / 1000);
    }}, {{ once: true }}));
    addEventListener('keydown', (event) => (window.pressed = event.timeStamp), {{ once: true, capture: true }});
}}"""


def large_images(folder, suffix):
    """A marked study of noisy 16-bit films, or of colour photographs as JPEG."""
    (folder / "images").mkdir(parents=True)
    rng, joints = np.random.default_rng(0), {}
    for k in range(COUNT):
        hand, name = phantom(rng, SIDE // 6), f"hand_{k}{suffix}"
        pixels = cv2.resize(hand.pixels.astype(np.float32), (SIDE, SIDE)) + rng.normal(0, 2, (SIDE, SIDE))
        pixels = (pixels[..., None] * [0.7, 0.9, 1]).clip(0, 255) if suffix == ".jpg" else (16 * pixels).clip(0, 4095)
        cv2.imwrite(folder / "images" / name, pixels.astype(np.uint8 if suffix == ".jpg" else np.uint16))
        joints[name] = hand.joints[:, ::-1] * 6 + 2.5
    itk_pgreg.register(folder / "images", output=folder / "result").mark({"hand_0" + suffix: joints["hand_0" + suffix]})
    return folder / "result"


def many_images(result, folder):
    """The same images and fits, listed again under other names until there are `MANY`."""
    shutil.copytree(result, folder)
    rows, places = itk_pgreg.load(folder).rows, Locations.read(result)
    for k in range(len(rows), MANY):
        row = rows[k % COUNT]
        rows.append(replace(row, image=f"copy_{k}", id=f"copy_{k}", marking_order=k + 1))
        os.link(folder / "fits" / f"{row.id}.npz", folder / "fits" / f"copy_{k}.npz")
        places.images[f"copy_{k}"] = places.images[row.image]
    write_rows(folder / ROWS, rows)
    places.write(folder, folder)
    itk_pgreg.load(folder).mark()
    return folder


def after_key(tab, key):
    """Seconds from the key going down to the frame in which the page has drawn all, and says that all is saved."""
    tab.page.evaluate(TIMER)
    tab.page.keyboard.press(key)
    return tab.page.evaluate("window.timed")


def next_images(browser, result, pause):
    with command(result) as (_, address):
        tab = Tab(browser, address)
        seconds = [(time.sleep(pause), after_key(tab, "j"))[1] for _ in range(COUNT - 1)]
        tab.page.close()
    return seconds


def changes(browser, result):
    """With pauses long and short, so that some come while the tables are being written."""
    with command(result) as (process, address):
        tab = Tab(browser, address)
        tab.press("j")
        seconds = [(time.sleep(0.3 if k % 8 else 2), after_key(tab, "a" if k % 2 else "ArrowUp"))[1] for k in range(40)]
        tab.page.close()
        process.kill()  # the tables are not waited for
    return seconds


def opening(browser, result):
    """From the start of the command until the first image is drawn with its points, in a browser that is running."""
    page, start = browser.new_page(), time.perf_counter()
    with command(result) as (_, address):
        page.goto(address)
        page.evaluate(f"async () => {{ while (!({SETTLED})()) await new Promise(requestAnimationFrame); }}")
        seconds = time.perf_counter() - start
        page.close()
    return seconds


def main(scratch):
    results = {suffix: scratch / suffix[1:] / "result" for suffix in (".jpg", ".png", ".tif")}
    for suffix in (suffix for suffix, result in results.items() if not result.exists()):
        large_images(scratch / suffix[1:], suffix)
    if not (many := scratch / "many").exists():
        many_images(results[".jpg"], many)
    print("| Seconds until | Median | Longest | Limit |\n|---|---|---|---|")
    passed = []

    def row(what, seconds, limit=None):
        print(f"| {what} | {np.median(seconds):.3f} | {max(seconds):.3f} | {limit or ''} |", flush=True)
        passed.append(not limit or np.median(seconds) <= limit)

    with chromium() as browser:
        row(f"a study of {MANY:,} images opens", [opening(browser, many) for _ in range(5)], 2)
        for suffix, result in results.items():
            row(f"the next {suffix} shows, after a second on the last", next_images(browser, result, 1), 0.3)
            row(f"the next {suffix} shows, with no pause", next_images(browser, result, 0))
        for result, count in ((results[".jpg"], COUNT), (many, MANY)):
            copy = shutil.copytree(result, scratch / "changed", copy_function=os.link)
            row(f"a change is saved, among {count:,} images", changes(browser, copy), 0.1)
            shutil.rmtree(copy, ignore_errors=True)
    return int(not all(passed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="make the studies here, or use those that are")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(parser.parse_args().keep or Path(folder)))
