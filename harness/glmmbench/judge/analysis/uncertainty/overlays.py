"""The samplers' posteriors laid over each other and over the normal approximation."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from glmmbench.contract.fit import Z_95
from glmmbench.judge.analysis.estimate import Estimate, parameter_labels
from glmmbench.judge.analysis.layers import DENSITY_POINTS, density, layer
from glmmbench.judge.analysis.samples import Samples, parameter_draws, posterior_column
from glmmbench.judge.exhibit import Exhibit, Layer, Panel
from glmmbench.wording import listed

MOST_PANELS = 9
LABEL = "Normal approximation"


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
            rest = "; for the rest it is close" * (len(far) < len(labels))
            sentences.append(
                f"The normal approximation is too narrow, too wide or off centre for {listed(far, 3)}{rest}."
            )
        else:
            sentences.append("The normal approximation is close for every parameter.")
    # Variances come first, then the coefficients that the approximation fits worst.
    priority = sorted(range(len(labels)), key=lambda index: (index < best.model.layout.zi.stop, -gaps[index]))
    panels = []
    for index in sorted(priority[:MOST_PANELS]):
        layers = [
            density(parameter_draws(fit)[..., index].ravel(), method) for method, fit in samples.converged.items()
        ]
        guide = [_approximation(estimate, index, layers[0])] if estimate else []
        panels.append(Panel(layers=[*layers, *guide], title=labels[index], y_label="Density"))
    notes = [
        "The approximation is the normal curve behind Wald's interval. It is close if both ends of that interval lie "
        "within half a posterior SD of the posterior's."
    ] * bool(estimate)
    notes += [f"{MOST_PANELS} of the {len(labels):,} parameters are drawn."] * (len(labels) > MOST_PANELS)
    if absent := [method for method in samples.all if method not in samples.converged]:
        notes.append(f"Not drawn, as not converged or fitting another model: {listed(absent)}.")
    return Exhibit(
        key="posteriors",
        section="posterior",
        title="Posteriors by method",
        reading=" ".join(sentences),
        panels=panels,
        paragraph=" ".join(notes),
    )


def _approximation(estimate: Estimate, index: int, posterior: Layer) -> Layer:
    """Normal on the scale where Wald's interval is symmetric. It may reach past the posterior by half of its range."""
    centre, _, upper = estimate.wald[index]
    if np.isnan(upper):
        return layer("vline", x=centre, label=LABEL, muted=True)
    scales: tuple[Any, Any] = (np.log, np.exp)
    if index < estimate.model.layout.zi.stop:
        scales = (np.asarray, np.asarray)
    elif estimate.model.parameters[index].term.startswith("cor("):
        scales = (np.arctanh, np.tanh)
    scale, back = scales
    sd, (low, high) = (scale(upper) - scale(centre)) / Z_95, np.array(posterior.x, dtype=float)[[0, -1]]
    ends = np.clip(back(scale(centre) + np.array([-3.2, 3.2]) * sd), low - (high - low) / 2, high + (high - low) / 2)
    edges = np.linspace(ends[0], ends[1], DENSITY_POINTS + 1)
    heights = np.diff(ndtr((scale(edges) - scale(centre)) / sd)) / np.diff(edges)
    return layer("line", x=(edges[:-1] + edges[1:]) / 2, y=heights, label=LABEL, muted=True, digits=3)
