"""The random effects, with their intervals."""

import numpy as np
import pandas as pd

from glmmbench.arrays import Floats
from glmmbench.contract.fit import Z_95
from glmmbench.judge.analysis.checks.findings import check
from glmmbench.judge.analysis.checks.pattern_tests import pattern
from glmmbench.judge.analysis.checks.remedies import Remedy, with_columns, with_own_effect
from glmmbench.judge.analysis.checks.residuals import LEVEL, Residuals
from glmmbench.judge.analysis.columns import Columns
from glmmbench.judge.analysis.layers import layer
from glmmbench.judge.exhibit import Exhibit, Panel
from glmmbench.model.parts import RandomTerm
from glmmbench.wording import listed

NAMED_LEVELS = 30
SHOWN_LEVELS = 100
MOST_PANELS = 6
FEWEST_LEVELS = 5


def random_effects_check(residuals: Residuals, columns: Columns) -> Exhibit | None:
    """Normality is tested on a draw of the effects, since the modes are shrunk unevenly and are not normal."""
    estimate, model = residuals.estimate, residuals.estimate.model
    if not model.layout.blocks:
        return None
    panels, flat, faults, few, remedies = [], [], [], [], []
    tests = sum(draw.shape[1] for draw in residuals.standardised_effects)
    for block, effects, draw in zip(
        model.layout.blocks, estimate.fit.effects, residuals.standardised_effects, strict=True
    ):
        term, name = block.term, block.term.group + " (zero part)" * block.in_zero_part
        if draw.size == 0 or np.abs(effects.modes).max() < 1e-4:
            flat.append(name)
            continue
        if len(term.levels) < FEWEST_LEVELS:
            few.append(name)
        elif any(_not_normal(axis, LEVEL / tests) for axis in draw.T):
            furthest = term.levels[int(np.argmax(np.abs(draw).max(axis=1)))]
            faults.append(name if residuals.private else f"{name} (furthest out: {furthest})")
            remedies += _explanations(columns, term, effects.modes[:, 0], None if residuals.private else furthest)
        if not (residuals.private and len(term.levels) > model.nobs / 2):
            for column, modes, sds in zip(term.columns, effects.modes.T, effects.sds.T, strict=True):
                panels.append(_caterpillar(term, f"{column} | {name}", modes, sds))
    sentences = [f"The effects of {listed(faults)} are not normal."] if faults else []
    tested = len(flat) + len(few) < len(model.layout.blocks)
    if tested and not faults:
        sentences.append("The groups' effects are spread as a normal distribution would spread them.")
    if flat:
        sentences.append(f"The SD for {listed(flat)} is estimated at 0, so that every one of its effects is 0.")
    if few:
        sentences.append(f"With under {FEWEST_LEVELS} levels, the SD for {listed(few)} is barely known.")
    return check(
        "random-effects",
        "Random effects, with 95% intervals",
        not faults if tested else None,
        " ".join(sentences),
        "The SD, and what is predicted for a new group, may mislead. Something may set the outlying groups apart.",
        remedies=remedies,
        panels=panels[:MOST_PANELS],
    )


def _explanations(columns: Columns, term: RandomTerm, modes: Floats, furthest: str | None) -> list[Remedy]:
    """The column of the groups that their effects follow most closely, or a coefficient for the furthest group."""
    model, first = columns.model, np.unique(term.codes, return_index=True)[1]
    tests = {
        c: pattern(modes, c.at(first)) for c in columns.outside if term.owners(pd.factorize(c.values)[0]) is not None
    }
    followed = sorted((c for c in tests if tests[c].found(len(tests))), key=lambda column: tests[column].p)
    remedies = with_columns(model, followed[:1])[:2]
    return remedies if furthest is None else remedies + with_own_effect(model, term.group, furthest)


def _not_normal(draw: Floats, level: float) -> bool:
    from scipy.stats import shapiro

    statistic, p = shapiro(draw[:: -(-len(draw) // 5000)])
    return bool(p < level and statistic < 0.995)


def _caterpillar(term: RandomTerm, title: str, modes: Floats, sds: Floats) -> Panel:
    count = len(modes)
    ranks = np.unique(np.linspace(0, count - 1, SHOWN_LEVELS).round().astype(int))
    shown = np.argsort(modes)[ranks]
    y, reach, named = modes[shown], Z_95 * sds[shown], count <= NAMED_LEVELS
    return Panel(
        layers=[
            layer("hline", y=0, muted=True),
            layer("intervals", x=ranks + (not named), y=y, lower=y - reach, upper=y + reach),
        ],
        title=title,
        x_label="" if named else f"Rank among {count:,}",
        y_label="Conditional mode",
        categories=[str(term.levels[level]) for level in shown] if named else [],
        flip=named,
    )
