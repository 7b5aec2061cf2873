"""Sorting a pile of photographs into individuals."""

import os
from collections.abc import Iterable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from itk_pgreg.api.individuals import Individuals, check_output, decisions_path
from itk_pgreg.api.match import Gallery
from itk_pgreg.compute.workers import Observer, Workers
from itk_pgreg.errors import InputError
from itk_pgreg.io.text import naming
from itk_pgreg.retrieval.by_spots import SpotGallery
from itk_pgreg.retrieval.grouping import LIKELY
from itk_pgreg.retrieval.pile import Search, score_pile
from itk_pgreg.study.decisions import Decision, Pile, read_decisions
from itk_pgreg.study.occasions import FOLDERS, Given, of_folders, read_occasions


def group(
    photographs: Any,
    output: str | os.PathLike | None = None,
    *,
    overwrite: bool = False,
    occasions: Given | None = None,
    period: str | None = None,
    decisions: Iterable[tuple[str, str, bool]] = (),
    probability: float = LIKELY,
    masks: Any = None,
    threads: int | None = None,
    observer: Observer | None = None,
    executor: Executor | None = None,
) -> Individuals:
    """Find which photographs show the same animal.

    Parameters
    ----------
    photographs : paths, folders or images, a mapping from names to them, a `Gallery` or its saved file.
    output : the table to write, such as ``individuals.csv``. The decisions beside it are obeyed, and never replaced.
    occasions : for a capture history: a table ``image,date`` or ``image,occasion``, a mapping from names to either,
        or ``"folders"`` if each subfolder is an occasion.
    period : ``day``, ``month`` or ``year``: the dates that make one occasion.
    decisions : more decisions, each two names and whether they are the same animal.
    probability : a pair with at least this probability is joined without asking.

    Examples
    --------
    >>> found = group("photos/", "individuals.csv", occasions="dates.csv")  # doctest: +SKIP
    >>> found.decide(found.doubtful[0].first, found.doubtful[0].second, same=True)  # doctest: +SKIP
    """
    if not 0 < probability < 1:
        raise InputError(f"the probability must lie between 0 and 1, not {probability:g}")
    if period and occasions is None:
        raise InputError("a period needs occasions that are dates")
    # All that a person wrote is read before the long work, and checked against the names before most of it.
    kept = None
    if output is not None:
        check_output(Path(output), overwrite)
        kept = decisions_path(Path(output))
    earlier, added = read_decisions(kept) if kept and kept.exists() else [], [Decision(*one) for one in decisions]
    when = None if occasions is None or occasions == FOLDERS else read_occasions(occasions, period)
    gallery = Gallery.of(photographs, "spots", masks=masks, threads=threads, observer=observer, executor=executor)
    if not gallery.names:
        raise InputError("the gallery is empty")
    inputs = [*gallery.names, *(one.image for one in gallery.unused)]
    if occasions == FOLDERS:
        when = of_folders([*gallery.names, *(one.image for one in gallery.unused if one.status != "skipped")], period)
    if when:
        with naming(occasions if isinstance(occasions, str | os.PathLike) else "the occasions"):
            if not when.for_images(inputs)[0]:
                raise InputError(f"none of its names is that of a photograph, such as {inputs[0]}")
    with naming(kept if earlier else "the decisions"):
        Pile(gallery.names).in_force(earlier + added)
    with Workers(threads, observer, executor) as workers:
        scores, calibration = score_pile(Search(gallery.content, SpotGallery.SHORTLIST, SpotGallery.CURVE), workers)
    individuals = Individuals(gallery, scores, calibration, probability, when, added)
    if output is not None:
        individuals.save(output, overwrite=overwrite)
    return individuals
