"""The commands that need no worker, and bad input to those that do."""

import json
import subprocess
import sys

import pandas as pd
import pytest

from glmmbench import InputError
from glmmbench.cli.data_options import Modelling

from catalogue import REFERENCES, data_path
from commands import COUNTS, glmmbench, probe


@pytest.fixture
def counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "counts.csv").write_text(COUNTS)
    return "counts.csv"


def test_help_and_list_import_nothing_heavy():
    script = """
import sys
from glmmbench.cli.commands import app
for arguments in (["--help"], ["compare", "--help"], ["list"]):
    app(arguments, standalone_mode=False)
print("heavy:", *sorted({"numpy", "pandas", "numba", "scipy", "matplotlib"} & set(sys.modules)))
"""
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert out.endswith("heavy:\n")
    for word in ("run-all", "check-method", "simulate", "--save-case", "owls", "laplace-sparse", "chains=4"):
        assert word in out


def test_fit_prints_the_answer_of_r_as_json():
    reference = REFERENCES["owls-zip"]
    status, out, _ = glmmbench("fit", data_path("owls"), reference["formula"], "--zi", "~1", "--json")
    fit = json.loads(out)
    assert (status, fit["status"], fit["nobs"]) == (0, "ok", 599)
    assert fit["loglik"] == pytest.approx(reference["loglik"], abs=1e-3)
    assert [row["term"] for row in fit["coefficients"]] == [row["term"] for row in reference["coefficients"]]


def test_fit_reads_the_sheet_baseline_and_rows_asked_for(counts):
    frame = pd.read_csv(counts)
    with pd.ExcelWriter("field work.xlsx") as book:
        frame[:5].to_excel(book, sheet_name="pilot", index=False)
        frame.to_excel(book, sheet_name="été", index=False)
    options = "--sheet", "été", "--baseline", "g=c", "--drop-row", "1,4-5", "-m", probe()
    fit = json.loads(glmmbench("fit", "field work.xlsx", "y ~ g", *options, "--json").out)
    means = frame.drop([0, 3, 4]).groupby("g").y.mean()
    rates = {row["term"]: 2.718281828459045 ** row["estimate"] for row in fit["coefficients"]}
    assert rates == pytest.approx({"(Intercept)": means.c, "ga": means.a / means.c, "gb": means.b / means.c})
    assert "21 rows" in glmmbench("fit", "field work.xlsx", "y ~ g", *options).out


def test_fit_says_when_its_errors_are_too_small(counts):
    formula = "SiblingNegotiation ~ FoodTreatment + (1|Nest)"
    assert "errors are too small" in glmmbench("fit", data_path("owls"), formula).out
    assert "too small" not in glmmbench("fit", data_path("owls"), formula, "--family", "nbinom2").out
    assert "too small" not in glmmbench("fit", counts, "y ~ x").out


def test_a_fit_that_did_not_converge_exits_1(counts):
    status, out, _ = glmmbench("fit", counts, "y ~ x", "-m", probe(does="nan"))
    assert status == 1 and "not_converged" in out


