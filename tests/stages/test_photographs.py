"""Objects that must be told from their ground: generated photographs, padded films and films framed alike."""

import numpy as np
import pytest
from hands import group_errors, hands
from scenes import KINDS, noise, scenes
from scipy import ndimage

import itk_pgreg
from itk_pgreg.compute.workers import Workers
from itk_pgreg.foreground.cut_out import Foreground
from itk_pgreg.imaging import affine
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.pose.framing import Framing
from itk_pgreg.transforms.warp import Warp


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_photographs_register_and_their_saved_atlas_labels_another(kind, tmp_path):
    images, truth = scenes(kind, 11, width=320)
    (name, new), true = images.popitem(), truth.popitem()[1]
    itk_pgreg.register(images, output=tmp_path, features="band")
    atlas, diagonal = itk_pgreg.load(tmp_path), np.linalg.norm(np.ptp(true, axis=0))
    assert group_errors(atlas, truth).mean() < 0.015 * diagonal and not atlas.warnings
    assert bool(atlas.model.foreground and atlas.model.foreground.swatches) == (kind == "apparatus")
    mean = np.mean([atlas.warp_points(points, key) for key, points in truth.items()], 0)
    assert (
        np.linalg.norm(atlas.label({name: new}).warp_points(mean, None, name) - true, axis=1).mean() < 0.03 * diagonal
    )


def test_a_scene_that_bends_in_one_place_is_not_taken_for_a_backdrop():
    rng, places = np.random.default_rng(0), np.indices((240, 240), float)
    scene = np.tanh(2 * noise(rng, (240, 240), 4))
    bump = np.exp(-(((places - 120) ** 2).sum(0)) / 30**2)
    bent = [ndimage.map_coordinates(scene, places + rng.normal(0, 6, (2, 1, 1)) * bump, order=1) for _ in range(8)]
    pictures = [Picture.from_pixels((image + rng.normal(0, 0.02, image.shape))[None]) for image in bent]
    with Workers() as workers:
        assert not Foreground.for_fixed_scene(pictures, workers)


@pytest.mark.parametrize("degrees", [0, 20, 47])
def test_padding_is_left_out_and_the_film_keeps_its_place(degrees):
    film = 150 + 30 * noise(np.random.default_rng(0), (240, 160), 2)
    padded = np.pad(ndimage.rotate(film, degrees, order=1, cval=20), [(70, 10), (30, 90)], constant_values=20)
    picture = Picture.from_pixels(padded[None], trim=True)
    places = np.indices(picture.shape, np.float32)
    values, inside = picture.view(places, 0)
    stored = padded[tuple(np.rint(affine.apply_to_field(picture.to_stored, places)).astype(int))]
    assert 0.85 * film.size < inside.sum() < film.size and (stored[inside > 0] != 20).all()
    assert np.corrcoef(values[0][inside > 0], stored[inside > 0])[0, 1] > 0.995


def test_an_object_on_a_flat_ground_is_not_trimmed():
    disc = 200.0 * (np.linalg.norm(np.indices((300, 300)) - 150, axis=0) < 100)
    assert Picture.from_pixels(disc[None], trim=True).shape == (300, 300)


def test_framing_is_trusted_only_if_the_films_end_alike():
    rng, frame = np.random.default_rng(0), (401, 161)
    pictures = [Picture.from_pixels(rng.random((1, 801, 321)))] * 9

    def learnt(scatter):
        poses = [affine.matrix(2 * np.eye(2), np.array([shift, 0])) for shift in np.linspace(-scatter, scatter, 9)]
        return Framing.learn(pictures, [Warp.from_affine(pose, frame, 16.0) for pose in poses], frame)

    assert not learnt(300)
    short = Picture.from_pixels(rng.random((1, 201, 121)))
    np.testing.assert_allclose(learnt(20).pose(short), affine.matrix(np.eye(2) / 2, np.array([0, 20])), atol=0.01)


def test_an_image_of_two_hands_is_named():
    images, _ = hands(8)
    atlas = itk_pgreg.register({**images, "pair": np.hstack([images["hand_0"], images["hand_1"][:, ::-1]])})
    assert [(row.image, row.status) for row in atlas.rows if row.reason] == [("pair", "doubtful")]
    assert "two such objects" in atlas.row("pair").reason
