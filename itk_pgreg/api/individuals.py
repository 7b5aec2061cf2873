"""A pile of photographs sorted into individuals, which follows a person's decisions."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from itk_pgreg.api.match import Gallery
from itk_pgreg.errors import InputError
from itk_pgreg.io.folder import refuse_existing, write_bytes
from itk_pgreg.io.tables import write_table
from itk_pgreg.io.text import naming
from itk_pgreg.retrieval.calibration import Calibration
from itk_pgreg.retrieval.grouping import POSSIBLE, Link, sort_pile
from itk_pgreg.study.decisions import WORDS, Decision, Pile, add_decisions, holding, read_decisions
from itk_pgreg.study.occasions import Occasions


@dataclass(frozen=True)
class Pair:
    """Two photographs. The numbers are NaN for a pair that was decided without having been scored.

    `status` is ``joined``, ``doubtful`` or ``apart``, or the decision: ``same`` or ``different``.
    """

    first: str
    second: str
    score: float
    probability: float
    status: str


def beside(output: Path, ending: str) -> Path:
    return output.with_name(f"{output.stem}.{ending}")


def decisions_path(output: Path) -> Path:
    return beside(output, "decisions.csv")


def check_output(output: Path, overwrite: bool) -> None:
    """Refuse a place where the tables cannot be written."""
    if output.suffix.lower() != ".csv":
        raise InputError(f"{output}: the name of the table must end in .csv")
    if output.name.lower().endswith(".decisions.csv"):
        raise InputError(f"{output}: that name is kept for decisions; choose another")
    for path in output, *(beside(output, ending) for ending in ("pairs.csv", "history.csv", "history.inp")):
        refuse_existing(path, overwrite)


class Individuals:
    """What `group` found.

    Attributes
    ----------
    individual : for each usable photograph, its individual. They are numbered from 1, by first capture and then name.
    doubtful : the pairs to look at, likeliest first: one for any two individuals that may be the same.
    pairs : every pair that is possibly the same animal, or is decided.
    occasions, occasion : the occasions in order, and that of each input that has one.
    gallery : the photographs as a `Gallery`, whose `unused` lists those that could not be read.
    absent, spare : the names in the decisions, and in the occasions, that mean no photograph of the pile.
    output : the table that was last saved. From then on `decide` keeps the files up to date.
    """

    def __init__(
        self,
        gallery: Gallery,
        scores: Mapping[Link, float],
        calibration: Calibration,
        likely: float,
        occasions: Occasions | None,
        decisions: Sequence[Decision],
    ) -> None:
        self.gallery, self._pile = gallery, Pile(gallery.names)
        self._scores, self._likely = scores, likely
        self._probabilities = {
            link: calibration.probability(scores[link]) for link in sorted(scores, key=lambda link: -scores[link])
        }
        inputs = [*gallery.names, *(one.image for one in gallery.unused)]
        self.occasion, self.spare = occasions.for_images(inputs) if occasions else ({}, ())
        self.occasions = occasions.order if occasions else ()
        self.output: Path | None = None
        self._follow(decisions)

    def __len__(self) -> int:
        return len(set(self.individual.values()))

    def decide(self, first: str, second: str, same: bool | None) -> None:
        """Say that two photographs show the same animal, or different ones. None takes a decision back."""
        numbers = [self._pile.number(name) for name in (first, second)]
        names = [self._pile.names[number] for number in numbers if number is not None]
        if len(names) < 2:
            raise InputError(f"{second if numbers[0] is not None else first} is not among the photographs")
        decision = Decision(names[0], names[1], same)
        if self.output:
            self._keep(self.output, [decision])
        else:
            self._follow([*self._decisions, decision])

    def history(self) -> dict[int, tuple[int, ...]]:
        """For each individual that has an occasion, 1 or 0 for each of the `occasions`: whether it was seen."""
        seen = defaultdict(set)
        for image, individual in self.individual.items():
            if image in self.occasion:
                seen[individual].add(self.occasion[image])
        return {one: tuple(int(occasion in seen[one]) for occasion in self.occasions) for one in sorted(seen)}

    def save(self, path: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Write the tables. Decisions that already lie beside `path` are obeyed, and ours are added to them."""
        check_output(output := Path(path), overwrite)
        is_ours = self.output and self.output.resolve() == output.resolve()
        self._keep(output, [] if is_ours else self._decisions)
        self.output = output

    def _keep(self, output: Path, added: Sequence[Decision]) -> None:
        """The table of decisions is read again, as it may have been edited, and is written before all else."""
        with holding(kept := decisions_path(output)):
            decisions = [*(read_decisions(kept) if kept.exists() else ()), *added]
            with naming(kept):
                self._pile.in_force(decisions)
            if added:
                add_decisions(kept, added)
            self._follow(decisions)
            self._write(output)

    def _follow(self, decisions: Sequence[Decision]) -> None:
        names = self._pile.names
        decided, self.absent = self._pile.in_force(decisions)
        groups, doubtful = sort_pile(len(names) + len(self.absent), self._probabilities, decided, self._likely)
        places, numbers = {occasion: k for k, occasion in enumerate(self.occasions)}, dict[int, int]()
        for k in sorted(range(len(names)), key=lambda k: places.get(self.occasion.get(names[k], ""), len(places))):
            numbers.setdefault(groups[k], len(numbers) + 1)
        least = min(POSSIBLE, self._likely)
        possible = (link for link, probability in self._probabilities.items() if probability >= least)
        status = {(a, b): "joined" if groups[a] == groups[b] else "apart" for a, b in possible}
        status |= dict.fromkeys(doubtful, "doubtful") | {link: WORDS[same] for link, same in decided.items()}
        self._decisions = list(decisions)
        self.individual = {name: numbers[own] for name, own in zip(names, groups)}
        self.pairs = tuple(
            Pair(names[a], names[b], self._scores.get((a, b), np.nan), self._probabilities.get((a, b), np.nan), word)
            for (a, b), word in status.items()
            if b < len(names)
        )
        self.doubtful = tuple(pair for pair in self.pairs if pair.status == "doubtful")

    def rows(self) -> Iterator[dict[str, object]]:
        """The table ``image,individual,photographs,occasion,status,reason``."""
        sizes, doubts = Counter(self.individual.values()), defaultdict(list)
        for pair in self.doubtful:
            for own, other in (pair.first, pair.second), (pair.second, pair.first):
                doubts[own].append(f"may be individual {self.individual[other]}, as in {other}")
        for image, individual in self.individual.items():
            undated = ["it has no occasion, and is not in the history"] * bool(
                self.occasions and image not in self.occasion
            )
            yield {
                "image": image,
                "individual": individual,
                "photographs": sizes[individual],
                "occasion": self.occasion.get(image),
                "status": "doubtful" if doubts[image] else "ok",
                "reason": "; ".join(doubts[image] + undated),
            }
        yield from ({**vars(one), "occasion": self.occasion.get(one.image)} for one in self.gallery.unused)

    def _write(self, output: Path) -> None:
        write_table(output, ("image", "individual", "photographs", "occasion", "status", "reason"), self.rows())
        columns = "first", "second", "score", "probability", "status"
        write_table(beside(output, "pairs.csv"), columns, map(vars, self.pairs))
        table, for_mark = beside(output, "history.csv"), beside(output, "history.inp")
        if not self.occasions:  # an earlier history would number the individuals otherwise
            table.unlink(missing_ok=True)
            for_mark.unlink(missing_ok=True)
            return
        history = self.history()
        rows = ({**dict(zip(self.occasions, seen)), "individual": one} for one, seen in history.items())
        write_table(table, ("individual", *self.occasions), rows)
        lines = (f"/* {one} */ {''.join(map(str, seen))} 1;\n" for one, seen in history.items())
        write_bytes(for_mark, "".join(lines).encode())
