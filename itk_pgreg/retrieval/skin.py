"""Which pixels of a photograph are skin: not the backdrop, the blurred edge of the body, or glare."""

import numpy as np
from scipy import ndimage

from itk_pgreg.features.network import TO_RGB
from itk_pgreg.foreground.figure import figure_of
from itk_pgreg.imaging.filters import smooth
from itk_pgreg.imaging.picture import Picture

HALO = 0.12
"""Blur and JPEG spread a body over its backdrop by less than this share of the root of its area."""
WIDEST_GLARE = 0.35
"""Where more of the body than this is white, that is its colour."""
COLOURED, MARKED = 0.04, 0.2
"""White is glare only on skin whose colour has this share of its strength, and whose dark marks have this share of
the colour's."""


def body_on_backdrop(image: np.ndarray) -> np.ndarray:
    """The one large thing that lies on a backdrop of a single colour. If there is no such thing, everything."""
    everything = np.ones(image.shape[1:], bool)
    rim = np.concatenate([image[:, 0], image[:, -1], image[:, :, 0], image[:, :, -1]], 1)
    colour = np.median(rim, 1)
    scatter = np.median(np.abs(rim - colour[:, None]).max(0))
    if scatter > 0.03:
        return everything
    differs = (np.abs(image - colour[:, None, None]) > 4 * scatter + 0.01).any(0)
    labels, count = ndimage.label(differs)
    sizes = np.bincount(labels[differs], minlength=count + 2)
    # Many separate things are spots on plain skin, not a body on a backdrop.
    if sizes.max() < max(0.7 * sizes.sum(), 0.005 * labels.size):
        return everything
    body = labels == sizes.argmax()
    # Skin that happens to have the backdrop's colour leaves holes; the gap inside a curled tail is far larger.
    gaps, _ = ndimage.label(~body)
    return (np.bincount(gaps.ravel()) < 0.02 * sizes.max())[gaps] | body


def find_body(picture: Picture) -> np.ndarray:
    """The body on level 0, on a plain backdrop or a busy one. If there is no backdrop, everything."""
    image = picture.levels[0]
    body = body_on_backdrop(image)
    if body.all():
        return body if (figure := figure_of(picture)) is None else figure
    backdrop = np.median(image[:, ~body][:, ::7], 1)
    contrast = np.linalg.norm(image - backdrop[:, None, None], axis=0)
    reach = int(HALO * np.sqrt(body.sum()))
    typical = np.average(contrast[body], weights=contrast[body])  # the halo may be half of the pixels
    sure = (contrast > 0.5 * typical) | ndimage.minimum_filter(body, 1 + 2 * reach)
    # A spot at the edge may have the backdrop's colour, and must not leave a notch.
    return body & ndimage.binary_fill_holes(ndimage.grey_closing(sure, 1 + 2 * (reach // 3)))


def without_edge(inside: np.ndarray, share: float) -> np.ndarray:
    """Less a margin of this `share` of the root of its area. All animals of a kind have much the same outline."""
    if inside.all():  # the frame is no outline
        return inside
    core = ndimage.distance_transform_edt(inside) > share * np.sqrt(inside.sum())
    return core if core.any() else inside


def without_glare(colours: np.ndarray, inside: np.ndarray, whiteness: float) -> np.ndarray:
    """The grey of a picture's `colours`, filled in from nearby where it is whiter than the skin.

    `whiteness` is by how much, in units of the pattern's contrast. White spots on plain skin are the pattern, and stay.
    """
    grey = colours[0]
    if len(colours) == 1:
        return grey
    white = np.tensordot(TO_RGB.T, colours, 1).min(0)
    dark, light = np.quantile(grey[inside], [0.1, 0.7])
    glare = (white - np.median(white[inside]) > whiteness * (light - dark)) & (grey > light) & inside
    glare = ndimage.binary_dilation(glare) & inside
    skin = inside & ~glare
    if not 0 < glare.sum() < WIDEST_GLARE * inside.sum():
        return grey
    layers = np.stack([grey * skin, skin])
    near, far = smooth(layers, 1.2), smooth(layers, 4.0)
    marks = np.quantile(far[0, skin] / far[1, skin] - near[0, skin] / near[1, skin], 0.95)
    colour = np.median(np.hypot(*colours[1:, skin]))
    if colour < COLOURED * grey[glare].max() or marks < MARKED * colour:
        return grey
    filled = near + 0.05 * far + 1e-4 * layers.mean((1, 2), keepdims=True)
    return np.where(glare, filled[0] / filled[1], grey)
