"""Marginal means and slopes, and the comparisons among them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.errors import InputError, unknown_name
from glmmbench.inference.marginal.grid import Cells, Grid, Values, crossed
from glmmbench.inference.marginal.multiplicity import Adjustment
from glmmbench.inference.marginal.quantities import IDENTITY, Estimator, Quantities, Summary, each_adrift
from glmmbench.inference.prediction.predict import Scale, check_scale
from glmmbench.model.links import Link, get_link

Names: TypeAlias = str | Sequence[str] | None
Pair: TypeAlias = tuple[int, int]
Compared: TypeAlias = tuple[tuple[str, str], ...]
"""The two levels of a contrast; for an interaction, two of each covariate."""
Family: TypeAlias = tuple[list[Compared], Floats]
"""Contrasts, with their weights."""

MOST_CONTRASTS = 5_000
_STEP = 1e-5  # of a covariate's range, for its slope


class Contrasts(NamedTuple):
    compared: list[Compared]
    by: Values
    summary: Summary
    are_ratios: bool
    adjustment: Adjustment
    largest_family: int


@dataclass(frozen=True, eq=False)
class Marginals:
    """Means or slopes, one for each cell."""

    estimator: Estimator
    grid: Grid
    focal: list[str]
    by: list[str]
    cells: Cells
    quantities: Quantities
    link: Link
    """From the quantities to what is shown."""
    scale: Scale
    is_rate: bool
    """They are per unit of exposure."""
    covariates: set[str]
    """Those that they may depend on."""
    slope_of: str | None = None

    @property
    def has_pairs(self) -> bool:
        """Some, and not too many."""
        largest = max(map(len, self._groups()))
        return 0 < largest * (largest - 1) // 2 <= MOST_CONTRASTS

    def summary(self, level: float = 0.95) -> Summary:
        return self.estimator.summary(self.quantities, self.link, level)

    def pairs(self, adjust: Adjustment, level: float, differences: bool = False, reverse: bool = False) -> Contrasts:
        def within(cells: NDArray[np.intp]) -> Family:
            return _compared(self._labels(cells), _all_pairs(len(cells), reverse))

        return self._contrasts(within, adjust, level, differences)

    def against(self, control: Any, adjust: Adjustment, level: float, differences: bool = False) -> Contrasts:
        """`control` is a level, or one for each focal covariate. None is the first."""
        is_control = np.ones(len(self.quantities.values), bool)
        given = _as_list(control)
        if given and len(given) != len(self.focal):
            raise InputError(f"The control needs one level for each of: {', '.join(self.focal) or 'no predictor'}.")
        for name, value in zip(self.focal, given, strict=False):
            is_control &= self.cells.values[name] == self.grid.covariates[name].coded(value)[0]

        def within(cells: NDArray[np.intp]) -> Family:
            if not is_control[cells].any():
                raise InputError(f"The control {control!r} is not among these means, or not in each of their groups.")
            first = int(is_control[cells].argmax())
            return _compared(self._labels(cells), [(k, first) for k in range(len(cells)) if k != first])

        return self._contrasts(within, _not_tukey(adjust), level, differences)

    def interaction(self, adjust: Adjustment, level: float, differences: bool = False) -> Contrasts:
        """Pairs of pairs among the focal covariates; or, if there is only one, among it and those of `by`."""
        if len(self.focal) < 2 and self.by:
            return replace(self, focal=self.focal + self.by, by=[]).interaction(adjust, level, differences)
        if len(self.focal) < 2:
            raise InputError("An interaction contrast needs two predictors, as in fit.means('a', by='b').")

        def within(cells: NDArray[np.intp]) -> Family:
            axes = {name: list(dict.fromkeys(self.cells.values[name][cells])) for name in self.focal}
            if np.prod([len(values) for values in axes.values()]) != len(cells):
                raise InputError(f"{' and '.join(self.focal)} are nested, so they have no interaction contrasts.")
            _limit(int(np.prod([len(values) * (len(values) - 1) / 2 for values in axes.values()])))
            each = [
                _compared([*map(self.grid.covariates[name].label, values)], _all_pairs(len(values)))
                for name, values in axes.items()
            ]
            labels = [sum(own[::-1], ()) for own in product(*(own for own, _ in each[::-1]))]
            return labels, crossed([weights for _, weights in each])

        return self._contrasts(within, _not_tukey(adjust), level, differences)

    def _groups(self) -> list[NDArray[np.intp]]:
        """The cells of each combination of `by`."""
        groups: dict[tuple[Any, ...], list[int]] = {}
        for cell in range(len(self.quantities.values)):
            groups.setdefault(tuple(self.cells.values[name][cell] for name in self.by), []).append(cell)
        return [np.array(cells) for cells in groups.values()]

    def _labels(self, cells: NDArray[np.intp]) -> list[str]:
        columns = [[*map(self.grid.covariates[name].label, self.cells.values[name][cells])] for name in self.focal]
        return [" ".join(column[row] for column in columns) for row in range(len(cells))]

    def _contrasts(
        self,
        within: Callable[[NDArray[np.intp]], Family],
        adjust: Adjustment,
        level: float,
        differences: bool,
    ) -> Contrasts:
        """Each group of `by` is a family of its own."""
        if adjust not in get_args(Adjustment):
            raise unknown_name("adjustment", str(adjust), get_args(Adjustment))
        quantities = self.quantities.unlinked(self.link) if differences else self.quantities
        are_ratios = bool(self.link.ratio) and not differences
        labels, owners, summaries = [], [], []
        for cells in self._groups():
            own, weights = within(cells)
            labels += own
            owners += [cells[0]] * len(own)
            contrasts = quantities.take(cells).combined(weights)
            summaries.append(
                self.estimator.summary(contrasts, get_link("log") if are_ratios else IDENTITY, level, adjust)
            )
        if not labels:
            raise InputError("There is only one value here, and nothing to compare. Name a factor, or values in `at`.")
        by = {name: self.cells.values[name][owners] for name in self.by}
        return Contrasts(
            labels, by, Summary.stacked(summaries), are_ratios, adjust, max(len(each.p) for each in summaries)
        )


def _as_list(given: Any) -> list[Any]:
    return [] if given is None else list(given) if np.ndim(given) else [given]


def _limit(count: int) -> None:
    if count > MOST_CONTRASTS:
        raise InputError(f"That would be {count:,} contrasts. Use against(), or choose levels with `at`.")


def _all_pairs(count: int, reverse: bool = False) -> list[Pair]:
    _limit(count * (count - 1) // 2)
    return [(second, first) if reverse else (first, second) for first, second in combinations(range(count), 2)]


def _not_tukey(adjust: Adjustment) -> Adjustment:
    if adjust == "tukey":
        raise InputError("Tukey's adjustment is for all pairs. Use 'holm', 'bonferroni' or 'none'.")
    return adjust


def _compared(names: list[str], pairs: list[Pair]) -> Family:
    weights = np.zeros((len(pairs), len(names)))
    for row, pair in zip(weights, pairs, strict=True):
        row[list(pair)] = 1, -1
    return [((names[first], names[second]),) for first, second in pairs], weights


class Request(NamedTuple):
    """Which means are wanted, in the grid's own terms."""

    focal: list[str]
    by: list[str]
    at: Values
    scale: Scale = "response"
    exposed: Sequence[str] = ()
    """The predictors whose offsets are worked out on the grid."""
    offset: float | None = None

    @classmethod
    def of(
        cls, grid: Grid, focal: Names, by: Names, at: Mapping[str, Any] | None, scale: Scale, offset: float | None
    ) -> "Request":
        """From a user's words."""
        check_scale(grid.model, scale)
        if not isinstance(at, Mapping | None):
            raise InputError("`at` gives values by predictor, as in at={'x': [0, 1]}.")
        names, groups = ([grid.named(label).name for label in _as_list(each)] for each in (focal, by))
        if len({*names, *groups}) < len(names) + len(groups):
            raise InputError(f"{max(names + groups, key=(names + groups).count)} is named twice.")
        values = {grid.named(label).name: grid.named(label).coded(given) for label, given in (at or {}).items()}
        exposed = [name for name, own in grid.codings.items() if values.keys() & grid.columns_of(own.terms.offsets)]
        if offset is not None and ("cond" in exposed or not isinstance(offset, int | float) or not np.isfinite(offset)):
            raise InputError("offset is one number, on the link's scale. Give it, or the offset's columns in `at`.")
        return cls(names, groups, values, scale, exposed, offset)


