"""Recognise individuals by their pattern: rank a gallery for each query.

Beside the table of ranks go a verdict on each input (NAME.images.csv) and a page that shows each query
with its aligned candidates (NAME.html). Without queries, it only builds or extends a gallery and saves it.
"""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import Any

from itk_pgreg.cli.summary import some
from itk_pgreg.cli.terminal import add_output, add_scheduler, add_threads, positive, running, say
from itk_pgreg.errors import InputError
lazy from itk_pgreg.api.match import Gallery, check_gallery_path
lazy from itk_pgreg.api.match_results import verdicts_path
lazy from itk_pgreg.io.folder import refuse_existing
lazy from itk_pgreg.report.match_page import write_match_page
lazy from itk_pgreg.study.photographs import read_identities


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("gallery", type=Path, metavar="GALLERY", help="a folder of known animals, or a saved gallery (.npz)")
    add("queries", type=Path, nargs="*", metavar="QUERIES", help="files and folders of animals to look up")
    add_output(parser, "ranks.csv", "the table query,rank,image,score,probability", required=False)
    add("--method", choices=("spots", "cascade"), help="spots (default), or the paper's pipeline")
    add("--add", type=Path, action="append", metavar="IMAGES", help="a file or folder to add to the gallery first")
    add("--save-gallery", type=Path, metavar="FILE.npz", help="save the gallery, to use it again without the images")
    add("--masks", type=Path, metavar="DIR", help="masks of the bodies, named like the photographs")
    add("--midlines", type=Path, metavar="FILE", help="cascade: a table image,x,y of points along each body")
    add("--top", type=positive, default=100, metavar="N", help="images to list for each query (default: 100)")
    add("--shortlist", type=int, metavar="N", help="the most images to align in full (default: 12; cascade: 20)")
    add("--threshold", type=float, metavar="SCORE", help="a lower best score means new (default: at even odds)")
    add("--curve", type=float, nargs=2, metavar=("CUTOFF", "ORDER"), help="the weighting of the cascade's errors")
    add("--identities", type=Path, metavar="FILE", help="a table image,individual: score the ranks, and learn a curve")
    add_threads(parser)
    add_scheduler(parser)


def run(arguments: argparse.Namespace) -> None:
    _check_paths(arguments)
    identities = read_identities(arguments.identities) if arguments.identities else None
    with running(arguments) as options:
        options.update(masks=arguments.masks, midlines=arguments.midlines)
        gallery = Gallery.of(arguments.gallery, arguments.method, **options)
        if arguments.add:
            gallery.add(arguments.add, **options)
        options.update({name: getattr(arguments, name) for name in ("top", "shortlist", "curve", "threshold")})
        matches = gallery.match(arguments.queries, **options) if arguments.queries else None
    for unused in (*gallery.unused, *(matches.unused_queries if matches else ())):
        say(f"{unused.image} is not ranked: {unused.reason}")
    for role in ("mask", "midline"):
        if spare := [one.image for one in (matches or gallery).spare if one.role == role]:
            say(f"Warning: these {role}s name no photograph, and are not used: {some(spare)}")
    if matches and not matches.answers:
        raise InputError("none of the queries can be used")
    if arguments.save_gallery:
        gallery.save(arguments.save_gallery, overwrite=arguments.overwrite)
        say(f"Saved a gallery of {len(gallery)} images as {arguments.save_gallery}")
    if matches:
        _report(matches, identities, arguments)


def _page_path(ranks: Path) -> Path:
    return ranks.with_name(f"{ranks.stem}.html")


def _check_paths(arguments: argparse.Namespace) -> None:
    """Refuse before the work, not after it."""
    if bool(arguments.queries) != bool(arguments.output) or not (arguments.queries or arguments.save_gallery):
        raise InputError("give QUERIES with -o ranks.csv, or --save-gallery FILE.npz, or both")
    for path in (arguments.gallery, *arguments.queries, *(arguments.add or ())):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
    if arguments.save_gallery:
        check_gallery_path(arguments.save_gallery, arguments.overwrite)
    if ranks := arguments.output:
        if ranks.suffix.lower() != ".csv":
            raise InputError(f"{ranks}: the name of the table must end in .csv")
        for path in ranks, verdicts_path(ranks), _page_path(ranks):
            refuse_existing(path, arguments.overwrite)


def _report(matches: Any, identities: dict[str, str] | None, arguments: argparse.Namespace) -> None:
    matches.save(arguments.output, overwrite=arguments.overwrite)
    found, judged = None, {}
    if identities is not None:
        try:
            found, judged = matches.evaluate(identities), matches.judged(identities)
        except InputError as error:
            say(f"{arguments.identities}: {error}")
        else:
            shares = f"first for {found.within(1):.1%}, and in the first five for {found.within(5):.1%}"
            say(f"Of {found.queries} queries with a known match, it is {shares}")
            with suppress(InputError):  # too few pairs to learn from
                curve = matches.learn_curve(identities)
                say(f"These pairs are told apart best by --curve {curve.cutoff:.2f} {curve.order:g}")
    write_match_page(_page_path(arguments.output), matches, found, judged)
    new = sum(answer.probably_new for answer in matches.answers)
    say(f"Ranked {len(matches.answers)} queries, of which {new} are probably new. See {_page_path(arguments.output)}")
