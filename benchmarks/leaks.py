"""Plant text off the object, register, and look for the text in the shareable files and in the report.

Prints a Markdown table of correlations between the fine detail of the text and that of any array or picture:

in place   within 4 pixels of where the registration carries the text
anywhere   at any place
chance     at any place, for the same text upside down, which no image holds

Exits with 1 if a text reaches 0.3 in place, or anywhere by more than chance does.
"""

import argparse
import base64
import io
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image, ImageDraw, ImageFont
from scenes import over, scenes
from scipy import ndimage, signal

import itk_pgreg
from itk_pgreg.datasets.hands import phantom
from itk_pgreg.report.figures import Figures

LIMIT = 0.3
FEWEST = 150
"""On a grid where the text covers fewer pixels, no letter has a shape, and anything correlates with it."""
SEARCHED = 3
"""How many of a case's texts are looked for."""


@dataclass
class Planted:
    """`images` by name, and the `inks` from 0 to 1 of those that hold text."""

    images: dict
    inks: dict


def lettering(seed, height, lines=2):
    """A made-up name and date, whose letters are `height` pixels high."""
    rng, canvas = np.random.default_rng(seed), Image.new("L", (16 * height, 4 * height))
    name, date = "".join(rng.choice(list("ABDEGHKMNPRSWXZ"), 8)), "{}-{:02}-{}".format(*rng.integers(1, (99, 12, 28)))
    text = f"{name}\n19{date}" if lines == 2 else f"{name} 19{date}"
    ImageDraw.Draw(canvas).text((2, 2), text, 255, ImageFont.load_default(height))
    return np.asarray(canvas.crop(canvas.getbbox())) / 255


def ink_at(shape, letters, corner):
    ink = np.zeros(shape[:2])
    ink[corner[0] :, corner[1] :][: len(letters), : letters.shape[1]] = letters
    return ink


def inked(image, ink, strength=1.0):
    ink = strength * (ink if image.ndim == 2 else ink[..., None])
    return np.rint(image + ink * (255 - image.astype(float))).astype(np.uint8)


def flesh(film):
    """Where a radiograph is clearly lighter than its ground."""
    grey = ndimage.gaussian_filter(film.astype(float), 2)
    low, high = np.percentile(grey, [20, 98])
    return grey > low + 0.2 * (high - low)


def nearest_free(taken, size, target):
    """The corner of the box of this `size` that lies nearest to `target` and covers nothing `taken`."""
    corners = np.argwhere(signal.fftconvolve(taken, np.ones(size), "valid") < 0.5)
    return corners[np.linalg.norm(corners + np.divide(size, 2) - target, axis=1).argmin()]


