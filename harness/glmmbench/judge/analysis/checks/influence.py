"""How far each estimate moves when a group is left out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from glmmbench.engine.predictors import dispersion_of
from glmmbench.engine.rows import E, Z, derivatives
from glmmbench.judge.analysis.checks.findings import check
from glmmbench.judge.analysis.checks.residuals import LEVEL, Residuals
from glmmbench.judge.analysis.columns import Columns
from glmmbench.judge.analysis.estimate import Estimate, parameter_labels, refit
from glmmbench.judge.analysis.layers import layer, table, thinned
from glmmbench.judge.exhibit import Exhibit, Panel
from glmmbench.model.parts import Floats

MOST_REFITS = 30
REFITTED_CELLS = 600_000
"""Rows times parameters, over all refits."""
SHOWN_TERMS = 30


class Grouping(NamedTuple):
    name: str
    codes: NDArray[np.integer]
    levels: list[str]


def one_step_shifts(estimate: Estimate, codes: NDArray[np.integer]) -> Floats:
    """Groups by coefficients: one Newton step from the full fit, with the group's score taken out."""
    model = estimate.model
    parts = [(model.cond, E)] + ([] if model.zi is None else [(model.zi, Z)])
    dispersion = dispersion_of(model, estimate.values)
    slopes = derivatives(model.family, model.y, model.trials, *estimate.predictors, dispersion, [k for _, k in parts])
    scores = [
        np.bincount(codes, column * slope)
        for (part, _), slope in zip(parts, slopes, strict=True)
        for column in part.matrix.T
    ]
    fixed = slice(0, len(scores))
    scale = estimate.dispersion_statistic if model.family.quasi else 1
    return -np.column_stack(scores) @ estimate.covariance[fixed, fixed] / scale


def influence_check(residuals: Residuals, columns: Columns) -> Exhibit | None:
    """Every group gets the one-step shift, and those that it ranks highest are refitted."""
    estimate, model = residuals.estimate, residuals.estimate.model
    grouping = _grouping(residuals, columns)
    terms = np.flatnonzero(estimate.se[: model.layout.zi.stop] > 0)
    if grouping is None or not terms.size:
        return None
    name, codes, levels = grouping
    se = estimate.se[terms]
    shifts = one_step_shifts(estimate, codes)[:, terms] / se
    # Leaving data out moves an estimate by chance, with the variance by which its own variance grows (Hausman 1978).
    chance = np.repeat(np.bincount(codes)[:, None] / (model.nobs - np.bincount(codes)[:, None]), len(terms), axis=1)
    ranked = np.argsort(-np.abs(shifts).max(axis=1))
    budget = min(MOST_REFITS, REFITTED_CELLS // (model.nobs * len(model.parameters)))
    refitted, essential = 0, 0
    for group in ranked[:budget]:
        rest = model.subset(codes != group)
        without = (
            refit(rest, estimate.values if not estimate.fit.at_boundary else None)
            if rest.parameters == model.parameters
            else None
        )
        if without is None:
            shifts[group], essential = np.nan, essential + 1
            continue
        shifts[group] = (
            np.where(np.isnan(without.se[terms]), np.nan, without.values[terms] - estimate.values[terms]) / se
        )
        chance[group] = np.fmax(chance[group], (without.se[terms] / se) ** 2 - 1)
        refitted += 1
    sizes = np.nan_to_num(np.abs(shifts))
    limits = np.maximum(1, -ndtri(LEVEL / 2 / sizes.size) * np.sqrt(chance))
    passed = not np.any(sizes > limits)
    group, term = np.unravel_index(np.argmax(sizes if passed else sizes / limits), sizes.shape)
    labels = [parameter_labels(model)[index] for index in terms]

    how = f"All {len(levels)} are refits."
    if refitted < len(levels):
        how = f"Of {len(levels):,}, the {refitted} largest are refits" if refitted else f"All {len(levels):,} are"
        how += f"{' and the rest are' * bool(refitted)} one-step approximations." if budget < len(levels) else "."
    if essential:
        how += f" Without {essential} of them the model cannot be fitted as it stands."
    shown = np.sort(np.argsort(-sizes.max(axis=0))[:SHOWN_TERMS])
    kept = np.concatenate(
        [
            np.column_stack([np.full(len(rows), place), shifts[rows, column]])
            for place, column in enumerate(shown)
            for rows in [thinned(np.nan_to_num(shifts[:, column]), limit=max(12, 300 // len(shown)))]
        ]
    )
    layers = [layer("hline", y=[-1, 1], muted=True), layer("points", x=kept[:, 0], y=kept[:, 1].round(3))]
    rows = [
        [
            labels[k],
            estimate.values[terms[k]],
            levels[g],
            estimate.values[terms[k]] + shifts[g, k] * se[k],
            shifts[g, k],
        ]
        for k, g in zip(shown, sizes[:, shown].argmax(axis=0), strict=True)
    ]
    return check(
        "influence",
        f"Leaving out one {name} at a time",
        passed,
        f"Leaving out {name} {levels[group]} moves {labels[term]} by {sizes[group, term]:.2g} standard errors"
        + (", the most of any, and no result hangs on one alone." if passed else ", which is more than chance allows."),
        f"Check that {name}'s records, and report the fit with and without it. If many move the estimates this far, the "
        "standard errors are too small: look for overdispersion, or a slope that differs between groups.",
        panels=[
            Panel(layers=layers, y_label="Shift, in standard errors", categories=[labels[k] for k in shown], flip=True)
        ],
        table=table(["Term", "Estimate", f"The {name} that moves it most", "Without it", "Shift, in SE"], rows),
        paragraph=how,
    )


def _grouping(residuals: Residuals, columns: Columns) -> Grouping | None:
    """The coarsest grouping factor, else the sites, else single rows."""
    model = residuals.estimate.model
    found = [Grouping(b.term.group, b.term.codes, list(b.term.levels)) for b in model.layout.blocks]
    found.sort(key=lambda grouping: len(grouping.levels))
    if columns.site is not None and columns.site_name and not np.isnan(columns.site.values).any():
        used, codes = np.unique(columns.site.values.astype(np.intp), return_inverse=True)
        found.append(Grouping(columns.site.name, codes, [(columns.site.levels or ())[level] for level in used]))
    for grouping in found:
        if 2 < len(grouping.levels) <= model.nobs / (2 if residuals.private else 1):
            return grouping
    if residuals.private or model.nobs * len(model.parameters) > 20 * REFITTED_CELLS:
        return None
    return Grouping("row", np.arange(model.nobs), model.rows.astype(str).tolist())
