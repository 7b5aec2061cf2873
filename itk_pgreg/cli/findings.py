"""What the commands that write tables say of the images that are not in them."""

from collections.abc import Iterable, Mapping

from itk_pgreg.cli.terminal import say

LISTED = 20


def say_left_out(left_out: Mapping[str, str], notes: Iterable[str] = (), listed_in: object = None) -> None:
    """All of them, unless a file lists them."""
    shown = list(left_out.items())[: LISTED if listed_in else None]
    for image, reason in shown:
        say(f"Left out {image}: {reason}")
    if len(left_out) > len(shown):
        say(f"{len(left_out) - len(shown)} more were left out; see {listed_in}")
    for note in notes:
        say(note)
