"""The model as equations, and as a paragraph for a paper's methods."""

from importlib.metadata import version

import numpy as np

from glmmbench.analysis.estimate import Estimate, exposure_name, response_name
from glmmbench.contract import Fit
from glmmbench.formula.columns import INTERCEPT
from glmmbench.model.model import Model
from glmmbench.model.parts import Predictor
from glmmbench.report.exhibits.layers import finding, priors_in_words
from glmmbench.report.exhibits.ratios import exposure_unit
from glmmbench.results.exhibit import Exhibit
from glmmbench.wording import listed, number, parameter_name

MOST_TERMS = 12
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_GREEK = {"theta": "θ", "phi": "φ", "sigma": "σ"}
_LEFT_SIDES: dict[str, str] = {"identity": "{}", "inverse": "1/{}"}
_NAMES = {
    "poisson": "Poisson",
    "quasipoisson": "quasi-Poisson",
    "nbinom1": "negative binomial (NB1)",
    "nbinom2": "negative binomial (NB2)",
    "betabinomial": "beta-binomial",
    "gaussian": "Gaussian",
    "quasibinomial": "quasi-binomial",
    "compois": "Conway-Maxwell-Poisson",
    "genpois": "generalised Poisson",
    "tweedie": "Tweedie",
    "ordbeta": "ordered beta",
}


def family_name(model: Model) -> str:
    base = model.family.name.removeprefix("truncated_")
    return ("zero-truncated " if model.family.untruncated else "") + _NAMES.get(base, base)


def integration_in_words(fit: Fit) -> str:
    """Empty where the likelihood needs no approximation."""
    words = {"laplace": "the Laplace approximation", "quadrature": "adaptive Gauss-Hermite quadrature"}
    return words.get(fit.objective or "", "")


def equations(estimate: Estimate) -> Exhibit:
    model, family = estimate.model, estimate.model.family
    mean = "p" if family.response.has_trials else "μ"
    dispersion = _GREEK.get(family.dispersion or "", family.dispersion)
    arguments = ", ".join(
        filter(None, ["n" if mean == "p" else "", mean, dispersion, *(own[0] for own in family.shapes)])
    )
    variance = family.variance_formula if model.sizes is model.trials else f"{family.variance_formula}/w"
    law = f"{family_name(model).replace('negative binomial (', '').removesuffix(')')}({arguments})"
    if family.quasi:
        lines = [f"{response_name(model)} has mean {'np' if mean == 'p' else mean} and variance {variance}"]
    elif model.zi is None:
        lines = [f"{response_name(model)} ~ {law}, with variance {variance}"]
    else:
        lines = [
            f"{response_name(model)} = 0 with probability π",
            f"{response_name(model)} ~ {law} otherwise, with variance {variance}",
        ]
    if model.weights is not None:
        meaning = "is its precision" if model.multipliers is None else "multiplies its log density"
        lines.append(f"A row's weight w = {model.recipe.weights} {meaning}")
    left = _LEFT_SIDES.get(family.link, f"{family.link}({{}})").format(mean)
    limits = np.where(np.isnan(estimate.finite_values), np.copysign(np.inf, estimate.values), estimate.values)
    fitted = []
    notation = {"cond": (left, "β", "u"), "zi": ("logit(π)", "γ", "v"), "disp": (f"log({dispersion})", "δ", "")}
    for name, part in model.predictors.items():
        side, symbol, effect = notation[name]
        symbols = [f"{symbol}{index}".translate(_SUBSCRIPTS) for index in range(len(part.terms))]
        lines.append(f"{side} = {_predictor(model, part, symbols, effect)}")
        values = [f"{value:.4g}".replace("inf", "∞") for value in limits[model.layout.fixed[name]]]
        fitted.append(f"{side} = {_predictor(model, part, values, effect)}")
        for term, names in zip(part.random, _effect_names(part, effect), strict=True):
            spread = f"sd({term.columns[0]}|{term.group})²" if len(names) == 1 else f"Σ[{term.group}]"
            vector = names[0] if len(names) == 1 else f"({', '.join(names)})"
            law = f"~ {term.structure.words}, over" if term.structure.name else f"~ Normal(0, {spread}), for each of"
            lines.append(f"{vector} {law} the {len(term.levels):,} levels of {term.group}")
    others = [
        f"{_GREEK.get(parameter.term) or parameter_name(parameter)} = {number(value)}"
        for parameter, value in zip(model.parameters, limits, strict=True)
        if parameter.role != "coefficient"
    ]
    others += [f"φ = {number(estimate.dispersion_statistic)}"] * family.quasi
    lines += [*(f"Prior: {prior}" for prior in priors_in_words(model)[:MOST_TERMS])]
    lines += [f"Fitted: {line}" for line in (*fitted, *([", ".join(others)] if others else []))]
    return finding("interpretation", "equations", "The model as equations", equations=lines)


def _effect_names(part: Predictor, effect: str) -> list[list[str]]:
    single, names, count = sum(len(term.columns) for term in part.random) == 1, [], 0
    for term in part.random:
        numbers = range(count + 1, (count := count + len(term.columns)) + 1)
        names.append([f"{effect}{'' if single else str(k).translate(_SUBSCRIPTS)}[{term.group}]" for k in numbers])
    return names


