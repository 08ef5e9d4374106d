"""The next term of the expansion that Laplace's approximation cuts off, to say whether that approximation will do.

With C the covariance of the rows' predictors, the log-likelihood is Laplace's plus about

    sum_i l''''_i C_ii² / 8  +  a' S a / 8  +  sum_abc k_abc² / 12,      a = V' (l''' C),

where k holds the third derivatives in the effects, each in units of its own width. The last sum is taken within each
factor, and the two parts of the model are taken one by one: this is a gauge, and never enters a reported number.
For smooths that sum is taken as their share of a' S a, which it equals for a single effect.
"""

import numpy as np

from glmmbench.compiled.jit import routine
from glmmbench.compiled.vectors import (
    add_scaled,
    dot,
    fill,
    gather,
    scatter,
    scatter_curvature,
    set_product,
    set_scaled,
)
from glmmbench.engine.laplace.border import Border, scatter_curves, solve_whole
from glmmbench.engine.laplace.solver import Solver
from glmmbench.engine.laplace.work import Work
from glmmbench.engine.rows.columns import ONES
from glmmbench.engine.rows.derivatives import SECOND, THIRD, differentiate
from glmmbench.engine.rows.linear import Span
from glmmbench.engine.rows.table import CHANNEL, FACTOR, Table

_NUDGE = 0.01  # in a predictor, over which the third derivative is differenced


@routine
def next_term(table: Table, solver: Solver, border: Border | None, span: Span, work: Work, left_out: int) -> float:
    """For one shard, after `add_gradient`. Of `work` it leaves only the step and t as they were.

    `left_out` has a bit for each slot whose part of the last sum the caller takes.
    """
    out, n, slots, V = work.out, span.hi - span.lo, table.slots, work.V
    product, scaled = work.spare[0, :n], work.by_slot
    sums, widths = work.score[span.first : span.last], work.previous[span.first : span.last]

    fill(sums, 0.0)
    fill(widths, 1.0)
    for slot in range(len(slots)):
        own, index = slots[slot, CHANNEL], table.effects[slot, span.lo : span.hi]
        set_product(product, work.C[2 * own], out[THIRD[own, own, own]])
        scatter(work.score, index, V[slot], product)
        scatter_curvature(work.previous, index, out[SECOND[own, own]], V[slot], V[slot])
    for j in range(len(widths)):
        widths[j] = 1.0 / np.sqrt(widths[j])
    for slot in range(len(slots)):
        fill(scaled[slot, :n], 0.0)
        gather(scaled[slot], V[slot], work.previous, table.effects[slot, span.lo : span.hi])
    if border is not None:
        for own in range(table.varying):
            set_product(work.by_channel[own, :n], work.C[2 * own], out[THIRD[own, own, own]])
        scatter_curves(border, table.columns, work.by_channel, work.score)
    set_scaled(widths, sums, 1.0)
    solve_whole(solver, border, span, work.previous)
    term = dot(sums, widths) / 8
    if border is not None:
        inner = border.G.shape[1]
        for d in range(len(border.sds)):
            term += (sums[inner + d] + dot(border.G[d], sums)) * widths[inner + d] / 12

    for a in range(len(slots)):
        for b in range(len(slots)):
            if slots[a, FACTOR] == slots[b, FACTOR] and not (a < 63 and left_out >> a & 1):
                set_product(product, scaled[b], out[THIRD[slots[a, CHANNEL], slots[a, CHANNEL], slots[b, CHANNEL]]])
                fill(sums, 0.0)
                scatter_curvature(work.score, table.effects[a, span.lo : span.hi], product, scaled[a], scaled[a])
                term += dot(sums, sums) / (12 if a == b else 4)

    for own in range(table.varying):
        set_product(product, work.C[2 * own], work.C[2 * own])
        term -= dot(product, out[THIRD[own, own, own]]) / (8 * _NUDGE)
        add_scaled(work.eta[own, :n], table.columns[ONES], _NUDGE)
        differentiate(table.likelihood, span.lo, span.hi, work.eta, out)
        term += dot(product, out[THIRD[own, own, own]]) / (8 * _NUDGE)
    return term
