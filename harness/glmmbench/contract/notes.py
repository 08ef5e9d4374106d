"""What a fit says of its own troubles, and what to try. The engines find the numbers, and this phrases them."""

from glmmbench.arrays import Floats
from glmmbench.formula.columns import INTERCEPT
from glmmbench.model.distribution import Distribution
from glmmbench.model.families import SHARES
from glmmbench.model.model import Model
from glmmbench.wording import listed

_NAMED = 25

NOT_CONVERGED = "The optimiser stopped short of an optimum, so these numbers are not to be used."
SPIKES = (
    " With zero inflation, a random effect can have two modes, and the Laplace approximation then breaks down. "
    "Try `auto`, `mcmc`, or a negative binomial family in place of an observation-level effect."
)
ENDLESS_SD = (
    " An SD runs to infinity, as when the responses in nearly every group are alike. "
    "The prior ranef=halfnormal(5) keeps it finite."
)
NO_ALLOWANCE = "The restricted likelihood has no value here, so errors make no allowance for there being few groups."


def out_of_reach(promise: float, cause: str) -> str:
    return (
        f"These estimates may lie more than {promise} standard errors from the exact likelihood's. {cause} "
        "The method mcmc needs no approximation, and laplace gives Laplace's answer as it is."
    )


def caution(model: Model, values: Floats) -> list[str]:
    """The family's own note on these values, if it has one."""
    if not (family := model.family).caution:
        return []
    rows = Distribution.of(model, values)
    said = family.caution(family.on_scale(rows.predictors["cond"]), rows.dispersion, *rows.shapes)
    return [said] if said else []


def boundary_notes(
    model: Model, values: Floats, singular: list[int], unbounded: list[int], held: list[int]
) -> list[str]:
    notes = _singular_notes(model, singular) if singular else []
    notes += _unbounded_notes(model, values, unbounded, singular) if unbounded else []
    return notes + _held_notes(model, held) if held else notes


def _names(model: Model, indices: list[int], predictor: str, *roles: str) -> list[str]:
    terms = []
    for index in indices:
        each = model.parameters[index]
        if predictor in (each.predictor, "") and each.role in (roles or ["coefficient"]):
            terms.append(each.term)
    return terms


def _singular_notes(model: Model, singular: list[int]) -> list[str]:
    notes, smooths = [], [block.parameters.start for block in model.layout.smooths]
    for predictor in model.predictors:
        where = " in the zero part" if predictor == "zi" else ""
        if sds := _names(model, [index for index in singular if index in smooths], predictor, "sd"):
            notes.append(f"{listed(sds, _NAMED)}{where}: estimated at 0, as the data show no bend. The fit is valid.")
        if sds := _names(model, [index for index in singular if index not in smooths], predictor, "sd"):
            notes.append(
                f"{listed(sds, _NAMED)}{where}: estimated at 0, as the groups differ no more than chance explains. "
                "The other estimates and their errors are valid. The prior ranef=gamma(1e8, 2.5) keeps an SD off 0."
            )
        if correlations := _names(model, singular, predictor, "correlation"):
            notes.append(
                f"{listed(correlations, _NAMED)}{where}: the covariance is singular, so the data cannot tell these "
                "effects apart. The fixed effects and their errors are valid. Try || for |, or the prior "
                "ranef_cor=lkj(2)."
            )
    return notes


def _unbounded_notes(model: Model, values: Floats, unbounded: list[int], singular: list[int]) -> list[str]:
    notes = []
    vanishes = model.layout.dispersion in unbounded and values[model.layout.constants["disp"]] < 1
    if model.family.untruncated and vanishes and _names(model, unbounded, "cond"):
        notes.append(
            "theta runs to 0 and the intercept to minus infinity: the counts have so long a tail that the fit is at "
            "the family's limit, the log-series distribution. The log-likelihood and the fitted means hold."
        )
        ridge = (model.layout.dispersion, 0 if model.cond.terms[0] == INTERCEPT else None)
        unbounded = [index for index in unbounded if index not in ridge]
    if terms := _names(model, unbounded, "cond"):
        cause = "are perfectly separated" if model.family.response.has_trials else "hold only zeros"
        cause = "hold only the smallest count" if model.family.untruncated else cause
        cause = "hold only 0s, or only 1s" if model.family.response == SHARES else cause
        notes.append(
            f"No finite estimate for {listed(terms, _NAMED)}{_baselines(model, terms)}: the rows concerned {cause}. "
            "The prior fixef=normal(0, 3) gives one."
        )
    if model.zi and (terms := _names(model, unbounded, "zi")):
        if model.zi.terms == (INTERCEPT,) and values[model.layout.zi.start] < 0:
            notes.append("Zero inflation is estimated at 0: the data need no extra zeros. The other estimates hold.")
        else:
            notes.append(
                f"In the zero part, no finite estimate for {listed(terms, _NAMED)}{_baselines(model, terms)}: the "
                "chance of a structural zero runs to 0 or 1 there. The prior fixef_zi=normal(0, 3) gives one."
            )
    if terms := _names(model, unbounded, "disp"):
        notes.append(
            f"In the dispersion formula, no finite estimate for {listed(terms, _NAMED)}{_baselines(model, terms)}: the "
            "rows concerned vary no more than the family's least. The prior fixef_disp=normal(0, 3) gives one."
        )
    for name in _names(model, unbounded, "disp", "dispersion"):
        grows = values[model.layout.constants["disp"]] > 1
        plain = model.family.plain_limit is not None and grows == (model.family.plain_limit > 0)
        meaning = model.family.dispersion_limits[int(grows)]
        meaning = "the data show no overdispersion. The other estimates hold" if plain else meaning
        notes.append(f"{name} runs to {'infinity' if grows else 0}: {meaning}.")
    for number, shape in enumerate(model.family.shapes, 1):
        if (index := model.layout.constants[f"shape{number}"]) in unbounded:
            grows = values[index] > shape.support.value(0.0)
            limit, meaning = (shape.support.upper, shape.at_upper) if grows else (shape.support.lower, shape.at_lower)
            notes.append(f"{shape.name} runs to {limit:g}: {meaning}.")
    if terms := _names(model, [index for index in unbounded if index not in singular], "", "sd", "correlation"):
        notes.append(f"The data say nothing about {listed(terms, _NAMED)}: the likelihood is flat there.")
    if terms := _names(model, unbounded, "", "dependence"):
        notes.append(
            f"The data do not bound {listed(terms, _NAMED)}: neighbours are no more alike than chance explains, or all "
            "levels of a group are alike. The other estimates hold."
        )
    return notes


def _held_notes(model: Model, held: list[int]) -> list[str]:
    notes = []
    with_prior = {index for prior in model.priors for index in prior.parameters}
    if terms := _names(model, [index for index in held if index not in with_prior], "", "dependence"):
        notes.append(
            f"{listed(terms, _NAMED)} is held at five times the extent of the data, whose trend leaves it no "
            "bound. Contrasts and predictions hold; the overall level and the SD depend on this choice."
        )
    if held := [index for index in held if index in with_prior]:
        notes.append(f"{listed([model.parameters[index].term for index in held], _NAMED)}: at a limit of the prior.")
    return notes


def _baselines(model: Model, terms: list[str]) -> str:
    """A baseline level has no term of its own: when it runs off, the intercept and all other levels move instead."""
    blamed = [
        f"{factor} = {levels[0]}"
        for factor, levels in model.factors.items()
        if INTERCEPT in terms and all(f"{factor}{level}" in terms for level in levels[1:])
    ]
    return f" (see the baseline level, {' and '.join(blamed)})" if blamed else ""
