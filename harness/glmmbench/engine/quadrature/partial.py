"""Minus the log-likelihood with one factor's effects integrated given the others, and Laplace over those others.

Let m be the sum of the groups' log integrals at outer effects v, E the mean over a group's nodes, and s = V' l' the
score in v at a node. Then m has the gradient E s and the Hessian E V' l'' V + Cov s, and with H = I - that Hessian,

    f = -m + v'v / 2 + log det H / 2     at the v that minimises the first two terms.

With S the inverse of H, r = S (s - E s), C = V S V' and q = tr(C l'') + (s - E s)' r, the slope of f in the predictors
at a node is that node's weight times

    -l' (1 + (q - E q) / 2) - tr(C l''') / 2 - l'' V r     +     l' t'(s - E s) + l'' V t.

The second part accounts for v moving with the parameters: t is S times the slope of the first in v. The nodes count as
fixed, which is right to the accuracy of the rule.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.engine.laplace.objective import LaplaceObjective
from glmmbench.engine.optimise.coordinates import Coordinates
from glmmbench.engine.optimise.newton import Point
from glmmbench.engine.quadrature.outer import OuterHessian
from glmmbench.engine.quadrature.passes import collect_over_table, differentiate_at_nodes, spread_over_table, summed
from glmmbench.engine.quadrature.rules import product_rule
from glmmbench.engine.rows.derivatives import CHANNELS, FIRST, SECOND, THIRD, L
from glmmbench.engine.rows.table import CHANNEL

_CELLS_AT_ONCE = 16_384  # nodes times rows
_LEAST_CURVATURE = 0.25  # a mixture can be flat at its mode, but the normal that multiplies it still bounds its width
_PLACED = 0.01  # a step in the predictors below which the nodes stay where they are
_MOST_STEPS = 100


class Placement(NamedTuple):
    """Each group's nodes are modes + spreads @ z."""

    modes: Floats
    spreads: Floats
    at_mode: Floats
    """The log integrand there."""

    def log_integrals(self, total_weights: Floats) -> Floats:
        return np.log(total_weights) + self.at_mode + np.log(np.linalg.norm(self.spreads, axis=1)).sum(axis=1)


class Integrals(NamedTuple):
    logs: Floats
    weights: Floats
    """Nodes by groups. Each group's sum to 1."""
    score: Floats
    centred: Floats
    """s - E s, nodes by contacts."""
    rows: Floats
    """The mean over the nodes of each of the rows' derivatives."""


class Mode(NamedTuple):
    """The outer effects at their mode, and all that was found there."""

    x: Floats
    effects: Floats
    eta: Floats
    """At inner effects of 0."""
    placement: Placement
    integrals: Integrals


class Slopes(NamedTuple):
    """In each row's channels, and in its V."""

    by_channel: Floats
    by_slot: Floats


