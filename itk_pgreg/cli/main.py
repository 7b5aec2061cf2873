"""Finds what corresponds to what in a folder of unlabelled images of one kind of object."""

import argparse
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from itk_pgreg import __version__
from itk_pgreg.cli.terminal import say
from itk_pgreg.errors import InputError, cause_of

COMMANDS = (
    "register", "review", "mark", "add", "label", "plot", "measure", "shape", "evaluate", "warp", "convert", "align",
    "match", "group", "demo",
)  # fmt: skip


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pgreg", description=__doc__)
    parser.add_argument("--version", action="version", version=f"pgreg {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"itk_pgreg.cli.{name}")
        text = module.__doc__ or ""
        command = commands.add_parser(name, help=text.splitlines()[0], description=text, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 if the job is done, 2 for a call or input that cannot be used, else 1."""
    try:
        arguments = build_parser().parse_args(argv)
        arguments.run(arguments)
        with suppress(BrokenPipeError):
            sys.stdout.flush()
    except InputError as error:
        say(f"pgreg: {error}")
        return 2
    except OSError as error:
        say(f"pgreg: {cause_of(error)}")
        return 1
    except MemoryError:
        say("pgreg: out of memory")
        return 1
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python now waits for busy threads; let Ctrl-C end that quietly
        say("pgreg: interrupted")
        return 1
    return 0
