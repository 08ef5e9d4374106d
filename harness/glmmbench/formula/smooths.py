"""`s(x)`, `s(x, y)`, `s(x, k = 20, by = f)` and `s(x, bs = "cc")`: what a call asks for, and its curves."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.lapack import blas_threads
from glmmbench.formula.calls import laid_on, setting, vector
from glmmbench.formula.factors import Factor
from glmmbench.formula.smooth_bases import Basis, cyclic, thin_plate
from glmmbench.formula.syntax import Node

_KEYWORDS = ("k", "by", "bs", "knots")
_USUAL_SIZE = {1: 10, 2: 30}


class SmoothCall(NamedTuple):
    node: Node
    axes: tuple[Node, ...]
    by: Node | None
    size: int
    """k: one curve's columns, with its constant."""
    is_cyclic: bool
    ends: Node | None
    """Of the cycle."""

    @classmethod
    def of(cls, node: Node) -> "SmoothCall":
        axes = tuple(child for child in node.children if child.kind != "keyword")
        given = {child.value: child.children[0] for child in node.children if child.kind == "keyword"}
        for child in node.children:
            if child.kind == "keyword" and child.value not in _KEYWORDS:
                raise child.error(f"s() has no argument '{child.value}'. It takes {', '.join(_KEYWORDS)}.")
            if child.kind in ("number", "text") or child.is_operator("|", "||"):
                raise child.error("s() takes columns, and its options by name, as in s(x, k = 20, by = site).")
        kind = given["bs"].value if "bs" in given else "tp"
        if kind not in ("tp", "cc") or ("bs" in given and given["bs"].kind != "text"):
            advice = " For an effect of each group, write (1|group)." if kind == "re" else ""
            raise given["bs"].error(f'bs is "tp" for a thin-plate spline, or "cc" for a cyclic one.{advice}')
        if len(axes) not in _USUAL_SIZE or (kind == "cc" and len(axes) > 1):
            raise node.error("A smooth is of one column, or a thin-plate one of two: s(x), or s(x, y).")
        if "knots" in given and kind != "cc":
            raise given["knots"].error('knots gives the two ends of a cycle, and needs bs = "cc".')
        size, least = setting(given["k"]) if "k" in given else _USUAL_SIZE[len(axes)], 2 + len(axes) + (kind == "cc")
        if not float(size).is_integer() or size < least:
            raise given["k"].error(f"k must be a whole number from {least} on.")
        return cls(node, axes, given.get("by"), int(size), kind == "cc", given.get("knots"))

    @property
    def inputs(self) -> tuple[Node, ...]:
        return (*self.axes, self.by) if self.by else self.axes

    @property
    def label(self) -> str:
        return f"s({', '.join(axis.label for axis in self.axes)})"

    @property
    def penalised(self) -> int:
        """How many of one curve's columns are."""
        return self.size - 1 - len(self.axes)


