"""GPBoost: the Laplace approximation for grouped random effects, in C++."""

from __future__ import annotations

import io
import math
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from glmmbench.contract import Fit, Method, Settings
from glmmbench.methods._shared.scope import load_libraries, not_installed, out_of_scope

if TYPE_CHECKING:
    from glmmbench.arrays import Floats
    from glmmbench.model.model import Model

LIKELIHOODS = {
    "poisson": "poisson",
    "nbinom1": "negative_binomial_1",
    "nbinom2": "negative_binomial",
    "binomial": "binomial_logit",
    "betabinomial": "beta_binomial",
    "gaussian": "gaussian",
}
WITH_ZERO_PART = ("poisson", "nbinom1", "nbinom2")


@dataclass
class GPBoost(Method):
    aim = "laplace"
    packages = ("gpboost",)

    inversion: Literal["cholesky", "iterative"] = "cholesky"
    """With several random terms its own default is "iterative", which estimates the likelihood by simulation."""
    tolerance: float = 1e-6
    """Its own default. Tighter ones often end in a failed line search, which it reports as non-convergence."""

    def unavailable(self) -> str | None:
        return not_installed("gpboost")

    def supports(self, model: Model) -> str | None:
        if reason := out_of_scope(model, "gpboost", LIKELIHOODS, random=True, zero_part=WITH_ZERO_PART):
            return reason
        if model.cond.terms[:1] != ("(Intercept)",):
            return "gpboost needs an intercept: without one its coefficients are not this model's."
        if any(term.pairs for term in model.cond.random):
            return "gpboost does not estimate correlations between random effects."
        zi = model.zi
        if zi is not None and (zi.random or zi.offset.any() or zi.terms not in (("(Intercept)",), model.cond.terms)):
            return "gpboost's zero part is a constant, or has the count part's fixed effects and nothing else."
        return None

    def prepare(self, model: Model) -> None:
        load_libraries("gpboost")
        import_module("glmmbench.methods._shared.optimum")

    def fit(self, model: Model, settings: Settings) -> Fit:
        import numpy as np
        from gpboost import GPModel

        from glmmbench.methods._shared.optimum import Answer, library_call

        name, cond = model.family.name, model.cond
        constant_zeros = model.zi is not None and model.zi.terms == ("(Intercept)",)
        likelihood, weights, y = LIKELIHOODS[name], None, model.y
        if model.zi is not None:
            likelihood = f"zero_inflated_{'' if constant_zeros else 'regression_'}{likelihood}"
        elif model.is_binary:
            likelihood = "bernoulli_logit"
        elif model.family.link == "logit":
            weights, y = model.trials, model.y / model.trials
        offset = cond.offset if model.zi is None or constant_zeros else np.r_[cond.offset, model.zi.offset]
        grouping, order = _grouping(model)

        # Its library prints its warnings.
        with redirect_stdout(io.StringIO()) as printed, library_call() as call:
            gp = GPModel(
                likelihood,
                weights=weights,
                num_parallel_threads=settings.threads,
                matrix_inversion_method=self.inversion if len(order) > 1 else "cholesky",
                **grouping,
            )
            gp.fit(y, cond.matrix, {"delta_rel_conv": self.tolerance}, offset if offset.any() else None)
            coefficients, errors = _with_errors(gp.get_coef(std_err=True, format_pandas=False))
            variances = gp.get_cov_pars(format_pandas=False)
            if model.family.dispersion or constant_zeros:
                wanted = constant_zeros and bool(np.isfinite(errors).all())
                extras = gp.get_aux_pars(std_err=wanted, format_pandas=False)

        dispersion = None
        if name == "gaussian":
            dispersion, variances = math.sqrt(variances[0]), variances[1:]
        elif model.family.dispersion:
            dispersion = _with_errors(extras)[0, 0]
        if constant_zeros:
            probability, error = _with_errors(extras)[:, -1]
            coefficients = np.append(coefficients, np.log(probability) - np.log1p(-probability))
            errors = np.append(errors, error / (probability * (1 - probability)))
        answer = Answer(
            coefficients=coefficients,
            errors=errors,
            loglik=-gp.get_current_neg_log_likelihood(),
            # What its summary() prints; there is no public getter.
            converged=gp._get_convergence_status() == 0,
            covariances=[variances[position].reshape(1, 1) for position in order],
            dispersion=dispersion,
            details={"likelihood": likelihood, "iterations": gp._get_num_optim_iter()},
        )
        call.notes += filter(str.strip, printed.getvalue().splitlines())
        return answer.to_fit(model, call)


def _with_errors(table: Floats) -> Floats:
    """Estimates over errors. It leaves out the second row where it cannot compute it."""
    import numpy as np

    return table if table.ndim == 2 else np.stack([table, np.full_like(table, np.nan)])


def _grouping(model: Model) -> tuple[dict[str, Any], list[int]]:
    """GPModel's arguments for the random terms, and where it reports each term's variance: intercepts come first."""
    import numpy as np

    terms = model.cond.random
    if not terms:
        return {"num_data": model.nobs}, []
    is_slope = [term.columns != ("(Intercept)",) for term in terms]
    arguments: dict[str, Any] = {"group_data": np.column_stack([term.codes for term in terms])}
    if any(is_slope):
        slopes = np.flatnonzero(is_slope)
        arguments |= {
            "group_rand_coef_data": np.column_stack([terms[index].matrix for index in slopes]),
            "ind_effect_group_rand_coef": (slopes + 1).tolist(),
            "drop_intercept_group_rand_effect": is_slope,
        }
    return arguments, np.argsort(np.argsort(is_slope, kind="stable")).tolist()
