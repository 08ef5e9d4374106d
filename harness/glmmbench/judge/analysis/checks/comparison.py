"""The checks of the response's distribution, for several models side by side."""

from typing import NamedTuple

from glmmbench.judge.analysis.checks import distribution
from glmmbench.judge.analysis.checks.residuals import Residuals
from glmmbench.judge.analysis.checks.variance_mean import variance_check
from glmmbench.judge.analysis.estimate import Estimate, response_name
from glmmbench.judge.analysis.layers import table
from glmmbench.judge.exhibit import Exhibit, Panel
from glmmbench.wording import listed

MOST_ROOTOGRAMS = 6


class Summary(NamedTuple):
    """What is kept of a model's simulations."""

    estimate: Estimate
    failed: list[str]
    zeros: tuple[int, float] | tuple[None, None]
    """Observed, and the mean of those simulated."""
    negative_share: float
    rootogram: Panel | None
    is_overdispersed: bool


def summarise(residuals: Residuals) -> Summary | None:
    if not residuals.can_check:
        return None
    zeros, rootogram = distribution.zeros_check(residuals), distribution.rootogram_check(residuals)
    checks = {
        "negative counts": distribution.range_check(residuals),
        "dispersion": distribution.dispersion_check(residuals),
        "zeros": zeros,
        "rootogram": rootogram,
        "quantile residuals": distribution.quantile_check(residuals),
        "variance": variance_check(residuals),
    }
    observed, simulated = distribution.zero_counts(residuals)
    has_law = not residuals.estimate.model.family.quasi
    return Summary(
        residuals.estimate,
        [label for label, exhibit in checks.items() if exhibit and exhibit.passed is False],
        (observed, round(float(simulated.mean()), 1)) if zeros and has_law else (None, None),
        distribution.negative_share(residuals),
        rootogram.panels[0] if rootogram and has_law else None,
        checks["dispersion"] is not None and checks["dispersion"].passed is False and residuals.spread_ratio > 1,
    )


def side_by_side(summaries: dict[str, Summary]) -> Exhibit | None:
    if len(summaries) < 2:
        return None
    rows, passing, rootograms = [], [], dict[tuple[str, bool], Panel]()
    for name, (estimate, failed, zeros, negative_share, rootogram, _) in summaries.items():
        model = estimate.model
        outcome = f"fails: {', '.join(failed)}" if failed else "passes"
        outcome = "no distribution to check" if model.family.quasi else outcome
        passing += [name] * (outcome == "passes")
        negative = round(100 * negative_share, 1) or None
        rows.append([name, round(estimate.dispersion_statistic, 2), *zeros, negative, outcome])
        if rootogram:
            titled = rootogram.model_copy(update={"title": name, "x_label": response_name(model)})
            rootograms.setdefault((model.family.name, model.zi is None), titled)
    columns = ["Model", "Dispersion statistic", "Zeros", "Zeros simulated", "Negative values simulated, %", "Checks"]
    subject = f"{listed(passing) or 'none'} {'pass' if len(passing) > 1 else 'passes'}"
    if len(passing) == len(rows):
        subject = "each passes"
    return Exhibit(
        key="checks-by-model",
        section="choice",
        title="Checks, model by model",
        reading=f"Of the {len(rows)} models checked, {subject} all the checks of the response's distribution.",
        table=table(columns, rows),
        panels=list(rootograms.values())[:MOST_ROOTOGRAMS] if len(rootograms) > 1 else [],
    )
