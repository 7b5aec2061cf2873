"""An active appearance model (thesis, 6.1.2): linear in shape and in texture."""

from dataclasses import dataclass

import numpy as np

from itk_pgreg.compute.components import principal_mixtures
from itk_pgreg.features.source import FeatureView
from itk_pgreg.groupwise.difference import difference_pull
from itk_pgreg.groupwise.group import GroupState, shape_modes
from itk_pgreg.groupwise.optimiser import Pull, step_within
from itk_pgreg.groupwise.target import Target
from itk_pgreg.imaging.picture import Picture
from itk_pgreg.model.shape import mode_count
from itk_pgreg.transforms.warp import Warp, pose_modes

MOST_TEXTURES = 8
ITERATIONS = 10


@dataclass(frozen=True)
class AppearanceModel:
    """Modes of shape and texture at the level of one `Target`, each one standard deviation long.

    Attributes
    ----------
    shapes : ``(k, D, *grid)`` displacements.
    features, greys : ``(t, channels, *shape)`` and ``(t, *shape)``: each texture mode as the fit sees it,
        and as people do. They are zero outside the object.
    explained : ``(t,)``, each texture mode's share of the variance.
    """

    shapes: np.ndarray
    features: np.ndarray
    greys: np.ndarray
    explained: np.ndarray

    @classmethod
    def learn(
        cls, state: GroupState, good: np.ndarray, greys: np.ndarray, veils: np.ndarray, region: np.ndarray
    ) -> AppearanceModel:
        """From the images numbered `good`, their `greys` and `veils` at the state's level, and the `region`."""
        ones, structure = np.ones(len(good)), state.target.template.structure
        shapes = shape_modes([state.group.warps[k] for k in good], ones, structure, mode_count(len(good)))
        features = _departures(np.array([state.views[k][0].features for k in good]), veils[:, None], region)
        mixtures, explained = principal_mixtures(features, ones, min(MOST_TEXTURES, len(good) // 5))
        greys = np.tensordot(mixtures, _departures(greys, veils, region), 1)
        return cls(shapes, np.tensordot(mixtures, features, 1).astype(np.float16), greys.astype(np.float16), explained)

    def fit(self, target: Target, picture: Picture, start: Warp) -> Warp:
        """Project `start` onto the shape modes, then refine the scores with the texture modes projected out."""
        template = target.template
        start = start.regrid(template.frame, template.level.spacing).rebased(template.structure)
        basis, step = np.concatenate([pose_modes(start.nodes()), self.shapes]), template.level.step
        trust = np.multiply.outer(np.eye(len(template.frame), dtype=np.float32), template.structure)
        scores = step_within(basis, Pull(template.structure * start.displacement, trust), 1.0)
        textures = self.features.reshape(len(self.features), template.mean.size).astype(np.float32)
        textures /= np.linalg.norm(textures, axis=1, keepdims=True)

        def warp() -> Warp:
            return Warp(start.affine, np.tensordot(scores.astype(np.float32), basis, 1), start.spacing)

        for _ in range(ITERATIONS):
            view = target.view(picture, warp())
            explained = (textures @ (view.features - template.mean).ravel()) @ textures
            pull = difference_pull(
                template, FeatureView(view.features - explained.reshape(view.features.shape), view.inside)
            )
            scores += step_within(basis / step, pull, template.unit / step**2, scores)
        return warp().unfolded()


def _departures(views: np.ndarray, veils: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Turns the `views` into their departures from their mean. Behind its veil, a view is like the mean."""
    mean = np.einsum("n...,n...->...", views, veils) / (veils.sum(0) + np.float32(1e-9))
    for view, veil in zip(views, veils):
        view -= mean
        view *= veil * region
    return views
