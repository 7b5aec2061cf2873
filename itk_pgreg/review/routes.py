"""The addresses behind the review page. An image is named as in the tables, and no address takes a file's path."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from itk_pgreg.api.atlas import load
from itk_pgreg.errors import InputError
from itk_pgreg.landmarks.hand_work import Coordinate
from itk_pgreg.landmarks.marks import ATLAS
from itk_pgreg.review import drawings
from itk_pgreg.review.commands import DECODER, fitted_name, indices_of
from itk_pgreg.review.downloads import download
from itk_pgreg.review.originals import TILE, Originals, Plane, planes_of
from itk_pgreg.review.serving import STATIC, as_json, page_app
from itk_pgreg.review.workbench import Workbench
from itk_pgreg.study.publishing import basis_of

QUEUE = 200
"""So many points of the queue are sent at a time."""
type Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class Query(msgspec.Struct):
    """All that an address may say after its question mark. `index` is that of a volume's slice."""

    image: str = ""
    landmark: str = ""
    revision: str = ""
    plane: Count = 0
    index: Count = 0
    level: Annotated[int, msgspec.Meta(ge=0, le=20)] = 0
    column: Count = 0
    row: Count = 0
    x: Coordinate = 0
    y: Coordinate = 0
    z: Coordinate = 0


class Views:
    """A method for each address that only reads. It returns a response, or what to send as JSON."""

    def __init__(self, bench: Workbench) -> None:
        self._bench, self._originals = bench, Originals()

    def _planes(self, image: str) -> list[Plane]:
        marked = self._bench.study.recorded
        return planes_of(marked.geometries[image if image == ATLAS else fitted_name(marked, image)])

    def _plane(self, query: Query) -> Plane:
        if query.plane >= len(planes := self._planes(query.image)):
            raise InputError(f"there is no plane {query.plane}")
        return planes[query.plane]

    def state(self, query: Query) -> object:
        return None if query.revision == self._bench.revision() else self._bench.state()

    def images(self, _: Query) -> object:
        return self._bench.images()

    def points(self, query: Query) -> object:
        return self._bench.points(query.image)

    def queue(self, _: Query) -> object:
        return self._bench.overview.queue(self._bench.marked, QUEUE) if self._bench.overview else []

    def sheet(self, query: Query) -> object:
        return self._bench.overview.sheet(self._bench.marked, query.landmark) if self._bench.overview else []

    def picture(self, query: Query) -> object:
        planes = self._planes(query.image)
        try:
            original = self._originals.get(self._bench.study, query.image)
        except InputError as error:
            return {"missing": str(error)}
        values = original.values
        grid = {"size": values.shape[:0:-1], "channels": len(values), "bits": 8 * values.itemsize, "tile": TILE}
        return {**grid, "planes": planes, "window": original.window, "span": original.span}

    def tile(self, query: Query) -> Response:
        plane, original = self._plane(query), self._originals.get(self._bench.study, query.image)
        content = original.tile(plane, query.index, query.level, query.column, query.row)
        return Response(content, media_type="application/octet-stream")

    def blend(self, query: Query) -> Response:
        marked, atlas = self._bench.marked, self._originals.get(self._bench.study, ATLAS)
        content = drawings.warped_atlas(
            marked, atlas, fitted_name(marked, query.image), self._plane(query), query.index
        )
        return Response(content, media_type="image/png")

    def crop(self, query: Query) -> Response:
        marked = self._bench.marked
        original = self._originals.get(self._bench.study, fitted_name(marked, query.image))
        centre = indices_of(marked, (query.x, query.y, query.z)[: len(marked.model.frame)])
        return Response(drawings.crop(marked, original, query.image, centre), media_type="image/png")

    def outlines(self, query: Query) -> object:
        marked, image, kept = self._bench.marked, query.image, self._originals.kept
        if marked.has_failed(fitted_name(marked, image)):
            return []
        basis = self._bench.study.info["model"], basis_of(marked)["maps"]
        marked.atlas_map = kept(basis, lambda: (voted := marked.atlas_map, voted.layers.nbytes if voted else 0))
        label_map = kept((*basis, image), lambda: (own := marked.label_map(image), own.layers.nbytes))
        return drawings.outlines(label_map, self._plane(query), query.index)


def review_app(bench: Workbench) -> Starlette:
    def reading(view: Callable[[Query], object]) -> Callable[[Request], Response]:
        def answer(request: Request) -> Response:
            content = view(msgspec.convert(dict(request.query_params), Query, strict=False))
            return content if isinstance(content, Response) else as_json(content)

        return answer

    def writing(act: Callable[[bytes], Response]) -> Callable[[Request], Any]:
        async def answer(request: Request) -> Response:
            return await run_in_threadpool(act, await request.body())

        return answer

    def change(body: bytes) -> Response:
        return as_json(bench.save(DECODER.decode(body)))

    def locate(body: bytes) -> Response:
        """Of the files in a folder, it notes only those that are the study's own pictures."""
        text = msgspec.json.decode(body, type=str).strip()
        if not text or "\0" in text or not (folder := Path(text).expanduser()).is_dir():
            raise InputError(f"{text}: no such folder")
        return as_json(load(bench.folder).locate(folder))

    def hand_out(body: bytes) -> Response:
        name, content, left_out = download(bench, msgspec.json.decode(body, type=str))
        return Response(content, 200, {"X-Name": name, "X-Left-Out": quote(left_out)}, "application/octet-stream")

    views = Views(bench)
    routes = [Route(f"/{name}", reading(getattr(views, name))) for name in vars(Views) if not name.startswith("_")]
    acts = {"change": change, "locate": locate, "download": hand_out}
    routes += [Route(f"/{name}", writing(act), methods=["POST"]) for name, act in acts.items()]
    return page_app(STATIC / "review.html", routes)
