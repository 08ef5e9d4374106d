"""Pairwise contrasts between a factor's levels."""

from itertools import combinations, product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from glmmbench.arrays import Floats
from glmmbench.judge.analysis.estimate import Estimate, is_uncertain
from glmmbench.judge.analysis.interpretation.grid import Grid
from glmmbench.judge.analysis.interpretation.ratios import MEASURES, reported
from glmmbench.judge.analysis.layers import MAX_CATEGORIES, table
from glmmbench.judge.exhibit import Exhibit
from glmmbench.wording import listed

MOST_PAIRED_LEVELS = 10
"""Past this, each level is compared with the baseline alone."""
MOST_CELLS = 5000


def contrasts(estimate: Estimate, grid: Grid) -> Exhibit | None:
    """Levels are averaged with equal weights, on the link scale, over the factors that they interact with."""
    model = estimate.model
    rows: list[list[Any]] = []
    notes = ["Intervals and p allow for all of a factor's pairs, by Tukey's method."]
    for name in grid.partners:
        label = grid.columns.factor_label(name)
        if label is not None and any(label in term for term in model.cond.terms):
            rows += _factor_rows(estimate, grid, name, notes)
    if not rows:
        return None
    notes += ["They compare the count part alone."] * (model.zi is not None)
    tested = sum(not np.isnan(row[-1]) for row in rows)
    clear = sorted((row for row in rows if row[-1] < 0.05), key=lambda row: row[-1])
    count = (
        f"{len(clear)} of {tested} pairs {'differ' if clear[1:] else 'differs'} clearly"
        if tested > 1
        else "A clear difference"
    )
    named = listed([f"{row[0]} {row[1]}" for row in clear], 3)
    reading = f"{count}: {named}." if clear else "No two levels differ clearly."
    if tested < len(rows):
        reading = reading if clear else "No pair that can be tested differs clearly." * bool(tested)
        reading += " The empty rows involve a level with no finite estimate, which needs a prior to be tested."
    return Exhibit(
        key="contrasts",
        section="interpretation",
        title="Contrasts between levels",
        reading=reading.strip(),
        table=table(["Factor", "Levels", MEASURES[model.family.link], "Lower 95%", "Upper 95%", "p"], rows),
        paragraph=" ".join(notes),
    )


def _factor_rows(estimate: Estimate, grid: Grid, name: str, notes: list[str]) -> list[list[Any]]:
    """One factor's contrasts. What a reader must know of them is added to `notes`."""
    cond, levels, partners = estimate.model.layout.cond, grid.covariates[name].levels or (), grid.partners[name]
    crossed = [other for other in partners if grid.covariates[other].levels is not None]
    means, usable = _level_means(grid, name, crossed)
    all_pairs = len(levels) <= MOST_PAIRED_LEVELS
    pairs = list(combinations(usable, 2)) if all_pairs else [(usable[0], level) for level in usable[1:]]
    if len(usable) < len(levels):
        notes.append(f"Levels of {name} that lack some combination with {listed(crossed)} are left out.")
    if not pairs:
        return []
    held = [grid.describe(other, grid.typical[other]) for other in partners if other not in crossed]
    basis = [f"averaged over {listed(crossed)}"] * bool(crossed) + [f"at {listed(held)}"] * bool(held)
    notes += [f"{name} is {', '.join(basis)}."] * bool(basis)
    if not all_pairs:
        cut = f", the first {MAX_CATEGORIES} of them shown" * (len(pairs) > MAX_CATEGORIES)
        notes.append(f"The {len(levels):,} levels of {name} are set against one, with Bonferroni's correction{cut}.")

    weights = np.array([means[second] - means[first] for first, second in pairs])
    differences = weights @ estimate.values[cond]
    differences[_runs_off(estimate, weights)] = np.nan
    se = np.sqrt(np.maximum(np.sum(weights @ estimate.covariance[cond, cond] * weights, axis=1), 1e-300))
    reach, p = _adjusted(np.abs(differences) / se, len(usable) if all_pairs else None)
    scaled = reported(estimate.model, differences[:, None] + np.outer(se, [0, -reach, reach]))
    return [
        [name, f"{levels[second]} against {levels[first]}", *scaled[place], float(f"{p[place]:.3g}")]
        for place, (first, second) in enumerate(pairs[:MAX_CATEGORIES])
    ]


def _runs_off(estimate: Estimate, weights: Floats) -> NDArray[np.bool_]:
    """Which contrasts have no finite value.

    A separated baseline takes all the other levels' coefficients with it, but not their differences.
    """
    model = estimate.model
    lost = np.isnan(estimate.se[model.layout.cond])
    directions = np.eye(lost.sum())
    if lost.any() and model.zi is None:
        matrix = model.cond.matrix[:, lost][is_uncertain(estimate.moments[1])]
        sizes, axes = np.linalg.eigh(matrix.T @ matrix)
        free = axes[:, sizes <= 1e-12 * sizes.max()]
        if np.all(np.abs(free).sum(axis=1) > 1e-6):  # the exact rows account for all that is lost
            directions = free
    return np.abs(weights[:, lost] @ directions).sum(axis=1) > 1e-7


def _level_means(grid: Grid, name: str, crossed: list[str]) -> tuple[Floats, list[int]]:
    """Each level's mean row of the design, and the levels that have data in all their cells."""
    factors = [grid.covariates[other] for other in (name, *crossed)]
    sizes = [len(factor.levels or ()) for factor in factors]
    if prod(sizes) > MOST_CELLS:
        return np.empty(0), []
    cells = np.array(list(product(*map(range, sizes))))
    matrix = grid.predictors({factor.name: values for factor, values in zip(factors, cells.T, strict=True)})[0].matrix
    seen = np.bincount(np.ravel_multi_index([f.values.astype(np.intp) for f in factors], sizes), minlength=len(cells))
    complete = np.flatnonzero(seen.reshape(sizes[0], -1).all(axis=1)).tolist()
    return matrix.reshape(sizes[0], -1, matrix.shape[1]).mean(axis=1), complete


def _adjusted(z: Floats, levels: int | None) -> tuple[float, Floats]:
    """The multiple of the standard error for simultaneous intervals, and the p-values. No `levels` means Bonferroni."""
    if levels is None or levels == 2:
        return float(-ndtri(0.025 / len(z))), np.minimum(1, 2 * len(z) * ndtr(-z))
    from scipy.stats import studentized_range

    tukey = studentized_range(levels, np.inf)
    # Far out, the integral loses its digits and Bonferroni's bound becomes exact.
    p = np.where(z > 6, 2 * len(z) * ndtr(-z), tukey.sf(np.sqrt(2) * np.nan_to_num(z)))
    return float(tukey.ppf(0.95) / np.sqrt(2)), np.where(np.isnan(z), np.nan, p)
