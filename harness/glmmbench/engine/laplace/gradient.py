"""The exact gradient of a shard's Laplace objective f = h(û) + log det H / 2.

With S the inverse of H, each row's predictors have the covariance C = V S V', and log det H / 2 has the slope
c = -tr(C l''') / 2 in them. The modes move with the parameters too; one solve, t = S V' c, accounts for that in every
direction at once. The whole slope of f in a row's predictors is then

    r = -l' + c + l'' V t,

and its slope in the row's V in slot s is r u_s + l' t_s - l'' (V S)_s. Subtracting the last Newton step from t
corrects, to first order, for modes that are not quite converged.
"""

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import routine
from glmmbench.compiled.vectors import add_product, add_scaled, dot, fill, gather, scatter, set_scaled
from glmmbench.engine.laplace.border import (
    Border,
    add_covariances,
    add_curves,
    add_sd_slopes,
    scatter_curves,
    solve_whole,
    within,
)
from glmmbench.engine.laplace.solver import Solver, inverse_entries, invert
from glmmbench.engine.laplace.work import Work
from glmmbench.engine.rows.derivatives import FIRST, SECOND, THIRD, uses
from glmmbench.engine.rows.linear import Span, add_effects, collect
from glmmbench.engine.rows.table import CHANNEL, OWNER, Table


@routine
def _covariances(
    table: Table, solver: Solver, border: Border | None, span: Span, work: Work, variances: Floats
) -> None:
    """V S and C. The solver's entries of S go to `variances` if it has room."""
    V, VS, n, slots = work.V, work.VS, span.hi - span.lo, len(table.effects)
    S, varying = work.spare[0, :n], table.varying
    invert(solver, span)
    for slot in range(slots):
        for channel in range(varying):
            fill(VS[slot, channel, :n], 0.0)
    for a in range(slots):
        for b in range(a + 1):
            inverse_entries(solver, table, span, a, b, S)
            add_product(VS[a, table.slots[b, CHANNEL], :n], S, V[b], 1.0)
            if a != b:
                add_product(VS[b, table.slots[a, CHANNEL], :n], S, V[a], 1.0)
            if len(variances) and (a == b or table.slots[a, OWNER] != table.slots[b, OWNER]):
                for i in range(n):
                    variances[table.slots[b, OWNER], table.effects[a, span.lo + i]] = S[i]
    for pair in range(2 * varying - 1):
        fill(work.C[pair, :n], 0.0)
    if border is not None:
        add_covariances(border, table, work)
    for slot in range(slots):
        for channel in range(varying):
            add_product(work.C[table.slots[slot, CHANNEL] + channel, :n], V[slot], VS[slot, channel], 1.0)


@routine
def _movement_of_modes(
    table: Table, solver: Solver, border: Border | None, span: Span, work: Work, drift: Floats
) -> float:
    """t, from c in `work.by_channel`. Gives what the step not taken would add to the objective."""
    t, step = work.t[span.first : span.last], work.step[span.first : span.last]
    set_scaled(t, drift[span.first :], 1.0)
    for slot in range(len(table.effects)):
        scatter(
            work.t, table.effects[slot, span.lo : span.hi], work.V[slot], work.by_channel[table.slots[slot, CHANNEL]]
        )
    if border is not None:
        scatter_curves(border, table.columns, work.by_channel, work.t)
    correction = dot(step, t) - 0.5 * dot(step, work.score[span.first :])
    solve_whole(solver, border, span, work.t)
    add_scaled(t, step, -1.0)
    return correction


@routine
def add_gradient(
    table: Table,
    solver: Solver,
    border: Border | None,
    span: Span,
    u: Floats,
    work: Work,
    drift: Floats,
    gradient: Floats,
    variances: Floats,
) -> float:
    """Add the shard's gradient, after `find_modes`. Gives what the step not taken would add to the objective.

    `drift` is any slope that the objective has in the modes beyond that of log det H.
    """
    out, rows, n, slots = work.out, table.likelihood, span.hi - span.lo, len(table.effects)
    varying = table.varying
    r, Vt, correction = work.by_channel, work.spare, 0.0
    if varying:
        _covariances(table, solver, border, within(table, span), work, variances)
    for channel in range(rows.channels):
        if uses(rows, channel):
            fill(r[channel, :n], 0.0)
            for pair in range(2 * varying - 1):
                add_product(r[channel, :n], work.C[pair], out[THIRD[channel, pair // 2, (pair + 1) // 2]], -0.5)
    if varying:
        correction = _movement_of_modes(table, solver, border, span, work, drift)
        for channel in range(varying):
            fill(Vt[channel, :n], 0.0)
        add_effects(table, span, work.V, work.t, Vt)
        if border is not None:
            add_curves(border, table.columns, work.t, Vt)
    for channel in range(rows.channels):
        if uses(rows, channel):
            add_scaled(r[channel, :n], out[FIRST[channel]], -1.0)
            for other in range(varying):
                add_product(r[channel, :n], out[SECOND[channel, other]], Vt[other], 1.0)
    for slot in range(slots):
        channel, index, slope = (
            table.slots[slot, CHANNEL],
            table.effects[slot, span.lo : span.hi],
            work.by_slot[slot, :n],
        )
        fill(slope, 0.0)
        gather(slope, r[channel], u, index)
        gather(slope, out[FIRST[channel]], work.t, index)
        for other in range(varying):
            add_product(slope, out[SECOND[channel, other]], work.VS[slot, other], -1.0)
    collect(table, span, r, work.by_slot, gradient)
    if border is not None:
        add_sd_slopes(border, work, gradient)
    return correction
