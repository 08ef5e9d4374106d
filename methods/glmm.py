"""glmm: lme4's Laplace fit, written in Rust."""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from glmmbench.contract import Settings
from glmmbench.methods._shared.peer import PythonOptimiser
from glmmbench.model.features import RANDOM_EFFECTS, families, links

if TYPE_CHECKING:
    from glmmbench.methods._shared.optimum import Answer
    from glmmbench.model.model import Model

FAMILIES = {"nbinom2": "negativebinomial"} | {name: name for name in ("poisson", "binomial", "gaussian", "gamma")}
OTHER_LINKS = {"probit": "binomial", "cloglog": "binomial", "inverse": "gamma"}


class Glmm(PythonOptimiser):
    aim = "laplace"
    handles = families(*FAMILIES) | links(*OTHER_LINKS) | RANDOM_EFFECTS | {"offset", "weights", "reml"}
    packages = ("glmm",)
    suits_large_data = True

    def supports(self, model: Model) -> str | None:
        family = model.family
        if family.chosen_link and OTHER_LINKS[family.link] != family.name:
            return f"glmm has the {family.link} link only for the {OTHER_LINKS[family.link]} family."
        if model.weights is not None and family.response.has_trials and not model.is_binary:
            return "glmm's weights for a binomial are its numbers of trials."
        if model.weights is not None and family.name == "gamma":
            return "glmm's weights for a gamma multiply its shape, and ours its log density."
        if model.reml and not model.cond.random:
            return "glmm has REML only for a model with random effects."
        for term in model.cond.random:
            if term.columns[0] != "(Intercept)":
                return "glmm fits a random slope only with an intercept that it is correlated with."
            if not set(term.columns[1:]) <= set(model.cond.terms):
                return "glmm fits a random slope only for a column that is also a fixed effect."
        return None

    def nodes(self, model: Model) -> int:
        """One node of quadrature is Laplace's approximation."""
        return 1

    def inputs(self, model: Model, settings: Settings) -> tuple[Any, ...]:
        offset = model.cond.offset if model.cond.offset.any() else None
        options = {"link": str(model.family.link), "offset": offset, "weights": model.weights, "reml": bool(model.reml)}
        return *_table_and_formula(model), FAMILIES[model.family.name], options | {"nagq": self.nodes(model)}

    def run(self, inputs: tuple[Any, ...]) -> Any:
        import glmm

        data, formula, family, options = inputs
        # Its defaults would add likelihood-ratio refits, REML and Satterthwaite's degrees of freedom.
        return glmm.fit(data, formula, family, anova_test="Wald", satterthwaite=False, **options)

    def read(self, model: Model, result: Any) -> Answer:
        import numpy as np

        from glmmbench.methods._shared.glm_dispersion import scale_from_deviance
        from glmmbench.methods._shared.optimum import Answer

        covariances = []
        for index, term in enumerate(model.cond.random):
            covariance = np.full((len(term.columns),) * 2, np.nan)
            if result.varcorr:
                upper = np.triu_indices_from(covariance)
                covariance[upper] = covariance.T[upper] = result.varcorr[index]
            covariances.append(covariance)
        errors, dispersion, loglik = result.se, result.dispersion, result.loglik
        if model.family.name == "gaussian":
            # Without random effects it divides the sum of squares by n - p, where maximum likelihood divides by n.
            shrink = 1.0 if covariances else 1 - len(errors) / model.nobs
            errors, dispersion = errors * math.sqrt(shrink), math.sqrt(dispersion * shrink)
        elif model.family.name == "gamma" and not covariances:
            # Without random effects its dispersion is Pearson's. The coefficients do not depend on it.
            ratios = model.y / model.family.link.inverse(model.cond.at(result.beta))
            scale = scale_from_deviance(model, 2 * np.sum(ratios - 1 - np.log(ratios)))
            errors, dispersion, loglik = errors * math.sqrt(scale / dispersion), 1 / scale, None
        elif model.family.name == "gamma":
            dispersion = 1 / dispersion
        return Answer(
            coefficients=result.beta,
            errors=errors,
            loglik=loglik,
            converged=result.converged,
            covariances=covariances,
            dispersion=dispersion,
            singular=result.singular,
            details={"evaluations": result.n_eval},
        )


def _table_and_formula(model: Model) -> tuple[dict[str, Any], str]:
    """The model's own columns under made-up names, so that none of the user's text reaches its parser."""
    terms = model.cond.terms
    names = {term: "1" if term == "(Intercept)" else f"x{index}" for index, term in enumerate(terms)}
    data: dict[str, Any] = {names[term]: column for term, column in zip(terms, model.cond.matrix.T, strict=True)}
    data["y"], response = model.y, "y"
    if model.family.name == "binomial" and (model.trials != 1).any():
        data["failures"], response = model.trials - model.y, "cbind(y, failures)"
    parts = [*names.values()] if "(Intercept)" in names else ["0", *names.values()]
    for index, term in enumerate(model.cond.random):
        # It reads anything with these two attributes as a factor that is already coded.
        data[f"g{index}"] = SimpleNamespace(categories=range(len(term.levels)), codes=term.codes)
        parts.append(f"({' + '.join(['1', *(names[column] for column in term.columns[1:])])} | g{index})")
    return data, f"{response} ~ {' + '.join(parts)}"
