"""Generated colour photographs with known landmarks, of kinds that the annotated sets lack.

backdrop   a jointed hand on a textured surface, a different part of it in each image
apparatus  the same, before one fixed scene with rails and a dial; only the light and the noise change
specimens  fish of widely differing proportions, colours and patterns, each with a label and a ruler
"""

import argparse
from pathlib import Path

import numpy as np
from perturb import write_annotations
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.interpolate import PchipInterpolator

KINDS = ("backdrop", "apparatus", "specimens")
# Each digit: its base in the palm, its direction in radians from upright, and its length. The hand is one unit long.
DIGITS = (((-0.13, 0.02), -0.55, 0.29), ((-0.06, -0.05), -0.22, 0.38), ((0.02, -0.07), 0.02, 0.42))
DIGITS += (((0.10, -0.05), 0.28, 0.38), ((0.13, 0.20), 0.95, 0.33))


def noise(rng, shape, sigma):
    field = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), sigma)
    return field / field.std()


def painted(shape, draw):
    """The soft mask of what `draw` paints, at twice the size."""
    canvas = Image.new("L", (2 * shape[1], 2 * shape[0]))
    draw(ImageDraw.Draw(canvas), lambda points: (2 * np.asarray(points) + 0.5).ravel().tolist())
    return np.asarray(canvas.reduce(2), np.float32) / 255


def capsules(shape, segments):
    def draw(pen, at):
        for first, last, radius in segments:
            pen.line(at([first, last]), 255, round(4 * radius))
            for end in (first, last):
                pen.ellipse(at([end - radius, end + radius]), 255)

    return painted(shape, draw)


def over(image, colour, mask):
    return image + mask[..., None] * (colour - image)


def surface(rng, shape, apparatus):
    """Mottled cloth with a grain, about as bright as skin."""
    grain = 0.09 * noise(rng, shape, 1.2) + 0.08 * noise(rng, shape, (2, 9)) + 0.07 * noise(rng, shape, 5)
    image = np.array([0.42, 0.5, 0.4]) + grain[..., None] + 0.03 * np.dstack([noise(rng, shape, 4) for _ in range(3)])
    if apparatus:
        for shade in rng.uniform(0, 1, (9, 3)) ** 2:
            ends = rng.uniform(0, shape[::-1], (2, 2))
            image = over(image, shade, capsules(shape, [(*ends, rng.uniform(0.004, 0.016) * shape[0])]))
        centre = rng.uniform(0.15, 0.3, 2) * shape[::-1]
        for radius, shade in (0.12, 0.05), (0.1, 0.95), (0.02, 0.05):
            image = over(image, shade, capsules(shape, [(centre, centre, radius * shape[0])]))
    return image


def hand(rng, shape, behind):
    size, angle = 0.72 * shape[0] * (1 + rng.normal(0, 0.05)), rng.normal(0, 0.12)
    turn = size * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    centre = rng.normal((0.48, 0.5), (0.06, 0.025)) * shape[::-1]
    flesh, nails, creases, marks = [((0, 0.33), (0, 1.2), 0.115)], [], [], [(-0.115, 0.42), (0.115, 0.42)]
    fan = rng.normal(0, 0.2)
    for joint, direction, length in DIGITS:
        flesh.append(((0.4 * joint[0], 0.27), joint, 0.066))
        joint, bend = np.array(joint), direction * (1 + fan) + rng.normal(0, 0.04)
        for share, radius in (0.45, 0.037), (0.3, 0.034), (0.25, 0.031):
            bend += rng.normal(0, 0.03)
            along, across = np.array([np.sin(bend), -np.cos(bend)]), np.array([np.cos(bend), np.sin(bend)])
            end = joint + along * share * length * (1 + rng.normal(0, 0.04))
            flesh.append((joint, end, radius))
            creases.append((joint - 0.02 * across, joint + 0.02 * across, 0.003))
            marks.append(joint := end)
        nails.append((joint - 0.012 * along, joint + 0.006 * along, 0.017))
        marks[-1] = joint + 0.031 * along
    body, nail, crease = (
        capsules(shape, [(np.dot(a, turn) + centre, np.dot(b, turn) + centre, r * size) for a, b, r in segments])
        for segments in (flesh, nails, creases)
    )
    shadow = ndimage.shift(ndimage.gaussian_filter(body, 0.015 * size), (0.012 * size, 0.02 * size), order=1)
    relief = 0.65 + 0.35 * ndimage.gaussian_filter(body, 0.015 * size) + 0.025 * noise(rng, shape, 2)
    skin = rng.uniform(0.7, 1.1) * rng.normal((0.72, 0.52, 0.43), 0.02)
    skin = skin * (relief * (1 - 0.08 * crease + 0.1 * nail))[..., None]
    return over(behind * (1 - 0.3 * shadow[..., None]), skin, body), np.array(marks) @ turn + centre


