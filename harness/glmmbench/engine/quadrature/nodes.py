"""The pass over a rule's nodes: what quadrature adds to a shard's Laplace value and gradient."""

from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats, Integers
from glmmbench.compiled.jit import kernel
from glmmbench.compiled.vector_math import exp, log
from glmmbench.compiled.vectors import add_product, add_scaled, fill, gather, scatter, set_product, set_scaled
from glmmbench.engine.rows.columns import ONES
from glmmbench.engine.rows.derivatives import CHANNELS, FIRST, L, uses
from glmmbench.engine.rows.linear import collect, differentiate_at, span_of, spread_parameters
from glmmbench.engine.rows.table import CHANNEL, Table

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
    """The mean over the nodes of the score times each slot's node, and last of the score itself."""


class NodeWork(NamedTuple):
    """One thread's buffers. The last axis runs over a shard's rows, down to `weighted`, and then over the effects."""

    out: Floats
    fixed: Floats
    eta: Floats
    V: Floats
    by_channel: Floats
    by_slot: Floats
    row_weight: Floats
    weighted: Floats
    u: Floats
    score: Floats
    weight: Floats
    """This and the next two keep a group's number at its effect in slot 0."""
    at_mode: Floats
    total: Floats


def node_work(table: Table) -> NodeWork:
    width, slots, channels = (int(np.diff(table.bounds[:, 0]).max()) | 15) + 9, len(table.effects), len(CHANNELS)
    counts = table.likelihood.size, channels, channels, slots, channels, slots
    by_row = [table.likelihood.room((count, width)) for count in counts]
    return NodeWork(*by_row, *np.empty((2, width)), *np.empty((5, table.bounds[-1, 1])))


@kernel
def add_nodes(
    table: Table, shards: Integers, x: Floats, rule: Rule, placement: Placement, work: NodeWork, results: Floats
) -> None:
    """Add to `results` the change in the gradient with the nodes held still, and then the change in the value."""
    out, rows, slots = work.out, table.likelihood, len(table.effects)
    for shard in shards:
        span = span_of(table, shard)
        lo, hi, first, last = span
        n, groups, ones, group_of = (
            hi - lo,
            (last - first) // slots,
            table.columns[ONES, lo:hi],
            table.effects[0, lo:hi],
        )
        u, score, row_weight, weighted = (
            work.u[first:last],
            work.score[first:last],
            work.row_weight[:n],
            work.weighted[:n],
        )
        weight, total = work.weight[first : first + groups], work.total[first : first + groups]
        at_mode = work.at_mode[first : first + groups]
        spread_parameters(table, span, x, work.fixed, work.V, work.eta)
        fill(total, 0.0)
        for channel in range(rows.channels):
            fill(work.by_channel[channel, :n], 0.0)
        for slot in range(slots):
            fill(work.by_slot[slot, :n], 0.0)
        for k in range(len(rule.nodes)):
            set_scaled(u, placement.modes[first:], 1.0)
            fill(weight, 0.0)
            for slot in range(slots):
                add_scaled(u, placement.spreads[slot, first:], rule.nodes[k, slot])
            for slot in range(slots):
                add_product(weight, u[slot * groups :], u[slot * groups :], -0.5)
            differentiate_at(table, span, work.fixed, work.V, work.u, work.eta, out)
            scatter(work.weight, group_of, ones, out[L])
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
            gather(row_weight, ones, work.weight, group_of)
            for channel in range(rows.channels):
                if uses(rows, channel):
                    add_product(work.by_channel[channel, :n], row_weight, out[FIRST[channel]], 1.0)
            set_scaled(score, u, -1.0)
            for slot in range(slots):
                index, slope = table.effects[slot, lo:hi], out[FIRST[table.slots[slot, CHANNEL]]]
                set_product(weighted, row_weight, slope)
                gather(work.by_slot[slot], weighted, work.u, index)
                scatter(work.score, index, work.V[slot], slope)
                for moment in range(slots + 1):
                    target = placement.moments[moment, first + slot * groups : first + (slot + 1) * groups]
                    add_product(
                        target, weight, score[slot * groups :], rule.nodes[k, moment] if moment < slots else 1.0
                    )
        for g in range(groups):
            results[-1] -= log(total[g]) if total[g] > 0.0 else -np.inf
            weight[g] = 1.0 / total[g]
        for i in range(n):
            for channel in range(rows.channels):
                work.by_channel[channel, i] *= -work.weight[group_of[i]]
            for slot in range(slots):
                work.by_slot[slot, i] *= -work.weight[group_of[i]]
        collect(table, span, work.by_channel, work.by_slot, results[:-1])
        for moment in range(slots + 1):
            for j in range(last - first):
                placement.moments[moment, first + j] *= weight[j % groups]
