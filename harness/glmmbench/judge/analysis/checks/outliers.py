"""The rows that the model explains worst."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from glmmbench.engine.rows.derivatives import log_density
from glmmbench.judge.analysis.checks.findings import check
from glmmbench.judge.analysis.checks.remedies import Remedy, other_spreads
from glmmbench.judge.analysis.checks.residuals import LEVEL, Residuals
from glmmbench.judge.analysis.estimate import response_name
from glmmbench.judge.analysis.layers import table
from glmmbench.judge.analysis.prose import number
from glmmbench.judge.exhibit import Exhibit
from glmmbench.wording import listed

SHOWN = 8
MOST_MISTAKES = 3
"""More rows than this are not taken for mistakes in the records."""
CANDIDATES = 25
"""From each end. Tails are summed for these rows only."""


def tail_probability(residuals: Residuals, row: int) -> float:
    """The chance of a response as far out as this row's, on its side of the fitted mean."""
    estimate = residuals.estimate
    family, y, trials = residuals.family, estimate.model.y[row], estimate.model.trials[row]
    eta, zeta = residuals.eta[row : row + 1], None if residuals.zeta is None else residuals.zeta[row : row + 1]
    if family.link == "identity":
        return float(ndtr(-abs(y - eta[0]) / residuals.dispersion))
    end = 0 if estimate.pearson[row] < 0 else trials if family.link == "logit" else 1000 * (y + 100)
    # Every count near both ends, and ever wider steps between them, summed by the trapezoid rule.
    steps = np.geomspace(1, abs(end - y) + 1, 600).round() - 1
    counts = np.unique([y + np.sign(end - y) * steps, end - np.sign(end - y) * steps])
    mass = np.exp(log_density(family, counts, trials, eta, zeta, residuals.dispersion))
    return float(min(1, np.trapezoid(mass, counts) + (mass[0] + mass[-1]) / 2))


def outlier_check(residuals: Residuals) -> Exhibit:
    estimate, model = residuals.estimate, residuals.estimate.model
    pearson = estimate.pearson
    if model.family.quasi:
        pearson = pearson / estimate.dispersion_statistic**0.5
    edge = min(CANDIDATES, model.nobs) - 1
    ends = np.union1d(*(np.argpartition(side * pearson, edge)[: edge + 1] for side in (1, -1)))
    candidates = ends[np.argsort(-np.abs(pearson[ends]), kind="stable")]
    chances = np.array([tail_probability(residuals, row) for row in candidates])
    extreme = 2 * model.nobs * chances < LEVEL
    largest = f"The largest Pearson residual is {number(pearson[candidates[0]])}"
    if not residuals.private:
        largest += f", in row {model.rows[candidates[0]]}"
    if not extreme.any():
        reading = f"{largest}; no row is further out than chance allows among {model.nobs:,}."
    elif extreme.sum() > SHOWN or residuals.private:
        rows = "rows are" if extreme.sum() > 1 else "row is"
        reading = f"{largest}; at least {extreme.sum()} {rows} too far out for chance."
    else:
        rows = listed([str(model.rows[row]) for row in candidates[extreme]])
        reading = f"{largest}; too far out for chance: {'rows' if extreme.sum() > 1 else 'row'} {rows}."
    shown = np.sort(np.argsort(~extreme, kind="stable")[:SHOWN])
    cells = [
        [model.rows[row], _whole(model.y[row]), estimate.moments[0][row], pearson[row], float(f"{chance:.2g}")]
        for row, chance in zip(candidates[shown], chances[shown], strict=True)
    ]
    columns = ["Row in the file", response_name(model), "Fitted", "Pearson residual", "Chance of one so far out"]
    remedies = other_spreads(model)
    if extreme.sum() <= MOST_MISTAKES and not residuals.private:
        remedies.insert(0, replace(Remedy.of(model), without_rows=tuple(model.rows[candidates[extreme]].tolist())))
    return check(
        "largest-residuals",
        "Largest residuals",
        None if model.family.quasi else not extreme.any(),
        reading,
        "Check these rows against the records. Leave one out only if it is a mistake, or to see whether the "
        "conclusions hold without it.",
        remedies=remedies,
        table=None if residuals.private else table(columns, cells),
        paragraph="Row 1 is the first below the header." * (not residuals.private),
    )


def _whole(value: float) -> float:
    return int(value) if value == round(value) else value
