"""Shapes against the user's groups and covariates."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from itk_pgreg.analysis import procrustes
from itk_pgreg.analysis.permutation import Effect, effect_of, holm, indicators
from itk_pgreg.errors import InputError
from itk_pgreg.io.covariates import Covariates
from itk_pgreg.io.text import folded
from itk_pgreg.study.shapes import Shapes
from itk_pgreg.study.wide_table import notes_on

MOST_GROUPS, MOST_PAIRED, MOST_PERMUTATIONS = 100, 12, 1_000_000
SIZE = "log_centroid_size"


@dataclass
class Findings:
    """What was compared, and how it came out.

    Attributes
    ----------
    by, groups : the column that holds the groups, and each specimen's; blank where it has none.
    covariates : each specimen's values; NaN where it has none.
    means : the mean shape of each group.
    slopes : for each covariate, the change of shape for one unit of it, within the groups if there are any.
    left_out : the image, the term and the reason, for each specimen that a term's tests could not use.
    """

    by: str
    groups: np.ndarray
    covariates: dict[str, np.ndarray]
    means: dict[str, np.ndarray] = field(default_factory=dict)
    slopes: dict[str, np.ndarray] = field(default_factory=dict)
    tests: list[dict[str, Any]] = field(default_factory=list)
    pairs: list[dict[str, Any]] = field(default_factory=list)
    left_out: list[tuple[str, str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def compare(
    shapes: Shapes, table: Covariates | None, by: str | None, covariates: Sequence[str], permutations: int, seed: int
) -> Findings:
    """Test the groups and each covariate alone, and each of the two with the other allowed for."""
    found = _variables(shapes, table, by, covariates)
    scores, modes = shapes.components.scores, shapes.components.modes
    has = {name: np.isfinite(values) for name, values in found.covariates.items()}
    has |= {found.by: found.groups != ""} if found.by else {}

    def columns(name: str, used: np.ndarray) -> np.ndarray:
        return indicators(found.groups[used]) if name == found.by else found.covariates[name][used, None]

    def effect(term: str, given: str, used: np.ndarray) -> Effect | None:
        if used.sum() < 3:
            return None
        rng = np.random.default_rng(seed)  # so that no test depends on which others were asked for
        return effect_of(scores[used], columns(term, used), columns(given, used) if given else None, permutations, rng)

    models = [(found.by, "")] * bool(found.by)
    for name in found.covariates:
        models += [(name, "")] + [(name, found.by), (found.by, name)] * bool(found.by)
    for term, given in models:
        used = has[term] & has[given or term]
        row = {"term": term, "allowing_for": given, "images": int(used.sum())}
        row["left_out"] = len(shapes.left_out) + int((~used).sum())
        if not (own := effect(term, given, used)):
            cause = "too few images, or it does not vary" + f" apart from {given}" * bool(given)
            found.notes.append(f"{term} could not be tested{f', allowing for {given}' * bool(given)}: {cause}")
            continue
        figures = {"df": own.df, "residual_df": own.residual_df, "r_squared": own.explained, "F": own.f, "p": own.p}
        found.tests.append(row | figures)
        if term != found.by:
            found.slopes[term] = np.tensordot(own.slopes[0], modes, 1)
    names = sorted(set(found.groups.tolist()) - {""})
    found.means = {name: procrustes.normalised(shapes.aligned[found.groups == name].mean(0)) for name in names}
    if len(names) > MOST_PAIRED:
        found.notes.append(f"Pairs are compared for up to {MOST_PAIRED} groups, and there are {len(names)}")
    for first, second in combinations(names if len(names) <= MOST_PAIRED else (), 2):
        used = np.isin(found.groups, (first, second))
        if own := effect(found.by, "", used):
            gap = float(procrustes.distances(found.means[first], found.means[second]))
            found.pairs.append(
                {"first": first, "second": second, "images": int(used.sum()), "distance": gap, "p": own.p}
            )
    for pair, adjusted in zip(found.pairs, holm(np.array([pair["p"] for pair in found.pairs]))):
        pair["p_holm"] = float(adjusted)
    return found


def _variables(shapes: Shapes, table: Covariates | None, by: str | None, covariates: Sequence[str]) -> Findings:
    if not table and (by or covariates):
        raise InputError("--by and --covariate name columns of the table that --groups gives")
    images, in_unit = shapes.images, np.array([each.unit == shapes.unit for each in shapes.specimens])
    found = Findings("", np.full(len(images), "", object), {SIZE: np.where(in_unit, np.log(shapes.sizes), np.nan)})
    for image in (image for image, usual in zip(images, in_unit) if not usual):
        found.left_out.append((image, SIZE, f"its size is not in {shapes.unit}, as the others' are"))
    if shapes.unit == "pixels":
        found.notes.append("Sizes are in pixels, so they compare only if all images have one magnification")
    if not table:
        return found
    found.notes += notes_on(table, images)
    wanted = list(dict.fromkeys(map(table.column, covariates)))
    found.by = table.column(by) if by else _group_column(table, wanted)
    if found.by in wanted or SIZE in (found.by, *wanted):
        raise InputError(f"{found.by if found.by in wanted else SIZE} cannot be two terms of one test")
    for column in wanted + [found.by] * bool(found.by):
        if column == found.by:
            known: Mapping[str, Any] = table.labels(column)
            found.groups = np.array([known.get(image, "") for image in images], object)
            found.notes += _checked(Counter(filter(None, found.groups)), f"{table.place}: '{column}'")
        else:
            known = {image: value for image, value in table.numbers(column).items() if np.isfinite(value)}
            found.covariates[column] = np.array([known.get(image, np.nan) for image in images])
        for image in (image for image in images if image not in known):
            found.left_out.append((image, column, f"has no {column}" if image in table.cells else "not in the table"))
    return found


def _group_column(table: Covariates, covariates: Sequence[str]) -> str:
    """The one called so, or the only one of words that repeat, or of two values. Covariates need none."""
    others = {column: [*table.labels(column).values()] for column in table.columns if column not in covariates}
    named = [column for column in others if folded(column) in ("group", "groups")]
    repeating = [column for column, labels in others.items() if len(set(labels)) < len(labels)]
    words = [column for column in repeating if any(isinstance(each, str) for each in table.values(column).values())]
    likely = named or words or [column for column in repeating if len(set(others[column])) == 2]
    if len(likely) > 1 or not (likely or covariates):
        choices = ", ".join((likely or table.columns)[:40])
        raise InputError(f"{table.place}: name a column of groups with --by, or of numbers with --covariate: {choices}")
    return likely[0] if likely else ""


def _checked(counts: Counter[str], column: str) -> list[str]:
    """Refuse what cannot be groups, and note those that may be one. Genotypes differ by letter case alone."""
    if not 2 <= len(counts) <= MOST_GROUPS or counts.total() == len(counts):
        advice = "; if it is a measurement, give it to --covariate" * (len(counts) > 1)
        cause = f"a comparison needs 2 to {MOST_GROUPS}, and fewer than images{advice}"
        raise InputError(
            f"{column} makes {len(counts)} group{'s' * (len(counts) != 1)} of {counts.total()} images; {cause}"
        )
    alike = [(a, b) for a, b in combinations(counts, 2) if a.casefold() == b.casefold()]
    notes = [f"{column} has both '{a}' and '{b}', which count as two groups" for a, b in alike]
    if single := [name for name, count in counts.items() if count == 1]:
        notes.append(f"{column} has groups of one image: {', '.join(single[:10])}")
    return notes
