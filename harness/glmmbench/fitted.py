"""A fit in the user's hands. Each method checks its arguments, calls the part that does the work, and labels it.

Those parts are imported where they are used, so that a single fit does not wait for them.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd

from glmmbench.contract import Fit, Settings
from glmmbench.data.paths import user_path
from glmmbench.errors import InputError, unknown_name
from glmmbench.run.discovery import DEFAULT_METHOD, MethodSpec, is_builtin
from glmmbench.run.in_process import fit_here
from glmmbench.wording import is_piece_of_smooth

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from glmmbench.analysis.explained import Variances
    from glmmbench.analysis.row_residuals import Kind
    from glmmbench.arrays import Floats
    from glmmbench.inference.marginal.means import Names
    from glmmbench.inference.prediction.predict import Effects, Scale
    from glmmbench.inference.terms.anova import TestName
    from glmmbench.report.fit.checked import Checks
    from glmmbench.report.fit.means import Means
    from glmmbench.report.fit.summary import Summary

Interval = Literal["wald", "profile", "bootstrap"]

_FIT_FIELDS = [each.name for each in fields(Fit)]


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel(Fit):
    method: MethodSpec | None = field(default=DEFAULT_METHOD, kw_only=True)
    """What made it, for `update`. None where that is no longer at hand."""
    settings: Settings = field(default=Settings(), kw_only=True)

    @classmethod
    def of(cls, fit: Fit, **origin: Any) -> FittedModel:
        """`origin` is the method and the settings."""
        return cls(*[getattr(fit, name) for name in _FIT_FIELDS], **origin)

    def summary(self, level: float = 0.95) -> Summary:
        """What `print` shows. Its `table` is not rounded."""
        from glmmbench.report.fit.summary import Summary

        return Summary.of(self, level)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def vcov(self) -> pd.DataFrame:
        """`covariance`, labelled: "x" for a coefficient of the mean, and "zi:x" for one of the zero part."""
        self._need_estimates()
        if self.covariance is None:
            raise InputError("This method gives no covariance of its estimates. Fit the model with auto.")
        labels = [parameter.label for parameter in self.model.parameters]
        return pd.DataFrame(self.covariance, index=labels, columns=labels, copy=True)

    @property
    def r2(self) -> pd.Series:
        """Nakagawa's R²: `marginal` for the fixed effects, and `conditional` for the fixed and random together."""
        found = self._variances
        return pd.Series({"marginal": found.fixed, "conditional": found.fixed + found.random}, name="r2") / found.total

    @property
    def icc(self) -> pd.Series:
        """The groups' share of the variance: `adjusted` leaves out that of the fixed effects, and `unadjusted` not.

        With several grouping factors, each one's part of `adjusted` follows.
        """
        if not (found := self._variances).groups:
            raise InputError("The ICC is the share of the variance between groups, and the formula has no (1|group).")
        left = found.total - found.fixed
        shares = {"adjusted": found.random / left, "unadjusted": found.random / found.total}
        if len(found.groups) > 1:
            shares |= {f"adjusted: {group}": variance / left for group, variance in found.groups.items()}
        return pd.Series(shares, name="icc")

    @cached_property
    def _variances(self) -> Variances:
        from glmmbench.analysis.explained import variances
        from glmmbench.inference.smooths.unfolded import unfolded

        self._warn_unless_converged()
        self._need_estimates()
        flat = unfolded(self)
        assert flat.estimates is not None
        return variances(flat, flat.estimates)

    def vif(self) -> pd.DataFrame:
        """Each fixed term's generalised variance inflation factor, and by how much that widens its errors."""
        from glmmbench.inference.collinearity import inflation_table
        from glmmbench.report.fit.frames import NotedFrame

        table = inflation_table(self, self.vcov.to_numpy())
        self._warn_unless_converged()
        notes = ["A term has a high one beside its own interactions, which is no fault."]
        has_interaction = any(len(term) > 1 for side in self.model.recipe.terms.values() for term in side.fixed)
        return NotedFrame.of(dict(table), "Variance inflation factors", notes if has_interaction else [])

    @property
    def fitted(self) -> pd.Series:
        """Each row's mean, with its groups' effects and any zero part. For a binomial, per trial."""
        from glmmbench.analysis.row_residuals import fitted_values

        self._warn_unless_converged()
        return pd.Series(fitted_values(self, self._need_estimates()), self.model.index, name="fitted")

    def residuals(self, kind: Kind = "response", *, seed: int = 1) -> pd.Series:
        """The kinds are "response", "pearson", "deviance" and "quantile", which is standard normal if all is well."""
        from glmmbench.analysis.row_residuals import row_residuals

        self._warn_unless_converged()
        found = row_residuals(self, self._need_estimates(), kind, _at_least("seed", seed, 0))
        return pd.Series(found, self.model.index, name=kind)

    def check(
        self,
        *,
        time: str | None = None,
        site: str | None = None,
        coordinates: tuple[str, str] | None = None,
        effort: str | None = None,
    ) -> Checks:
        """The report's checks of the model. The arguments name columns, and add the checks that need them."""
        from glmmbench.analysis.columns import Columns
        from glmmbench.report.fit.checked import Checks

        self._need_estimates()
        if coordinates is not None and (isinstance(coordinates, str) or len(coordinates) != 2):
            raise InputError('The coordinates are two columns, as in ("x", "y").')
        for name in filter(None, (time, site, effort, *(coordinates or ()))):
            if name not in self.model.frame.columns:
                raise unknown_name("column", str(name), self.model.frame.columns)
        return Checks(self, Columns(self.model, time, site, coordinates, effort))

    def update(self, formula: str | None = None, *, method: MethodSpec | None = None, **changes: Any) -> FittedModel:
        """Fit again with another formula or any other arguments of `Model`. A dot stands for what was there before."""
        from glmmbench.formula.update import updated

        model, method = self.model, self.method if method is None else method
        if method is None:
            raise InputError("This fit was made by a method that is not at hand. Name one, as in method='auto'.")
        if changes.get("frame") is None and model.rebuilt().fingerprint != model.fingerprint:
            raise InputError("This model was changed after it was built from its table. Give update a frame.")
        columns = model.recipe.table.columns.tolist()
        if formula is not None:
            changes["formula"] = updated(model.formula, formula, columns)
        for name in changes.keys() & model.formulas.keys():
            if isinstance(changes[name], str) and changes[name].replace(" ", "") not in ("~.", "."):  # Model's own dot
                changes[name] = updated(model.formulas[name], changes[name], columns)
        return self.of(fit_here(model.rebuilt(**changes), method, self.settings), method=method, settings=self.settings)

    def save(self, path: str | Path) -> Path:
        """Write the fit, with the whole table that it came from, for `glmmbench.load` and `glmmbench predict`."""
        from glmmbench.results.saved_fit import Saved, write_fit

        self._need_estimates()
        write_fit(target := user_path(path), Saved(self, _own_method(self.method), self.settings.seed))
        return target

    def confint(
        self,
        method: Interval = "wald",
        terms: str | Sequence[str] | None = None,
        *,
        level: float = 0.95,
        replicates: int = 1000,
        seed: int = 1,
    ) -> pd.DataFrame:
        """Intervals for the terms named, or for all but the pieces of smooths. Each SD is followed by its variance.

        A sampler's "wald" intervals are its posterior's. `replicates` and `seed` are the bootstrap's; the table's
        `attrs["failed"]` counts the refits that did not converge.
        """
        from glmmbench.inference.intervals import bootstrap_intervals, profile_intervals
        from glmmbench.inference.levels import coefficients_at

        if method not in get_args(Interval):
            raise unknown_name("interval", method, get_args(Interval))
        self._need_estimates()
        if self.draws is not None and method != "wald":
            raise InputError(f"A {method} interval belongs to a likelihood fit. confint() gives the posterior's.")
        chosen = self._indices(terms)
        table = coefficients_at(self, level).loc[chosen, ["component", "term", "estimate", "lower", "upper"]]
        if method == "profile":
            table[["lower", "upper"]] = profile_intervals(self, chosen, level=level)
        elif method == "bootstrap":
            bootstrap = bootstrap_intervals(self, _at_least("replicates", replicates, 40), seed, level=level)
            table[["lower", "upper"]] = bootstrap.intervals[chosen]
            table.attrs["failed"] = int(np.isnan(bootstrap.estimates[:, 0]).sum())
        variances = table[[self.model.parameters[index].role == "sd" for index in chosen]].copy()
        variances["term"] = "var" + variances.term.str[2:]
        variances[["estimate", "lower", "upper"]] **= 2
        if self.draws is not None:
            variances["estimate"] = np.square(self.draws.parameters[..., variances.index]).mean(axis=(0, 1))
        return pd.concat([table, variances]).sort_index(kind="stable").reset_index(drop=True)

    def predict(
        self,
        frame: Any = None,
        scale: Scale = "response",
        *,
        random_effects: Effects = True,
        interval: Literal["confidence", "prediction"] = "confidence",
        weights: float | str | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """estimate, se, lower and upper for the rows of `frame`, or for the fitted rows, on their own index.

        `scale` is "response" (per trial, for a binomial), "conditional" (the count part's mean), "link" or "zero".
        `random_effects` is True for each row's own group, False for the typical group, or "average" for the mean over
        groups. A "prediction" interval is for a new observation, whose trials or precision are `weights`: a number or
        a column. A row that lacks a predictor, or is not estimable, gets NaN.
        """
        from glmmbench.inference.prediction.tables import prediction_table

        self._warn_unless_converged()
        return prediction_table(self, frame, scale, random_effects, interval, weights, level)

    def total(
        self,
        frame: Any = None,
        *,
        by: str | Sequence[str] = (),
        weights: float | str | None = None,
        random_effects: Effects = True,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The sum of the predicted means with its error: over all the rows, or for each level of the columns `by`.

        `weights` multiply the rows first, as the cells' areas would a density.
        """
        from glmmbench.inference.prediction.tables import total_table

        self._warn_unless_converged()
        return total_table(self, frame, [by] if isinstance(by, str) else list(by or ()), weights, random_effects, level)

    def simulate(self, replicates: int = 1, *, seed: int | None = None, new_groups: bool = True) -> pd.DataFrame:
        """One column of responses per replicate, with new random effects or, if not `new_groups`, the fitted ones.

        Smooths stay as they were fitted.
        """
        from glmmbench.inference.effects import group_effects, keeping_curves
        from glmmbench.model.distribution import refuse_quasi, simulate_response

        values, model, rng = self._need_estimates(), keeping_curves(self), np.random.default_rng(seed)
        refuse_quasi(model)
        self._warn_unless_converged()
        effects = None if new_groups else [modes for modes, _ in group_effects(self)]
        columns = range(1, _at_least("replicates", replicates, 1) + 1)
        responses = {f"sim_{number}": simulate_response(model, values, rng, effects) for number in columns}
        return pd.DataFrame(responses, index=model.index)

    @property
    def random_effects(self) -> pd.DataFrame:
        return self.ranef()

    def ranef(self, level: float = 0.95) -> pd.DataFrame:
        """Each level's conditional mode and SD (a sampler's: posterior mean and SD), with an interval."""
        from glmmbench.inference.effects import effects_table

        self._need_estimates()
        return effects_table(self, level)

    @property
    def smooths(self) -> pd.DataFrame:
        """Each `s()` curve's effective degrees of freedom, with a test that it is 0 everywhere."""
        from glmmbench.inference.terms.anova import Procedure
        from glmmbench.report.fit.smooths import smooth_table

        self._need_smooths()
        Procedure("wald", 1000, 1).check([self])
        return smooth_table(self)

    def plot_smooths(self, level: float = 0.95) -> Figure:
        """Each `s()` curve on the link's scale, with its band."""
        from glmmbench.report.exhibits.smooths import smooth_panels
        from glmmbench.report.plot.figure import whole_figure
        from glmmbench.report.plot.palette import Palette

        self._need_smooths()
        self._warn_unless_converged()
        return whole_figure(smooth_panels(self, level), Palette())

    def plot_structure(self, term: str | None = None) -> Figure:
        """A field on a map, or a series over time: the model's first, or the one with this label."""
        from glmmbench.report.exhibits.structures import structure_figure

        self._need_estimates()
        self._warn_unless_converged()
        return structure_figure(self, term)

    def anova(
        self, type: int = 2, test: TestName = "wald", *, terms: Names = None, replicates: int = 1000, seed: int = 1
    ) -> pd.DataFrame:
        """A test of type 2 or 3 for each fixed term, or those named: term, df, statistic and p.

        `test` is "wald", "lrt" (R's drop1), or "bootstrap", which refers that ratio to `replicates` simulations.
        """
        from glmmbench.inference.terms.anova import Procedure
        from glmmbench.report.fit.term_tables import anova_table

        return anova_table(self, type, Procedure(test, replicates, seed), terms)

    def means(
        self,
        predictors: Names = None,
        by: Names = None,
        at: Mapping[str, Any] | None = None,
        *,
        scale: Scale = "response",
        offset: float | None = None,
        level: float = 0.95,
    ) -> Means:
        """Marginal means, with other factors averaged and other numbers at their means unless `at` gives values.

        `scale` is as for `predict`. Rates are per unit of exposure, unless `at` or `offset` gives another.
        """
        from glmmbench.report.fit.means import Means

        self._need_estimates()
        self._warn_unless_converged()
        return Means.of(self, None, predictors, by, at, scale, offset, level)

    def slopes(
        self,
        covariate: str,
        by: Names = None,
        at: Mapping[str, Any] | None = None,
        *,
        scale: Scale = "link",
        offset: float | None = None,
        level: float = 0.95,
    ) -> Means:
        """The slope of the marginal mean in a number, for each level of `by`. Their contrasts compare those levels."""
        from glmmbench.report.fit.means import Means

        self._need_estimates()
        self._warn_unless_converged()
        return Means.of(self, covariate, by, None, at, scale, offset, level)

    def to_arviz(self) -> Any:
        """A sampler's draws, for ArviZ."""
        from glmmbench.results.arrays import to_arviz

        return to_arviz(self)

    def _warn_unless_converged(self) -> None:
        if self.status == "not_converged":
            warnings.warn("The fit did not converge, so numbers made from it are not to be used.", stacklevel=3)

    def _need_estimates(self) -> Floats:
        if self.estimates is None:
            raise InputError(" ".join([f"The fit has no estimates: its status is {self.status}.", *self.notes]))
        return self.estimates

    def _need_smooths(self) -> None:
        self._need_estimates()
        if not self.model.layout.smooths:
            raise InputError("The formula has no smooth, such as s(x).")

    def _indices(self, terms: str | Sequence[str] | None) -> list[int]:
        names = [parameter.term for parameter in self.model.parameters]
        usual = [name for name in names if not is_piece_of_smooth(name)]
        wanted = usual if terms is None else [terms] if isinstance(terms, str) else terms
        for term in wanted:
            if term not in names:
                raise unknown_name("term", term, names)
        return [index for index, name in enumerate(names) if name in wanted]


def anova(*fits: Fit, test: TestName = "lrt", replicates: int = 1000, seed: int = 1) -> pd.DataFrame:
    """Nested fits to the same rows, each against the next larger, by "lrt" or "bootstrap": term, df, statistic, p."""
    from glmmbench.inference.terms.anova import Procedure
    from glmmbench.report.fit.term_tables import comparison_table

    return comparison_table(fits, Procedure(test, replicates, seed))


def load(path: str | Path) -> FittedModel:
    """A fit that `save` wrote. Nothing is fitted again, and nothing in the file is run."""
    from glmmbench.results.saved_fit import read_fit
    from glmmbench.run.machine import available_cores

    fit, method, seed = read_fit(user_path(path))
    return FittedModel.of(fit, method=_own_method(method), settings=Settings(seed, available_cores()))


def _own_method(method: MethodSpec | None) -> str | None:
    """A saved fit names only a method that comes with glmmbench: any other is code."""
    return method if isinstance(method, str) and is_builtin(method) else None


def _at_least(name: str, value: int, least: int) -> int:
    if value < least:
        raise InputError(f"{name} must be at least {least}, not {value}.")
    return value
