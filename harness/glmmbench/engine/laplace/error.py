"""The next term of the expansion that Laplace's approximation cuts off, to say whether that approximation will do.

With C the covariance of the rows' predictors, the log-likelihood is Laplace's plus about

    sum_i l''''_i C_ii² / 8  +  a' S a / 8  +  sum_abc k_abc² / 12,      a = V' (l''' C),

where k holds the third derivatives in the effects, each in units of its own width. The last sum is taken within each
factor, and the two parts of the model are taken one by one: this is a gauge, and never enters a reported number.
"""

import numpy as np

from glmmbench.arrays import Floats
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
from glmmbench.engine.laplace.modes import ETA, LEVERAGE, LOADED, PREVIOUS, SCORE, SPARE, Work
from glmmbench.engine.laplace.solver import Solver, solve
from glmmbench.engine.rows.linear import SECOND, THIRD, Span, differentiate_rows, part_count
from glmmbench.engine.rows.table import ONES, Table

_NUDGE = 0.01  # in a predictor, over which the third derivative is differenced


@routine
def next_term(table: Table, solver: Solver, span: Span, x: Floats, work: Work) -> float:
    """For one shard, after `add_gradient`. Overwrites the rows' derivatives."""
    out, lines, n, slots = work.out, work.lines, span[1] - span[0], len(table.effects)
    loaded, scaled, product = lines[LOADED:], lines[LOADED + slots :], lines[SPARE, :n]
    first, second = work.vectors[SCORE], work.vectors[PREVIOUS]
    own_first, own_second = first[span[2] : span[3]], second[span[2] : span[3]]

    fill(own_first, 0.0)
    fill(own_second, 1.0)
    for slot in range(slots):
        part, index = table.slot_parts[slot], table.effects[slot, span[0] : span[1]]
        set_product(product, lines[LEVERAGE + 2 * part], out[THIRD[part, part, part]])
        scatter(first, index, loaded[slot], product)
        scatter_curvature(second, index, out[SECOND[part, part]], loaded[slot], loaded[slot])
    for j in range(len(own_second)):
        own_second[j] = 1.0 / np.sqrt(own_second[j])
    for slot in range(slots):
        fill(scaled[slot, :n], 0.0)
        gather(scaled[slot], loaded[slot], second, table.effects[slot, span[0] : span[1]])
    set_scaled(own_second, own_first, 1.0)
    solve(solver, span, second)
    term = dot(own_first, own_second) / 8

    for a in range(slots):
        for b in range(slots):
            if table.slot_factors[a] == table.slot_factors[b]:
                third = out[THIRD[table.slot_parts[a], table.slot_parts[a], table.slot_parts[b]]]
                set_product(product, scaled[b], third)
                fill(own_first, 0.0)
                scatter_curvature(first, table.effects[a, span[0] : span[1]], product, scaled[a], scaled[a])
                term += dot(own_first, own_first) / (12 if a == b else 4)

    eta = lines[ETA : ETA + part_count(out)]
    for part in range(table.slot_parts[-1] + 1):
        set_product(product, lines[LEVERAGE + 2 * part], lines[LEVERAGE + 2 * part])
        term -= dot(product, out[THIRD[part, part, part]]) / (8 * _NUDGE)
        add_scaled(eta[part, :n], table.lines[ONES], _NUDGE)
        differentiate_rows(table, span, x, eta, out)
        term += dot(product, out[THIRD[part, part, part]]) / (8 * _NUDGE)
    return term
