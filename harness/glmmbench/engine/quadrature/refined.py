"""`PartialQuadrature`, with Laplace's error mended along each outer effect in turn.

Outer effect j gets nodes of its own, with the others held at their modes. If I_j is the integral along it, relative to
the integrand at the mode, the objective gains -log I_j - log H_jj / 2. Where the integrated groups are nested in those
of a single outer effect, H is diagonal and the result is the exact likelihood.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.engine.laplace.objective import LaplaceObjective
from glmmbench.engine.quadrature.partial import Mode, PartialQuadrature, Placement, Slopes
from glmmbench.engine.quadrature.passes import summed
from glmmbench.engine.quadrature.rules import product_rule
from glmmbench.engine.rows.derivatives import FIRST, L


class _Moved(NamedTuple):
    """The groups' integrals with one slot's effects moved, each contact's alone."""

    gains: Floats
    """In the log integral, for each of the slot's contacts."""
    slopes: Slopes
    """Of the log integral, in the rows of the contact that moved."""
    weights: Floats
    """Of the nodes, by contacts. They give the slopes in a group's other rows."""


_Mover: TypeAlias = Callable[[Floats], _Moved]


class RefinedQuadrature(PartialQuadrature):
    refines = True

    def __init__(self, laplace: LaplaceObjective, inner: list[int], nodes: int) -> None:
        """The inner integrals have settled at `nodes`."""
        super().__init__(laplace, inner, nodes)
        self._settled_nodes = nodes

    @property
    def inner_nodes(self) -> int:
        """In several dimensions they do not follow the outer ones up, whose cost would then grow as the cube."""
        return self._settled_nodes if len(self.inner) > 1 else self.nodes

    def _refinement(self, mode: Mode, slopes: Slopes, in_effects: Floats) -> float:
        each = zip(self.outer, self._hessian.contacts, strict=True)
        return sum(self._along(slot, contacts, mode, slopes, in_effects) for slot, contacts in each)

    def _along(self, slot: int, contacts: np.ndarray, mode: Mode, slopes: Slopes, in_effects: Floats) -> float:
        hessian, part = self._hessian, self._parts[slot]
        own, contact_of_row = np.unique(contacts, return_inverse=True)
        groups = hessian.contact_groups[own]
        effects, of_contact = np.unique(hessian.contact_effects[own], return_inverse=True)
        centres, widths, of_row = mode.effects[effects], hessian.diagonal[effects] ** -0.5, of_contact[contact_of_row]
        is_nested = len(own) == len(mode.placement.modes)
        move = self._placed_anew(mode) if is_nested else self._reweighted(mode, contact_of_row, groups)

        (totals, mean_shift), mean, node_weights = np.zeros((2, len(effects))), self._no_slopes(), np.zeros(1)
        nodes, log_weights = product_rule(self.nodes, 1)
        for node in np.argsort(np.where(nodes[:, 0] > 0, nodes[:, 0], 100 - nodes[:, 0])):  # outwards on each side
            shifts, eta = widths * nodes[node, 0], mode.eta.copy()
            eta[part] += self._V[slot] * shifts[of_row]
            moved = move(eta)
            shares = np.bincount(of_contact, moved.gains) - shifts * (centres + shifts / 2) + log_weights[node]
            weights = np.where(shares > -60, np.exp(shares), 0.0)
            totals, mean_shift = totals + weights, mean_shift + weights * shifts
            moved.slopes.by_slot[slot] = moved.slopes.by_channel[part] * shifts[of_row]
            for total, found in zip(mean, moved.slopes, strict=True):
                total += np.nan_to_num(weights[of_row] * found)
            node_weights = node_weights + np.nan_to_num(weights[of_contact] * moved.weights)

        # The rows that did not move are weighted as each of their group's other contacts has it.
        on_rows = -mode.integrals.weights.take(self._groups, axis=1)
        if not is_nested:
            excess = node_weights / totals[of_contact] - mode.integrals.weights[:, groups]
            on_rows += summed(excess, groups, len(mode.placement.modes))[:, self._groups] - excess[:, contact_of_row]
        still = self._weighted_scores(mode.eta, mode.placement, on_rows)
        for total, of_moved, of_still in zip(slopes, mean, still, strict=True):
            total -= of_moved / totals[of_row] + of_still
        in_effects[effects] += mean_shift / totals
        return -float(np.log(totals).sum())

    def _placed_anew(self, mode: Mode) -> _Mover:
        """A whole group moves, perhaps by many of its widths, so its nodes follow."""
        modes = mode.placement.modes

        def move(eta: Floats) -> _Moved:
            nonlocal modes
            placement, slopes = self._place(eta, modes), self._no_slopes()
            modes, totals = placement.modes, np.zeros(len(modes))
            for _, inner, rows, weights in self._at_nodes(eta, placement):
                totals += weights.sum(axis=0)
                self._add_slopes(rows[:, FIRST[self._channels]] * weights[:, None, self._groups], inner, slopes)
            means = Slopes(*(total / totals[self._groups] for total in slopes))
            return _Moved(placement.log_integrals(totals) - mode.integrals.logs, means, np.zeros(1))

        return move

    def _reweighted(self, mode: Mode, contact_of_row: np.ndarray, groups: np.ndarray) -> _Mover:
        """A few of a group's rows move, so its nodes stay and only their weights change."""

        def by_contact(eta: Floats) -> Floats:
            densities = (self._rows(eta, inner)[0][:, L] for _, inner in self._nodes(mode.placement))
            return np.concatenate([summed(density, contact_of_row, len(groups)) for density in densities])

        before = np.log(mode.integrals.weights[:, groups]) - by_contact(mode.eta)

        def move(eta: Floats) -> _Moved:
            weights = np.nan_to_num(np.exp(before + by_contact(eta)))
            totals = weights.sum(axis=0)
            weights /= totals
            slopes = self._weighted_scores(eta, mode.placement, weights[:, contact_of_row])
            return _Moved(np.log(totals), slopes, weights)

        return move

    def _weighted_scores(self, eta: Floats, placement: Placement, weights: Floats) -> Slopes:
        slopes = self._no_slopes()
        for some, inner in self._nodes(placement):
            scores = self._rows(eta, inner)[0][:, FIRST[self._channels]]
            self._add_slopes(np.nan_to_num(scores * weights[some, None]), inner, slopes)
        return slopes
