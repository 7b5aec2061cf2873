"""Messages and progress bars on standard error, and the options that commands share."""

import argparse
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

lazy from itk_pgreg.interop.dask_executor import DaskExecutor
lazy from itk_pgreg.io.folder import refuse_existing
lazy from itk_pgreg.io.tables import print_table, write_table


def say(message: str) -> None:
    """Print a line. A file name cannot move the cursor or forge another line."""
    print(re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", message), file=sys.stderr)


@contextmanager
def progress_bars() -> Iterator[Callable[[Any], None] | None]:
    """An observer that draws a bar for each stage, or None when standard error is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    columns = "{task.description:<10}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True)) as bars:
        tasks: dict[str, Any] = {}

        def observe(progress: Any) -> None:
            if progress.stage not in tasks:
                tasks[progress.stage] = bars.add_task(progress.stage)
            bars.update(tasks[progress.stage], completed=progress.done, total=progress.total)

        yield observe


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def add_output(parser: argparse.ArgumentParser, metavar: str, what: str, required: bool = True) -> None:
    parser.add_argument("-o", "--output", type=Path, required=required, metavar=metavar, help=what)
    parser.add_argument("--overwrite", action="store_true", help="replace an existing result")


def add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=positive, metavar="N", help="threads to use (default: all cores)")


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the work for each image on this Dask cluster")


def add_frame(parser: argparse.ArgumentParser) -> None:
    text = "of marks in pixels: as ITK reads the image, or as a photo viewer turns it; flipped if y runs the other way"
    parser.add_argument("--frame", choices=("stored", "viewed", "flipped", "viewed-flipped"), help=text)


def add_scale(parser: argparse.ArgumentParser) -> None:
    def number_or_file(text: str) -> float | Path:
        try:
            return float(text)
        except ValueError:
            return Path(text)

    parser.add_argument("--scale", type=number_or_file, metavar="MM|FILE", help="mm per pixel, or a table of them")


@contextmanager
def running(arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """The ``threads``, ``executor`` and ``observer`` keywords of a long job."""
    with ExitStack() as stack:
        executor = None
        if arguments.scheduler:
            executor = stack.enter_context(DaskExecutor(arguments.scheduler))
        yield {"threads": arguments.threads, "executor": executor, "observer": stack.enter_context(progress_bars())}


def put_table(arguments: argparse.Namespace, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write a CSV table to ``--output``, or to standard output."""
    if arguments.output:
        refuse_existing(arguments.output, arguments.overwrite)
        write_table(arguments.output, columns, rows)
    else:
        print_table(sys.stdout, columns, rows)
