"""A gallery keeps its meaning when the defaults change."""

from dataclasses import replace

import numpy as np
import pytest

import itk_pgreg
from itk_pgreg.api.match import METHODS
from itk_pgreg.datasets.animals import animal
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.retrieval.pattern import Pattern
from itk_pgreg.retrieval.recipes import SpotRecipe, StripRecipe
from itk_pgreg.study.components import from_archive, to_archive

SIZE = {"body_pixels": 150**2, "frame_pixels": 300**2, "most_enlargement": 1.6, "edge": 0.01, "glare": 2.0}
OTHER = {
    "spots": SpotRecipe(
        **SIZE, small_spot=2.0, fewest_spots=200, pixels_per_spot=300, surround=7.0, local_contrast=0.4,
        finest_scale=1.1, octaves=2, steps=4, radii=(2.0, 4.0, 6.0, 8.5), ring_blur=(-1.0, 0.0, 0.5, 1.0), angles=20,
        harmonics=7, facing_harmonics=2.5, power=0.8, polarity=0.1, code_scale=200.0,
    ),
    "cascade": StripRecipe(
        **SIZE, shape=(112, 36), trunk=0.45, width_quantile=0.6, slimmest=4.0, texture=(1.0, 4.0, 5.0, 0.5),
        scales=(2, 4),
    ),
}  # fmt: skip


def images(individuals, seed):
    rng = np.random.default_rng(seed)
    return {str(k): animal(k, rng)[0] for k in individuals}


def ranks(gallery):
    answers = gallery.match(images([1, 4], 2), shortlist=3).answers
    return [[(candidate.image, str(candidate.score)) for candidate in answer.candidates] for answer in answers]


@pytest.mark.parametrize("method", METHODS)
def test_a_gallery_made_under_other_defaults_grows_and_ranks_as_it_did_under_them(method, monkeypatch, tmp_path):
    first, later = images(range(3), 0), images(range(3, 6), 1)
    with monkeypatch.context() as release:
        release.setattr(METHODS[method], "recipe", OTHER[method])
        gallery = itk_pgreg.Gallery(first, method=method)
        gallery.save(tmp_path / "gallery.npz")
        expected = ranks(gallery.add(later))
    assert [listed[0][0] for listed in expected] == ["1", "4"]
    assert ranks(itk_pgreg.Gallery.load(tmp_path / "gallery.npz").add(later)) == expected
    assert ranks(itk_pgreg.Gallery(first, method=method).add(later)) != expected


def test_a_gallery_with_a_recipe_of_version_1_keeps_edges_and_glare(monkeypatch, tmp_path):
    plain = SpotRecipe(any_backdrop=False, edge=0.0, glare=0.0)
    monkeypatch.setattr(METHODS["spots"], "recipe", plain)
    itk_pgreg.Gallery(images([0], 0)).save(path := tmp_path / "gallery.npz")
    recipe = (stored := from_archive(path)).parts["content"][0].parts["recipe"][0]
    recipe.version = 1
    for name in "any_backdrop", "edge", "glare":
        del recipe.parameters[name]
    path.write_bytes(to_archive(stored))
    assert itk_pgreg.Gallery.load(path).content.recipe == plain


def test_a_pattern_has_the_recipe_s_area():
    picture = Picture.from_pixels(images([0], 0)["0"][None])
    pattern = Pattern.cut_out(picture, replace(SpotRecipe(), body_pixels=5000, edge=0))
    assert np.count_nonzero(pattern.pixels) == pytest.approx(5000, rel=0.1)
