"""Sort a pile of photographs into individuals, and write their capture history.

Beside the table go the pairs behind it (NAME.pairs.csv) and, with --occasions, the capture history (NAME.history.csv,
NAME.history.inp). Your decisions on pairs are kept in NAME.decisions.csv, which every run obeys and none replaces.
"""

import argparse
from collections import Counter
from pathlib import Path

from itk_pgreg.cli.summary import some
from itk_pgreg.cli.terminal import add_output, add_scheduler, add_threads, running, say
lazy from itk_pgreg.api.group import group
lazy from itk_pgreg.api.individuals import Individuals, beside, decisions_path
lazy from itk_pgreg.review.pairs import PairsPage
lazy from itk_pgreg.review.serving import serve


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("photographs", type=Path, nargs="+", metavar="PHOTOS", help="files and folders, or a saved gallery (.npz)")
    add_output(parser, "individuals.csv", "the table image,individual")
    add("--occasions", metavar="FILE|folders", help="a table image,date or image,occasion; or each subfolder is one")
    add("--period", choices=("day", "month", "year"), help="the dates that make one occasion (default: day)")
    add("--probability", type=float, default=0.95, metavar="P", help="join pairs this likely (default: 0.95)")
    add("--masks", type=Path, metavar="DIR", help="masks of the bodies, named like the photographs")
    add("--review", action="store_true", help="then confirm or reject the doubtful pairs in the browser")
    add("--port", type=int, default=0, metavar="N", help="the port of that page (default: a free one)")
    add("--no-browser", action="store_true", help="only print its address")
    add_threads(parser)
    add_scheduler(parser)


def run(arguments: argparse.Namespace) -> None:
    given = {name: getattr(arguments, name) for name in ("overwrite", "occasions", "period", "probability", "masks")}
    with running(arguments) as options:
        found = group(arguments.photographs, arguments.output, **given, **options)
    _warn(found, arguments.output)
    if arguments.review:
        say("Open this address in a browser. Each decision is saved at once; Finish or Ctrl-C stops the server.")
        page = PairsPage(found)
        serve(page.app(), arguments.port, not arguments.no_browser, page.done)
    _sum_up(found, arguments.output)


def _warn(found: Individuals, output: Path) -> None:
    for unused in found.gallery.unused:
        say(f"{unused.image} is left out: {unused.reason}")
    undated = [image for image in found.individual if found.occasions and image not in found.occasion]
    for what, names in (
        ("these masks name no photograph, and are not used", [one.image for one in found.gallery.spare]),
        (f"{decisions_path(output)} names photographs that are not in the pile", found.absent),
        ("the occasions name photographs that are not in the pile", found.spare),
        ("these photographs have no occasion, and are not in the history", undated),
    ):
        if names:
            say(f"Warning: {what}: {some(names)}")


def _sum_up(found: Individuals, output: Path) -> None:
    once = list(Counter(found.individual.values()).values()).count(1)
    say(f"{len(found.individual)} photographs show {len(found)} individuals, {once} of them only once. See {output}")
    if found.occasions:
        say(f"Capture history over {len(found.occasions)} occasions: {beside(output, 'history.csv')}")
    if found.doubtful:
        say(f"Doubtful pairs, left apart: {len(found.doubtful)}. To decide them, run again with --overwrite --review")
