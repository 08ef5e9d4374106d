"""From an optimum to the user's scale: the estimates, their covariance, and each level's effects."""

from typing import Any

import numpy as np

from glmmbench.arrays import Floats, Integers
from glmmbench.compiled.jit import kernel, routine, unchecked
from glmmbench.compiled.triangular import divide
from glmmbench.compiled.vectors import add_scaled, dot, fill, set_scaled
from glmmbench.contract import Fit, GroupEffects
from glmmbench.contract.freedom import Freedom
from glmmbench.contract.notes import boundary_notes
from glmmbench.engine.gaussian.likelihood import OF_Q, Work, change, of_slot
from glmmbench.engine.gaussian.products import FIRST, LEAD, Products
from glmmbench.engine.gaussian.search import FACTOR, HESSIAN
from glmmbench.engine.optimise.boundary import NEGLIGIBLE, singular_parameters
from glmmbench.engine.optimise.loadings import sd_of, sd_or_correlation, slope_in_column
from glmmbench.model.model import Model

# Of a column's squared length, per row: if the effects leave less, the log-likelihood may be out in its sixth decimal.
_LEAST_SHARE = 1e-10


def to_fit(
    model: Model, products: Products, work: Work, x: Floats, matrices: Floats, loglik: float, details: dict[str, Any]
) -> Fit | None:
    """From what a search leaves. None if the effects are so large that the cross-products have too few digits."""
    p = len(work.L) - 1
    vanished, count = _vanished(x, matrices[HESSIAN], work.entries), p + len(x) + 1
    for k in vanished:
        x[k] = 0.0
    values, se, modes, sds = np.zeros(count), np.empty(count), np.zeros(work.U.shape[1]), np.zeros(work.U.shape[1])
    sources, covariance = np.zeros((count, count)), np.empty((count, count))
    changes = np.empty((len(x) + 1 if work.is_reml else 0, p * p))
    outputs = np.empty(work.L.shape), values, sources, covariance, se, changes, modes, sds
    share = unchecked(_estimate, None, products, work, x, matrices[FACTOR], *outputs)
    if share < _LEAST_SHARE * max(work.freedom, 1000):
        return None
    for k, (_, column) in enumerate(work.entries.tolist() if len(work.tied.table) else (), p):
        if column == OF_Q:
            support = model.parameters[k].support
            values[k] = support.value(values[k])
            for each in covariance[k], covariance[:, k], se[k : k + 1]:
                each *= support.slope(values[k])
    singular, notes = [], []
    if vanished:
        singular = singular_parameters(model, values, [p + k for k in vanished])
        se[singular], notes = np.nan, boundary_notes(model, values, singular, [], [])
    effects, slot = [], 0
    for term in model.cond.random:
        first, width = products.slots.item(slot, FIRST), len(term.columns)
        own = slice(first, first + width * len(term.levels))
        effects.append(GroupEffects(modes[own].reshape(width, -1).T, sds[own].reshape(width, -1).T))
        slot += width
    return Fit(
        model,
        values,
        se,
        loglik,
        "boundary" if singular else "ok",
        tuple(notes),
        covariance,
        tuple(singular),
        tuple(effects),
        details=details,
        objective="exact",
        freedom=Freedom(covariance[:p, :p].copy(), changes.reshape(len(changes), p, p)) if work.is_reml else None,
    )


def _vanished(x: Floats, hessian: Floats, entries: Integers) -> list[int]:
    """The entries of Lambda that cannot be told from 0, in those columns whose diagonal cannot."""
    small = [k for k, entry in enumerate(x.tolist()) if entry * entry * hessian.item(k, k) < NEGLIGIBLE]
    columns = [entries.item(k, 1) for k in small if entries.item(k, 0) == entries.item(k, 1)]
    return [k for k in small if entries.item(k, 1) in columns]


