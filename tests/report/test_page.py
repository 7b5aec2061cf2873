"""The report as a file, and in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hands import save_table

import itk_pgreg
from itk_pgreg.compute.workers import Workers
from itk_pgreg.datasets.hands import phantom
from itk_pgreg.report import page_landmarks
from itk_pgreg.report.figures import Figures
from itk_pgreg.report.page import MOST_PICTURES, TO_MARK, Content, write_report
from itk_pgreg.study.rows import ImageRow

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--virtual-time-budget=5000", "--window-size=1280,900"),
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
]
NAME = """</script><!--<img src=x onerror="document.title='run'"> & {{ 7 }} é.png"""
PROBE = """<script>
const errors = [], all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((node) => node.textContent);
const set = (node, value) => { node.value = value; node.dispatchEvent(new Event("input", { bubbles: true })); };
const pause = () => new Promise((done) => setTimeout(done, 50));
addEventListener("error", (event) => errors.push(event.message ?? "a resource did not load"), true);
addEventListener("securitypolicyviolation", (event) => errors.push(event.blockedURI));
addEventListener("load", async () => {
  await pause();
  const found = await (async () => { STEPS })().catch((error) => errors.push(String(error)));
  document.body.textContent = JSON.stringify({ found, errors });
});
</script>"""


@pytest.fixture(scope="module")
def registered():
    """An atlas, and the joints of its first image."""
    rng = np.random.default_rng(1)
    hands = {f"hand{k}.png": phantom(rng, 200, spread=0.4) for k in range(5)}
    images = {name: hand.pixels for name, hand in hands.items()}
    atlas = itk_pgreg.register({**images, NAME: rng.integers(0, 255, (200, 200), np.uint8)})
    return atlas, hands["hand0.png"].joints[:, ::-1]


@pytest.fixture(scope="module")
def content(registered):
    atlas = registered[0]
    rows = [
        *atlas.rows,
        ImageRow("cut.png", "cut", "unreadable", "<b>cut</b> short"),
        ImageRow("dose", "dose", "skipped", "SR"),
    ]
    return Content(atlas.model, rows, atlas.fit, atlas.info, [])


@pytest.fixture(scope="module")
def marked(registered, content, tmp_path_factory):
    """A saved copy, with a wrist that has an awkward name and with a curve along a finger."""
    atlas, joints = registered
    atlas.save(folder := tmp_path_factory.mktemp("marked") / "result")
    rows = [{"landmark": NAME, "curve": "", "k": 0}, *({"landmark": f"f{k}", "curve": "f", "k": k} for k in (7, 8, 9))]
    marks = [{"image": "hand0.png", **dict(zip("xy", joints[row.pop("k")])), **row} for row in rows]
    (atlas := itk_pgreg.load(folder)).mark(save_table(folder.parent / "marks.csv", marks))
    atlas.absent("hand3.png", "f8")
    return atlas


def content_of(atlas):
    return Content.of(atlas._study.recorded, atlas.info)


def data_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


@pytest.fixture
def write(tmp_path):
    def write(content):
        with Workers() as workers:
            write_report(tmp_path / "report.html", content, workers)
        return (tmp_path / "report.html").read_text("utf-8")

    return write


@pytest.fixture
def browse(write, tmp_path):
    """Open a report, run the JavaScript `steps` in it, and give what they return."""
    if not CHROMIUM:
        pytest.skip("needs Chromium")

    def browse(content, steps):
        page = tmp_path / "probed.html"
        page.write_text(write(content).replace("</head>", PROBE.replace("STEPS", steps) + "</head>"), "utf-8")
        command = [CHROMIUM, *FLAGS, "--dump-dom", f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
        dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
        result = json.loads(html.unescape(re.search(r"<body[^>]*>(.*)</body>", dom, re.DOTALL)[1]))
        assert result["errors"] == []
        return result["found"]

    return browse


def many(content, count):
    row = content.rows[0]
    rows = [replace(row, image=f"p{k:05d}/IM0001", fit=1 - k / 2e4, marking_order=k + 1) for k in range(count)]
    return replace(content, rows=rows, fit_of=lambda _: content.fit_of(row.image))


def test_warnings_come_first_as_text(content, write):
    page = write(replace(content, warnings=["Two <kinds> of object."]))
    assert "<h1>Check this result" in page
    assert page.index("Two &lt;kinds&gt; of object.") < page.index('class="counts"')


def test_the_headline_counts_images_and_not_other_files(content, write):
    assert "<h1>5 of 7 registered well; 2 need a look</h1>" in write(content)
    assert "<h1>All 5 images registered</h1>" in write(replace(content, rows=content.rows[:5] + content.rows[-1:]))


def test_it_is_small_and_names_no_other_file(content, write):
    page = write(many(content, 100))
    assert len(page) < 3e6
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)', page))


def test_the_page_and_its_controls(content, browse):
    found = browse(
        content,
        """
        const pixels = () => byId("morph").toDataURL(), card = all("article")[2];
        const seen = { title: document.title, names: texts("article .name"), badges: texts("article .badge"),
          reasons: texts("article .reason"), facts: texts("article .facts"), toMark: texts("#to-mark .name"),
          discs: all("#parts circle").length, stages: texts("#times dt"), pictures: all("article .own").length,
          loaded: all("img").every((image) => image.naturalWidth > 0),
          overflows: document.documentElement.scrollWidth > innerWidth };
        set(card.querySelector("input"), 0.5);
        seen.blend = getComputedStyle(card.querySelector(".mean")).opacity;
        const mean = pixels();
        set(all("#modes input")[0], 3);
        seen.morphed = pixels() !== mean;
        byId("modes").reset();
        await pause();
        seen.restored = pixels() === mean;
        set(byId("status"), "failed");
        set(byId("layout"), "table");
        return { ...seen, failed: texts("tbody td:first-child") };
        """,
    )
    good = sorted(content.rows[:5], key=lambda row: (round(row.fit, 3), row.image))
    assert found["names"] == [NAME, "cut.png", *(row.image for row in good), "dose"]
    assert found["badges"] == ["failed", "unreadable", *["ok"] * 5, "skipped"]
    assert found["reasons"][1] == "<b>cut</b> short" and found["title"].startswith("5 of 7")
    assert re.match(rf"fit 0\.\d\d · \d+ of {len(content.model.radii)} parts", found["facts"][2])
    assert found["toMark"] == [row.image for row in sorted(good, key=lambda row: row.marking_order)]
    assert (found["discs"], found["stages"]) == (len(content.model.radii), list(content.info["seconds"]))
    assert (found["pictures"], found["blend"], found["failed"]) == (5, "0.5", [NAME])
    assert found["loaded"] and found["morphed"] and found["restored"] and not found["overflows"]


def test_landmarks_and_parts_never_show_together(marked, browse):
    steps = """
        const cardOf = (name) => all("article").find((card) => card.querySelector(".name").textContent === name);
        const kinds = (name) => [...cardOf(name).querySelectorAll(".point")].map((point) => point.dataset.kind);
        const counts = () => [all("#cards .point").length, all("#cards .matched").length];
        const seen = { counts: [counts()], kinds: kinds("hand0.png"), names: texts("#atlas-landmarks text"),
          gap: cardOf("hand3.png").querySelector(".curve").getAttribute("d"),
          row: texts("#landmark-table tr:nth-child(3) td"),
          facts: cardOf("hand3.png").querySelector(".marks").textContent };
        set(byId("overlay"), "parts");
        seen.counts.push(counts());
        all("[data-landmark]")[2].click();
        seen.counts.push(counts());
        return { ...seen, first: texts("article .name")[0] };
        """
    found = browse(content_of(marked), steps)
    assert found["counts"] == [[19, 0], [0, 5], [4, 0]] and found["kinds"] == ["by hand"] * 4
    assert found["names"] == [NAME, "f"] and found["row"] == ["f8 f", "3", "1", "·", "1"]
    assert "L" not in found["gap"] and (found["facts"], found["first"]) == ("missing: f8", "hand3.png")


def test_every_change_refreshes_it_and_a_point_lies_where_its_image_is_drawn(marked, tmp_path):
    atlas = itk_pgreg.load(folder := shutil.copytree(marked.folder, tmp_path / "result"))
    before, corrected = (folder / "report.html").read_bytes(), atlas.landmarks("hand2.png")[1] + (3, -2)
    atlas.mark({"hand2.png": {"f7": corrected}})
    data = data_of(page := (folder / "report.html").read_text("utf-8"))
    own = data["drawn"][str([row[0] for row in data["rows"]].index("hand2.png"))]["landmarks"]
    panel = Figures(atlas.model, atlas.landmarks("atlas")[:, ::-1]).sheet.panels[0]
    expected = panel.place(atlas.warp_points([corrected], "hand2.png")[:, ::-1])[0]
    assert own["points"][0][1][:2] == pytest.approx(expected, abs=0.1)
    assert data["landmarks"]["kinds"][own["kinds"][1]] == "by hand"

    (folder / "report.html").write_bytes(before)  # as if the run had been killed just before the report
    os.utime(folder / "report.html", (1, 1))
    atlas.mark()
    assert (folder / "report.html").read_text("utf-8") == page


def test_with_very_many_landmarks_fewer_images_are_drawn(marked, write, monkeypatch):
    monkeypatch.setattr(page_landmarks, "MOST_POINTS", 40)
    content, asked = content_of(marked), []
    found = content.transferred(content.rows[0])
    write(replace(many(content, 1000), transferred=lambda row: asked.append(row) or found))
    assert len(asked) == 10 + TO_MARK


def test_ten_thousand_images_are_paged(content, write, browse):
    big = many(content, 10_000)
    page = write(big)
    assert len(page) < 8e6 and page.count("data:image/jpeg") == 2 + MOST_PICTURES + TO_MARK
    steps = """
        const nodes = all("*").length;
        byId("next").click();
        const range = byId("range").value;
        set(byId("search"), "P00042");
        return [nodes, range, texts("article .name")];
        """
    nodes, shown, names = browse(big, steps)
    assert nodes < 1500 and shown == "21–40 of 10000" and names == ["p00042/IM0001"]


def test_a_labelled_set_with_no_parts_no_modes_and_nothing_that_fits(content, browse):
    shape = replace(content.model.shape, modes=content.model.shape.modes[:0], explained=np.zeros(0))
    model = replace(content.model, radii=np.zeros(0), shape=shape)
    bare = replace(content, model=model, rows=content.rows[5:6], info={"atlas": "c0ffee" * 10, "seconds": {"fit": 0}})
    found = browse(bare, 'return [texts(".kind, h1"), all("#parts, #morph, #to-mark").length, texts("#settings dd")];')
    assert found == [
        ["pgreg · New images fitted to an atlas", "0 of 1 registered well; 1 needs a look"],
        0,
        ["c0ffee" * 2],
    ]


@pytest.mark.slow
def test_volumes_have_three_slices(browse):
    rng = np.random.default_rng(1)
    atlas = itk_pgreg.register([phantom(rng, 48, 3, spread=0.4).pixels for _ in range(6)])
    atlas.mark({"image_000": {"middle": (24, 24, 24)}})
    steps = """
        const mean = byId("morph").toDataURL();
        set(all("#modes input")[0], 3);
        return [data.modes.panels.length, byId("after").naturalWidth / data.size[0], all("article .own").length,
          all("#parts").length, byId("morph").toDataURL() !== mean, all("#atlas-landmarks .point").length];
        """
    found = browse(content_of(atlas), steps)
    assert found == [3, 1, 6, 1, True, 3]
