"""The page on which doubtful pairs of photographs are confirmed or rejected side by side."""

import io
import threading
from contextlib import suppress

import msgspec
import numpy as np
from PIL import Image, ImageOps
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from itk_pgreg.api.individuals import Individuals, Pair
from itk_pgreg.errors import InputError
from itk_pgreg.imaging import affine
from itk_pgreg.retrieval.pairs import score_pair
from itk_pgreg.retrieval.pattern import Pattern
from itk_pgreg.retrieval.recipes import WorkingSize
from itk_pgreg.review.originals import Original
from itk_pgreg.review.serving import STATIC, as_json, page_app
from itk_pgreg.study.sources import Source

LONGEST_SIDE = 1600
WEAKEST = 200
"""So many of the joined pairs are offered too, the least likely first."""


class Answer(msgspec.Struct, forbid_unknown_fields=True):
    """`same` is None to take a decision back."""

    first: str
    second: str
    same: bool | None


def _jpeg(image: Image.Image) -> Response:
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    image.save(content := io.BytesIO(), "JPEG", quality=92)
    return Response(content.getvalue(), media_type="image/jpeg")


def _stretched(grey: np.ndarray) -> Image.Image:
    return ImageOps.autocontrast(Image.fromarray(grey), 0.5)


def _cropped(source: Source, size: WorkingSize) -> Image.Image:
    picture, raster = source.open(trim=False)
    pattern, original = Pattern.cut_out(picture, size), Original.of(raster.pixels)
    corners = affine.apply(pattern.to_stored, affine.corners(pattern.pixels.shape))
    margin = 0.05 * np.ptp(corners, axis=0).max()
    (top, left), (bottom, right) = np.maximum([corners.min(0) - margin, corners.max(0) + margin], 0).astype(int)
    levels = np.interp(np.arange(original.span[1] + 1), original.window, (0, 255)).astype(np.uint8)
    return Image.fromarray(levels[np.moveaxis(original.values[:, top:bottom, left:right], 0, -1).squeeze()])


class PairsPage:
    """`done` is set when the person has finished."""

    def __init__(self, found: Individuals) -> None:
        self._found, self._gallery = found, found.gallery
        self._numbers = {name: number for number, name in enumerate(found.gallery.names)}
        self._lock, self.done = threading.Lock(), threading.Event()

    def app(self) -> Starlette:
        routes = [
            Route("/state", self._state),
            Route("/photograph", self._photograph),
            Route("/aligned", self._aligned),
            Route("/decide", self._decide, methods=["POST"]),
            Route("/finish", self._finish, methods=["POST"]),
        ]
        return page_app(STATIC / "pairs.html", routes)

    def _state(self, _: Request) -> Response:
        found = self._found

        def described(pair: Pair) -> dict[str, object]:
            names = pair.first, pair.second
            individuals, occasions = ([of.get(name) for name in names] for of in (found.individual, found.occasion))
            return vars(pair) | {"individuals": individuals, "occasions": occasions}

        with self._lock:
            lists = {
                "doubtful": found.doubtful,
                "joined": [pair for pair in reversed(found.pairs) if pair.status == "joined"][:WEAKEST],
                "decided": [pair for pair in found.pairs if pair.status in ("same", "different")],
            }
            pairs = {name: list(map(described, listed)) for name, listed in lists.items()}
            return as_json({"photographs": len(found.individual), "individuals": len(found), "pairs": pairs})

    async def _decide(self, request: Request) -> Response:
        answer = msgspec.json.decode(await request.body(), type=Answer)

        def decide() -> Response:
            with self._lock:
                self._found.decide(answer.first, answer.second, answer.same)
            return self._state(request)

        return await run_in_threadpool(decide)

    def _finish(self, _: Request) -> Response:
        self.done.set()
        return as_json(None)

    def _number(self, request: Request, key: str) -> int:
        if (name := request.query_params.get(key, "")) not in self._numbers:
            raise InputError(f"{name} is not among the photographs")
        return self._numbers[name]

    def _photograph(self, request: Request) -> Response:
        """The file, cropped to the body. Where there is none, the grey copy that the gallery holds."""
        number = self._number(request, "name")
        if source := self._gallery.sources.get(self._gallery.names[number]):
            with suppress(InputError):
                return _jpeg(_cropped(source, self._gallery.content.recipe))
        return _jpeg(_stretched(self._gallery.content[number].pattern.pixels))

    def _aligned(self, request: Request) -> Response:
        """The part of `name` that was compared with `other`, on the same grid as that one's."""
        content = self._gallery.content
        own, other = (content[self._number(request, key)] for key in ("name", "other"))
        if not (comparison := score_pair(own, other, content.recipe, content.CURVE)[1]):
            raise InputError("these two share no spots")
        return _jpeg(_stretched(comparison.query))
