"""What a page, a notebook and the terminal all say of marginal means."""

from glmmbench.inference.marginal.grid import Grid, Values
from glmmbench.inference.marginal.means import Marginals
from glmmbench.wording import listed

ADJUSTED = {
    "tukey": "Intervals and p are adjusted by Tukey's method",
    "holm": "p is adjusted by Holm's method, and intervals by Bonferroni's",
    "bonferroni": "Intervals and p are adjusted by Bonferroni's method",
}


def basis_in_words(found: Marginals, most: int = 12) -> str:
    """Of the covariates that count and are not shown."""
    others = {name: values for name, values in found.cells.averaged.items() if name in found.covariates}
    return settings_in_words(found.grid, others, most)


def settings_in_words(grid: Grid, settings: Values, most: int = 12) -> str:
    """'averaged over a and b, at x = 2'."""
    averaged, held = [], []
    for name, values in settings.items():
        covariate = grid.covariates[name]
        if len(values) == 1:
            held.append(f"{name} = {covariate.label(values[0])}")
        elif len(values) == len(covariate.levels or ()):
            averaged.append(name)
        else:
            averaged.append(f"{name} ({listed([*map(covariate.label, values)])})")
    phrases = {"averaged over": averaged, "at": held}
    return ", ".join(f"{lead} {listed(items, most)}" for lead, items in phrases.items() if items)