def marginal_means(estimator: Estimator, grid: Grid, request: Request) -> Marginals:
    """A nested factor is shown with its parents. An offset that is not given is 0 for a rate, and else at its mean."""
    model, by = grid.model, grid.with_parents(request.by)
    focal = [name for name in grid.with_parents(request.focal) if name not in by]
    cells = grid.cells(focal + by, request.at, request.exposed)
    offsets: dict[str, Any] = {name: part.offset.mean() for name, part in model.predictors.items()} | {**cells.offsets}
    is_open = request.offset is None and "cond" not in cells.offsets and request.scale != "zero"
    is_rate = is_open and model.family.link.takes_effort and bool(model.cond.offset.any())
    # A truncated mean is not proportional to its exposure, so it is worked out at a usual one and then divided.
    is_divided = is_rate and bool(model.family.untruncated) and request.scale != "link"
    if request.offset is not None or (is_rate and not is_divided):
        offsets["cond"] = request.offset or 0.0
    quantities, link = estimator.at(cells.rows, offsets, request.scale)
    if is_divided:
        quantities = quantities._replace(values=quantities.values - offsets["cond"])
    used = {"zero": {"zi"}, "response": {"cond", "zi"}}.get(request.scale, {"cond"})
    if model.family.untruncated and request.scale in ("response", "conditional"):
        used.add("disp")
    covariates = {name for each in used & grid.terms.keys() for term in grid.terms[each] for name in term}
    covariates.update(*(grid.columns_of(grid.codings[each].terms.offsets) for each in used & cells.offsets.keys()))
    return Marginals(estimator, grid, focal, by, cells, quantities, link, request.scale, is_rate, covariates)


