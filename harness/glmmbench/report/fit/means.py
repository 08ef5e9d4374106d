"""Marginal means and slopes in the user's hands: frames that say what they hold, and a figure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from glmmbench.analysis.estimate import exposure_name, response_name
from glmmbench.contract import Fit
from glmmbench.errors import InputError
from glmmbench.inference.levels import tails
from glmmbench.inference.marginal.grid import Grid, Values
from glmmbench.inference.marginal.means import (
    Compared,
    Contrasts,
    Marginals,
    Names,
    Request,
    marginal_means,
    marginal_slopes,
)
from glmmbench.inference.marginal.multiplicity import Adjustment
from glmmbench.inference.marginal.quantities import IDENTITY, Estimator, Summary
from glmmbench.inference.prediction.predict import Scale
from glmmbench.report.fit.frames import NotedFrame
from glmmbench.report.marginal_words import ADJUSTED, basis_in_words, ratio_name
from glmmbench.wording import capitalised, listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Means:
    """Contrasts are within each level of `by`, and are ratios on a log or logit link unless `differences` is set."""

    marginals: Marginals
    level: float

    @classmethod
    def of(
        cls,
        fit: Fit,
        slope_of: str | None,
        focal: Names,
        by: Names,
        at: Mapping[str, Any] | None,
        scale: Scale,
        offset: float | None,
        level: float,
    ) -> Means:
        tails(level)
        estimator, grid = Estimator(fit), Grid(fit.model)
        request = Request.of(grid, focal, by, at, scale, offset)
        if slope_of is None:
            return cls(marginal_means(estimator, grid, request), level)
        return cls(marginal_slopes(estimator, grid, slope_of, request), level)

    @cached_property
    def table(self) -> NotedFrame:
        """The levels, estimate, se, df, lower and upper. Slopes have a statistic and p too."""
        found, summary = self.marginals, self.marginals.summary(self.level)
        numbers = summary._asdict() if found.slope_of else dict(zip(Summary._fields[:5], summary, strict=False))
        return self._frame({}, found.cells.values, numbers, capitalised(_subject(found)), self.level, [])

    def pairs(
        self,
        adjust: Adjustment = "tukey",
        *,
        level: float | None = None,
        differences: bool = False,
        reverse: bool = False,
    ) -> NotedFrame:
        """Every level against each later one or, with `reverse`, each earlier one."""
        level = self.level if level is None else level
        return self._compared(self.marginals.pairs(adjust, level, differences, reverse), level, differences)

    def against(
        self, control: Any = None, adjust: Adjustment = "holm", *, level: float | None = None, differences: bool = False
    ) -> NotedFrame:
        """Every other level against the control, which is the baseline unless it is named."""
        level = self.level if level is None else level
        return self._compared(self.marginals.against(control, adjust, level, differences), level, differences)

    def interaction(
        self, adjust: Adjustment = "holm", *, level: float | None = None, differences: bool = False
    ) -> NotedFrame:
        """How each pair of one predictor's levels differs between each pair of another's."""
        level = self.level if level is None else level
        return self._compared(self.marginals.interaction(adjust, level, differences), level, differences)

    def plot(self) -> Figure:
        """The first predictor along the axis, and a series for each combination of the others."""
        from glmmbench.report.exhibits.effects import means_panel
        from glmmbench.report.plot.figure import whole_figure
        from glmmbench.report.plot.palette import Palette

        if not self.marginals.cells.values:
            raise InputError("There is one value only, and nothing to plot it against. Name a predictor.")
        panel = means_panel(self.marginals, self.level)
        panel.y_label = capitalised(_subject(self.marginals))
        return whole_figure([panel], Palette())

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()

    def _compared(self, contrasts: Contrasts, level: float, differences: bool) -> NotedFrame:
        found, notes = self.marginals, []
        heading = f"{capitalised(ratio_name(found.grid.model, found.link))}s" if contrasts.are_ratios else "Differences"
        if not (contrasts.are_ratios or differences or found.link is IDENTITY):
            heading += f" on the {found.link} scale"
        if found.estimator.uncertainty and contrasts.adjustment != "none" and contrasts.largest_family > 1:
            within = f", within each {listed([*contrasts.by])}" if contrasts.by else ""
            notes.append(f"{ADJUSTED[contrasts.adjustment]}{within}.")
        labels = {"contrast": [_label(each, "/" if contrasts.are_ratios else "-") for each in contrasts.compared]}
        heading += f": {_subject(found)}"
        return self._frame(labels, contrasts.by, contrasts.summary._asdict(), heading, level, notes)

    def _frame(
        self,
        first: dict[str, Any],
        cells: Values,
        numbers: dict[str, Any],
        heading: str,
        level: float,
        notes: list[str],
    ) -> NotedFrame:
        found, levels = self.marginals, {}
        for name, values in cells.items():
            own = found.grid.covariates[name]
            levels[f"{name}_" if name in first | numbers else name] = (
                [*map(own.label, values)] if own.levels else values
            )
        basis = [capitalised(text) + "."] if (text := basis_in_words(found)) else []
        if found.grid.model.layout.blocks:
            basis.append("Random effects are 0: this is a typical group, and not the mean over groups.")
        if not found.estimator.uncertainty:
            notes = [*notes, "These are the posterior's means, SDs and equal-tailed intervals."]
        if np.isnan(numbers["estimate"]).any():
            notes = [
                *notes,
                "Rows without numbers are not estimable: they rest on a cell with no data, or with no finite "
                "estimate. Leave it out with `at`.",
            ]
        return NotedFrame.of(first | levels | numbers, f"{heading}, with {100 * level:g}% intervals", basis + notes)


def _subject(found: Marginals) -> str:
    model = found.grid.model
    mean = f"{'proportion of' if model.family.response.has_trials else 'mean'} {response_name(model)}"
    if found.is_rate:
        mean += f" per unit of {exposure_name(model)}"
    if found.scale == "zero":
        mean = "chance of a zero" if model.family.truncated else "chance of a structural zero"
    elif found.scale == "link" and model.family.link is not IDENTITY:
        mean = f"{model.family.link} of the {mean}"
    if model.zi and found.scale != "zero":
        mean += " (zeros included)" if found.scale == "response" else " (without the zero part)"
    return f"slope in {found.slope_of} of the {mean}" if found.slope_of else mean


def _label(compared: Compared, sign: str) -> str:
    pairs = [f" {sign} ".join(f"({name})" if sign in name else name for name in pair) for pair in compared]
    return f" {sign} ".join(f"({pair})" for pair in pairs) if len(pairs) > 1 else pairs[0]
