"""Recognition of individuals by their pattern."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from itk_pgreg.api.match_results import Matches
from itk_pgreg.cascade.scoring import Curve
from itk_pgreg.compute.workers import Observer, Workers
from itk_pgreg.errors import InputError, NotAnImage
from itk_pgreg.io.folder import refuse_existing
from itk_pgreg.retrieval.answers import Answer, Candidate, Spare, Unused
from itk_pgreg.retrieval.by_spots import SpotGallery
from itk_pgreg.retrieval.by_strips import StripGallery
from itk_pgreg.retrieval.calibration import Calibration, Chance
from itk_pgreg.retrieval.pile import Search, decoy_count, measure_chance
from itk_pgreg.study.gallery_files import SavedGallery, read_gallery, write_gallery
from itk_pgreg.study.photographs import Guides, Photograph, names_of
from itk_pgreg.study.sources import Source

METHODS: dict[str, Any] = {"spots": SpotGallery, "cascade": StripGallery}
"""Each has ``describe``, ``build``, ``is_image``, ``rank``, and a default ``recipe``, ``SHORTLIST`` and ``CURVE``."""
THUMBNAIL = 200


def _describe(method: str, recipe: Any, photograph: Photograph) -> Any:
    try:
        return METHODS[method].describe(*photograph.read(recipe), recipe)
    except InputError as error:
        return Unused(photograph.source.name, "skipped" if isinstance(error, NotAnImage) else "unreadable", str(error))


@dataclass(frozen=True)
class _Search:
    """All that a worker needs to answer a query."""

    method: str
    content: Any
    names: tuple[str, ...]
    by_file_name: Mapping[str, list[int]]
    top: int
    shortlist: int
    curve: Curve

    def __call__(self, photograph: Photograph) -> Answer | Unused:
        query = _describe(self.method, self.content.recipe, photograph)
        if isinstance(query, Unused):
            return query
        name = photograph.source.name
        itself = [k for k in self.by_file_name.get(PurePosixPath(name).name, ()) if self.content.is_image(query, k)]
        hits = self.content.rank(query, self.top, self.shortlist, self.curve, itself)
        if not hits:
            return Unused(name, "skipped", "the gallery holds no photograph but this one")
        candidates = tuple(Candidate(self.names[hit.image], hit.score, hit.comparison) for hit in hits)
        thumbnail = query.pattern.reduced(max(query.pattern.pixels.shape) / THUMBNAIL).pixels
        return Answer(name, candidates, False, thumbnail)


def _judged(answer: Answer, calibration: Calibration | None, threshold: float) -> Answer:
    candidates = answer.candidates
    if calibration:
        candidates = tuple(replace(one, probability=calibration.probability(one.score)) for one in candidates)
    return replace(answer, candidates=candidates, probably_new=candidates[0].score < threshold)


class Gallery:
    """Photographs of known animals, described once, to be searched many times.

    Parameters
    ----------
    images : paths, folders or images, or a mapping from names to them. Other keywords are those of `add`.
    method : ``spots`` matches spots by parts+geometry and lets the cascade score what is left. ``cascade``
        is the paper's pipeline: straightening, multiscale PCA, and re-ranking by the cascade.

    Attributes
    ----------
    names : the images that it holds.
    unused : the inputs that were blank or unreadable. They are not saved.
    spare : the masks and midlines of the last `add` that name none of its images.
    content, sources : the described images, and the files behind those that were read from files.
    """

    def __init__(self, images: Any = None, *, method: str = "spots", **options: Any) -> None:
        if method not in METHODS:
            raise InputError(f"the method must be {' or '.join(METHODS)}, not '{method}'")
        self.method = method
        self.names: tuple[str, ...] = ()
        self.unused: tuple[Unused, ...] = ()
        self.spare: tuple[Spare, ...] = ()
        self.content: Any = None
        self.sources: dict[str, Source] = {}
        self._paths: list[str] = []
        self._chances: dict[tuple, Chance] = {}
        if images is not None:
            self.add(images, **options)

    def __len__(self) -> int:
        return len(self.names)

    def add(
        self,
        images: Any,
        *,
        masks: Any = None,
        midlines: Any = None,
        threads: int | None = None,
        observer: Observer | None = None,
        executor: Executor | None = None,
    ) -> Gallery:
        """Take in more images, without describing the present ones again. Returns the gallery itself.

        Parameters
        ----------
        masks : images named like the photographs, non-zero on the body. Without one, the backdrop is
            removed if there is one.
        midlines : for ``cascade``, a table ``image,x,y`` or a mapping from names to points, in order along
            the body. Without them the midline is found from the mask.
        """
        guides = self._guides(masks, midlines)
        photographs = guides.photographs(images)
        if taken := set(self.names).intersection(one.source.name for one in photographs):
            raise InputError(f"the gallery already holds an image called {min(taken)}; give the new one another name")
        kind = METHODS[self.method]
        recipe = (self.content or kind).recipe
        with Workers(threads, observer, executor) as workers, workers.stage("gallery", len(photographs)):
            described = list(workers.distribute(partial(_describe, self.method, recipe), photographs))
            usable = {
                one.source.name: item for one, item in zip(photographs, described) if not isinstance(item, Unused)
            }
            unused = tuple(item for item in described if isinstance(item, Unused))
            if not usable and not self.names:
                raise InputError(f"the gallery has no image that can be used; {unused[0].image}: {unused[0].reason}")
            content = kind.build(list(usable.values()), recipe, self.content) if usable else self.content
        self.content, self.names, self.unused = content, (*self.names, *usable), self.unused + unused
        self._paths += [path for one in photographs for path in names_of(one.source)[:-1]]
        self.sources |= {one.source.name: one.source for one in photographs if one.source.files}
        self.spare = guides.spare(self._inputs)
        return self

    def match(
        self,
        queries: Any,
        *,
        top: int = 100,
        shortlist: int | None = None,
        curve: Curve | Sequence[float] | None = None,
        threshold: float | None = None,
        masks: Any = None,
        midlines: Any = None,
        threads: int | None = None,
        observer: Observer | None = None,
        executor: Executor | None = None,
    ) -> Matches:
        """Rank the gallery for each query, without the query itself. `masks` and `midlines` are as for `add`.

        Parameters
        ----------
        top : how many images to list for each query.
        shortlist : the most images that are aligned and scored in full. With 0 the first stage ranks
            alone: there are no scores, and no query is called new.
        curve : the ``(cutoff, order)`` of equation 13, or what `Matches.learn_curve` gave. A later cutoff
            forgives more local deformations.
        threshold : a query whose best score is lower is probably new. By default it is the score whose
            probability is a half; ``cascade`` has no probabilities, and a fixed threshold.
        """
        self._check_filled()
        defaults = METHODS[self.method]
        shortlist = defaults.SHORTLIST if shortlist is None else shortlist
        if top < 1 or shortlist < 0 or not (threshold or 0) >= 0:
            raise InputError("top must be 1 or more, and shortlist and threshold 0 or more")
        curve = defaults.CURVE if curve is None else _as_curve(curve)
        by_file_name = defaultdict(list)
        for number, name in enumerate(self.names):
            by_file_name[PurePosixPath(name).name].append(number)
        search = _Search(self.method, self.content, self.names, by_file_name, max(top, shortlist), shortlist, curve)
        guides = self._guides(masks, midlines)
        photographs = guides.photographs(queries)
        with Workers(threads, observer, executor) as workers:
            chance = self._chance(len(photographs), shortlist, curve, workers)
            with workers.stage("queries", len(photographs)):
                found = list(workers.distribute(search, photographs))
        ranked = [item for item in found if isinstance(item, Answer)]
        scores = [one.score for answer in ranked for one in answer.candidates]
        calibration = Calibration.of(chance, scores, len(ranked)) if chance else None
        if threshold is None:
            threshold = calibration.score_at(0.5) if calibration else StripGallery.THRESHOLD if shortlist else 0.0
        answers = tuple(
            _judged(replace(one, candidates=one.candidates[:top]), calibration, threshold) for one in ranked
        )
        unused = tuple(item for item in found if isinstance(item, Unused))
        return Matches(answers, unused, self.names, self.unused, self.method, threshold, guides.spare(self._inputs))

    def save(self, path: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Write one ``.npz`` file, which holds all that a search needs, the images' grey pixels included."""
        self._check_filled()
        check_gallery_path(Path(path), overwrite)
        write_gallery(Path(path), SavedGallery(self.method, self.names, self.content))

    @classmethod
    def load(cls, path: str | os.PathLike) -> Gallery:
        """Read what `save` wrote."""
        saved = read_gallery(Path(path))
        gallery = cls(method=saved.method)
        gallery.names, gallery.content = saved.names, saved.content
        return gallery

    @classmethod
    def of(cls, source: Any, method: str | None = None, **options: Any) -> Gallery:
        """`source` if it is a gallery, the gallery in it if it is an ``.npz`` file, or else one of its images."""
        only = source[0] if isinstance(source, list | tuple) and len(source) == 1 else source
        if isinstance(only, str | os.PathLike) and Path(only).suffix.lower() == ".npz":
            source = cls.load(only)
        if not isinstance(source, cls):
            return cls(source, method=method or "spots", **options)
        if method not in (None, source.method):
            raise InputError(f"the gallery was built for the method {source.method}; build another for {method}")
        return source

    @property
    def _inputs(self) -> list[str]:
        """Every name by which a mask or a midline may mean one of its inputs."""
        return [*self._paths, *self.names, *(unused.image for unused in self.unused)]

    def _chance(self, queries: int, shortlist: int, curve: Curve, workers: Workers) -> Chance | None:
        """What strangers score here. It is measured once for a gallery of this size."""
        if self.method != "spots" or not shortlist:
            return None
        decoys = decoy_count(queries, len(self))
        if (key := (len(self), decoys, shortlist, curve)) not in self._chances:
            self._chances[key] = measure_chance(Search(self.content, shortlist, curve), decoys, workers)
        return self._chances[key]

    def _check_filled(self) -> None:
        if not self.names:
            raise InputError("the gallery is empty")

    def _guides(self, masks: Any, midlines: Any) -> Guides:
        if midlines is not None and self.method != "cascade":
            raise InputError("midlines are used only by the method cascade")
        return Guides(masks, midlines)


def check_gallery_path(path: Path, overwrite: bool) -> None:
    """Refuse a place where a gallery cannot be saved."""
    if path.suffix.lower() != ".npz":
        raise InputError(f"{path}: the name of a saved gallery must end in .npz")
    refuse_existing(path, overwrite)


def _as_curve(curve: Curve | Sequence[float]) -> Curve:
    values = (curve.cutoff, curve.order) if isinstance(curve, Curve) else tuple(curve)
    if len(values) != 2 or not all(0 < value < np.inf for value in values):
        raise InputError("a curve is a cutoff and an order, both above 0")
    return Curve(*values)


def match(gallery: Any, queries: Any, *, method: str | None = None, **options: Any) -> Matches:
    """Rank a gallery for each query.

    `gallery` is a `Gallery`, its saved file, or images. The options are those of `Gallery.match`.

    Examples
    --------
    >>> for answer in match("known/", "today/").answers:  # doctest: +SKIP
    ...     print(answer.query, "new" if answer.probably_new else answer.candidates[0].image)
    """
    shared = {
        name: options[name] for name in ("masks", "midlines", "threads", "observer", "executor") if name in options
    }
    return Gallery.of(gallery, method, **shared).match(queries, **options)