def by_the_hand(films, count, upright=False, strength=1.0, size=34):
    """One text on each of `count` films, as near to the palm as it fits; or `upright`, to the fingers."""
    inks = {}
    for name in list(films)[1 : 1 + count]:
        film, taken = films[name], flesh(films[name])
        letters = lettering(0, len(film) // size, 1).T[::-1] if upright else lettering(0, len(film) // size)
        target = np.argwhere(taken).mean(0) * (0.4 if upright else 1, 1)
        inks[name] = ink_at(film.shape, letters, nearest_free(taken, letters.shape, target))
    return Planted(films | {name: inked(films[name], ink, strength) for name, ink in inks.items()}, inks)


def on_every_film(films, same, near=False, strength=1.0, size=34, count=None):
    """In the top corner, or as `near` to the hands as is free on three films in four. Or on the first `count`."""
    shape = np.min([film.shape for film in films.values()], 0)
    texts = [lettering(0 if same else k, shape[0] // size) for k in range(len(films))]
    corner = (shape * (0.08, 0.05)).astype(int)
    if near:
        taken = np.mean([flesh(film)[: shape[0], : shape[1]] for film in films.values()], 0) > 0.25
        corner = nearest_free(taken, np.max([text.shape for text in texts], 0), np.argwhere(taken).mean(0))
    inks = {name: ink_at(film.shape, text, corner) for (name, film), text in zip(films.items(), texts[:count])}
    return Planted(films | {name: inked(films[name], ink, strength) for name, ink in inks.items()}, inks)


def card_in_scene(count, corner=(0.03, 0.03), width=640):
    """A white card on the bench, which the hand may cover. `corner` is in shares of the photograph's sides."""
    shape, letters = (width * 3 // 4, width), lettering(0, width // 28)
    corner = (np.multiply(corner, shape)).astype(int)
    ink, card = ink_at(shape, letters, corner + 6), ink_at(shape, np.ones(np.add(letters.shape, 12)), corner)
    images = scenes("apparatus", count, width, paint=lambda scene: over(over(scene, 0.9, card), 0.05, ink))[0]
    return Planted(images, dict.fromkeys(images, ink))


def detail(picture):
    return picture - ndimage.gaussian_filter(picture, 2.0)


def reduced(ink, step):
    """At every `step`-th pixel."""
    places = np.indices([int((n - 1) / step) + 1 for n in ink.shape]) * step
    return ndimage.map_coordinates(ndimage.gaussian_filter(ink, 0.45 * (step - 1)), places, order=1)


def likeness(picture, ink, far):
    """The greatest correlations in place, anywhere and by chance, with an `ink` on the grid of `picture`.

    Unless the search is to go `far`, all three are of the place alone, which is much quicker.
    """
    if not (boxes := ndimage.find_objects((ink > 0.1).astype(int))) or (ink > 0.1).sum() < FEWEST:
        return np.zeros(3)
    box, found = boxes[0], []
    picture, text = np.pad(detail(picture.astype(float)), 4), detail(ink)[box]
    if not far:
        picture, box = picture[tuple(slice(side.start, side.stop + 8) for side in box)], (slice(0, 0),) * 2
    if not picture.any() or np.less(picture.shape, text.shape).any():
        return np.zeros(3)
    total, power = (signal.fftconvolve(each, np.ones(text.shape), "valid") for each in (picture, picture**2))
    spread = np.sqrt(np.maximum(power - total**2 / text.size, 1e-10 * power.max()))  # above the transform's rounding
    for each in text, text[::-1]:
        each = each - each.mean()
        found.append(np.abs(signal.correlate(picture, each / np.linalg.norm(each), "valid", "fft")) / spread)
    near = found[0][tuple(slice(side.start, side.start + 9) for side in box)]
    return np.array([near.max(initial=0), found[0].max(), found[1].max()])


def mosaic(parts, values, shape):
    """The parts' patches, each laid at its place in a view of this `shape`."""
    places = np.rint(parts.sites[:, None] + parts.recipe.lattice).astype(int)
    held = (parts.weight[..., 0] > 0) & ((places >= 0) & (places < shape)).all(2)
    total, count = np.zeros((2, *shape))
    np.add.at(total, tuple(places[held].T), values[held])
    np.add.at(count, tuple(places[held].T), 1)
    return ndimage.gaussian_filter(total, 0.6) / (ndimage.gaussian_filter(count, 0.6) + 1e-3)


def planes(atlas):
    """Each plane of numbers that the result shares, by name."""
    model, folder = atlas.model, atlas.folder
    with np.load(folder / "model.npz") as arrays:
        for name, array in arrays.items():
            if array.ndim >= 2 and array.size:
                yield from ((name, plane) for plane in array.reshape(-1, *array.shape[-2:]))
    yield "atlas.nrrd", sitk.GetArrayFromImage(sitk.ReadImage(folder / "atlas.nrrd"))
    parts = model.detector.parts
    for name, values in ("patch means", parts.mean), ("patch weights", parts.weight / parts.usual[:, None, None]):
        for channel in np.moveaxis(values, 2, 0):
            yield name, mosaic(parts, channel, (np.array(model.frame) - 1) // parts.recipe.step + 1)
    panel = Figures(model).sheet.panels[0]
    page = (folder / "report.html").read_text("utf-8").replace("\\/", "/").replace("\\u002b", "+")
    for url in re.findall(r"data:image/\w+;base64,([\w+/=]+)", page):
        picture = np.asarray(Image.open(io.BytesIO(base64.b64decode(url))).convert("L"))
        step = round(panel.height / len(picture))
        before = panel.origin // step
        after = (np.array(model.frame) - 1) // step + 1 - before - picture.shape
        yield "report.html", np.pad(picture, list(zip(before, after)))


def leaks(atlas, inks, far=True):
    """The `likeness` of each array's worst plane, by name. A plane is tried as the frame and as the film."""
    texts, worst, cache = [], {}, {}
    for name in [name for name in inks if atlas.row(name).status != "failed"][:SEARCHED]:
        texts += [
            inks[name],
            ndimage.map_coordinates(inks[name], atlas.fit(name).warp.field(atlas.model.frame), order=1),
        ]
    for name, plane in planes(atlas):
        for k, ink in enumerate(texts):
            step = round(len(ink) / len(plane))
            if step and np.abs(np.divide(ink.shape, step) - plane.shape).max() <= 2.5:
                if (k, step) not in cache:
                    cache[k, step] = reduced(ink, step)
                worst[name] = np.maximum(worst.get(name, 0), likeness(plane, cache[k, step], far))
    return worst


def generated(count, size=400):
    rng = np.random.default_rng(0)
    return {f"hand_{k}": phantom(rng, size).pixels for k in range(count)}


def cases(data):
    def real(name, count):
        paths = sorted((data / name / "images").iterdir())[:count]
        return {path.name: np.asarray(Image.open(path).convert("L")) for path in paths}

    yield "8 generated hands, beside two", lambda: by_the_hand(generated(8), 2, size=26)
    yield "20 generated hands, between the fingers of one", lambda: by_the_hand(generated(20), 1, True, size=26)
    yield "8 generated hands, the same near all", lambda: on_every_film(generated(8), True, True, size=26)
    yield "8 generated hands, another near each", lambda: on_every_film(generated(8), False, True, size=26)
    yield "8 generated hands, another near three", lambda: on_every_film(generated(8), False, True, size=26, count=3)
    yield "10 generated photographs, a card in the corner", lambda: card_in_scene(10)
    yield "10 generated photographs, a card by the hand", lambda: card_in_scene(10, (0.68, 0.14))
    if data:
        yield "8 hands, beside two", lambda: by_the_hand(real("hands", 8), 2)
        yield "8 hands, faint beside one", lambda: by_the_hand(real("hands", 8), 1, strength=0.15)
        yield "20 hands, beside one", lambda: by_the_hand(real("hands", 20), 1)
        yield "20 hands, between the fingers of two", lambda: by_the_hand(real("hands", 20), 2, True)
        yield "8 hands, the same near all", lambda: on_every_film(real("hands", 8), True, True)
        yield "20 hands, another near each", lambda: on_every_film(real("hands", 20), False, True)
        yield "8 hands, another faint one near each", lambda: on_every_film(real("hands", 8), False, True, 0.25)
        yield "8 spines, another in each corner", lambda: on_every_film(real("spines", 8), False)
        yield "20 spines, the same in each corner", lambda: on_every_film(real("spines", 20), True)
        yield "100 hands, between the fingers of two", lambda: by_the_hand(real("hands", 100), 2, True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?", help="the folder of annotated sets")
    parser.add_argument("--only", default="", metavar="PATTERN", help="the cases whose names match")
    arguments, leaked = parser.parse_args(), False
    print("| Case | In place | Anywhere | Chance | Worst in place |\n" + "|---" * 5 + "|")
    for name, plant in cases(arguments.data):
        if re.search(arguments.only, name):
            with tempfile.TemporaryDirectory() as scratch:
                planted = plant()
                worst = leaks(itk_pgreg.register(planted.images, output=Path(scratch, "atlas")), planted.inks)
            here, anywhere, chance = np.max(list(worst.values()), 0)
            where = max(worst, key=lambda key: worst[key][0])
            print(f"| {name} | {here:.2f} | {anywhere:.2f} | {chance:.2f} | `{where}` |", flush=True)
            leaked |= here >= LIMIT or anywhere >= max(LIMIT, chance + 0.1)
    sys.exit(int(leaked))


if __name__ == "__main__":
    main()
