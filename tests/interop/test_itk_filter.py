import itk
import numpy as np
import pytest

from itk_pgreg import AtlasResampleImageFilter, InputError


def image_of(pixels, kind="f4"):
    image = itk.image_from_array(pixels.astype(kind))
    image.SetSpacing((0.3, 0.3))
    image.SetOrigin((12, -70))
    return image


def test_a_downstream_filter_pulls_it_and_it_pulls_upstream(atlas, hands):
    upstream = itk.ShiftScaleImageFilter.New(image_of(hands[5].pixels), Shift=0)
    resampler = AtlasResampleImageFilter.New(Atlas=atlas, Input=upstream)
    downstream = itk.ShiftScaleImageFilter.New(resampler.GetOutput(), Scale=2)
    downstream.Update()
    mean, output, first = atlas.mean_image("itk"), downstream.GetOutput(), resampler.GetResult()
    assert (output.shape, output.GetSpacing(), output.GetOrigin()) == (mean.shape, mean.GetSpacing(), mean.GetOrigin())
    plain = itk.resample_image_filter(
        upstream.GetOutput(), transform=resampler.GetTransform(), use_reference_image=True, reference_image=mean
    )
    assert np.allclose(output, 2 * np.asarray(plain), atol=1e-2)
    assert resampler.GetStatus() == "ok"
    assert np.linalg.norm(first.landmarks(0) - hands[5].joints[:, ::-1], axis=1).mean() < 2

    downstream.Update()
    assert resampler.GetResult() is first
    upstream.SetInput(image_of(hands[6].pixels))
    downstream.Update()
    assert np.linalg.norm(resampler.GetResult().landmarks(0) - hands[6].joints[:, ::-1], axis=1).mean() < 2


def test_a_request_for_a_part_gets_that_part(atlas, hands):
    resampler = AtlasResampleImageFilter.New(Atlas=atlas, Input=image_of(hands[5].pixels, "u1"))
    region = itk.ImageRegion[2]([100, 120], [50, 40])
    part = itk.array_from_image(itk.region_of_interest_image_filter(resampler.GetOutput(), region_of_interest=region))
    assert part.dtype == np.uint8 and part.any()
    assert np.array_equal(part, itk.array_from_image(resampler.GetOutput())[120:160, 100:150])


def test_an_image_of_something_else_is_an_error_and_the_next_one_works(atlas, hands):
    noise = np.random.default_rng(0).integers(0, 255, (200, 200))
    resampler = AtlasResampleImageFilter.New(Atlas=atlas, Input=image_of(noise))
    with pytest.raises(InputError, match="does not look like the atlas"):
        resampler.Update()
    resampler.SetInput(image_of(hands[5].pixels))
    resampler.Update()
    assert resampler.GetStatus() == "ok"


def test_wrong_calls_are_explained(atlas, hands):
    with pytest.raises(InputError, match="SetInput"):
        AtlasResampleImageFilter.New(Atlas=atlas).Update()
    with pytest.raises(InputError, match="SetAtlas"):
        AtlasResampleImageFilter.New(Input=image_of(hands[5].pixels)).Update()
    with pytest.raises(InputError, match="scalar itk image"):
        AtlasResampleImageFilter.New(Input=hands[5].pixels)
    with pytest.raises(InputError, match="the first was"):
        AtlasResampleImageFilter.New(Input=image_of(hands[5].pixels)).SetInput(image_of(hands[5].pixels, "u1"))
    with pytest.raises(InputError, match="is 3D, and the atlas is 2D"):
        AtlasResampleImageFilter.New(Atlas=atlas, Input=itk.image_from_array(np.ones((20, 20, 20), "f4"))).Update()
