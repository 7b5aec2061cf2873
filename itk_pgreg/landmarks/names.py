"""Which landmark a name means, once people and spreadsheets have had their way with it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from difflib import SequenceMatcher

from itk_pgreg.errors import InputError
from itk_pgreg.landmarks.editions import Issued
from itk_pgreg.landmarks.marks import Mark

ALIKE = 0.75
"""Two words with this share of their letters in common may be one word misspelt."""


def _plain(name: str) -> str:
    """Without what a spreadsheet or a typist changes unawares: letter case, separators, and the zeros of a number."""
    name = unicodedata.normalize("NFKC", name).casefold().strip()
    if re.fullmatch(r"\d{1,15}([.,]\d{1,15})?", name):
        return repr(float(name.replace(",", ".")))
    return re.sub(r"(?<=\w)[\s_]+(?=\w)", " ", name)


def renamed(marks: Sequence[Mark], known: Sequence[str], issued: Issued) -> dict[str, str]:
    """The known landmark behind each unknown name that plainly is one: by its spelling, or by lying just where it did.

    A name that stands beside that landmark on some image is another one.
    """
    given: dict[str, set[str]] = defaultdict(set)
    for mark in marks:
        given[mark.landmark].add(mark.image)
    found: dict[str, str] = {}
    for name in given.keys() - set(known):
        free = [other for other in known if given[name].isdisjoint(given.get(other, ()))]
        fits = {other for other in free if _plain(other) == _plain(name)}
        if len(fits) != 1:
            at = (issued.landmarks_at(mark) for mark in marks if mark.landmark == name)
            fits = set(free).intersection(set().union(*at)) or fits
        if len(fits) > 1:
            raise InputError(f"landmark '{name}' could be {' or '.join(sorted(fits))}; spell it as one of those")
        if fits:
            found[name] = fits.pop()
    return found


def refuse_slips(
    marks: Sequence[Mark], known: Sequence[str], declared: Collection[str], replacing: Mapping[str, Collection[str]]
) -> None:
    """Refuse a new name that looks like a slip for another, unless it is `declared` new.

    `replacing` has the landmarks that a file of ours has lost, for each image. Any new name there may be one of them.
    """
    images: dict[str, set[str]] = defaultdict(set)
    for mark in marks:
        images[mark.landmark].add(mark.image)
    before = list(known)
    for name in (name for name in images if name not in known):
        for other in before if name not in declared else ():
            lost = all(other in replacing.get(image, ()) for image in images[name])
            if images[name].isdisjoint(images.get(other, ())) and (lost or _misspelt(name, other)):
                raise InputError(
                    f"landmark '{name}' of {min(images[name])} is new, and may be a slip for '{other}'. "
                    f"Correct it, or pass --new '{name}' if it is another landmark"
                )
        before.append(name)


def _misspelt(name: str, other: str) -> bool:
    """Numbers and initials tell landmarks apart, as in ``tip_2`` or ``canthus_l``, so only a word can be misspelt."""
    words, others = (re.findall(r"[^\W\d_]+|\d+", each.casefold()) for each in (name, other))
    if "".join(words) == "".join(others):
        return len(name) > 2 and not name[0].isdigit()
    differing = [pair for pair in zip(words, others) if pair[0] != pair[1]]
    if len(words) != len(others) or len(differing) != 1 or not all(word.isalpha() for word in differing[0]):
        return False
    word, meant = differing[0]
    swapped = len(words) > 1 and len(word) > 2 and sorted(word) == sorted(meant)
    return swapped or (max(len(word), len(meant)) > 3 and SequenceMatcher(None, word, meant).ratio() >= ALIKE)
