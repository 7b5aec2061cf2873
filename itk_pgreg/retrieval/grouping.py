"""From pairs of photographs to individuals, obeying what a person has decided."""

from collections.abc import Iterable, Mapping, Sequence

from scipy.cluster.hierarchy import DisjointSet

type Link = tuple[int, int]
"""The numbers of two photographs, the lower first."""

LIKELY, POSSIBLE = 0.95, 0.1
"""A pair with the first probability is joined. One that is left apart with the second is doubtful."""


def join(count: int, links: Iterable[Link], apart: Iterable[Link] = ()) -> list[int]:
    """The group of each photograph, as one of its members. Each link in turn joins two, unless they are `apart`."""
    groups = DisjointSet(range(count))
    shunned: list[set[int]] = [set() for _ in range(count)]  # by group: the photographs that it may not take in
    for first, second in apart:
        shunned[first].add(second)
        shunned[second].add(first)
    for link in links:
        first, second = (groups[image] for image in link)
        if first != second and not any(groups[image] == second for image in shunned[first]):
            groups.merge(first, second)
            shunned[groups[first]] = shunned[first] | shunned[second]
    return [groups[image] for image in range(count)]


def contradiction(count: int, decided: Mapping[Link, bool]) -> Link | None:
    """A pair that is decided to be different, though a chain of pairs that are decided to be the same joins it."""
    groups = join(count, (link for link, same in decided.items() if same))
    return next((link for link, same in decided.items() if not same and groups[link[0]] == groups[link[1]]), None)


def sort_pile(
    count: int, probabilities: Mapping[Link, float], decided: Mapping[Link, bool], likely: float
) -> tuple[list[int], list[Link]]:
    """The group of each photograph, and the doubtful pairs: the best one between two groups, likeliest first."""
    ranked = sorted(probabilities, key=lambda link: -probabilities[link])
    same, apart = ([link for link in decided if decided[link] == answer] for answer in (True, False))
    groups = join(count, same + [link for link in ranked if probabilities[link] >= likely], apart)
    settled, doubtful = {_between(groups, link) for link in apart}, []
    for link in ranked:
        if probabilities[link] >= POSSIBLE and len(both := _between(groups, link)) == 2 and both not in settled:
            settled.add(both)
            doubtful.append(link)
    return groups, doubtful


def _between(groups: Sequence[int], link: Link) -> frozenset[int]:
    return frozenset(groups[image] for image in link)
