"""A sampler's fit in ArviZ's own container."""

from typing import Any

import numpy as np

from glmmbench.contract import Fit
from glmmbench.errors import InputError
from glmmbench.judge.chains import diagnose, series_of
from glmmbench.model.parts import Parameter


def _variable_name(parameter: Parameter) -> str:
    """A slash would name a group in ArviZ."""
    return parameter.label.replace("/", "÷")


def to_arviz(fit: Fit) -> Any:
    """The draws as ArviZ's container, with the groups `posterior` and `random_effects`."""
    import arviz
    import xarray

    fit = diagnose(fit)
    if (draws := fit.draws) is None:
        raise InputError("This fit has no draws. Fit the model with a sampler, such as 'mcmc'.")
    chains, length = draws.parameters.shape[:2]
    posterior = xarray.Dataset(coords={"chain": range(chains), "draw": range(length)})
    for row, values in zip(fit.posterior, series_of(draws), strict=True):
        name = _variable_name(Parameter(row["component"], row["term"]))
        posterior[f"{row['component']}:{name}" if name in posterior else name] = (("chain", "draw"), values)
    groups = {"posterior": posterior}
    if draws.effects:
        kept = np.arange(draws.effects[0].shape[1]) * draws.effects_thinning
        effects = xarray.Dataset(coords={"chain": range(chains), "draw": kept})
        for (term, in_zero_part, _), values in zip(fit.model.layout.blocks, draws.effects, strict=True):
            name = _variable_name(Parameter("zi" if in_zero_part else "cond", f"{'+'.join(term.columns)}|{term.group}"))
            axes = {f"{name} level": list(term.levels), f"{name} column": list(term.columns)}
            effects[name] = xarray.DataArray(values, axes, ("chain", "draw", *axes))
        groups["random_effects"] = effects
    # ArviZ 1 works on xarray's own tree; before that it had a class of its own.
    container: Any = arviz.InferenceData if arviz.__version__.startswith("0.") else None
    return container(**groups) if container else xarray.DataTree.from_dict(groups)