def fish(rng, shape):
    depth, peak, waist = 0.08 * 3.2 ** rng.random(), rng.uniform(0.28, 0.45), rng.uniform(0.72, 0.82)
    stations, thin = [0, 0.1, peak, waist, waist + 0.04], 0.02 + 0.12 * depth
    back = PchipInterpolator(stations, -np.array([0, rng.uniform(0.45, 0.7) * depth, depth, thin, 1.1 * thin]))
    belly = PchipInterpolator(stations, [0, rng.uniform(0.35, 0.6) * depth, rng.uniform(0.8, 1.1) * depth, thin, thin])
    x, span, fork = np.linspace(0, waist + 0.04, 60), rng.uniform(0.09, 0.17), rng.uniform(0.01, 0.09)
    tail = [(waist, -thin), (1, -span), (1 - fork, 0), (1, span), (waist, thin)]
    shapes, marks = [np.r_[np.c_[x, back(x)], np.c_[x, belly(x)][::-1]], tail], [(0, 0), *tail]
    for edge, side, start, end in (back, -1, (0.25, 0.4), (0.58, 0.68)), (belly, 1, (0.45, 0.53), (0.62, 0.69)):
        a, b, height = rng.uniform(*start), rng.uniform(*end), side * rng.uniform(0.05, 0.1)
        fin = [(a, edge(a)), (a + 0.05, edge(a + 0.05) + height), (b + 0.02, edge(b) + 0.5 * height), (b, edge(b))]
        shapes.append([*fin, (b, 0), (a, 0)])
        marks += fin
    size, angle = rng.uniform(0.68, 0.85) * shape[1], rng.normal(0, 0.04)
    turn = size * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    centre = rng.normal((0.5, 0.47), 0.015) * shape[::-1]

    def placed(points):
        return (np.array(points, float) - (0.5, 0)) @ turn + centre

    body = painted(shape, lambda pen, at: [pen.polygon(at(placed(points)), 255) for points in shapes])
    scales = ((2, 40), (40, 3), (3, 3), (7, 7), (1.2, 1.2))[rng.integers(5)]
    pattern = np.tanh(3 * (noise(rng, shape, np.array(scales) * shape[1] / 640) - rng.uniform(0, 0.8)))
    skin = rng.uniform(0.2, 0.6, 3) + pattern[..., None] * rng.uniform(0.03, 0.2) * rng.uniform(0.5, 1, 3)
    ground = rng.uniform(0.8, 0.95) + rng.normal(0, 0.015, 3) + 0.01 * noise(rng, shape, 40)[..., None]
    image, eye = over(ground, skin, body), placed([(0.08, -0.15 * depth)])[0]
    image = over(image, 0.05, capsules(shape, [(eye, eye, rng.uniform(0.008, 0.016) * size)]))
    left = np.array([rng.uniform(0.05, 0.6), 0.95]) * shape[::-1]
    ticks = [(left + (k * size / 40, 0), left + (k * size / 40, -0.03 * size), 0.8) for k in range(12)]
    words = np.array([rng.uniform(0.05, 0.8), 0.04]) * shape[::-1] + rng.uniform(0, (0.12, 0.025), (14, 2, 2)) * size
    return over(image, 0.1, capsules(shape, ticks + [(a, a + 0.2 * (b - a), 0.8) for a, b in words])), placed(marks)


def scenes(kind, count, width=640, seed=0, paint=np.asarray):
    """RGB images and their landmarks (x, y), by name. `paint` may add to the fixed scene."""
    rng, shape = np.random.default_rng(seed), (width * 3 // 4, width)
    scene, images, truth = paint(surface(rng, shape, apparatus=True)), {}, {}
    for name in (f"{kind}_{k:02}.jpg" for k in range(count)):
        if kind == "specimens":
            image, truth[name] = fish(rng, shape)
        else:
            image, truth[name] = hand(rng, shape, scene if kind == "apparatus" else surface(rng, shape, False))
        image = image * rng.uniform(0.9, 1.1) + 0.012 * rng.standard_normal(image.shape, np.float32)
        images[name] = np.clip(255 * image, 0, 255).astype(np.uint8)
    return images, truth


def write_set(folder, images, truth):
    """A set in the layout that score.py reads, with errors in pixels."""
    (folder / "images").mkdir(parents=True)
    for name, image in images.items():
        Image.fromarray(image).save(folder / "images" / name, quality=92)
    write_annotations(folder, truth, dict.fromkeys(truth, 1.0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    write_set(arguments.folder, *scenes(arguments.kind, arguments.count, seed=arguments.seed))
