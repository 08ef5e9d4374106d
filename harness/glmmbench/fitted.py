"""A fit in the user's hands: intervals, predictions, simulation and random effects, as tables."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd

from glmmbench.contract import Fit
from glmmbench.contract.fit import Z_95
from glmmbench.errors import InputError, unknown_name

if TYPE_CHECKING:
    from glmmbench.arrays import Floats
    from glmmbench.inference.predict import Scale

Interval = Literal["wald", "profile", "bootstrap"]


class FittedModel(Fit):
    @classmethod
    def of(cls, fit: Fit) -> FittedModel:
        fitted = object.__new__(cls)
        vars(fitted).update(vars(fit))
        return fitted

    def confint(
        self,
        method: Interval = "wald",
        terms: str | Sequence[str] | None = None,
        *,
        replicates: int = 1000,
        seed: int = 1,
    ) -> pd.DataFrame:
        """95% intervals for all terms or those named. Each SD is followed by its variance.

        A sampler's "wald" intervals are its posterior's. `replicates` and `seed` are the bootstrap's; the table's
        `attrs["failed"]` counts the refits that did not converge.
        """
        from glmmbench.inference.intervals import bootstrap_intervals, profile_intervals

        if method not in get_args(Interval):
            raise unknown_name("interval", method, get_args(Interval))
        self._need_estimates()
        if self.draws is not None and method != "wald":
            raise InputError(f"A {method} interval belongs to a likelihood fit. confint() gives the posterior's.")
        chosen = self._indices(terms)
        table = self.coefficients.loc[chosen, ["component", "term", "estimate", "lower", "upper"]]
        if method == "profile":
            table[["lower", "upper"]] = profile_intervals(self, chosen)
        elif method == "bootstrap":
            bootstrap = bootstrap_intervals(self, _at_least("replicates", replicates, 40), seed)
            table[["lower", "upper"]] = bootstrap.intervals[chosen]
            table.attrs["failed"] = int(np.isnan(bootstrap.estimates[:, 0]).sum())
        variances = table[[self.model.parameters[index].role == "sd" for index in chosen]].copy()
        variances["term"] = "var" + variances.term.str[2:]
        variances[["estimate", "lower", "upper"]] **= 2
        if self.draws is not None:
            variances["estimate"] = np.square(self.draws.parameters[..., variances.index]).mean(axis=(0, 1))
        return pd.concat([table, variances]).sort_index(kind="stable").reset_index(drop=True)

    def predict(self, frame: Any = None, scale: Scale = "response", *, random_effects: bool = True) -> pd.DataFrame:
        """estimate, se, lower and upper for the rows of `frame`, or for the fitted rows.

        `scale` is "response" (per trial, for a binomial), "conditional" (the count part's mean), "link" or "zero". A
        group that the fit has not seen gets an effect of 0, and its variance enters the error. A row that lacks a
        predictor, or is not estimable, gets NaN. The index is that of the pandas frame that the rows came from.
        """
        from glmmbench.inference.predict import Prediction, predict

        self._warn_unless_converged()
        if frame is None:
            return pd.DataFrame(predict(self, None, scale, random_effects)._asdict(), index=self.model.index)
        rows = self.model.new_rows(frame, with_groups=random_effects)
        table = np.full((len(rows.index), len(Prediction._fields)), np.nan)
        if len(rows.answerable):
            table[rows.answerable] = np.column_stack(predict(self, rows.parts, scale, random_effects))
        for caution in rows.cautions:
            warnings.warn(caution, stacklevel=2)
        return pd.DataFrame(table, index=rows.index, columns=list(Prediction._fields))

    def simulate(self, replicates: int = 1, *, seed: int | None = None, new_groups: bool = True) -> pd.DataFrame:
        """One column of responses per replicate, with new random effects or, if not `new_groups`, the fitted ones."""
        from glmmbench.model.distribution import refuse_quasi, simulate_response

        model, values, rng = self.model, self._need_estimates(), np.random.default_rng(seed)
        refuse_quasi(model)
        self._warn_unless_converged()
        effects = None if new_groups else [modes for modes, _ in self._group_effects()]
        columns = range(1, _at_least("replicates", replicates, 1) + 1)
        responses = {f"sim_{number}": simulate_response(model, values, rng, effects) for number in columns}
        return pd.DataFrame(responses, index=model.index)

    @property
    def random_effects(self) -> pd.DataFrame:
        """Each level's conditional mode and SD (a sampler's: posterior mean and SD), with a 95% interval."""
        rows = [
            (predictor, term.group, level, column, mode, sd, mode - Z_95 * sd, mode + Z_95 * sd)
            for (term, predictor, _), effects in zip(self.model.layout.blocks, self._group_effects(), strict=True)
            for column, modes, sds in zip(term.columns, effects[0].T.tolist(), effects[1].T.tolist(), strict=True)
            for level, mode, sd in zip(term.levels, modes, sds, strict=True)
        ]
        return pd.DataFrame(rows, columns=["component", "group", "level", "term", "estimate", "sd", "lower", "upper"])

    def to_arviz(self) -> Any:
        """A sampler's draws, for ArviZ."""
        from glmmbench.results.arrays import to_arviz

        return to_arviz(self)

    def __repr__(self) -> str:
        table = self._shown.to_string(index=False, float_format="{:.4g}".format, na_rep="") if self.rows() else ""
        return "\n".join(filter(None, [repr(self.model), self._headline, table, *self._remarks]))

    def _repr_html_(self) -> str:
        from markupsafe import escape

        # Jupyter typesets anything between dollar signs unless the element opts out.
        table = self._shown.to_html(index=False, float_format="{:.4g}".format, na_rep="") if self.rows() else ""
        lines = "".join(f"<p>{escape(line)}</p>" for line in self._remarks)
        head = f"<p><code>{escape(repr(self.model))}</code><br>{escape(self._headline)}</p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{head}{table}{lines}</div>'

    @property
    def _headline(self) -> str:
        scores = "" if self.loglik is None else f", log-likelihood {self.loglik:.3f}, AIC {self.aic:.2f}"
        return f"Status {self.status}{scores}"

    @property
    def _shown(self) -> pd.DataFrame:
        tests = ["ess", "rhat"] if self.posterior else ["z", "p"]
        return self.coefficients[["component", "term", "estimate", "se", "lower", "upper", *tests]]

    @property
    def _remarks(self) -> list[str]:
        priors = self.model.describe_priors(sampling=bool(self.posterior))
        return list(dict.fromkeys([*self.notes, *(f"Prior: {prior}" for prior in priors), *self.model.notes]))

    def _warn_unless_converged(self) -> None:
        if self.status == "not_converged":
            warnings.warn("The fit did not converge, so numbers made from it are not to be used.", stacklevel=3)

    def _need_estimates(self) -> Floats:
        if self.estimates is None:
            raise InputError(" ".join([f"The fit has no estimates: its status is {self.status}.", *self.notes]))
        return self.estimates

    def _group_effects(self) -> Sequence[tuple[Floats, Floats]]:
        self._need_estimates()
        if self.draws is not None and self.draws.effects:
            return [(draws.mean(axis=(0, 1)), draws.std(axis=(0, 1), ddof=1)) for draws in self.draws.effects]
        if len(self.effects) != len(self.model.layout.blocks):
            raise InputError("This method does not return random effects. Fit the model with auto or mcmc.")
        return self.effects

    def _indices(self, terms: str | Sequence[str] | None) -> list[int]:
        names = [parameter.term for parameter in self.model.parameters]
        wanted = names if terms is None else [terms] if isinstance(terms, str) else terms
        for term in wanted:
            if term not in names:
                raise unknown_name("term", term, names)
        return [index for index, name in enumerate(names) if name in wanted]


def _at_least(name: str, value: int, least: int) -> int:
    if value < least:
        raise InputError(f"{name} must be at least {least}, not {value}.")
    return value
