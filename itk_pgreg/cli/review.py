"""Place, see and correct landmarks in the browser.

It prints the address of a page that only this machine can reach, and serves it until Ctrl-C. Every change is
saved at once, in the same history as those of `pgreg mark`.
"""

import argparse
from pathlib import Path

from itk_pgreg.cli.terminal import say
lazy from itk_pgreg.review.routes import review_app
lazy from itk_pgreg.review.serving import serve
lazy from itk_pgreg.review.workbench import Workbench


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="RESULT")
    parser.add_argument("--port", type=int, default=0, metavar="N", help="the port to listen on (default: a free one)")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def run(arguments: argparse.Namespace) -> None:
    with Workbench(arguments.result) as bench:
        say("Open this address in a browser. Ctrl-C stops the server.")
        serve(review_app(bench), arguments.port, not arguments.no_browser)
        if bench.is_behind:
            say("Your work is saved. Bringing the tables up to date...")
    if problem := bench.background.problem:
        say(f"The tables are not up to date: {problem}")
