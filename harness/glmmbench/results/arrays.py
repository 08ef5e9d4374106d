"""A fit's arrays on disk: draws as the NetCDF file that ArviZ opens, and the covariance and modes as .npz."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.contract import Draws, Fit, GroupEffects
from glmmbench.contract.freedom import Freedom
from glmmbench.errors import InputError
from glmmbench.results.files import write_whole

# Longer chains are thinned to these many values; summaries and diagnostics were made from every draw.
MAX_PARAMETER_VALUES = 1_000_000
MAX_EFFECT_VALUES = 250_000


def write_modes(path: Path, fit: Fit) -> None:
    arrays: dict[str, Any] = {} if fit.covariance is None else {"covariance": fit.covariance}
    arrays |= {f"effects_{index}": np.stack(effects) for index, effects in enumerate(fit.effects)}
    if fit.freedom is not None:
        arrays["freedom"] = np.concatenate([fit.freedom.covariance[None], fit.freedom.changes])
    if fit.estimates is not None and np.isinf(fit.estimates).any():
        arrays["estimates"] = fit.estimates  # JSON has no infinity
    if arrays:
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        write_whole(path, buffer.getvalue())


def read_modes(path: Path) -> dict[str, Any]:
    """The fields of the Fit that the file holds."""
    with np.load(path, allow_pickle=False) as arrays:
        effects = tuple(GroupEffects(*arrays[name]) for name in arrays if name.startswith("effects_"))
        fields = {name: arrays[name] for name in ("covariance", "estimates") if name in arrays}
        if "freedom" in arrays:
            fields["freedom"] = Freedom(arrays["freedom"][0], arrays["freedom"][1:])
        return {"effects": effects} | fields


def write_draws(path: Path, fit: Fit) -> None:
    write_whole(path, _netcdf(fit, compact=True).getvalue())


def to_arviz(fit: Fit) -> Any:
    """Every draw at full precision, in the layout of a stored file and in the container of the ArviZ at hand."""
    import arviz

    if fit.draws is None:
        raise InputError("This fit has no draws. Fit the model with a sampler, such as 'mcmc'.")
    return arviz.from_netcdf(_netcdf(fit, compact=False))


def _netcdf(fit: Fit, compact: bool) -> io.BytesIO:
    """Group `posterior` has a variable per component, labelled by term; group `random_effects` has one per block."""
    import h5netcdf

    draws = fit.draws
    assert draws is not None
    step = math.ceil(draws.parameters.size / MAX_PARAMETER_VALUES) if compact else 1
    buffer = io.BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        posterior = _group(file, "posterior", draws.parameters, step)
        posterior.attrs.update(thinning=step, divergences=int(draws.divergences))
        for component in dict.fromkeys(parameter.component for parameter in fit.model.parameters):
            terms = {index: term for index, (owner, term) in enumerate(fit.model.parameters) if owner == component}
            values = draws.parameters[:, ::step, list(terms)]
            _variable(posterior, component, values, {f"{component}_term": list(terms.values())}, compact)
        if draws.derived:
            values = np.stack([derived[:, ::step] for derived in draws.derived.values()], axis=-1)
            _variable(posterior, "derived", values, {"derived_term": list(draws.derived)}, compact)
        if draws.effects:
            _write_effects(file, fit, draws, step, compact)
    return buffer


def read_draws(path: Path) -> Draws:
    import h5netcdf

    with h5netcdf.File(path, "r", decode_vlen_strings=True) as file:
        posterior = file["posterior"]
        values = {name: _floats(variable) for name, variable in posterior.variables.items() if variable.ndim > 1}
        derived = {}
        if "derived" in values:
            derived = dict(zip(posterior["derived_term"][:], np.moveaxis(values.pop("derived"), -1, 0), strict=True))
        effects: tuple[Floats, ...] = ()
        thinning = 1
        if "random_effects" in file.groups:
            group = file["random_effects"]
            effects = tuple(_floats(variable) for variable in group.variables.values() if variable.ndim > 1)
            thinning = int(group.attrs["thinning"])
        parameters = np.concatenate(list(values.values()), axis=-1)
        return Draws(parameters, effects, thinning, derived, int(posterior.attrs["divergences"]))


def _write_effects(file: Any, fit: Fit, draws: Draws, parameter_step: int, compact: bool) -> None:
    # Every kept draw of the effects must belong to a kept draw of the parameters.
    aligned = math.lcm(parameter_step, draws.effects_thinning) // draws.effects_thinning
    step = (
        aligned * math.ceil(sum(effects.size for effects in draws.effects) / aligned / MAX_EFFECT_VALUES)
        if compact
        else 1
    )
    group = _group(file, "random_effects", draws.effects[0], step)
    group.attrs["thinning"] = step * draws.effects_thinning // parameter_step
    for index, (block, effects) in enumerate(zip(fit.model.layout.blocks, draws.effects, strict=True)):
        labels = {f"level_{index}": block.term.levels, f"column_{index}": block.term.columns}
        _variable(group, f"effects_{index}", effects[:, ::step], labels, compact).attrs["group"] = block.term.group


def _group(file: Any, name: str, values: Floats, step: int) -> Any:
    group = file.create_group(name)
    for dimension, size in zip(("chain", "draw"), values[:, ::step].shape, strict=False):
        group.dimensions[dimension] = size
        group.create_variable(dimension, (dimension,), data=np.arange(size, dtype=np.int32), compression="gzip")
    return group


def _variable(group: Any, name: str, values: Floats, labels: dict[str, Sequence[str]], compact: bool) -> Any:
    import h5py

    for dimension, names in labels.items():
        group.dimensions[dimension] = len(names)
        group.create_variable(dimension, (dimension,), h5py.string_dtype())[:] = np.array(list(names), dtype=object)
    if not compact:
        return group.create_variable(name, ("chain", "draw", *labels), data=values)
    with np.errstate(all="ignore"):
        single = values.astype(np.float32)
        # Half the size, unless rounding would blur the spread, as it does that of a mean of 1e9 known to within 1.
        stored = (
            single if (np.abs(single - values).max(axis=(0, 1)) <= 1e-3 * values.std(axis=(0, 1))).all() else values
        )
    return group.create_variable(name, ("chain", "draw", *labels), data=stored, compression="gzip", shuffle=True)


def _floats(variable: Any) -> Floats:
    return np.asarray(variable[...], dtype=np.float64)
