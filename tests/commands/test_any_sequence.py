"""A simulated person exports, edits, returns, adds and rebuilds at random, and the program is killed at any write."""

import csv
import itertools
import json
import os
import random
import shutil
import threading

import numpy as np
import pytest
from hands import hands, save_table, table
from PIL import Image

import itk_pgreg

SIZE, FIRST, LANDMARKS = 128, 4, 6


class Killed(BaseException):
    pass


def killed_at(count, folder, action, monkeypatch):
    """Leaves `folder` as it is just before so many files have taken their names, without any cleaning up."""
    replace, calls, lock, frozen = os.replace, itertools.count(), threading.Lock(), folder.with_name("frozen")

    def counted(source, target):
        with lock:
            if (call := next(calls)) == count:
                shutil.copytree(folder, frozen, ignore=shutil.ignore_patterns(".????????????.*"))
            if call >= count:
                raise Killed
            replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", counted)
        try:
            action()
        except Killed:
            shutil.rmtree(folder)
            frozen.rename(folder)


def move_in_table(path, image, k, point):
    rows = table(path)
    next(row for row in rows if (row["image"], row["landmark"]) == (image, str(k))).update(x=point[0], y=point[1])
    save_table(path, rows)


def move_in_wide(path, image, k, point):
    header, *rows = csv.reader(path.read_text().splitlines())
    next(row for row in rows if row[0] == image)[1 + 2 * k : 3 + 2 * k] = point
    save_table(path, [dict(zip(header, row)) for row in rows])


def move_in_pts(path, image, k, point):
    lines = (file := path / image.replace("png", "pts")).read_text().splitlines()
    lines[lines.index("{") + 1 + k] = f"{point[0]} {point[1]}"
    file.write_text("\n".join(lines))


def move_in_markups(path, image, k, point):
    content = json.loads((file := path / image.replace("png", "mrk.json")).read_text())
    content["markups"][0]["controlPoints"][k]["position"][:2] = point
    file.write_text(json.dumps(content))


EDITORS = {"csv": move_in_table, "wide": move_in_wide, "pts": move_in_pts, "mrk.json": move_in_markups}


class Person:
    """`placed` holds the last place of each point that the result has been told of."""

    def __init__(self, rng, home, joints, monkeypatch):
        self.rng, self.home, self.folder, self.joints, self.monkeypatch = rng, home, home / "atlas", joints, monkeypatch
        self.placed = {("hand_0.png", k): tuple(point) for k, point in enumerate(joints["hand_0.png"])}
        self.images, self.exports, self.sheet = list(joints)[:FIRST], [], None

    def run(self, action, writes=8):
        """Now and then the run is killed, and the person starts it again."""
        if self.rng.random() < 0.4:
            killed_at(self.rng.randrange(writes), self.folder, action, self.monkeypatch)
        action()

    def atlas(self):
        return itk_pgreg.load(self.folder)

    def choose(self, images):
        image, k = self.rng.choice(images), self.rng.randrange(LANDMARKS)
        return image, k, tuple(round(value + self.rng.uniform(0.1, 3), 3) for value in self.joints[image][k].tolist())

    def export(self):
        format = self.rng.choice(list(EDITORS))
        path = self.home / (f"out{len(self.exports)}" + ".csv" * (format in ("csv", "wide")))
        self.run(lambda: self.atlas().export_landmarks(path, format, overwrite=True), 4)
        self.exports.append((path, format, list(self.images), {}))

    def edit_an_export(self):
        path, format, images, edits = self.rng.choice(self.exports)
        image, k, edits[image, k] = self.choose(images)
        EDITORS[format](path, image, k, edits[image, k])

    def give_back(self):
        path, _, _, edits = self.rng.choice(self.exports)
        self.run(lambda: self.atlas().mark(path))
        self.placed |= edits
        edits.clear()

    def open_the_table(self):
        self.sheet = table(self.folder / "landmarks.csv")

    def edit_the_open_table(self):
        image, k, self.placed[image, k] = self.choose(sorted({row["image"] for row in self.sheet}))
        save_table(self.folder / "landmarks.csv", self.sheet)
        move_in_table(self.folder / "landmarks.csv", image, k, self.placed[image, k])
        self.open_the_table()

    def reset(self):
        image, k, _ = self.choose(self.images[1:])
        self.run(lambda: self.atlas().reset(image, k))
        self.placed.pop((image, k), None)

    def add(self):
        self.images = list(self.joints)[: len(self.images) + 1]
        self.run(lambda: self.atlas().add([self.home / "images" / name for name in self.images]), 14)

    def rebuild(self):
        files = [self.home / "images" / name for name in self.images]
        self.run(lambda: itk_pgreg.register(files, output=self.folder, overwrite=True, seed=len(self.exports)), 60)

    def check(self, found):
        assert found.keys() == self.placed.keys()
        np.testing.assert_allclose([found[key] for key in self.placed], list(self.placed.values()), atol=2e-3)


@pytest.fixture(scope="module")
def beginning(tmp_path_factory):
    home, (images, joints) = tmp_path_factory.mktemp("beginning"), hands(7, size=SIZE, spread=0.5)
    (home / "images").mkdir()
    for name, pixels in images.items():
        Image.fromarray(pixels).save(home / "images" / f"{name}.png")
    joints = {f"{name}.png": points[2 : 2 + 3 * LANDMARKS : 3] for name, points in joints.items()}
    files = [home / "images" / name for name in list(joints)[:FIRST]]
    itk_pgreg.register(files, output=home / "atlas", landmarks={"hand_0.png": joints["hand_0.png"]})
    return home, joints


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("PGREG_SEQUENCES", "4"))))
def test_the_manual_points_are_those_that_the_person_placed_last(beginning, tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    person = Person(rng, shutil.copytree(beginning[0], tmp_path / "home"), beginning[1], monkeypatch)
    person.export()
    person.open_the_table()
    odds = {"export": 3, "edit_an_export": 7, "give_back": 7, "open_the_table": 1, "edit_the_open_table": 3, "reset": 2}
    steps = [*rng.choices(list(odds), list(odds.values()), k=30), "add", "add", "rebuild"]
    for step in rng.sample(steps, len(steps)):
        getattr(person, step)()
        found = [(row.image, each) for row, each in person.atlas().transferred()]
        person.check(
            {
                (image, k): each.points[k, ::-1]
                for image, each in found
                for k in range(LANDMARKS)
                if each.sources[k] == "manual"
            }
        )
    person.atlas().mark()
    rows = table(person.folder / "landmarks.csv")
    assert [row["image"] for row in rows[::LANDMARKS]] == person.images
    manual = [row for row in rows if row["source"] == "manual"]
    person.check({(row["image"], int(row["landmark"])): (float(row["x"]), float(row["y"])) for row in manual})
