"""A saved fit opens as it was, and a bad file is refused by name."""

import json
import zipfile
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import glmmbench
from glmmbench import InputError, Model
from glmmbench.fitted import FittedModel

from catalogue import read_data

STORED = Path(__file__).with_name("saved-1")
FORMULA = "count ~ mined + poly(cover, 2) + (1|site)"


@pytest.fixture(scope="module")
def fit():
    table = read_data("salamanders").rename(index=lambda row: f"visit {row}")
    table.loc["visit 7", "cover"] = np.nan
    options = {"levels": {"mined": "yes"}, "drop_rows": [3], "priors": {"fixef[minedno]": "normal(0, 3)"}}
    return glmmbench.fit(Model(FORMULA, table, zi="~mined", **options))


def assert_same(fit, loaded):
    assert repr(loaded) == repr(fit)
    assert loaded.as_dict() == fit.as_dict()
    assert loaded.model.fingerprint == fit.model.fingerprint
    for name in ("coefficients", "vcov", "random_effects"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(fit, name), check_exact=True)
    for effects in (True, False):
        found, expected = (each.predict(random_effects=effects) for each in (loaded, fit))
        pd.testing.assert_frame_equal(found, expected, check_exact=True, check_index_type=False)


def rewritten(path, target, change):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "fit.json":
                change(manifest := json.loads(content))
                content = json.dumps(manifest)
            new.writestr(name, content)
    return target


def test_a_fit_comes_back_whole(fit, tmp_path):
    loaded = glmmbench.load(fit.save(tmp_path / "fit.glmm"))
    assert_same(fit, loaded)
    assert_same(fit, glmmbench.load(loaded.save(tmp_path / "fit.glmm")))
    new = {"mined": ["no"], "cover": [0.3], "site": ["VF-1"]}
    pd.testing.assert_frame_equal(loaded.predict(new), fit.predict(new))
    np.testing.assert_allclose(loaded.update("~ . + spp").estimates, fit.update("~ . + spp").estimates)


@pytest.mark.parametrize(
    ("formula", "data", "method", "options"),
    [
        ("Reaction ~ Days + (Days|Subject)", "sleepstudy", "auto", {"family": "gaussian", "reml": True}),
        ("Reaction ~ Days", "sleepstudy", "auto", {"family": "gaussian", "disp": "~Days", "weights": "Days + 1"}),
        ("incidence/size ~ period", "cbpp", "auto", {"family": "binomial(link = 'probit')", "weights": "size"}),
        ("Days ~ .", "quine", "auto", {"family": "quasipoisson"}),
        ("count ~ mined + (1|site)", "salamanders", "mcmc", {"sampling_priors": {"ranef": "halfnormal(1)"}}),
    ],
)
def test_every_kind_of_fit_comes_back(formula, data, method, options, tmp_path):
    fit = glmmbench.fit(Model(formula, read_data(data), **options), method)
    assert_same(fit, glmmbench.load(fit.save(tmp_path / "fit.glmm")))


@pytest.mark.parametrize(
    "index",
    [
        pd.MultiIndex.from_product([["a", "b"], range(12)], names=["plot", None]),
        pd.date_range("2020-01-01", periods=24, tz="UTC"),
        pd.Index([7] * 24, name="y"),
    ],
)
def test_any_table_comes_back(index, tmp_path):
    rows = np.arange(24)
    columns = {
        "y": rows * 7 % 5,
        "dose": pd.Categorical(rows % 3, categories=[2, 0, 1, 9]),
        "band": pd.cut(rows, 2),
        "mixed": [1, "b"] * 6 + ["b", "b", 1, 1] * 3,
        "flag": pd.array([True, False, None, True, False] * 4 + [True] * 4, "boolean"),
        "size": [Decimal(int(row) ** 2) / 100 for row in rows],
        "day": [date(2020, 1, 1 + row) for row in range(24)],
        "unused": [{"a": [row]} for row in rows],
    }
    table = pd.DataFrame(columns).set_axis(index)
    table.insert(0, "unused", 2**70, allow_duplicates=True)
    fit = glmmbench.fit(Model("y ~ dose + band + mixed + flag + size", table))
    loaded = glmmbench.load(fit.save(tmp_path / "fit.glmm"))
    assert_same(fit, loaded)
    pd.testing.assert_frame_equal(loaded.predict(table), fit.predict(table))


