"""One fit in one file, which every later release must open. docs/results-format.md describes the format.

The file holds what the user gave and what the method found. Loading builds the model again from the former, and checks
that it is the model which gave the latter.
"""

import io
import json
import math
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmmbench.arrays import Floats
from glmmbench.contract import Draws, Fit, GroupEffects
from glmmbench.contract.fit import fields_of_details, plain_json
from glmmbench.contract.freedom import Freedom
from glmmbench.data.cells import FINDINGS
from glmmbench.data.rows import ROW
from glmmbench.errors import InputError
from glmmbench.model.distribution import Distribution
from glmmbench.model.model import Model
from glmmbench.results.files import write_whole
from glmmbench.results.saved_table import table_bytes, table_from

FORMAT, FORMAT_VERSION = "glmmbench fit", 1
_MANIFEST = "fit.json"
_WITNESS_ROWS = 1000


class Saved(NamedTuple):
    fit: Fit
    method: str | None
    seed: int


def write_fit(path: Path, saved: Saved) -> None:
    """The file is read back before it takes the place of any other."""
    check_target(path)
    content = _packed(saved)
    try:
        _unpacked(zipfile.ZipFile(io.BytesIO(content)))
    except InputError as error:
        raise InputError(f"Only the fit of a model as `Model` built it can be saved. {error}") from None
    write_whole(path, content, durable=True)


def check_target(path: Path) -> None:
    """A slip such as `--save counts.csv` must not cost the data."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as fit.glmm.")
    if path.exists() and path.stat().st_size and path.suffix.lower() != ".glmm" and not _holds_a_fit(path):
        raise InputError(f"{path} exists and is no saved fit, so it is left as it is. Choose another name.")


def read_fit(path: Path) -> Saved:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if not _holds_a_fit(path):
        raise InputError(
            f"{path} is no saved fit, or only part of one. `fit.save` and `glmmbench fit --save` write them."
        )
    try:
        with zipfile.ZipFile(path) as archive:
            return _unpacked(archive)
    except InputError as error:
        raise InputError(f"Cannot load {path}. {error}") from None
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error}).") from error


def _holds_a_fit(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return _MANIFEST in archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


def _packed(saved: Saved) -> bytes:
    fit, model, recipe = saved.fit, saved.fit.model, saved.fit.model.recipe
    members = {
        "table.arrow": table_bytes(recipe.table),
        "labels.arrow": table_bytes(pd.DataFrame(index=recipe.labels).reset_index(allow_duplicates=True)),
    }
    arguments = model.arguments | {"link": model.family.link}  # whatever a later release takes for the usual one
    manifest = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "written_by": version("glmmbench"),
        "arguments": {name: _stored(value, members) for name, value in arguments.items() if value is not None},
        "label_names": [name if isinstance(name, str | int | None) else str(name) for name in recipe.labels.names],
        "table_notes": {key: found for key, found in recipe.table.attrs.items() if key in ("notes", *FINDINGS)},
        "model_notes": model.notes,
        "method": saved.method,
        "seed": saved.seed,
        "names": _names(model),
        "fit": fit.as_dict() | {"criteria": fit.criteria, "sampled": bool(fit.posterior)},
    }
    arrays = {"rows": recipe.table.index.to_numpy(), "witness": _witness(fit)} | _arrays_of(fit)
    if draws := fit.draws:
        manifest["draws"] = {
            "effects_thinning": draws.effects_thinning,
            "divergences": draws.divergences,
            "derived": list(draws.derived),
        }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_MANIFEST, json.dumps(plain_json(manifest), indent=1, allow_nan=False))
        for name, content in members.items():
            archive.writestr(name, content)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def _unpacked(archive: zipfile.ZipFile) -> Saved:
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != FORMAT:
        raise InputError("It is no saved fit.")
    newer = f"glmmbench {manifest['written_by']} wrote it. Upgrade glmmbench to open it."
    if manifest["version"] > FORMAT_VERSION:
        raise InputError(f"It is in format {manifest['version']}, and this release reads {FORMAT_VERSION}: {newer}")
    if unknown := sorted(manifest["arguments"].keys() - signature(Model).parameters.keys()):
        raise InputError(f"Its model has the argument '{unknown[0]}', which this release lacks: {newer}")
    arrays = {
        name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
        for name in archive.namelist()
        if name.endswith(".npy")
    }
    model = _model_from(archive, manifest, arrays["rows"])
    if plain_json(_names(model)) != manifest["names"]:
        raise InputError("The table and formulas give other parameters or groups than were fitted.")
    fit = _fit_from(model, manifest, arrays)
    witness, expected = _witness(fit), arrays["witness"]
    if witness.shape != expected.shape or not np.allclose(witness, expected, rtol=1e-6, equal_nan=True):
        raise InputError("The table and formulas give other rows or means than were fitted.")
    return Saved(fit, manifest["method"], manifest["seed"])


def _model_from(archive: zipfile.ZipFile, manifest: dict[str, Any], rows: Floats) -> Model:
    table = table_from(archive.read("table.arrow")).set_axis(pd.Index(rows, name=ROW))
    table.attrs = manifest["table_notes"] | {"summaries": {"sure": [], "doubtful": []}}  # its rows are all data
    model = Model(frame=table, **{name: _restored(value, archive) for name, value in manifest["arguments"].items()})
    labels = _index_of(table_from(archive.read("labels.arrow"))).set_names(manifest["label_names"])
    return model.replace(recipe=replace(model.recipe, labels=labels), notes=tuple(manifest["model_notes"]))


def _index_of(frame: pd.DataFrame) -> pd.Index:
    return pd.MultiIndex.from_frame(frame) if frame.shape[1] > 1 else pd.Index(frame.iloc[:, 0])


def _stored(value: Any, members: dict[str, bytes]) -> Any:
    """An argument as JSON. A table within it becomes a further member of the file."""
    if isinstance(value, pd.DataFrame):
        name = f"argument_{len(members)}.arrow"
        members[name] = table_bytes(value.reset_index(allow_duplicates=True))
        return {"$table": name}
    if isinstance(value, Mapping):
        return {key: _stored(item, members) for key, item in value.items()}
    return value


def _restored(value: Any, archive: zipfile.ZipFile) -> Any:
    if not isinstance(value, dict):
        return value
    if value.keys() == {"$table"}:
        table = table_from(archive.read(value["$table"]))
        return table.iloc[:, 1:].set_axis(_index_of(table.iloc[:, :1]).rename(None))
    return {key: _restored(item, archive) for key, item in value.items()}


def _names(model: Model) -> dict[str, Any]:
    """What the arrays' axes stand for."""
    terms = [block.term for block in model.layout.blocks]
    return {
        "parameters": [tuple(parameter) for parameter in model.parameters],
        "effects": [{"group": term.group, "levels": list(term.levels), "columns": term.columns} for term in terms],
    }


