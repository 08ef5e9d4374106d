"""Trace plots and densities by chain."""

from collections.abc import Collection

import numpy as np

from glmmbench.contract import Fit
from glmmbench.judge.analysis.estimate import Estimate, parameter_labels
from glmmbench.judge.analysis.layers import density, layer, thinned
from glmmbench.judge.analysis.prose import number
from glmmbench.judge.analysis.samples import Samples, is_exact, parameter_draws, posterior_column
from glmmbench.judge.exhibit import Exhibit, Panel

MOST_CHAINS = 4
TRACE_POINTS = 70


def traces(samples: Samples, estimate: Estimate | None, featured: bool, wanted: Collection[str]) -> list[Exhibit]:
    """A featured model shows every sampler. Any other shows those that failed, and those `wanted`. Failures lead."""
    chains = {method: fit for method, fit in samples.all.items() if not is_exact(fit)}
    exhibits = []
    for method, fit in sorted(chains.items(), key=lambda item: item[1].status == "ok"):
        failed, leading = fit.status != "ok", featured and method == next(iter(chains))
        if not (featured or failed or method in wanted):
            continue
        prominent = leading or method in wanted or (featured and failed)
        count = 2 if prominent else 1
        exhibits.append(_chains(method, fit, estimate, count, folded=not prominent))
        exhibits += _ridge(method, fit) if failed and featured else []
    return exhibits


def _chains(method: str, fit: Fit, estimate: Estimate | None, count: int, folded: bool) -> Exhibit:
    draws, labels = parameter_draws(fit), parameter_labels(fit.model)
    ess, rhat = np.nan_to_num(posterior_column(fit, "ess")), posterior_column(fit, "rhat")
    slowest = np.argsort(ess, kind="stable")[:count]
    step = -(-draws.shape[1] // TRACE_POINTS)
    steps = np.arange(0, draws.shape[1], step)
    failed, panels = fit.status != "ok", []
    for index in np.sort(slowest):
        chains = {f"chain {place + 1}": values for place, values in enumerate(draws[:MOST_CHAINS, :, index])}
        trace = [layer("line", x=steps, y=values[steps], label=label, digits=3) for label, values in chains.items()]
        if failed and estimate:
            trace.append(layer("hline", y=estimate.finite_values[index], label="Likelihood estimate", muted=True))
        densities = [density(values, label) for label, values in chains.items()]
        panels.append(Panel(layers=trace, title=labels[index], x_label="Draw"))
        panels.append(Panel(layers=densities, title=labels[index], y_label="Density"))
    worst = slowest[0]
    reading = (
        f"The chains agree: the slowest parameter, {labels[worst]}, has R-hat {rhat[worst]:.3f} and an ESS of "
        f"{number(ess[worst])}."
    )
    if failed:
        reading = fit.notes[0] if fit.notes else "The chains have not converged."
        if estimate and estimate.se[worst] > 0:
            mean, mode = posterior_column(fit, "estimate")[worst], estimate.values[worst]
            reading += f" These chains put {labels[worst]} at {number(mean)}; the likelihood fit has {number(mode)}."
    shown = "The parameter that mixes" if len(slowest) == 1 else f"The {len(slowest)} parameters that mix"
    notes = [f"{shown} slowest, of {len(labels):,}."] * (len(slowest) < len(labels))
    notes += [f"The traces show one draw in {step:,}; the densities use all."] * (step > 1)
    notes += [f"{MOST_CHAINS} of the {len(draws)} chains are drawn."] * (len(draws) > MOST_CHAINS)
    return Exhibit(
        key=f"traces-{method}",
        section="posterior",
        title=f"Traces and densities by chain: {method}",
        reading=reading,
        panels=panels,
        paragraph=" ".join(notes),
        folded=folded,
    )


def _ridge(method: str, fit: Fit) -> list[Exhibit]:
    """The draws of the slowest parameter against those of another, if the two are nearly one."""
    draws, labels = parameter_draws(fit)[:MOST_CHAINS], parameter_labels(fit.model)
    index = int(np.argmin(np.nan_to_num(posterior_column(fit, "ess"))))
    scores = draws.reshape(-1, len(labels))
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    correlations = np.nan_to_num(np.abs(scores[:, index] @ scores) / len(scores)) * (np.arange(len(labels)) != index)
    if correlations.max() < 0.9:
        return []
    first, second = sorted([index, int(np.argmax(correlations))])
    layers = []
    for place, chain in enumerate(draws):
        x, y = chain[thinned(chain[:, first], limit=40)][:, [first, second]].T
        layers.append(layer("points", x=x, y=y, label=f"chain {place + 1}"))
    return [
        Exhibit(
            key=f"ridge-{method}",
            section="posterior",
            title=f"The ridge that slows {method}",
            reading=f"The draws of {labels[first]} and {labels[second]} lie along a line: neither can move far alone.",
            panels=[Panel(layers=layers, x_label=labels[first], y_label=labels[second])],
        )
    ]
