"""The exact gradient of a shard's Laplace objective f = h(û) + log det H / 2.

With S the inverse of H, each row's predictors have the covariance C = V S V', and log det H / 2 has the slope
c = -tr(C l''') / 2 in them. The modes move with the parameters too; one solve, t = S V' c, accounts for that in every
direction at once. The whole slope of f in a row's predictors is then

    r = -l' + c + l'' V t,

and its slope in the row's loaded value in slot s is r u_s + l' t_s - l'' (V S)_s. Subtracting the last Newton step from
t corrects, to first order, for modes that are not quite converged.
"""

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import routine
from glmmbench.compiled.vectors import add_product, add_scaled, dot, fill, gather, scatter, set_scaled, total
from glmmbench.engine.laplace.modes import (
    ADJOINT,
    DRIFT,
    LEVERAGE,
    LOADED,
    PREVIOUS,
    PUSHED,
    SCORE,
    SPARE,
    STEP,
    Work,
    push,
)
from glmmbench.engine.laplace.solver import Solver, inverse_entries, invert, solve
from glmmbench.engine.rows.derivatives import D
from glmmbench.engine.rows.linear import (
    FIRST,
    SECOND,
    THIRD,
    Span,
    collect_fixed,
    collect_loading,
    is_dispersed,
    part_count,
)
from glmmbench.engine.rows.table import DISPERSION, Table


@routine
def _leverages(table: Table, solver: Solver, span: Span, work: Work, parts: int, variances: Floats) -> None:
    """V S by slot and part, and C as (count, twice the cross term, zero). Entries of S go to `variances` if asked."""
    lines, n, slots = work.lines, span[1] - span[0], len(table.effects)
    loaded, spread, entries = lines[LOADED:], lines[LOADED + slots :], lines[SPARE, :n]
    invert(solver, span)
    for line in range(parts * slots):
        fill(spread[line, :n], 0.0)
    for a in range(slots):
        for b in range(a + 1):
            inverse_entries(solver, table, span, a, b, entries)
            add_product(spread[a * parts + table.slot_parts[b], :n], entries, loaded[b], 1.0)
            if a != b:
                add_product(spread[b * parts + table.slot_parts[a], :n], entries, loaded[a], 1.0)
            if len(variances):
                for i in range(n):
                    variances[b, table.effects[a, span[0] + i]] = entries[i]
    for line in range(2 * parts - 1):
        fill(lines[LEVERAGE + line, :n], 0.0)
    for slot in range(slots):
        for part in range(parts):
            target = lines[LEVERAGE + table.slot_parts[slot] + part, :n]
            add_product(target, loaded[slot], spread[slot * parts + part], 1.0)


@routine
def add_gradient(
    table: Table, solver: Solver, span: Span, modes: Floats, work: Work, gradient: Floats, variances: Floats
) -> float:
    """Add the shard's gradient, after `find_modes`. Gives what the step not taken would add to the objective."""
    out, lines, n, slots, parts = work.out, work.lines, span[1] - span[0], len(table.effects), part_count(work.out)
    loaded, adjoint, pushed = lines[LOADED:], lines[ADJOINT:], lines[PUSHED:]
    varying = table.slot_parts[-1] + 1 if slots else 0  # the parts that random effects reach
    step, shift = work.vectors[STEP, span[2] : span[3]], work.vectors[PREVIOUS]
    correction = 0.0
    for part in range(parts):
        fill(adjoint[part, :n], 0.0)
    if slots:
        _leverages(table, solver, span, work, varying, variances)
        for part in range(parts):
            for line in range(2 * varying - 1):
                add_product(
                    adjoint[part, :n], lines[LEVERAGE + line], out[THIRD[part, line // 2, (line + 1) // 2]], -0.5
                )
        set_scaled(shift[span[2] : span[3]], work.vectors[DRIFT, span[2] :], 1.0)
        for slot in range(slots):
            scatter(shift, table.effects[slot, span[0] : span[1]], loaded[slot], adjoint[table.slot_parts[slot]])
        correction = dot(step, shift[span[2] :]) - 0.5 * dot(step, work.vectors[SCORE, span[2] :])
        solve(solver, span, shift)
        add_scaled(shift[span[2] : span[3]], step, -1.0)
        for part in range(varying):
            fill(pushed[part, :n], 0.0)
        push(table, span, loaded, shift, pushed)
    for part in range(parts):
        add_scaled(adjoint[part, :n], out[FIRST[part]], -1.0)
        for other in range(varying):
            add_product(adjoint[part, :n], out[SECOND[part, other]], pushed[other], 1.0)
    collect_fixed(table, span, adjoint, gradient)
    if is_dispersed(table):
        gradient[-1] -= total(out[D, :n])
        for line in range(2 * varying - 1):
            gradient[-1] -= 0.5 * dot(lines[LEVERAGE + line, :n], out[THIRD[DISPERSION, line // 2, (line + 1) // 2]])
        for part in range(varying):
            gradient[-1] += dot(pushed[part, :n], out[SECOND[DISPERSION, part]])
    slope = lines[SPARE, :n]
    for slot in range(slots):
        part, index = table.slot_parts[slot], table.effects[slot, span[0] : span[1]]
        fill(slope, 0.0)
        gather(slope, adjoint[part], modes, index)
        gather(slope, out[FIRST[part]], shift, index)
        for other in range(varying):
            add_product(slope, out[SECOND[part, other]], lines[LOADED + slots + slot * varying + other], -1.0)
        collect_loading(table, span, slot, slope, gradient)
    return correction
