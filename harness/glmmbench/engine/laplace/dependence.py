"""What dependence between levels adds to the Laplace objective, around the compiled core.

The core knows Q = I + T as a list of ties. The objective also gains -log det Q / 2.
Its slope in a parameter of Q is

    u' Q_k u / 2  +  tr(S Q_k) / 2  -  t' Q_k u  -  d(log det Q) / 2,

with the S and t of the core's own gradient. Q's parameters get the average information, as the SDs do.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats, Indices
from glmmbench.compiled.jit import kernel
from glmmbench.engine.laplace.ties import add_tied
from glmmbench.model.model import Model
from glmmbench.model.structures._dependent import Dependent, Precision

ROUNDING_PER_TIE = 2e-11  # close places have large entries in Q, which nearly cancel


class Term(NamedTuple):
    structure: Dependent
    slot: int
    sd: int
    """Its place in x. The parameters of Q follow."""
    effects: Indices
    ties: Indices
    place: slice
    """Among all the ties."""
    is_diagonal: Floats


class Precisions:
    """Each dependent term's Q, at one point after another."""

    def __init__(self, model: Model, numbers: Sequence[Indices], threads: int = 1) -> None:
        """`numbers` has each slot's effects."""
        self._threads = threads
        self.terms: list[Term] = []
        slot = count = self.slots_in_mean = 0
        """A bit for each of the mean's slots whose levels depend on each other."""
        for term, predictor, place in model.layout.blocks:
            if isinstance(structure := term.structure, Dependent):
                effects = numbers[slot]
                self.slots_in_mean |= 1 << slot if predictor == "cond" and slot < 63 else 0
                ties = effects[structure.pattern]
                own = slice(count, count := count + ties.shape[1])
                self.terms.append(Term(structure, slot, place.start, effects, ties, own, 1.0 * (ties[0] == ties[1])))
            slot += len(term.columns)
        self.ties = np.hstack([term.ties for term in self.terms])
        """Two effects by ties."""
        self._known: list[tuple[list[float], Precision] | None] = [None] * len(self.terms)

    def visit(self, points: Floats, values: Floats) -> Iterator[bool]:
        """Put T in `values` for each in turn. False if Q is singular there. Several are very close to the last."""
        paths = [self._path(index, points) for index in range(len(self.terms))]
        for found in zip(*paths, strict=True):
            for index, (term, (free, precision)) in enumerate(zip(self.terms, found, strict=True)):
                if (known := self._known[index]) is None or known[1] is not precision:
                    np.subtract(precision.entries, term.is_diagonal, out=values[term.place])
                    self._known[index] = free, precision
            yield all(abs(precision.log_determinant) < np.inf for _, precision in found)

    def _path(self, index: int, points: Floats) -> Iterator[tuple[list[float], Precision]]:
        """One term's Q at each. Over a survey's tiny steps, a parabola through three is exact up to rounding."""
        structure, first = self.terms[index].structure, self.terms[index].sd + 1

        def at(free: list[float]) -> Precision:
            if (known := self._known[index]) and known[0] == free:
                return known[1]
            reported = np.array([own.value(each) for (_, own), each in zip(structure.own, free, strict=True)])
            with np.errstate(all="ignore"):
                return structure.precision(reported, self._threads)

        path = points[:, first : first + len(structure.own)].tolist()
        if structure.is_chain or len(structure.own) != 1 or len(set(map(tuple, path))) <= 3:
            yield from ((free, at(free)) for free in path)
            return
        (centre,) = path[-1]
        reach = max(abs(free - centre) for (free,) in path)
        anchors = at([centre]), at([centre - reach]), at([centre + reach])
        yield from (([free], _between(*anchors, (free - centre) / reach)) for (free,) in path)

    def at_last_point(self) -> list[tuple[Term, Precision]]:
        return [(term, known[1]) for term, known in zip(self.terms, self._known, strict=True) if known]


