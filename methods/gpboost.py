"""GPBoost: the Laplace approximation for grouped random effects and Gaussian processes, in C++."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from glmmbench.contract import Fit, Settings
from glmmbench.methods._shared.peer import PythonOptimiser, Tunable, zero_part_obstacle
from glmmbench.model.features import families

if TYPE_CHECKING:
    from glmmbench.arrays import Floats
    from glmmbench.methods._shared.gpboost_terms import Terms
    from glmmbench.methods._shared.optimum import Answer
    from glmmbench.model.model import Model

LIKELIHOODS = {
    "poisson": "poisson",
    "nbinom1": "negative_binomial_1",
    "nbinom2": "negative_binomial",
    "binomial": "binomial",
    "betabinomial": "beta_binomial",
    "gaussian": "gaussian",
    "gamma": "gamma",
    "tweedie": "tweedie",
    "beta": "beta",
}  # Its lognormal holds the SD of the logarithm constant, and ours that of the response.
WITH_ZERO_PART = ("poisson", "nbinom1", "nbinom2", "gamma")
WITH_DISPERSION_FORMULA = {
    "gamma": "gamma_varying_shape",
    "tweedie": "tweedie_varying_dispersion",
    "gaussian": "gaussian_heteroscedastic",
}
# At its default of 1e-6 it can stop far from the optimum, and on rough modes its errors can come out as NaN.
SEARCH = {"delta_rel_conv": 1e-9, "delta_conv_mode_finding": 1e-12, "m_lbfgs": 20}
# What its summary advises after a failed line search, to tell an optimum from an early stop.
RESTARTS = {"max_num_restarts_lbfgs": 3, "cold_restart_lbfgs": False}
FAILED_LINE_SEARCH = 2
LEAST_RHO = 0.01


class Call(NamedTuple):
    terms: Terms
    options: dict[str, Any]
    search: dict[str, Any]
    y: Floats
    matrix: Floats
    offset: Floats | None
    spreads: Floats
    """What the columns were divided by."""


@dataclass
class GPBoost(Tunable, PythonOptimiser):
    aim = "laplace"
    handles = (
        families(*LIKELIHOODS)
        | {"link:probit", "offset", "random", "slopes", "several_factors", "zi", "disp", "weights"}
        | {"structure:*"}  # `Terms` names those that it has, exact or approximated
    )
    packages = ("gpboost",)
    suits_large_data = True
    helpers = (*PythonOptimiser.helpers, "glmmbench.methods._shared.gpboost_terms")

    inversion: Literal["cholesky", "iterative"] | None = None
    """By default the quicker. "iterative" estimates the likelihood by simulation."""
    tolerance: float | None = None

    def supports(self, model: Model) -> str | None:
        from glmmbench.methods._shared.gpboost_terms import Terms

        if model.cond.terms[:1] != ("(Intercept)",):
            return "gpboost needs an intercept: without one its coefficients are not this model's."
        if model.zi is not None and model.zi.terms not in (("(Intercept)",), model.cond.terms):
            return "gpboost's zero part is a constant, or has the count part's fixed effects and nothing else."
        family, disp = model.family, model.predictors.get("disp")
        if family.chosen_link and family.name != "binomial":
            return "gpboost has the probit link only for the binomial family."
        if model.weights is not None and family.response.has_trials and not model.is_binary:
            return "gpboost's weights for a binomial are its numbers of trials."
        if disp and (family.name not in WITH_DISPERSION_FORMULA or disp.terms != model.cond.terms or model.zi):
            return (
                "gpboost's dispersion formula is for gamma, tweedie and gaussian, with the mean's fixed effects and no "
                "zero part."
            )
        if disp and family.name == "gaussian" and model.weights is not None:
            return "gpboost's weights are no precisions in a Gaussian model with a dispersion formula."
        return zero_part_obstacle(model, "gpboost", WITH_ZERO_PART) or Terms(model).obstacle()

    def inputs(self, model: Model, settings: Settings) -> Call:
        import numpy as np

        from glmmbench.methods._shared.gpboost_terms import Terms

        terms, weights, y, matrix = Terms(model), model.weights, model.y, model.cond.matrix
        if model.family.response.has_trials and not model.is_binary:
            weights, y = model.trials, model.y / model.trials
        rows, inversion = terms.row_order, self.inversion
        if inversion is None and (self.tuned or terms.is_series):
            inversion = "iterative" if terms.is_better_iterated else "cholesky"
        can_iterate = len(terms.grouped) > 1 or terms.is_vecchia
        options = terms.arguments() | {
            "likelihood": _likelihood(model),
            "weights": None if weights is None else weights[rows],
            "num_parallel_threads": settings.threads,
            "matrix_inversion_method": inversion if inversion and can_iterate else "default",
        }
        search = dict(SEARCH) if self.tuned else {}
        if self.tuned and can_iterate and inversion == "iterative":
            search = {"delta_rel_conv": 1e-6 if terms.process else 1e-8}  # a simulated likelihood bears no tighter one
        if self.tolerance is not None:
            search["delta_rel_conv"] = self.tolerance
        # It gives no covariances, so the errors of centred columns could not be converted back.
        spreads = np.sqrt(np.mean(matrix**2, axis=0)) if self.tuned else np.ones(matrix.shape[1])
        offset = np.zeros((len(model.predictors) - _has_constant_zeros(model), model.nobs))
        offset[0] = model.cond.offset[rows]
        return Call(
            terms, options, search, y[rows], matrix[rows] / spreads, offset.ravel() if offset.any() else None, spreads
        )

    def run(self, inputs: Call) -> tuple[Any, ...]:
        from gpboost import GPModel

        terms, options, search, y, matrix, offset, _ = inputs
        gp, extras = GPModel(**options), None
        if terms.is_series:
            search = search | {"init_cov_pars": terms.start(gp.num_cov_pars)}
        gp.fit(y, matrix, search, offset)
        # What its summary() prints; there is no public getter.
        if self.tuned and gp._get_convergence_status() == FAILED_LINE_SEARCH:
            gp.fit(y, matrix, search | RESTARTS, offset)
        coefficients, errors = _with_errors(gp.get_coef(std_err=True, format_pandas=False))
        if terms.model.layout.constants or _has_constant_zeros(terms.model):
            wanted = _has_constant_zeros(terms.model) and all(map(math.isfinite, errors))
            extras = gp.get_aux_pars(std_err=wanted, format_pandas=False)
        return inputs, gp, coefficients, errors, gp.get_cov_pars(format_pandas=False), extras

    def read(self, model: Model, result: tuple[Any, ...]) -> Answer:
        import numpy as np

        from glmmbench.methods._shared.optimum import Answer

        call, gp, coefficients, errors, parameters, extras = result
        divisors = np.resize(call.spreads, len(coefficients))
        dispersion, shapes = None, []
        if model.family.name == "gaussian" and "disp" in model.predictors:
            divisors[len(call.spreads) :] *= 2  # it models the log variance
        elif model.family.name == "gaussian":  # under Vecchia's approximation the noise is an auxiliary parameter
            dispersion = math.sqrt((parameters if extras is None else extras)[0])
        elif model.layout.dispersion is not None:
            dispersion = _with_errors(extras)[0, 0]
        if model.family.shapes:
            shapes = [_with_errors(extras)[0, -1]]
        coefficients, errors = coefficients / divisors, errors / divisors
        if _has_constant_zeros(model):
            probability, error = _with_errors(extras)[:, -1]
            coefficients = np.append(coefficients, np.log(probability) - np.log1p(-probability))
            errors = np.append(errors, error / (probability * (1 - probability)))
        covariances, dependence = call.terms.read(parameters)
        loglik, inversion = -gp.get_current_neg_log_likelihood(), call.options["matrix_inversion_method"]
        details = {"likelihood": call.options["likelihood"], "iterations": gp._get_num_optim_iter()}
        # Its value is then no claim about the model's own likelihood.
        is_rough = not call.terms.is_series and call.terms.is_vecchia
        is_rough |= inversion == "iterative" or (inversion == "default" and len(call.terms.grouped) > 1)
        return Answer(
            coefficients=coefficients,
            errors=errors,
            loglik=None if is_rough else loglik,
            converged=gp._get_convergence_status() == 0,
            covariances=covariances,
            dependence=dependence,
            dispersion=dispersion,
            shapes=shapes,
            details=details | {"approximate_loglik": loglik} if is_rough else details,
        )

    def fit(self, model: Model, settings: Settings) -> Fit:
        fit = super().fit(model, settings)
        assert fit.estimates is not None
        for block in model.layout.blocks:
            if block.term.structure.name == "ar1" and fit.estimates[block.parameters][-1] < LEAST_RHO:
                reason = "gpboost's series have only positive correlations, and this one's came out at 0."
                return Fit(model, status="unsupported", notes=(reason,))
        return fit


def _likelihood(model: Model) -> str:
    family = model.family
    name, zeros = LIKELIHOODS[family.name], "hurdle" if family.truncated else "zero_inflated"
    if model.zi is not None:
        return f"{zeros}_{name}" if _has_constant_zeros(model) else f"{zeros}_regression_{name}"
    if "disp" in model.predictors:
        return WITH_DISPERSION_FORMULA[family.name]
    if family.name == "binomial":
        return f"{'bernoulli' if model.is_binary else 'binomial'}_{family.link}"
    return name


def _has_constant_zeros(model: Model) -> bool:
    return model.zi is not None and model.zi.terms == ("(Intercept)",)


def _with_errors(table: Floats) -> Floats:
    """Estimates over errors. It leaves out the second row where it cannot compute it."""
    import numpy as np

    return table if table.ndim == 2 else np.stack([table, np.full_like(table, np.nan)])
