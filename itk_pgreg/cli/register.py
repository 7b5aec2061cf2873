"""Build an atlas from unlabelled images.

Finds what corresponds to what, and writes the atlas, a transform each way for every image, and a verdict on each.
"""

import argparse
import dataclasses
import shlex
from pathlib import Path

from itk_pgreg.cli import terminal
from itk_pgreg.cli.summary import say_marks, say_verdicts, some
from itk_pgreg.settings import CHOICES, Settings
lazy from itk_pgreg.api.register import register


def _kind(text: str) -> tuple[str, int]:
    result, _, number = text.rpartition(":")
    if not result:
        raise argparse.ArgumentTypeError(f"'{text}' is not a result folder, a colon and a number")
    return result, terminal.positive(number)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", type=Path, metavar="IMAGES", help="files and folders")
    terminal.add_output(parser, "ATLAS", "the result folder")
    parser.add_argument("--landmarks", type=Path, metavar="FILE", help="marks to transfer to every image")
    terminal.add_frame(parser)
    parser.add_argument("--reference", metavar="FILE", help="the image to take parts from (default: the most typical)")
    parser.add_argument("--mask", type=Path, metavar="FILE", help="the region of interest on the reference")
    parser.add_argument("--kind", type=_kind, metavar="RESULT:N", help="only the images that RESULT found of kind N")
    terminal.add_scale(parser)
    terminal.add_threads(parser)
    terminal.add_scheduler(parser)
    method = parser.add_argument_group("method", "The defaults suit any set.")
    for name, what in zip(
        CHOICES, ("the kind of part", "the selector", "the start", "of the dense stage", "what is compared")
    ):
        method.add_argument(f"--{name}", choices=CHOICES[name], help=f"{what} (default: {getattr(Settings, name)})")
    for name, what in (
        ("models", "start each image from the best of N models (default: 1)"),
        ("part-count", "the parts in a selected model (default: chosen from the data)"),
        ("votes", f"the random models that vote on each part (default: {Settings.votes})"),
        ("sample", f"learn from at most N images, and fit the rest (default: {Settings.sample})"),
        ("seed", "of every random choice (default: 0)"),
    ):
        method.add_argument(f"--{name}", type=int, metavar="N", help=what)
    method.add_argument("--no-mirror", dest="mirror", action="store_false", help="never take an image to be mirrored")
    method.add_argument("--handed", action="store_true", help="seek mirrored images even if both sides look alike")
    method.add_argument("--weights", type=Path, metavar="DIR", help="a folder with the network's model.safetensors")
    method.add_argument(
        "--no-relearn", dest="relearn", action="store_false", help="keep the first start, as the thesis does"
    )


def run(arguments: argparse.Namespace) -> None:
    names = [field.name for field in dataclasses.fields(Settings)]
    names += ["output", "overwrite", "landmarks", "frame", "reference", "mask", "scale", "weights", "kind"]
    with terminal.running(arguments) as run_with:
        given = {name: value for name in names if (value := getattr(arguments, name)) is not None}
        atlas = register(arguments.images, **given, **run_with)
    if atlas.model.hand and not atlas.model.framing:
        terminal.say("Both sides of the object look alike, so no image was mirrored by its looks (see --handed)")
    say_verdicts(atlas)
    _say_commands(arguments, sorted({row.kind_found for row in atlas.rows if row.kind_found}))
    say_marks(atlas)
    best = sorted((row.marking_order, row.image) for row in atlas.rows if row.marking_order)
    if best and not atlas.landmark_names:
        terminal.say(f"Best to mark: {some([image for _, image in best[:5]])}")


def _say_commands(arguments: argparse.Namespace, kinds: list[int]) -> None:
    """One for each kind. A leading ``./`` keeps a name that begins with a dash from being an option."""

    def plain(path: Path) -> str:
        return "./" * str(path).startswith("-") + str(path)

    result = plain(arguments.output if arguments.output.name not in ("", "..") else arguments.output.resolve())
    for kind in kinds:
        words = ["pgreg", "register", *map(plain, arguments.images), "--kind", f"{result}:{kind}"]
        words += ["--scale", str(arguments.scale)] if arguments.scale else []
        terminal.say(f"To register kind {kind} alone: {shlex.join([*words, '-o', f'{result}_kind{kind}'])}")
