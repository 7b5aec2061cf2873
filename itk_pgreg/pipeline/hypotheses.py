"""Choosing among hypotheses, by one score with a prior for each."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Hypothesis[Candidate]:
    """One way in which things might be.

    Attributes
    ----------
    propose : gives its candidates, one at a time, from the leader so far. None come where it does not apply.
    prior : a factor on their merit. Under 1, they must do that much better to win. With None they only refine the
        leader, and take its prior.
    below : it is pursued only while the leader's merit is under this.
    above : only a candidate with more merit than this counts.
    """

    name: str
    propose: Callable[[Candidate], Iterable[Candidate]]
    prior: float | None = None
    below: float = math.inf
    above: float = -math.inf


@dataclass(frozen=True)
class Scored[Candidate]:
    """A candidate, and the name of the hypothesis that gave it."""

    hypothesis: str
    candidate: Candidate
    prior: float
    merit: float
    cost: float

    @property
    def score(self) -> float:
        return self.prior * self.merit - self.cost


def choose[Candidate](
    first: Candidate,
    hypotheses: Sequence[Hypothesis[Candidate]],
    merit: Callable[[Candidate], float],
    cost: Callable[[Candidate], float] = lambda candidate: 0.0,
) -> Scored[Candidate]:
    """The candidate with the highest score, among the `first` and those of the `hypotheses`."""
    leader = Scored("first", first, 1.0, merit(first), cost(first))
    for hypothesis in hypotheses:
        prior = leader.prior if hypothesis.prior is None else hypothesis.prior
        for candidate in hypothesis.propose(leader.candidate) if leader.merit < hypothesis.below else ():
            scored = Scored(hypothesis.name, candidate, prior, merit(candidate), cost(candidate))
            leader = scored if scored.score > leader.score and scored.merit > hypothesis.above else leader
            if leader.merit >= hypothesis.below:
                break
    return leader