def test_a_doubt_about_an_unused_column_is_kept(tmp_path):
    (tmp_path / "counts.csv").write_text("y,depth\n" + "".join(f"{row % 4},{row or -999}\n" for row in range(30)))
    loaded = glmmbench.load(glmmbench.fit(Model("y ~ 1", tmp_path / "counts.csv")).save(tmp_path / "fit.glmm"))
    with pytest.raises(InputError, match="code for a missing value"):
        loaded.update("~ depth")


@pytest.mark.filterwarnings("ignore:The fit did not converge")  # the chains are short, to keep the file small
def test_files_of_format_1_open():
    """These files are never written again. The values are those that their fits gave before they were saved."""
    expected = json.loads((STORED / "expected.json").read_text())
    for name, values in expected["predictions"].items():
        fit = glmmbench.load(STORED / f"{name}.glmm")
        for effects, table in zip((True, False), values, strict=True):
            np.testing.assert_allclose(fit.predict(expected["rows"], random_effects=effects), table, rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(version=2, written_by="9.0"), "format 2.*glmmbench 9.0 wrote it. Upgrade"),
        (lambda manifest: manifest["arguments"].update(novel=1), "'novel', which this release lacks"),
        (lambda manifest: manifest["arguments"].update(zi="~1"), "other parameters or groups"),
        (lambda manifest: manifest["arguments"].update(link="sqrt"), "other rows or means"),
        (lambda manifest: manifest.pop("fit"), "is damaged"),
    ],
)
def test_a_newer_or_altered_file_is_refused(fit, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        glmmbench.load(rewritten(fit.save(tmp_path / "fit.glmm"), tmp_path / "other.glmm", change))


def test_a_damaged_file_is_refused(fit, tmp_path):
    path = fit.save(tmp_path / "fit.glmm")
    whole = path.read_bytes()
    flipped = whole[:4000] + bytes([whole[4000] ^ 1]) + whole[4001:]
    for content, message in [(whole[:-100], "only part of one"), (b"", "no saved fit"), (flipped, "is damaged")]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            glmmbench.load(path)
    with pytest.raises(InputError, match="There is no file"):
        glmmbench.load(tmp_path / "none.glmm")


def test_a_method_that_a_file_names_is_not_run(fit, tmp_path):
    path = rewritten(fit.save(tmp_path / "a.glmm"), tmp_path / "b.glmm", lambda found: found.update(method="mine.py"))
    with pytest.raises(InputError, match="not at hand"):
        glmmbench.load(path).update("~ . - mined")


def test_no_good_file_is_lost(fit, tmp_path, monkeypatch):
    data = tmp_path / "counts.csv"
    data.write_text("y\n1\n")
    with pytest.raises(InputError, match="is no saved fit, so it is left"):
        fit.save(data)
    path = fit.save(tmp_path / "fit.glmm")
    whole = path.read_bytes()
    with pytest.raises(InputError, match="can be saved"):
        glmmbench.fit(fit.model.with_response(fit.model.y[::-1])).save(path)

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        fit.save(path)
    assert (path.read_bytes(), data.read_text(), len(list(tmp_path.iterdir()))) == (whole, "y\n1\n", 2)


def test_relatives_are_kept_and_their_file_is_not_needed(tmp_path):
    pedigree = tmp_path / "pedigree.csv"
    pedigree.write_text("animal,dam,sire\na,,\nb,,\nc,a,b\nd,a,b\ne,a,b\nf,c,d\n")
    table = pd.DataFrame({"animal": list("abcdef") * 5, "y": np.arange(30) % 4})
    model = Model("y ~ 1 + (1|gr(animal, cov = A))", table, known={"A": pedigree})
    pedigree.unlink()
    path = FittedModel(model, np.array([0.1, 0.5])).save(tmp_path / "fit.glmm")
    assert glmmbench.load(path).model.fingerprint == model.fingerprint
