"""What a match found, and how good it is where the answers are known."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from itk_pgreg.cascade.scoring import Curve, learn_curve
from itk_pgreg.errors import InputError
from itk_pgreg.io.folder import refuse_existing
from itk_pgreg.io.tables import write_table
from itk_pgreg.retrieval.answers import Candidate, Ranked
from itk_pgreg.retrieval.performance import Performance
from itk_pgreg.study.photographs import individuals_of, read_identities

Identities = str | os.PathLike | Mapping[str, Any]


def verdicts_path(ranks: Path) -> Path:
    """Where the verdicts go, beside a table of ranks."""
    return ranks.with_name(f"{ranks.stem}.images.csv")


def _numbers(candidate: Candidate) -> dict[str, object]:
    return {"score": candidate.score, "probability": candidate.probability}


class Matches(Ranked):
    """The answers as tables, and their scores against known identities."""

    def rows(self) -> Iterator[dict[str, object]]:
        """The table ``query,rank,image,score,probability``."""
        for answer in self.answers:
            for rank, candidate in enumerate(answer.candidates, 1):
                yield {"query": answer.query, "rank": rank, "image": candidate.image} | _numbers(candidate)

    def save(self, path: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Write the ranks, and beside them the verdict on each query and on each input that was not used."""
        ranks = Path(path)
        for file in ranks, verdicts_path(ranks):
            refuse_existing(file, overwrite)
        write_table(ranks, ("query", "rank", "image", "score", "probability"), self.rows())
        columns = "image", "role", "status", "reason", "best", "score", "probability"
        write_table(verdicts_path(ranks), columns, self._verdicts())

    def _verdicts(self) -> Iterator[dict[str, object]]:
        for answer in self.answers:
            best = answer.candidates[0]
            row = _numbers(best) | {"image": answer.query, "role": "query", "best": best.image}
            reason = f"probably new: no score reaches {self.threshold:.3g}"
            yield row | ({"status": "new", "reason": reason} if answer.probably_new else {"status": "matched"})
        for role, inputs in ("query", self.unused_queries), ("gallery", self.unused_gallery):
            yield from ({**vars(unused), "role": role} for unused in inputs)
        yield from ({**vars(spare), "status": "skipped", "reason": "it names no photograph"} for spare in self.spare)

    def judged(self, identities: Identities) -> dict[str, dict[str, bool]]:
        """For each query whose individual is known, whether each candidate whose individual is known is right."""
        return self._judge(identities)[0]

    def _judge(self, identities: Identities) -> tuple[dict[str, dict[str, bool]], np.ndarray]:
        """`judged`, and the number of right images that each such query has in the whole gallery."""
        known = read_identities(identities)
        gallery = individuals_of(known, self.gallery)
        queries = individuals_of(known, [answer.query for answer in self.answers])
        right = {
            answer.query: {
                one.image: gallery[one.image] == queries[answer.query]
                for one in answer.candidates
                if one.image in gallery
            }
            for answer in self.answers
            if answer.query in queries
        }
        counts = Counter(gallery.values())
        return right, np.array([counts[queries[query]] for query in right])

    def evaluate(self, identities: Identities) -> Performance:
        """Rank-k and ROC curves, from a table ``image,individual`` or the same as a mapping."""
        right, mates = self._judge(identities)
        if not mates.any():
            raise InputError("the identities give no query an individual that is in the gallery")
        answers = [answer for answer in self.answers if answer.query in right]
        scores = [np.array([one.score for one in answer.candidates]) for answer in answers]
        hits = [np.array([right[a.query].get(one.image, False) for one in a.candidates]) for a in answers]
        return Performance.of(scores, hits, mates, len(answers) * len(self.gallery))

    def learn_curve(self, identities: Identities) -> Curve:
        """The curve of equation 13 that best tells the right pairs on these short lists from the wrong ones."""
        right = self.judged(identities)
        errors: dict[bool, list[np.ndarray]] = {True: [], False: []}
        for answer in self.answers:
            for one in answer.candidates:
                if one.comparison and one.image in right.get(answer.query, ()):
                    errors[right[answer.query][one.image]].append(one.comparison.errors)
        if min(map(len, errors.values())) < 2:
            raise InputError("a curve needs two right and two wrong pairs of known individuals on the short lists")
        return learn_curve(np.array(errors[True]), np.array(errors[False]))
