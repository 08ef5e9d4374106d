"""The pass over a rule's nodes: what quadrature adds to a shard's Laplace value and gradient."""

from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats, Integers
from glmmbench.compiled.jit import kernel
from glmmbench.compiled.vector_math import exp, log
from glmmbench.compiled.vectors import add_product, add_scaled, dot, fill, gather, scatter, set_product, set_scaled
from glmmbench.engine.laplace.modes import ETA, FIXED, LEVERAGE, LOADED, SPARE, Work, push
from glmmbench.engine.rows.derivatives import L
from glmmbench.engine.rows.linear import (
    FIRST,
    collect_fixed,
    collect_loading,
    differentiate_rows,
    is_dispersed,
    part_count,
    span_of,
    spread_parameters,
)
from glmmbench.engine.rows.table import DISPERSION, ONES, Table

# Lines of `Placement.scratch`. Those that have one element per group keep it at the group's effect in slot 0.
_EFFECT, _SCORE, _WEIGHT, _AT_MODE, _TOTAL, SCRATCH_LINES = range(6)
_SUMS = LEVERAGE  # three lines of `Work.lines`, one per channel
_NEGLIGIBLE = -60.0


class Rule(NamedTuple):
    nodes: Floats
    """Nodes by slots. The first and last are the mode: one scales the weights, one takes Laplace's part out."""
    log_weights: Floats


class Placement(NamedTuple):
    """Where each group's nodes go, and what they find. The last axis of each array runs over the effects."""

    modes: Floats
    spreads: Floats
    """spreads[b, effect in slot a] is entry (a, b) of the lower Cholesky factor of that group's inverse Hessian."""
    moments: Floats
    """The mean over the nodes of the score times each slot's node, and in a last line of the score itself."""
    scratch: Floats


@kernel
def add_nodes(
    table: Table, shards: Integers, x: Floats, rule: Rule, placement: Placement, work: Work, results: Floats
) -> None:
    """Add to `results` the change in the gradient with the nodes held still, and then the change in the value."""
    out, lines, scratch, slots, parts = (
        work.out,
        work.lines,
        placement.scratch,
        len(table.effects),
        part_count(work.out),
    )
    loaded, slopes, eta = lines[LOADED:], lines[LOADED + slots :], lines[ETA : ETA + parts]
    for shard in shards:
        span = span_of(table, shard)
        lo, hi, first, last = span
        n, groups, ones, group_of = hi - lo, (last - first) // slots, table.lines[ONES, lo:hi], table.effects[0, lo:hi]
        effect, score = scratch[_EFFECT, first:last], scratch[_SCORE, first:last]
        weight, total = scratch[_WEIGHT, first : first + groups], scratch[_TOTAL, first : first + groups]
        at_mode, row_weight, weighted = (
            scratch[_AT_MODE, first : first + groups],
            lines[SPARE, :n],
            lines[SPARE + 1, :n],
        )
        spread_parameters(table, span, x, lines[FIXED : FIXED + parts], loaded)
        fill(total, 0.0)
        for channel in range(DISPERSION + 1):
            fill(lines[_SUMS + channel, :n], 0.0)
        for slot in range(slots):
            fill(slopes[slot, :n], 0.0)
        for k in range(len(rule.nodes)):
            set_scaled(effect, placement.modes[first:], 1.0)
            fill(weight, 0.0)
            for slot in range(slots):
                add_scaled(effect, placement.spreads[slot, first:], rule.nodes[k, slot])
            for slot in range(slots):
                add_product(weight, effect[slot * groups :], effect[slot * groups :], -0.5)
            for part in range(parts):
                set_scaled(eta[part, :n], lines[FIXED + part], 1.0)
            push(table, span, loaded, scratch[_EFFECT], eta)
            differentiate_rows(table, span, x, eta, out)
            scatter(scratch[_WEIGHT], group_of, ones, out[L])
            if k == 0:
                set_scaled(at_mode, weight, 1.0)
                continue
            if k < len(rule.nodes) - 1:
                for g in range(groups):
                    log_share = weight[g] - at_mode[g] + rule.log_weights[k]
                    weight[g] = exp(log_share) if log_share > _NEGLIGIBLE else 0.0
                    total[g] += weight[g]
            else:
                set_scaled(weight, total, -1.0)
            fill(row_weight, 0.0)
            gather(row_weight, ones, scratch[_WEIGHT], group_of)
            for channel in range(DISPERSION + 1):
                if channel < parts or (channel == DISPERSION and is_dispersed(table)):
                    add_product(lines[_SUMS + channel, :n], row_weight, out[FIRST[channel]], -1.0)
            set_scaled(score, effect, -1.0)
            for slot in range(slots):
                index, slope = table.effects[slot, lo:hi], out[FIRST[table.slot_parts[slot]]]
                set_product(weighted, row_weight, slope)
                gather(slopes[slot], weighted, scratch[_EFFECT], index)
                scatter(scratch[_SCORE], index, loaded[slot], slope)
                for line in range(slots + 1):
                    target = placement.moments[line, first + slot * groups : first + (slot + 1) * groups]
                    add_product(target, weight, score[slot * groups :], rule.nodes[k, line] if line < slots else 1.0)
        for g in range(groups):
            results[-1] -= log(total[g]) if total[g] > 0.0 else -np.inf
            weight[g] = 1.0 / total[g]
        fill(row_weight, 0.0)
        gather(row_weight, ones, scratch[_WEIGHT], group_of)
        if is_dispersed(table):
            results[-2] += dot(row_weight, lines[_SUMS + DISPERSION])
        for part in range(parts):
            set_product(eta[part, :n], row_weight, lines[_SUMS + part])
        collect_fixed(table, span, eta, results[:-1])
        for slot in range(slots):
            fill(weighted, 0.0)
            add_product(weighted, row_weight, slopes[slot], -1.0)
            collect_loading(table, span, slot, weighted, results[:-1])
            for line in range(slots + 1):
                target = placement.moments[line, first + slot * groups : first + (slot + 1) * groups]
                for g in range(groups):
                    target[g] *= weight[g]
