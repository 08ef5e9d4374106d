"""Do the residuals follow the fitted values or a covariate?"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from glmmbench.analysis.bins import bins_of
from glmmbench.analysis.checks.check import Check
from glmmbench.analysis.checks.pattern_tests import Pattern, pattern
from glmmbench.analysis.columns import Column
from glmmbench.analysis.remedies import Remedy, other_links, other_spreads, with_bends, with_columns, with_dispersion
from glmmbench.analysis.residuals import Residuals, normal_scores
from glmmbench.arrays import Floats

MOST_INTERACTING = 10


@dataclass(frozen=True)
class FittedPattern(Check):
    fitted: Floats
    level: Pattern
    spread: Pattern


def fitted_check(residuals: Residuals) -> FittedPattern | None:
    model = residuals.estimate.model
    fitted = residuals.mean / model.trials[residuals.rows]
    if np.ptp(fitted) < 1e-9:
        return None
    level, spread = (pattern(values, Column("", fitted)) for values in (residuals.normal, np.abs(residuals.normal)))
    bends = [*with_bends(model, residuals.columns.inside[:4]), *other_links(model)] if level.found(2) else []
    proposed = [*bends, *other_spreads(model)]
    return FittedPattern(not (level.found(2) or spread.found(2)), fitted, level, spread, proposed=proposed)


@dataclass(frozen=True)
class ColumnPatterns(Check):
    tests: dict[Column, Pattern]
    found: dict[tuple[str, ...], float]
    """The columns, or else the pairs, that the residuals follow, with p allowing for the number of tests."""
    is_symptom = False


class CovariatePatterns(ColumnPatterns):
    """Of the columns that the model has, alone and in pairs."""


def covariates_check(residuals: Residuals) -> ColumnPatterns | None:
    inside = [column.at(residuals.rows) for column in residuals.columns.inside]
    return _against(CovariatePatterns, residuals, inside, _interactions(residuals.normal, inside[:MOST_INTERACTING]))


def other_columns_check(residuals: Residuals) -> ColumnPatterns | None:
    return _against(ColumnPatterns, residuals, [column.at(residuals.rows) for column in residuals.columns.outside], {})


@dataclass(frozen=True)
class SpreadPatterns(Check):
    tests: dict[Column, Pattern]
    found: dict[tuple[str, ...], float]
    """The columns that the residuals' size follows, with p allowing for the number of tests."""


def spread_check(residuals: Residuals) -> SpreadPatterns | None:
    model, columns = residuals.estimate.model, residuals.columns
    if model.is_binary or model.family.quasi:
        return None
    # Sizes are skewed, which would make the F tests' far tails too light.
    sizes = normal_scores(np.abs(2 * residuals.uniform - 1))
    tests = {each: pattern(sizes, each) for each in (c.at(residuals.rows) for c in (*columns.inside, *columns.outside))}
    if not any(test.tested for test in tests.values()):
        return None
    found = _found({(column.name,): test for column, test in tests.items()}, len(tests))
    followed = [column for names in found for column in tests if (column.name,) == names]
    return SpreadPatterns(not found, tests, found, proposed=[*with_dispersion(model, followed), *other_spreads(model)])


def _interactions(values: Floats, columns: list[Column]) -> dict[tuple[str, ...], Pattern]:
    """Each pair's cells, with a number cut into thirds."""
    cut = {
        column.name: column.values if column.levels is not None else bins_of(column.values, 3, False).codes
        for column in columns
    }
    return {
        (first, second): pattern(values, Column("", cut[first] * (cut[second].max() + 1.0) + cut[second], []))
        for first, second in combinations(cut, 2)
    }


def _against(
    kind: type[ColumnPatterns], residuals: Residuals, columns: list[Column], pairs: dict[tuple[str, ...], Pattern]
) -> ColumnPatterns | None:
    tests = {column: pattern(residuals.normal, column) for column in columns}
    if not any(test.tested for test in tests.values()):
        return None
    # Single columns and pairs share the level. Pairs come second, since their cells also show a single one's pattern.
    alone = _found({(column.name,): test for column, test in tests.items()}, len(tests) * (2 if pairs else 1))
    found = alone or _found(pairs, 2 * len(pairs))
    model, same = residuals.estimate.model, Remedy.of(residuals.estimate.model)
    singles = [column for names in alone for column in columns if (column.name,) == names]
    proposed = [*with_columns(model, singles), *with_columns(model, singles[:1])]
    # A missing interaction can show in one of its columns alone.
    terms = [":".join(map(same.spelling, names)) for names in _found(pairs, len(pairs))]
    proposed += [same.adding(*terms[:1]), same.adding(*terms[:4])]
    return kind(not found, tests, found, proposed=proposed + (other_links(model) if kind is CovariatePatterns else []))


def _found(tests: dict[tuple[str, ...], Pattern], comparisons: int) -> dict[tuple[str, ...], float]:
    ranked = sorted(tests.items(), key=lambda item: item[1].p)
    return {names: test.p * comparisons for names, test in ranked if test.found(comparisons)}
