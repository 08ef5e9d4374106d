"""All the checks of one model, and the main ones side by side for several."""

from typing import Any

import numpy as np

from glmmbench.judge.analysis import distribution_checks as distribution
from glmmbench.judge.analysis import pattern_checks as patterns
from glmmbench.judge.analysis.columns import Columns
from glmmbench.judge.analysis.deviance import deviance_check
from glmmbench.judge.analysis.effect_checks import random_effects_check
from glmmbench.judge.analysis.findings import check
from glmmbench.judge.analysis.influence import influence_check
from glmmbench.judge.analysis.layers import table
from glmmbench.judge.analysis.outliers import outlier_check
from glmmbench.judge.analysis.prose import listed
from glmmbench.judge.analysis.residuals import Residuals
from glmmbench.judge.analysis.variance_mean import group_variance, variance_check
from glmmbench.judge.exhibit import Exhibit, Panel

FEWEST_RESIDUAL_DF = 3
MOST_ROOTOGRAMS = 6


def can_check(residuals: Residuals) -> bool:
    return residuals.estimate.residual_df >= FEWEST_RESIDUAL_DF


def model_checks(residuals: Residuals, columns: Columns) -> list[Exhibit]:
    if not can_check(residuals):
        reading = "The model has about as many parameters as rows, so nothing is left to check it with."
        return [check("unchecked", "Model checks", None, reading)]
    exhibits = [
        distribution.dispersion_check(residuals),
        deviance_check(residuals),
        distribution.range_check(residuals),
        distribution.zeros_check(residuals),
        distribution.rootogram_check(residuals),
        distribution.quantile_check(residuals),
        variance_check(residuals),
        group_variance(residuals, columns),
        patterns.fitted_check(residuals),
        *patterns.covariate_checks(residuals, columns),
        patterns.time_check(residuals, columns),
        patterns.place_check(residuals, columns),
        random_effects_check(residuals),
        outlier_check(residuals),
        influence_check(residuals, columns),
    ]
    return [exhibit for exhibit in exhibits if exhibit]


class CheckComparison:
    """Takes one model at a time, so that only one model's simulations are held."""

    def __init__(self) -> None:
        self._rows: list[list[Any]] = []
        self._passing: list[str] = []
        self._rootograms: dict[tuple[str, bool], Panel] = {}

    def add(self, name: str, residuals: Residuals) -> None:
        if not can_check(residuals):
            return
        estimate, family = residuals.estimate, residuals.estimate.model.family
        zeros, rootogram = distribution.zeros_check(residuals), distribution.rootogram_check(residuals)
        checks = {
            "negative counts": distribution.range_check(residuals),
            "dispersion": distribution.dispersion_check(residuals),
            "zeros": zeros,
            "rootogram": rootogram,
            "quantile residuals": distribution.quantile_check(residuals),
            "variance": variance_check(residuals),
        }
        failed = [label for label, exhibit in checks.items() if exhibit and exhibit.passed is False]
        outcome = "no distribution to check" if family.quasi else f"fails: {', '.join(failed)}" if failed else "passes"
        if outcome == "passes":
            self._passing.append(name)
        observed, simulated = distribution.zero_counts(residuals)
        counts = [observed, round(simulated.mean(), 1)] if zeros else [None, None]
        negative = round(100 * distribution.negative_share(residuals), 1) or None
        self._rows.append([name, round(estimate.dispersion_statistic, 2), *counts, negative, outcome])
        if rootogram and not family.quasi:
            panel = rootogram.panels[0].model_copy(update={"title": name, "x_label": estimate.model.response})
            self._rootograms.setdefault((family.name, estimate.model.zi is None), panel)

    def exhibit(self) -> Exhibit | None:
        if len(self._rows) < 2:
            return None
        columns = ["Model", "Dispersion statistic", "Zeros", "Zeros simulated", "Negative values simulated, %", "Checks"]
        used = np.flatnonzero([any(row[index] is not None for row in self._rows) for index in range(len(columns))])
        passing = f"{listed(self._passing) or 'none'} {'pass' if len(self._passing) > 1 else 'passes'}"
        return check(
            "checks-by-model",
            "The models side by side",
            None,
            f"Of {len(self._rows)} models, {passing} all the checks of the response's distribution.",
            table=table([columns[index] for index in used], ([row[index] for index in used] for row in self._rows)),
            panels=list(self._rootograms.values())[:MOST_ROOTOGRAMS] if len(self._rootograms) > 1 else [],
        )