@kernel
def _estimate(
    products: Products,
    work: Work,
    x: Floats,
    hessian_factor: Floats,
    whitening: Floats,
    values: Floats,
    sources: Floats,
    covariance: Floats,
    se: Floats,
    changes: Floats,
    modes: Floats,
    sds: Floats,
) -> float:
    """Fill the arrays from `whitening` on. Gives the least share of a column's squared length that is left in L.

    `whitening` makes the columns that are orthonormal under V from the user's. The covariance is sources' sources: its
    lines are the independent errors of the coefficients given Lambda, of Lambda, and of sigma given Lambda. A parameter
    of Q stays on its free scale.
    """
    unmixing, entries, freedom, p, least = products.unmixing, work.entries, work.freedom, len(work.L) - 1, 1.0
    for j in range(p + 1):
        set_scaled(whitening[j], unmixing[j], 1.0)
        least = min(least, work.L[j, j] * work.L[j, j] / products.fixed[j, j])
    divide(work.L, whitening)
    length = 1.0 / whitening[p, p]
    sigma = values[-1] = length / np.sqrt(freedom)
    set_scaled(values[:p], whitening[p], -length)
    for j in range(p):
        set_scaled(sources[j, :p], whitening[j], sigma)
        for k in range(0 if work.is_reml else len(x)):  # as in lme4, REML's errors take Lambda as known
            add_scaled(sources[p + k, :p], whitening[j], -length * work.moves[k, j])

    basis, loadings = work.small[0], work.small[2]
    for a in range(len(basis)):
        set_scaled(basis[a], unmixing[p + 1 + a, p + 1 :], sigma)
        fill(loadings[a], 0.0)
    for k in range(len(x)):
        if entries[k, 1] == OF_Q:
            values[p + k], sources[p + k, p + k] = x[k], 1.0
            continue
        for a in range(len(basis)):
            loadings[a, entries[k, 1]] += basis[entries[k, 0], a] * x[k]
    _sds_and_correlations(entries, basis, loadings, values[p:], sources[p:])
    by_sigma = sources[-1]  # at first, the values' derivatives in log sigma
    by_sigma[-1] = sigma
    for k in range(len(x)):
        by_sigma[p + k] = values[p + k] if entries[k, 0] == entries[k, 1] else 0.0
    for k in range(len(x)):
        add_scaled(sources[p + k], by_sigma, -work.moves[k, p] / 2)
    set_scaled(by_sigma, by_sigma, 1.0 / np.sqrt(2 * freedom))
    divide(hessian_factor, sources[p:-1])
    for j in range(len(values)):
        fill(covariance[j], 0.0)
        for k in range(len(values)):
            if sources[k, j] != 0.0:
                add_scaled(covariance[j], sources[k], sources[k, j])
        se[j] = np.sqrt(covariance[j, j])
    _effects(products.slots, loadings, work.U[p], np.sqrt(freedom), work.variances, modes, sds)
    if len(changes):
        _changes(work, products.slots, sources, covariance, changes)
        divide(hessian_factor, changes[:-1])
    return least


@routine
def _changes(work: Work, slots: Integers, root: Floats, covariance: Floats, changes: Floats) -> None:
    """The coefficients' covariance is root' root, and a parameter adds root' U G U' root to it. This spoils U."""
    U, p, changed = work.U, len(work.L) - 1, work.spare[0]
    for i in range(p):
        set_scaled(U[i], U[i], root[i, i])
        for j in range(i + 1, p):
            add_scaled(U[i], U[j], root[j, i])
    for i in range(p):
        set_scaled(changes[-1, i * p : (i + 1) * p], covariance[i], np.sqrt(2 / work.freedom))
        for k in range(len(changes) - 1):
            change(work, slots, k, U[i], work.spare[-1], changed)
            for j in range(i + 1):  # sigma follows the parameter
                changes[k, i * p + j] = changes[k, j * p + i] = dot(changed, U[j]) - work.moves[k, p] * covariance[i, j]


@routine
def _sds_and_correlations(entries: Integers, basis: Floats, loadings: Floats, values: Floats, slopes: Floats) -> None:
    """The values, and in the last columns but one of `slopes[k]` their derivatives in entry k of Lambda."""
    first = slopes.shape[1] - 1 - len(entries)
    for j in range(len(entries)):
        a, b = entries[j, 0], entries[j, 1]
        if b == OF_Q or sd_of(loadings, a) * sd_of(loadings, b) == 0.0:
            continue
        values[j] = sd_or_correlation(loadings, a, b)
        for k in range(len(entries)):
            r, s = entries[k, 0], entries[k, 1]
            if s != OF_Q:
                slopes[k, first + j] = slope_in_column(loadings, a, b, s, basis[r, a], basis[r, b])


@routine
def _effects(
    slots: Integers, loadings: Floats, u: Floats, scale: float, variances: Floats, modes: Floats, sds: Floats
) -> None:
    for a in range(len(slots)):
        own = of_slot(sds, slots, a)
        for s in range(len(slots)):
            if slots[s, LEAD] == slots[a, LEAD]:
                add_scaled(of_slot(modes, slots, a), u[slots[s, FIRST] :], scale * loadings[a, s])
                for t in range(slots[a, LEAD], s + 1):
                    add_scaled(
                        own, variances[t, slots[s, FIRST] :], loadings[a, s] * loadings[a, t] * (1 if s == t else 2)
                    )
    for e in range(len(sds)):
        sds[e] = np.sqrt(abs(sds[e]))