def marginal_slopes(estimator: Estimator, grid: Grid, label: str, request: Request) -> Marginals:
    """The derivatives of those means in a covariate, by central differences, at each of its values in `at`."""
    covariate = grid.named(label)
    name, values = covariate.name, covariate.values
    if covariate.levels is not None or covariate.has_gaps:
        raise InputError(
            f"{name} enters as a factor, and has no slope. Compare its levels: fit.means({name!r}).pairs()."
        )
    if name not in grid.partners:
        raise InputError(f"{name} is only in an offset, whose slope is not estimated.")
    if label != name and label.strip("`") != name:
        raise InputError(f"Slopes are per unit of a column. Ask for that of {name!r}.")
    points = request.at.get(name, covariate.usual if len(covariate.usual) == 1 else values.mean(keepdims=True))
    if len(points) > 1 and name not in request.focal + request.by:
        request = request._replace(focal=[*request.focal, name])
    # Near 0, a step that is small for the range may still leave the domain of a logarithm.
    span = float(np.ptp(values))
    step = _STEP * (min(span, points.min()) if values.min() >= 0 < points.min() else span)
    means, above, below = (
        marginal_means(estimator, grid, request._replace(at={**request.at, name: points + shift}))
        for shift in (0, step, -step)
    )
    high, low = (each.quantities.unlinked(each.link) for each in (above, below))
    drifts = [high.drift, low.drift]
    if means.link is IDENTITY and not _has_unknown(above.cells, below.cells):
        drifts = [(high.drift - low.drift) * span / (2 * step)]  # a slope may be estimable though the means are not
    drift = np.hstack([*drifts, each_adrift(_is_broken(grid, below.cells, means.cells, above.cells))])
    slopes = Quantities((high.values - low.values) / (2 * step), (high.gradient - low.gradient) / (2 * step), drift)
    return replace(means, quantities=slopes, link=IDENTITY, slope_of=name)


def _is_broken(grid: Grid, below: Cells, middle: Cells, above: Cells) -> NDArray[np.bool_]:
    """Where a column jumps or has a corner, as I(x > 5) does at 5, there is no slope."""
    bends = [
        np.abs(below.rows[name] - 2 * middle.rows[name] + above.rows[name]) > _STEP / 100 * coding.sizes
        for name, coding in grid.codings.items()
    ]
    return np.asarray(np.hstack(bends).any(axis=1))


def _has_unknown(*cells: Cells) -> bool:
    return any(np.isnan(rows).any() for each in cells for rows in each.rows.values())
