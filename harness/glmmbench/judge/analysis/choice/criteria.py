"""DIC, WAIC and LOO of the models that a sampler fitted."""

from typing import Any

from glmmbench.judge.analysis.choice.aic import comparable
from glmmbench.judge.analysis.layers import table
from glmmbench.judge.analysis.samples import Samples
from glmmbench.judge.exhibit import Exhibit
from glmmbench.wording import listed

_SHOWN = {"dic": "DIC", "p_dic": "pD", "waic": "WAIC", "loo": "LOO", "loo_unreliable": "Rows where LOO is unreliable"}


def criteria_by_model(samples: dict[str, Samples]) -> Exhibit | None:
    """From each model's best sampler, for the largest set of models that share their rows and kind of likelihood."""
    best = {}
    for name, drawn in samples.items():
        if scored := [(method, fit) for method, fit in drawn.converged.items() if fit.criteria]:
            best[name] = scored[0]
    sets = [[name for name in best if comparable(fit.model, best[name][1].model)] for _, fit in best.values()]
    ranked = max(sets, key=len, default=[])
    rows: list[list[Any]] = []
    for name in ranked:
        method, fit = best[name]
        criteria = fit.criteria or {}
        cells = [None if criteria.get(key) is None else round(criteria[key], 1) for key in _SHOWN]
        rows.append([name, method, *cells, criteria["likelihood"]])
    if len(rows) < 2:
        return None
    rows.sort(key=lambda row: row[2])
    close = [row[0] for row in rows[1:] if row[2] - rows[0][2] < 2]
    rest = (
        f"but {listed(close)} {'are' if close[1:] else 'is'} within 2"
        if close
        else f"against {rows[1][2]:,.1f} for {rows[1][0]}"
    )
    apart = [name for name in best if name not in ranked]
    left_out = f" Not ranked, for other rows or a density beside probabilities: {listed(apart)}." if apart else ""
    return Exhibit(
        key="criteria-by-model",
        section="choice",
        title="DIC, WAIC and LOO by model",
        reading=f"The lowest DIC is that of {rows[0][0]}, {rows[0][2]:,.1f}, {rest}.{left_out}",
        table=table(["Model", "Sampler", *_SHOWN.values(), "Likelihood"], rows),
        paragraph="Smaller is better. pD is half the variance of the deviance. A likelihood that is conditional on "
        "groups' effects or rates scores new rows of the same groups, and not new groups.",
    )
