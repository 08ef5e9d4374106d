"""One formula under several families, read in the order in which an analyst would try them."""

import numpy as np

from glmmbench.judge.analysis.checks.comparison import Summary
from glmmbench.judge.analysis.choice.aic import family_label
from glmmbench.judge.analysis.choice.nesting import same_data
from glmmbench.judge.analysis.layers import table
from glmmbench.judge.analysis.prose import number
from glmmbench.judge.exhibit import Exhibit
from glmmbench.model.model import Model
from glmmbench.wording import listed


def _step(model: Model) -> tuple[bool, bool, bool, bool, str]:
    family = model.family
    return (
        family.link != "identity",
        bool(family.dispersion) and not family.quasi,
        family.quasi,
        bool(model.zi),
        family.name,
    )


def order_of_work(summaries: dict[str, Summary]) -> Exhibit | None:
    """For the models that share the first one's formula: the first of each family, with and without a zero part."""
    models = {name: summary.estimate.model for name, summary in summaries.items()}
    first = next(iter(models.values()), None)
    steps: dict[tuple[bool, bool, bool, bool, str], str] = {}
    for name, model in models.items():
        if first and model.formula == first.formula and same_data(model, first):
            steps.setdefault(_step(model), name)
    if len({step[-1] for step in steps}) < 2:
        return None
    names = [steps[step] for step in sorted(steps)]
    plain = next((name for name in names if models[name].family.name == "poisson" and not models[name].zi), None)
    rows = [
        [step, name, family_label(models[name]), _finding(summaries[name], plain, summaries)]
        for step, name in enumerate(names, start=1)
    ]
    holding = [name for name in names if not summaries[name].failed and not models[name].family.quasi]
    return Exhibit(
        key="order-of-work",
        section="choice",
        title="Choosing a family, step by step",
        reading=f"Going from the simplest family on, the first that holds is {holding[0]}."
        if holding
        else "No family holds with this formula. Take the one of lowest AIC, and look at its residuals.",
        table=table(["Step", "Model", "Family", "What it shows"], rows),
        leading=bool(holding) and len(names) > 2,
    )


def _finding(summary: Summary, plain: str | None, summaries: dict[str, Summary]) -> str:
    estimate, failed = summary.estimate, summary.failed
    statistic = estimate.dispersion_statistic
    if estimate.model.family.quasi:
        if plain is None:
            return f"The Poisson's estimates, with errors multiplied by {number(statistic**0.5)}. It has no AIC."
        ratio = number(np.nanmedian(estimate.se / summaries[plain].estimate.se))
        return f"It leaves the estimates of {plain} as they are, and multiplies the errors by {ratio}. It has no AIC."
    if "negative counts" in failed:
        return f"It simulates negative counts: {summary.negative_share:.0%} of its values are below 0."
    if "dispersion" in failed:
        side = "too low for this model"
        if summary.is_overdispersed:
            side = f"{'far above 1' if statistic > 2 else 'too high for this model'}, so its errors are too small"
        sentence = f"The dispersion statistic is {number(statistic)}, {side}."
    else:
        sentence = f"The dispersion statistic is {number(statistic)}, as it could be by chance."
    if "zeros" in failed:
        return f"{sentence} The count of zeros is {summary.zeros[0]:,} in the data, and {summary.zeros[1]:,} simulated."
    if failed and "dispersion" not in failed:
        return f"{sentence} But it fails on {listed(failed)}."
    return sentence + " It holds." * (not failed)