class PartialQuadrature:
    information_is_exact = False
    value_error = 1e-2
    refines = False
    """Whether `_refinement` integrates along each outer effect."""

    def __init__(self, laplace: LaplaceObjective, inner: list[int], nodes: int) -> None:
        """`inner` are the slots to integrate, all of one factor. `laplace` gives starts and a stand-in Hessian."""
        self.laplace, self.prepared, self.table, self.nodes = laplace, laplace.prepared, laplace.table, nodes
        self.inner, self.outer = inner, [slot for slot in range(len(self.table.effects)) if slot not in inner]
        laplace.accept_flat_modes()
        model, effects = self.prepared.model, self.table.effects
        _, first_rows, self._groups = np.unique(effects[inner[0]], return_index=True, return_inverse=True)
        self._inner_effects = effects[inner][:, first_rows].T
        self._hessian = OuterHessian(effects, inner, self.outer, self._groups)
        self._parts = self.table.slots[:, CHANNEL].tolist()
        self._channels, self._size = self.table.likelihood.used, self.table.likelihood.size
        self._fixed, self._V = np.zeros((len(CHANNELS), model.nobs)), np.empty(effects.shape)
        self._beyond_laplace = np.zeros(self._hessian.size)
        """How far the last modes lay from Laplace's."""
        self._last: Point | None = None
        self.effects = np.zeros(self._hessian.size)
        """The modes at the last point that had a value."""
        self.evaluations = 0
        self.nodes_left = math.inf

    @property
    def dimensions(self) -> int:
        return len(self.inner) + self.refines

    @property
    def inner_nodes(self) -> int:
        return self.nodes

    def warm_start(self, x: Floats, coordinates: Coordinates) -> Point:
        return self.evaluate(x, None, 0.0)

    def evaluate(self, x: Floats, near: Point | None, tolerance: float) -> Point:
        return self._point(x, self._guide(x, near), None)[0]

    def survey(self, points: Floats, near: Point) -> tuple[Floats, Point]:
        guide = self._guide(points[-1], near)
        surveyed = self.laplace.survey(points[-1:], guide)[1]  # for the conditional variances
        centre, placement = self._point(points[-1], surveyed if math.isfinite(surveyed.value) else guide, None)
        found = [self._point(x, centre, placement)[0] for x in points]
        value = centre.value if max(point.value for point in found) < np.inf else np.inf
        return np.array([point.gradient for point in found]), centre._replace(value=value)

    def solve(self, vector: Floats) -> Floats:
        """The outer effects' covariance at the last point times this."""
        return self._hessian.solve(vector)

    def _guide(self, x: Floats, near: Point | None) -> Point:
        """Laplace's point, or its last one where it has none: it fails at a flat mode, which quadrature does not."""
        point = self.laplace.evaluate(x, near, 1e-3)
        if math.isfinite(point.value):
            self._last = point
        return self._last or point

    def _point(self, x: Floats, guide: Point, placement: Placement | None) -> tuple[Point, Placement | None]:
        """Newton's method on the outer effects. Given a `placement`, the nodes stay there."""
        self.evaluations += 1
        self.nodes_left -= self.inner_nodes ** len(self.inner) * self.nodes**self.refines
        rejected = Point(x, np.inf, np.zeros(len(x)), guide.information, guide.state), placement
        if self.nodes_left < 0 or not math.isfinite(guide.value):
            return rejected
        tolerance = 1e-6 if placement is None else 1e-9
        spread_over_table(self.table, x, self._fixed, self._V)
        effects = guide.state.values + self._beyond_laplace
        modes, effects[self._inner_effects] = effects[self._inner_effects], 0.0
        best, step, reach = np.inf, np.zeros(len(effects)), 0.0
        with np.errstate(all="ignore"):
            for _ in range(_MOST_STEPS):
                eta = self._outer_predictors(effects)
                if placement is None or reach > _PLACED:
                    placement = self._place(eta, modes if placement is None else placement.modes)
                integrals = self._integrate(eta, placement)
                value = effects @ effects / 2 - integrals.logs.sum()
                if not value <= best + 1e-3 * reach + 1e-12 * abs(best) + 1e-9:
                    if best == np.inf:
                        return rejected
                    step /= 2
                    effects -= step
                    continue
                best, (log_determinant, is_convex) = value, self._factorise(integrals)
                step = self._hessian.solve(integrals.score - effects)
                reach = np.abs(self._outer_predictors(step) - self._fixed).max()
                if is_convex and max(reach, np.abs(step).max()) < tolerance:
                    break
                step /= max(1.0, reach / 2)
                effects += step
            else:
                return rejected
            value, gradient = self._over_outer(Mode(x, effects, eta, placement, integrals), log_determinant, step)
        if not np.isfinite(gradient.sum() + value):
            return rejected
        effects += step
        effects[self._inner_effects] = placement.modes
        self.effects, self._beyond_laplace = effects, effects - guide.state.values
        return Point(x, value, gradient, guide.information, guide.state), placement

    def _outer_predictors(self, effects: Floats) -> Floats:
        return self._fixed + self._push(list(effects[self.table.effects[self.outer]]), self.outer)

    def _push(self, by_row: list[Floats], slots: list[int]) -> Floats:
        """V times effects that are given row by row for these slots, with any leading axis of nodes kept."""
        pushed = np.zeros((*by_row[0].shape[:-1], *self._fixed.shape))
        for slot, effect in zip(slots, by_row, strict=True):
            pushed[..., self._parts[slot], :] += self._V[slot] * effect
        return pushed

    def _rows(self, eta: Floats, inner: Floats) -> tuple[Floats, Floats]:
        """At inner effects of nodes by groups by slots: the rows' derivatives, and each group's log integrand."""
        predictors = eta + self._push([effect.T.take(self._groups, axis=1) for effect in inner.T], self.inner)
        rows = np.zeros((len(inner), self._size, len(self._groups)))
        differentiate_at_nodes(self.table, predictors, rows)
        return rows, self._by_group(rows[:, L]) - np.square(inner).sum(axis=-1) / 2

    def _by_group(self, by_row: Floats) -> Floats:
        return summed(by_row, self._groups, len(self._inner_effects))

    def _place(self, eta: Floats, modes: Floats) -> Placement:
        """Newton's method on each group, halving any step that goes down."""
        V, parts = self._V[self.inner], np.array(self._parts)[self.inner]
        width, limit = len(parts), 3 / max(np.abs(V).max(), 1e-9)

        def probe(effects: Floats) -> tuple[Floats, Floats, Floats]:
            (rows,), (value,) = self._rows(eta, effects[None])
            curvature = (rows[SECOND[parts[:, None], parts]] * V * V[:, None]).reshape(width**2, -1)
            curvature = np.eye(width) - np.nan_to_num(self._by_group(curvature).T.reshape(-1, width, width))
            sizes, axes = np.linalg.eigh(curvature) if width > 1 else (curvature[:, 0], np.ones_like(curvature))
            spreads = axes / np.sqrt(np.maximum(sizes, _LEAST_CURVATURE))[:, None]
            slope = np.einsum("gab,ga->gb", spreads, self._by_group(rows[FIRST[parts]] * V).T - effects)
            return value, spreads, slope

        modes, fraction = modes.copy(), np.ones((len(modes), 1))
        value, spreads, slope = probe(modes)
        for _ in range(_MOST_STEPS):
            if not np.abs(slope * fraction).max() > 1e-3:
                break
            trial = modes + fraction * np.einsum("gab,gb->ga", spreads, slope).clip(-limit, limit)
            tried = probe(trial)
            rose = tried[0] >= value - 1e-10 * np.abs(value)
            for kept, new in zip((modes, value, spreads, slope), (trial, *tried), strict=True):
                kept[rose] = new[rose]
            fraction = np.where(rose[:, None], 1.0, fraction / 2)
        return Placement(modes, spreads, value)

    def _nodes(self, placement: Placement) -> Iterator[tuple[slice, Floats]]:
        """A few nodes at a time: which, and their effects."""
        nodes = product_rule(self.inner_nodes, len(self.inner))[0]
        at_once = max(1, _CELLS_AT_ONCE // len(self._groups))
        for some in (slice(first, first + at_once) for first in range(0, len(nodes), at_once)):
            yield some, placement.modes + np.einsum("gab,kb->kga", placement.spreads, nodes[some])

    def _at_nodes(self, eta: Floats, placement: Placement) -> Iterator[tuple[slice, Floats, Floats, Floats]]:
        """As `_nodes`, with the rows' derivatives and the groups' weights, not yet normalised."""
        log_weights = product_rule(self.inner_nodes, len(self.inner))[1]
        for some, inner in self._nodes(placement):
            rows, value = self._rows(eta, inner)
            shares = value - placement.at_mode + log_weights[some, None]
            if not (counts := shares > -60).all():  # far in a tail, the derivatives may have overflowed
                np.copyto(rows, 0.0, where=~counts.take(self._groups, axis=1)[:, None])
            yield some, inner, rows, np.where(counts, np.exp(shares), 0.0)

    def _integrate(self, eta: Floats, placement: Placement) -> Integrals:
        hessian, weights, scores = self._hessian, [], []
        mean_rows = np.zeros((self._size, len(self._groups)))
        for _, _, rows, weight in self._at_nodes(eta, placement):
            mean_rows += np.einsum("kln,kn->ln", rows, weight.take(self._groups, axis=1))
            weights.append(weight)
            by_slot = [rows[:, FIRST[self._parts[slot]]] * self._V[slot] for slot in self.outer]
            scores.append(sum(map(partial(summed, size=len(hessian.contact_groups)), by_slot, hessian.contacts)))
        shares, score = np.concatenate(weights), np.concatenate(scores)
        totals = shares.sum(axis=0)
        shares /= totals
        mean_score = np.einsum("kc,kc->c", score, shares[:, hessian.contact_groups])
        return Integrals(
            placement.log_integrals(totals),
            shares,
            summed(mean_score[None], hessian.contact_effects, hessian.size)[0],
            score - mean_score,
            mean_rows / totals[self._groups],
        )

    def _factorise(self, integrals: Integrals) -> tuple[float, bool]:
        """log det H, and whether H is positive definite. If not, it is factored with enough added to its diagonal."""
        V, parts = self._V, self._parts
        curvatures = [
            integrals.rows[SECOND[parts[a], parts[b]]] * V[a] * V[b]
            for place, a in enumerate(self.outer, 1)
            for b in self.outer[:place]
        ]
        for ridge in (0.0, *(4.0**power for power in range(12))):
            if math.isfinite(found := self._hessian.factorise(curvatures, integrals.centred, integrals.weights, ridge)):
                break
        return found, ridge == 0

    def _refinement(self, mode: Mode, slopes: Slopes, in_effects: Floats) -> float:
        """What f gains beyond Laplace over the outer effects. Adds its slopes to those given."""
        return 0.0

    def _over_outer(self, mode: Mode, log_determinant: float, step: Floats) -> tuple[float, Floats]:
        """f and its gradient, from outer effects that are a tiny `step` short of their mode."""
        x, effects, eta, placement, found = mode
        hessian, V, parts, outer = self._hessian, self._V, self._parts, self.outer
        varying, index = sorted({parts[slot] for slot in outer}), self.table.effects
        by_channel, by_slot = total = self._no_slopes()

        def by_contact(values: Floats) -> Floats:
            return summed(values, hessian.contact_groups, len(self._inner_effects))

        def add(some: slice, inner: Floats, rows: Floats, on_first: Floats, moved: list[Floats], rest: Floats) -> None:
            """The slopes weight * (l' on_first + l'' V moved + rest)."""
            weights, pushed = found.weights[some].take(self._groups, axis=1), self._push(moved, outer)
            slopes = rows[:, FIRST[self._channels]] * on_first.take(self._groups, axis=1)[:, None] + rest
            for part in varying:
                slopes += rows[:, SECOND[self._channels, part]] * pushed[..., part, None, :]
            self._add_slopes(slopes * weights[:, None], inner, total)
            for slot, move in zip(outer, moved, strict=True):
                by_slot[slot] += (weights * rows[:, FIRST[parts[slot]]] * move).sum(axis=0)

        entries, solved = hessian.invert(found.centred, less_diagonal=self.refines)
        spread = np.array([self._push(list(by_other), outer) for by_other in entries])  # (V S)', slots by parts by rows
        covariance = self._push(list(spread), outer)
        pairs = list(product(varying, repeat=2))
        quadratic = by_contact(found.centred * solved)
        mean_trace = sum(covariance[a, b] * found.rows[SECOND[a, b]] for a, b in pairs)
        quadratic = quadratic - (quadratic * found.weights).sum(axis=0) - self._by_group(np.atleast_2d(mean_trace))
        for some, inner, rows, _ in self._at_nodes(eta, placement):
            trace = np.sum([covariance[a, b] * rows[:, SECOND[a, b]] for a, b in pairs], axis=0)
            third = np.sum([covariance[a, b] * rows[:, THIRD[self._channels, a, b]] for a, b in pairs], axis=0)
            moved = [-solved[some].take(contacts, axis=1) for contacts in hessian.contacts]
            add(some, inner, rows, -1 - (quadratic[some] + self._by_group(trace)) / 2, moved, -third / 2)

        slope = effects.copy()
        refinement = self._refinement(mode, total, slope)
        slope += sum(np.bincount(index[s], by_channel[parts[s]] * V[s], len(effects)) for s in outer)
        shift = hessian.solve(slope)
        along = by_contact(found.centred * shift[hessian.contact_effects])
        for some, inner, rows, _ in self._at_nodes(eta, placement):
            add(some, inner, rows, along[some], list(shift[index[outer]]), np.zeros(1))

        for slot, own in zip(outer, spread, strict=True):
            by_slot[slot] += by_channel[parts[slot]] * effects[index[slot]]
            by_slot[slot] -= sum(own[part] * found.rows[SECOND[parts[slot], part]] for part in varying)
        gradient = np.zeros(len(x))
        collect_over_table(self.table, by_channel, by_slot, gradient)
        return (effects @ effects + log_determinant) / 2 - found.logs.sum() + refinement + slope @ step, gradient

    def _no_slopes(self) -> Slopes:
        return Slopes(np.zeros(self._fixed.shape), np.zeros(self._V.shape))

    def _add_slopes(self, at_nodes: Floats, inner: Floats, total: Slopes) -> None:
        """Add slopes of nodes by channels by rows, at these inner effects."""
        total.by_channel[self._channels] += at_nodes.sum(axis=0)
        for slot, effect in zip(self.inner, inner.T, strict=True):
            by_row = effect.T.take(self._groups, axis=1)
            total.by_slot[slot] += np.einsum("kn,kn->n", at_nodes[:, self._parts[slot]], by_row)