def _witness(fit: Fit) -> Floats:
    """The count of rows, then for evenly spaced ones the response, and its mean and variance at the estimates."""
    assert fit.estimates is not None
    model = fit.model
    rows = np.linspace(0, model.nobs - 1, min(model.nobs, _WITNESS_ROWS)).round().astype(int)
    with np.errstate(all="ignore"):
        moments = Distribution.of(model, fit.estimates, [modes for modes, _ in fit.effects]).take(rows).moments()
    return np.concatenate([[model.nobs], model.y[rows], *moments])


def _arrays_of(fit: Fit) -> dict[str, Any]:
    arrays: dict[str, Any] = {"estimates": fit.estimates, "se": fit.se, "covariance": fit.covariance}
    arrays |= {f"effects/{index}": np.stack(effects) for index, effects in enumerate(fit.effects)}
    if fit.freedom is not None:
        arrays |= {"freedom/covariance": fit.freedom.covariance, "freedom/changes": fit.freedom.changes}
    if draws := fit.draws:
        arrays["draws/parameters"] = draws.parameters
        arrays |= {f"draws/effects/{index}": effects for index, effects in enumerate(draws.effects)}
        arrays |= {f"draws/derived/{index}": derived for index, derived in enumerate(draws.derived.values())}
    return {name: array for name, array in arrays.items() if array is not None}


def _fit_from(model: Model, manifest: dict[str, Any], arrays: dict[str, Floats]) -> Fit:
    def numbered(folder: str) -> list[Floats]:
        count = sum(name.startswith(f"{folder}/") for name in arrays)
        return [arrays[f"{folder}/{index}"] for index in range(count)]

    found, draws = manifest["fit"], None
    if sampled := manifest.get("draws"):
        derived = dict(zip(sampled["derived"], numbered("draws/derived"), strict=True))
        effects, thinning = tuple(numbered("draws/effects")), sampled["effects_thinning"]
        draws = Draws(arrays["draws/parameters"], effects, thinning, derived, sampled["divergences"])
    rows = [{key: math.nan if value is None else value for key, value in row.items()} for row in found["coefficients"]]
    return Fit(
        model,
        arrays["estimates"],
        arrays.get("se"),
        found["loglik"],
        found["status"],
        tuple(found["notes"]),
        arrays.get("covariance"),
        tuple(found["at_boundary"]),
        tuple(GroupEffects(*effects) for effects in numbered("effects")),
        draws,
        posterior=tuple(rows) if found["sampled"] else (),
        details=found["details"],
        criteria=found["criteria"],
        freedom=Freedom(arrays["freedom/covariance"], arrays["freedom/changes"])
        if "freedom/changes" in arrays
        else None,
        **fields_of_details(found["details"]),
    )