def _predictor(model: Model, part: Predictor, coefficients: list[str], effect: str) -> str:
    def times(coefficient: str, term: str) -> str:
        coefficient = coefficient.replace("-", "−")
        return coefficient if term == INTERCEPT else f"{coefficient} × {term}"

    pieces = [times(*pair) for pair in zip(coefficients, part.terms, strict=True)]
    if len(pieces) > MOST_TERMS:
        pieces = [*pieces[: MOST_TERMS - 2], "…", pieces[-1]]
    if part.offset.any():
        exposure = exposure_name(model) if part is model.cond else ""
        pieces.append(f"log({exposure})" if exposure else "offset")
    for term, names in zip(part.random, _effect_names(part, effect), strict=True):
        pieces += [
            name if column == INTERCEPT else f"{name} × {column}"
            for name, column in zip(names, term.columns, strict=True)
        ]
    return pieces[0] + "".join(f" − {piece[1:]}" if piece.startswith("−") else f" + {piece}" for piece in pieces[1:])


def _with_article(words: str) -> str:
    return f"{'an' if words[0] in 'aeiou' else 'a'} {words}"


def _weights_in_words(model: Model) -> list[str]:
    if not (weights := model.recipe.weights):
        return []
    if model.weights is None:
        return [f"The number of trials was {weights}."]
    if model.multipliers is None:
        return [f"The residual variance of an observation was inversely proportional to {weights}."]
    return [f"The log-likelihood of each observation was weighted by {weights}."]


def methods_paragraph(estimate: Estimate, checks: list[Exhibit]) -> Exhibit:
    model, variables = estimate.model, estimate.model.variables
    kind = family_name(model)
    if model.zi is not None:
        kind = f"hurdle {kind.removeprefix('zero-truncated ')}" if model.family.truncated else f"zero-inflated {kind}"
    mixed = "mixed model" if model.layout.blocks else "regression"
    response = response_name(model) + " out of its total" * model.response.startswith("cbind(")
    described = f"{_with_article(kind)} {mixed} with {_with_article(model.family.link)} link"
    sentences = [f"We modelled {response} ({model.nobs:,} observations) by {described}."]
    sentences += _weights_in_words(model)
    interactions = ", with interactions as in the formula" * any(":" in term for term in model.cond.terms)
    if len(model.cond.terms) > 1 and variables.covariates["cond"]:
        sentences.append(f"The predictors were {listed(variables.covariates['cond'], 12)}{interactions}.")
    if unit := exposure_unit(model):
        sentences.append(f"An offset made this a model of the rate{unit}.")
    effects = [
        f"{'correlated ' * (len(term.columns) > 1)}"
        + listed([term.structure.words or "intercepts" if c == INTERCEPT else f"slopes of {c}" for c in term.columns])
        + f" for {term.group} ({len(term.levels):,} levels){' in the zero part' if predictor == 'zi' else ''}"
        for term, predictor, _ in model.layout.blocks
    ]
    if effects:
        sentences.append(f"The random effects were normal: {listed(effects, 12)}.")
    if model.zi is not None:
        depends = (
            f"depended on {listed(variables.covariates.get('zi', ()), 12)}"
            if variables.covariates.get("zi", ())
            else "had no predictors"
        )
        sentences.append(f"The probability of a {'structural ' * (not model.family.truncated)}zero {depends}.")
    if formula := model.formulas.get("disp"):
        sentences.append(f"The log of the dispersion, {model.family.dispersion}, followed the formula {formula}.")
    sentences.append(f"The formula was {model.formula}.")
    how = "quasi-likelihood" if model.family.quasi else "maximum likelihood"
    if is_by_reml := estimate.fit.is_by_reml:
        how = "restricted maximum likelihood (REML)"
    if model.priors:
        how = f"their posterior mode (priors: {listed(priors_in_words(model), 4)})"
    integration = integration_in_words(estimate.fit)
    approximation = f", with {integration}," if integration else ""
    sentences.append(
        f"Parameters were estimated by {how}{approximation} in glmmbench {version('glmmbench')}; intervals are "
        "95% Wald intervals."
    )
    if estimate.fit.freedom is not None:
        errors = "" if is_by_reml or model.family.quasi else "Standard errors came from the restricted likelihood. "
        whose = "Satterthwaite's" if model.layout.blocks else "the residual"
        sentences.append(f"{errors}Coefficients were tested by t on {whose} degrees of freedom.")
    if limits := [parameter_name(model.parameters[index]) for index in estimate.fit.at_boundary]:
        sentences.append(f"At a limit of the range, and so without a standard error: {listed(limits)}.")
    tested = [exhibit for exhibit in checks if exhibit.passed is not None]
    if tested:
        failed = [exhibit.title[0].lower() + exhibit.title[1:] for exhibit in tested if not exhibit.passed]
        found = f"{len(failed)} showed a lack of fit: {listed(failed, 12)}" if failed else "none showed a lack of fit"
        sentences.append(f"Of {len(tested)} checks of the residuals and of data simulated from the fit, {found}.")
    return finding("interpretation", "methods", "A methods paragraph", paragraph=" ".join(sentences))