def test_a_method_that_raises_in_fit_exits_1_without_a_traceback(counts):
    status, out, err = glmmbench("fit", counts, "y ~ x", "-m", probe(does="raise"))
    assert status == 1 and "RuntimeError" in out and "Traceback" not in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "nowhere.csv", "y ~ x"], "There is no file"),
        (["fit", "counts.csv", "y ~ x", "--family", "poison"], "Did you mean 'poisson'"),
        (["fit", "counts.csv", "y ~ x", "-m", "em", "-m", "laplace"], "takes one method"),
        (["fit", "counts.csv", "y ~ x + (1|g)", "-m", "irls"], "irls cannot fit this model"),
        (["compare", "counts.csv", "y ~ X"], "Did you mean 'x'"),
        (["compare", "counts.csv", "y ~ x", "-m", "lapalce"], "Did you mean 'laplace'"),
        (["compare", "counts.csv", "y ~ x", "--time", "year"], "Unknown column 'year'"),
        (["compare", "counts.csv", "y ~ x", "--coordinates", "x"], "takes two columns"),
        (["compare", "counts.csv", "y ~ x", "--export", "jpeg"], "Unknown export format"),
        (["compare", "counts.csv", "y ~ x", "--prior", "normal(0, 1)"], "--prior needs a name"),
        (["compare", "counts.csv", "y ~ x", "--out", "counts.csv"], "Choose another with --out"),
        (["compare", "counts.csv", "y ~ x", "--out", "counts.csv", "--save-case", "saved"], "Choose another"),
        (["fit", "y ~ x", "counts.csv"], "The file comes first"),
        (["compare", "y ~ x", "counts.csv"], "The file comes first"),
        (["fit", "counts.csv", "y", "/home/me", "x"], "Put each formula in quotes"),
        (["compare", "counts.csv", "y", "~", "x"], "Put each formula in quotes"),
        (["fit", "counts.csv", "y ~ x", "y ~ g"], "takes one formula"),
        (["fit", "counts.csv", "y ~ x", "--family", "poisson,nbinom2"], "takes one family"),
        (["compare", "counts.csv", "y ~ x", "--family", "poisson, nbinom3"], "The family 'nbinom3' is not supported"),
        (["compare", "counts.csv", "y ~ x", "--export", "png,jpeg"], "Unknown export format 'jpeg'"),
        (["run", "owl"], "Did you mean 'owls'"),
        (["run", "owls", "--model", "zipp"], "Did you mean 'zip'"),
        (["run", "owls", "--timeout", "0"], "above 0"),
        (["run", "owls", "--weights", "w"], "No such option"),
        (["report", "nothing"], "is not a stored run"),
        (["check-method", "nowhere.py"], "There is no method file"),
    ],
)
def test_bad_input_exits_2_with_its_cause_and_leaves_no_run(counts, tmp_path, arguments, message):
    status, out, err = glmmbench(*arguments)
    assert (status, out) == (2, "")
    assert message in err
    assert not (tmp_path / "results").exists()


def test_options_are_parsed_where_names_hold_their_separators():
    found = Modelling(
        priors=["fixef[I(x == 1)]=normal(0, 3)", "ranef = gamma(mean=1, shape=2)"],
        baselines=["dose=<=5"],
        levels=['town=Ayr, "Perth, WA"'],
        drop_rows=["3", "7-9, 12"],
    ).arguments()
    assert found["priors"] == {"fixef[I(x == 1)]": "normal(0, 3)", "ranef": "gamma(mean=1, shape=2)"}
    assert found["levels"] == {"dose": "<=5", "town": ["Ayr", "Perth, WA"]}
    assert found["drop_rows"] == [3, 7, 8, 9, 12]


@pytest.mark.parametrize("rows", ["9-7", "-3", "x", "1-999999999"])
def test_bad_row_numbers_are_refused(rows):
    with pytest.raises(InputError, match="--drop-row takes"):
        Modelling(drop_rows=[rows]).arguments()


def test_fit_tests_terms_and_gives_means():
    start = "fit", data_path("quine"), "Days ~ Eth * Age", "--anova", "--means", "Eth", "--by", "Age", "--at", "Age=F1"
    status, out, _ = glmmbench(*start)
    assert status == 0 and "Eth:Age" in out and "A / N" in out
    found = json.loads(glmmbench(*start, "--json").out)
    assert [row["df"] for row in found["anova"]] == [1, 3, 3]
    days = pd.read_csv(data_path("quine")).query("Age == 'F1'").groupby("Eth").Days.mean()
    assert [row["estimate"] for row in found["means"]] == pytest.approx(days.tolist(), rel=1e-5)
    assert found["pairs"][0]["estimate"] == pytest.approx(days.A / days.N, rel=1e-5)
    assert glmmbench(*start[:3], "--by", "Age").status == glmmbench(*start[:3], "--means", "Sex").status == 2
