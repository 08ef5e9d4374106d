"""Which of statsmodels' classes fits which model, and how its answer converts."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from statsmodels.discrete.count_model import ZeroInflatedNegativeBinomialP, ZeroInflatedPoisson
from statsmodels.discrete.discrete_model import NegativeBinomial
from statsmodels.discrete.truncated_model import TruncatedLFNegativeBinomialP, TruncatedLFPoisson
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.othermod.betareg import BetaModel
from statsmodels.regression.mixed_linear_model import MixedLM, MixedLMParams, VCSpec

from glmmbench.methods._shared.glm_dispersion import dispersion_from_scale, scale_from_deviance
from glmmbench.methods._shared.optimum import Answer
from glmmbench.methods._shared.scaling import Scaled, standardise, unscale
from glmmbench.model.families import get_family
from glmmbench.model.model import Model
from glmmbench.model.parts import Numbers, Parts, Predictor

GLM_FAMILIES = {
    "poisson": families.Poisson,
    "binomial": families.Binomial,
    "gaussian": families.Gaussian,
    "gamma": families.Gamma,
}
LINKS = {
    "log": families.links.Log,
    "logit": families.links.Logit,
    "probit": families.links.Probit,
    "cloglog": families.links.CLogLog,
    "identity": families.links.Identity,
    "sqrt": families.links.Sqrt,
    "inverse": families.links.InversePower,
}
# Its default of 35 BFGS steps often stops far from the optimum.
SEARCH = {"method": "bfgs", "maxiter": 2000, "gtol": 1e-6, "disp": False}


def solve(model: Model) -> Answer:
    if model.layout.blocks:
        return _linear_mixed(model)
    if model.family.truncated:
        return _hurdle(model)
    if model.zi is not None:
        return _zero_inflated(model, model.zi)
    name = model.family.name
    if name in ("nbinom1", "nbinom2", "geometric"):
        # The GLM's negative binomial holds the dispersion fixed; this class estimates it.
        scaled = standardise(model.cond)
        variant = name.replace("nbinom", "nb")
        return _search(NegativeBinomial(model.y, scaled.matrix, variant, offset=model.cond.offset), [scaled], name)
    return _glm(model)


def _glm(model: Numbers) -> Answer:
    quasi, name, cond = model.family.quasi, model.family.name.removeprefix("quasi"), model.cond
    response, weights = model.y, np.ones(model.nobs) if model.weights is None else model.weights
    if name == "binomial" and quasi:  # with two columns its Pearson scale would leave out the trials
        response, weights = model.y / model.trials.clip(1e-300), weights * model.trials
    elif name == "binomial":  # only with two columns does the log-likelihood have its constant
        response = np.column_stack([model.y, model.trials - model.y])
    family = GLM_FAMILIES[name](LINKS[model.family.link](), check_link=False)
    weighting = {"var_weights" if quasi or name == "gaussian" else "freq_weights": weights}
    glm = GLM(response, cond.matrix, family, offset=cond.offset, **weighting)
    result = glm.fit(scale="X2" if quasi else None)
    scale = result.scale if quasi else scale_from_deviance(model, result.deviance)
    return Answer(
        coefficients=result.params,
        errors=result.bse * math.sqrt(scale / result.scale),
        loglik=None if quasi else float(family.loglike(glm.endog, result.mu, scale=scale, **weighting)),
        converged=result.converged,
        dispersion=dispersion_from_scale(model, scale),
        details={"class": "GLM", "iterations": result.fit_history["iteration"]},
    )


def _linear_mixed(model: Model) -> Answer:
    terms, y, matrix = model.cond.random, model.y - model.cond.offset, model.cond.matrix
    if len({term.group for term in terms}) == 1:
        pattern = block_diag(*(np.ones((len(term.columns),) * 2) for term in terms))
        free = MixedLMParams.from_components(np.ones(matrix.shape[1]), pattern) if len(terms) > 1 else None
        result = MixedLM(y, matrix, terms[0].codes, np.hstack([term.matrix for term in terms])).fit(
            reml=bool(model.reml), free=free
        )
        ends = np.cumsum([0, *(len(term.columns) for term in terms)])
        covariances = [result.cov_re[start:stop, start:stop] for start, stop in pairwise(ends)]
    else:
        # Several factors are variance components within one group that holds every row.
        designs = [[(term.codes[:, None] == np.arange(len(term.levels))) * term.matrix] for term in terms]
        components = VCSpec([term.group for term in terms], [[list(term.levels)] for term in terms], designs)
        result = MixedLM(y, matrix, np.zeros(model.nobs), exog_vc=components).fit(reml=bool(model.reml))
        covariances = list(result.vcomp.reshape(-1, 1, 1))
    return Answer(
        coefficients=result.fe_params,
        errors=result.bse_fe,
        loglik=float(result.llf),
        converged=result.converged,
        covariances=covariances,
        dispersion=math.sqrt(result.scale),
        details={"class": "MixedLM"},
    )


def _zero_inflated(model: Model, zi: Predictor) -> Answer:
    count, zero, name = standardise(model.cond), standardise(zi), model.family.name
    arguments = {"endog": model.y, "exog": count.matrix, "exog_infl": zero.matrix, "offset": model.cond.offset}
    if name == "poisson":
        counts = ZeroInflatedPoisson(**arguments)
    else:
        counts = ZeroInflatedNegativeBinomialP(**arguments, p={"nbinom1": 1, "nbinom2": 2}[name])
    answer = _search(counts, [zero, count], name)
    count_first = -len(zi.terms)
    return replace(
        answer, coefficients=np.roll(answer.coefficients, count_first), errors=np.roll(answer.errors, count_first)
    )


def _hurdle(model: Model) -> Answer:
    """The likelihood splits into the rows above 0 and a logistic fit. (HurdleCountModel has another zero model.)"""
    positive = np.flatnonzero(model.y)
    answer = _above_zero(
        replace(
            _numbers(model, {name: part.take(positive) for name, part in model.predictors.items() if name != "zi"}),
            y=model.y[positive],
            trials=model.trials[positive],
            weights=None if model.weights is None else model.weights[positive],
        )
    )
    if model.zi is None:
        return answer
    zeros = _glm(replace(_numbers(model, {"cond": model.zi}), y=(model.y == 0) * 1.0, family=get_family("binomial")))
    assert answer.loglik is not None and zeros.loglik is not None
    return replace(
        answer,
        coefficients=np.insert(answer.coefficients, model.layout.zi.start, zeros.coefficients),
        errors=np.insert(answer.errors, model.layout.zi.start, zeros.errors),
        loglik=answer.loglik + zeros.loglik,
        converged=answer.converged and zeros.converged,
    )


def _numbers(model: Model, predictors: Parts) -> Numbers:
    return Numbers(model.response, model.y, model.trials, model.weights, model.family, predictors, model.rows, ())


def _above_zero(model: Numbers) -> Answer:
    name = model.family.name
    if name == "gamma":
        return _glm(model)
    parts = [standardise(predictor) for predictor in model.predictors.values()]
    matrices = [part.matrix for part in parts]
    if name == "beta":
        return _search(BetaModel(model.y, *matrices, link=LINKS[model.family.link]()), parts, name)
    truncated = {"truncated_poisson": TruncatedLFPoisson, "truncated_nbinom2": TruncatedLFNegativeBinomialP}[name]
    return _search(truncated(model.y, *matrices, offset=model.cond.offset), parts, name)


def _search(counts: Any, parts: list[Scaled], name: str) -> Answer:
    result = counts.fit(**SEARCH)
    width = sum(len(part.to_user) for part in parts)
    has_errors = result.normalized_cov_params is not None
    covariance = result.cov_params()[:width, :width] if has_errors else np.full((width, width), np.nan)
    coefficients, errors = unscale(parts, result.params[:width], covariance)
    alpha = result.params[-1]
    return Answer(
        coefficients=coefficients,
        errors=errors,
        loglik=float(result.llf),
        # Some classes search alpha without a bound, and a negative one is no model.
        converged=result.mle_retvals["converged"] and ("nbinom" not in name or alpha > 0),
        dispersion=1 / alpha if name.endswith("nbinom2") else np.exp(alpha) if name == "beta" else alpha,
        details={"class": type(counts).__name__, "evaluations": result.mle_retvals["fcalls"]},
    )