@dataclass(frozen=True, eq=False)
class Curves:
    """Those of one call: one, or one for each level of a factor `by`. Each has a mean of 0 over all the fitted rows,
    unless it multiplies a number.
    """

    call: SmoothCall
    basis: Basis
    levels: tuple[str, ...] | None
    """Of `by`."""
    centre: Floats
    """Of the coordinates."""
    means: Floats
    """What is taken from the penalised columns."""
    scale: float = 1.0
    """Makes the SD of their coefficients that of the curve about its unpenalised part."""
    is_unfolded: bool = False
    """The penalised columns count among the fixed ones, as they do once they are fitted."""

    @classmethod
    def learnt(
        cls, call: SmoothCall, points: Floats, by: Floats | Factor | None, numbers: Callable[[Node], Floats]
    ) -> tuple["Curves", list[Floats]]:
        """From the fitted rows. Also gives each curve's penalised columns there."""
        distinct = _distinct(points)
        if len(distinct) < call.size:
            advice = f"Give k = {len(distinct)} or less." if call.penalised > call.size - len(distinct) else ""
            raise call.node.error(
                f"k is {call.size}, and {call.label} has only {len(distinct)} different values. "
                + (advice or "Use a factor or a straight line.")
            )
        if call.ends:
            ends = vector(call.ends, numbers)
            if len(ends) != 2 or not (np.isfinite(ends).all() and ends[0] <= points.min() and points.max() <= ends[1]):
                raise call.ends.error(
                    f"knots are the two ends of the cycle, and the data run from {points.min():g} to {points.max():g}."
                )
            distinct = _distinct(np.vstack([distinct, ends[:, None]]))
        with laid_on(call.node), blas_threads(1):  # woken for so little, they would spin through the fit
            basis = (cyclic if call.is_cyclic else thin_plate)(distinct, call.size)
        columns, is_multiplied = basis.penalised(points), isinstance(by, np.ndarray)
        means = np.zeros((len(columns), 1)) if is_multiplied else columns.mean(axis=1, keepdims=True)
        curves = cls(call, basis, by.levels if isinstance(by, Factor) else None, points.mean(axis=0), means)
        multipliers = curves._multipliers(by, len(points))
        columns -= means
        squares = (np.einsum("ji,ji->i", columns, columns) * np.square(multipliers).sum(axis=0)).mean()
        if not 0 < squares < np.inf:
            raise call.node.error("This is 0 in every row, or its numbers are too large to compute with.")
        curves = replace(curves, scale=float(squares) ** -0.5)
        return curves, curves._by_curve(columns, multipliers)

    @property
    def labels(self) -> list[str]:
        """Each curve's."""
        call = self.call
        if call.by is None:
            return [call.label]
        return [f"{call.label}:{call.by.label}{level}" for level in self.levels or [""]]

    @property
    def is_multiplied(self) -> bool:
        return self.call.by is not None and self.levels is None

    def unpenalised_names(self, label: str) -> list[str]:
        axes, names = self.call.axes, [f"constant({label})"] if self.is_multiplied else []
        if not self.basis.has_slopes:
            return names
        return names + ([f"linear({label})"] if len(axes) == 1 else [f"linear({axis.label}|{label})" for axis in axes])

    def penalised_names(self, label: str) -> list[str]:
        return [f"{label}.{number}" for number in range(1, self.call.penalised + 1)]

    @property
    def names(self) -> list[str]:
        """Those of `columns`."""
        names = [name for label in self.labels for name in self.unpenalised_names(label)]
        return names + [name for label in self.labels if self.is_unfolded for name in self.penalised_names(label)]

    def columns(self, points: Floats, by: Floats | Factor | None) -> Floats:
        """The fixed ones."""
        free = [np.ones(len(points))] if self.is_multiplied else []
        free += list((points - self.centre).T) if self.basis.has_slopes else []
        rows = [column * multiplier for multiplier in self._multipliers(by, len(points)) for column in free]
        penalised = [own.T for own in self.penalised(points, by)] if self.is_unfolded else []
        return np.vstack([np.reshape(rows, (len(rows), len(points))), *penalised]).T

    def penalised(self, points: Floats, by: Floats | Factor | None) -> list[Floats]:
        """For each curve, rows by columns."""
        return self._by_curve(self.basis.penalised(points) - self.means, self._multipliers(by, len(points)))

    def _by_curve(self, centred: Floats, multipliers: Floats) -> list[Floats]:
        return [(centred * (self.scale * multiplier)).T for multiplier in multipliers]

    def _multipliers(self, by: Floats | Factor | None, rows: int) -> Floats:
        """Curves by rows. NaN at a level that has no curve."""
        if not isinstance(by, Factor):
            return np.ones((1, rows)) if by is None else by[None]
        codes = by.recoded(self.levels or ()).codes
        return np.where(codes < 0, np.nan, np.arange(len(self.levels or ()))[:, None] == codes)


def _distinct(points: Floats) -> Floats:
    if points.shape[1] == 1:
        return np.unique(points)[:, None]
    pairs = np.unique(points @ [1, 1j])  # far quicker than sorting rows
    return np.column_stack([pairs.real, pairs.imag])
