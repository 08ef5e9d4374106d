"""The real models that all tests share, with R's answers for them."""

import json
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

from glmmbench.model.cases.case import load_case
from glmmbench.model.cases.download import local_copy
from glmmbench.model.model import Model

TESTS = Path(__file__).parent
REFERENCES = {entry["id"]: entry for entry in json.loads((TESTS / "references.json").read_text())}
POSTERIORS = json.loads((TESTS / "posteriors.json").read_text())


def data_path(name):
    for_tests_only = TESTS / "data" / f"{name}.csv"
    return for_tests_only if for_tests_only.exists() else TESTS.parent / "cases" / name / f"{name}.csv"


@cache
def _read(name):
    if data_path(name).exists():
        return pd.read_csv(data_path(name))
    case = load_case(name)
    source = case.file.download
    # Tests never download.
    if source and not local_copy(case.file.data, source.sha256):
        return f"{case.file.data} is neither cached nor in the folder that GLMMBENCH_DATA names"
    return case.table


def read_data(name):
    """A data set as a frame of the caller's own. Skips the test where it would have to be downloaded."""
    found = _read(name)
    if isinstance(found, str):
        pytest.skip(found)
    return found.copy()


def reference_model(reference_id, **changes):
    """`changes` replace arguments of Model, as in `sampling_priors={...}`."""
    entry = REFERENCES[reference_id]
    arguments = {name: entry[name] for name in ("formula", "family", "zi", "priors", "levels") if name in entry}
    arguments["drop_rows"] = [entry["drop_row"]] if "drop_row" in entry else []
    return Model(frame=read_data(entry["data"]), **arguments | changes)


def assert_matches_reference(fit, reference_id, estimate_tolerance=0.02):
    """Log-likelihood to 1e-3, estimates to 0.02 standard errors, errors to 1%, other parameters to 1% or 0.005.

    All are ten times wider where the reference says to compare loosely.
    """
    entry = REFERENCES[reference_id]
    slack = 10 if "loosely" in entry.get("note", "") else 1
    assert fit.nobs == entry["nobs"]
    assert list(fit.model.parameters) == [(row["component"], row["term"]) for row in entry["coefficients"]]
    if "loglik" in entry:
        assert fit.loglik == pytest.approx(entry["loglik"], abs=1e-3 * slack), f"log-likelihood {fit.loglik}"
    for found, row in zip(fit.rows(), entry["coefficients"], strict=True):
        message = f"{reference_id}: got {found['estimate']} (SE {found['se']}), expected {row}"
        if "se" in row:
            assert abs(found["estimate"] - row["estimate"]) <= estimate_tolerance * slack * row["se"], message
            assert found["se"] == pytest.approx(row["se"], rel=0.01 * slack), message
        else:
            assert found["estimate"] == pytest.approx(row["estimate"], rel=0.01 * slack, abs=0.005 * slack), message