class Dependence(Precisions):
    def add_gradient(self, u: Floats, t: Floats, S: Floats, gradient: Floats) -> float:
        """`S` has its entry at each tie. Gives what the value gains."""
        value = 0.0
        for term, precision in self.at_last_point():
            value -= precision.log_determinant / 2
            for k, trace in enumerate(precision.log_determinant_slopes.tolist()):
                gradient[term.sd + 1 + k] = _slope(term.ties, precision.slopes[k], u, t, S[term.place]) - trace / 2
        return value

    def set_variances(self, S: Floats, variances: Floats) -> None:
        """The core reaches only the levels that have rows."""
        for term in self.terms:
            diagonal = (term.is_diagonal > 0).nonzero()[0]
            variances[term.slot, term.ties[0, diagonal]] = S[term.place][diagonal]

    def add_information(
        self, x: Floats, u: Floats, solve: Callable[[Floats], Floats], information: Floats, mode_slopes: Floats
    ) -> None:
        for term, precision in self.at_last_point():
            sd, Qu = term.sd, _product(term.ties, precision.entries, u)
            information[sd, sd] += (u - Qu).dot(Qu) / (2 * x.item(sd) ** 2 + 1e-300)  # the core took Q for I here
            moved = [_product(term.ties, slopes, u) for slopes in precision.slopes]
            for k, change in enumerate(moved, sd + 1):
                assert precision.solve
                mode_slopes[k] = slope = -solve(change)
                direction = precision.solve(change.take(term.effects))
                for j, other in enumerate(moved, sd + 1):
                    information[k, j] = (direction.dot(other.take(term.effects)) + slope.dot(other)) / 2
                information[sd, k] = information[k, sd] = -(change.dot(u) + slope.dot(Qu)) / (x.item(sd) or 1.0)

    def between_levels(self, cumulants: Floats, effects: Indices, reach: Floats, S: Floats, within: bool) -> float:
        """What the rows' third and fourth cumulants add to the log-likelihood through pairs of tied levels.

        `reach` is each row's covariance with its effect in each slot, over the row's SD. This is the expansion of
        Opper, Paquet and Winther (2013). `within` also pairs each level with itself, which Laplace leaves out too.
        """
        total = 0.0
        for term in self.terms:
            is_diagonal, entries, own = term.is_diagonal > 0, S[term.place], effects[term.slot]
            sds = np.ones(term.effects.max() + 1)
            sds[term.ties[0, is_diagonal]] = np.sqrt(entries[is_diagonal])
            share = reach[term.slot] / sds[own]
            power = share * share
            for order, cumulant in enumerate(cumulants, 3):
                by_level = np.asarray(np.bincount(own, cumulant * (power := power * share), len(sds)), float)
                pairs = _over_pairs(term.ties, entries, sds, by_level.copy(), order, term.structure.is_chain)
                total += (pairs + (np.square(by_level).sum() / 2 if within else 0.0)) / math.factorial(order)
        return float(total)


def _between(centre: Precision, before: Precision, after: Precision, share: float) -> Precision:
    """`share` runs from -1 before to 1 after. Q has one parameter."""
    if share == 0:
        return centre
    found, logs = np.empty((2, len(centre.entries))), np.empty(2)
    _on_parabola(found[0], centre.entries, before.entries, after.entries, share)
    _on_parabola(found[1], centre.slopes[0], before.slopes[0], after.slopes[0], share)
    known = np.array([(each.log_determinant, each.log_determinant_slopes[0]) for each in (centre, before, after)])
    _on_parabola(logs, known[0], known[1], known[2], share)
    return Precision(found[0], found[1:], logs.item(0), logs[1:], centre.solve)


@kernel
def _on_parabola(out: Floats, centre: Floats, before: Floats, after: Floats, share: float) -> None:
    for i in range(len(out)):
        back, on = before[i] - centre[i], after[i] - centre[i]
        out[i] = centre[i] + share * ((on - back) + share * (on + back)) / 2


@kernel
def _over_pairs(ties: Indices, S: Floats, sds: Floats, by_level: Floats, order: int, is_chain: bool) -> float:
    total = 0.0
    for tie in range(len(S)):
        a, b = ties[0, tie], ties[1, tie]
        if a != b:
            correlation = S[tie] / (sds[a] * sds[b])
            tied = correlation**3 * (correlation if order == 4 else 1.0)
            total += by_level[a] * by_level[b] * tied
            if is_chain:  # its ties come in order, and correlations multiply along it
                by_level[a] += by_level[b] * tied
    return total


def _product(ties: Indices, entries: Floats, vector: Floats) -> Floats:
    product = np.zeros(len(vector))
    add_tied(ties, entries, vector, 1.0, product)
    return product


@kernel
def _slope(ties: Indices, slopes: Floats, u: Floats, t: Floats, S: Floats) -> float:
    total = 0.0
    for tie in range(len(slopes)):
        a, b = ties[0, tie], ties[1, tie]
        total += slopes[tie] * (0.5 if a == b else 1.0) * (u[a] * u[b] + S[tie] - t[a] * u[b] - t[b] * u[a])
    return total
