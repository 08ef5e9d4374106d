"""The samplers' draws: laid over each other and over the normal approximation, and chain by chain."""

from collections.abc import Collection

import numpy as np
from scipy.special import ndtr

from glmmbench.analysis.bins import thinned
from glmmbench.analysis.estimate import Estimate
from glmmbench.analysis.samples import Samples, is_exact, parameter_draws, posterior_column
from glmmbench.contract import Fit
from glmmbench.contract.fit import Z_95
from glmmbench.report.exhibits.layers import DENSITY_POINTS, density, finding, parameter_labels
from glmmbench.results.exhibit import Exhibit, Layer, Panel, layer
from glmmbench.wording import listed, number

MOST_PANELS = 9
LABEL = "Normal approximation"
MOST_CHAINS = 4
TRACE_POINTS = 70


def overlay(samples: Samples, estimate: Estimate | None) -> Exhibit | None:
    if samples.best is None or (len(samples.converged) < 2 and estimate is None):
        return None
    best = samples.best[1]
    labels, spread = parameter_labels(best.model), posterior_column(best, "se")
    sentences, gaps = [], np.zeros(len(labels))
    if len(samples.converged) > 1:
        means = np.array([posterior_column(fit, "estimate") for fit in samples.converged.values()])
        widest = np.nanmax(np.ptp(means, axis=0) / spread)
        sentences.append(f"The samplers' means lie within {widest:.2f} posterior SDs of each other.")
    if estimate:
        ends = np.column_stack([posterior_column(best, "lower"), posterior_column(best, "upper")])
        gaps = np.nan_to_num(np.abs(ends - estimate.wald[:, 1:]).max(axis=1) / spread, nan=np.inf)
        if far := [labels[index] for index in np.argsort(-gaps, kind="stable") if gaps[index] > 0.5]:
            rest = "; for the rest it is close" if len(far) < len(labels) else ""
            sentences.append(
                f"The normal approximation is too narrow, too wide or off centre for {listed(far, 3)}{rest}."
            )
        else:
            sentences.append("The normal approximation is close for every parameter.")
    # Variances come first, then the coefficients that the approximation fits worst.
    priority = np.lexsort((-np.asarray(gaps), best.model.is_coefficient)).tolist()
    panels = []
    for index in sorted(priority[:MOST_PANELS]):
        layers = [
            density(parameter_draws(fit)[..., index].ravel(), method) for method, fit in samples.converged.items()
        ]
        guide = [_approximation(estimate, index, layers[0])] if estimate else []
        panels.append(Panel(layers=[*layers, *guide], title=labels[index], y_label="Density"))
    note = "The approximation is the normal curve behind Wald's interval. It is close if both ends of that interval"
    notes = [f"{note} lie within half a posterior SD of the posterior's."] if estimate else []
    notes += [f"{MOST_PANELS} of the {len(labels):,} parameters are drawn."] if len(labels) > MOST_PANELS else []
    if absent := [method for method in samples.all if method not in samples.converged]:
        notes.append(f"Not drawn, as not converged or fitting another model: {listed(absent)}.")
    title = "Posteriors by method"
    return finding("posterior", "posteriors", title, " ".join(sentences), panels=panels, paragraph=" ".join(notes))


def _approximation(estimate: Estimate, index: int, posterior: Layer) -> Layer:
    """Normal on the scale where Wald's interval is symmetric. It may reach past the posterior by half of its range."""
    centre, _, upper = estimate.wald[index]
    if np.isnan(upper):
        return layer("vline", x=centre, label=LABEL, muted=True)
    support = estimate.model.parameters[index].support
    scale, back = support.free, support.value
    sd, (low, high) = (scale(upper) - scale(centre)) / Z_95, np.array(posterior.x, dtype=float)[[0, -1]]
    ends = np.clip(back(scale(centre) + np.array([-3.2, 3.2]) * sd), low - (high - low) / 2, high + (high - low) / 2)
    edges = np.linspace(ends[0], ends[1], DENSITY_POINTS + 1)
    heights = np.diff(ndtr((scale(edges) - scale(centre)) / sd)) / np.diff(edges)
    return layer("line", x=(edges[:-1] + edges[1:]) / 2, y=heights, label=LABEL, muted=True, digits=3)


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
    notes = [f"{shown} slowest, of {len(labels):,}."] if len(slowest) < len(labels) else []
    notes += [f"The traces show one draw in {step:,}; the densities use all."] if step > 1 else []
    notes += [f"{MOST_CHAINS} of the {len(draws)} chains are drawn."] if len(draws) > MOST_CHAINS else []
    title = f"Traces and densities by chain: {method}"
    note = " ".join(notes)
    return finding("posterior", f"traces-{method}", title, reading, panels=panels, paragraph=note, folded=folded)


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
    reading = f"The draws of {labels[first]} and {labels[second]} lie along a line: neither can move far alone."
    panel = Panel(layers=layers, x_label=labels[first], y_label=labels[second])
    return [finding("posterior", f"ridge-{method}", f"The ridge that slows {method}", reading, panels=[panel])]
