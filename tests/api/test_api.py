import subprocess
import sys
from io import StringIO

import numpy as np
import pandas as pd
import pytest

import glmmbench
from glmmbench.fitted import FittedModel

from catalogue import assert_matches_reference, reference_model
from commands import COUNTS, PROBE, probe

FRAME = pd.read_csv(StringIO(COUNTS))
MODEL = glmmbench.Model("y ~ x", FRAME)


def test_fit_gives_the_answer_of_r():
    fit = glmmbench.fit(reference_model("owls-zip").replace(reml=False))
    assert isinstance(fit, FittedModel)
    assert_matches_reference(fit, "owls-zip")


def test_a_method_that_cannot_fit_the_model_says_why():
    fit = glmmbench.fit(reference_model("owls-zip"), "irls")
    assert fit.status == "unsupported" and fit.notes and fit.coefficients.empty


def test_a_sampler_is_diagnosed_and_repeats_from_its_seed():
    first, again, other = (glmmbench.fit(MODEL, probe(does="sample"), seed=seed) for seed in (3, 3, 4))
    assert first.coefficients.ess.min() > 400
    assert first.estimates.tolist() == again.estimates.tolist() != other.estimates.tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: glmmbench.fit("y ~ x"), "takes a glmmbench.Model"),
        (lambda: glmmbench.fit(MODEL, threads=0), "above 0"),
        (lambda: glmmbench.fit(MODEL, 3), "A method is a name"),
        (lambda: glmmbench.compare(FRAME), "Give a glmmbench.Model"),
        (lambda: glmmbench.compare("y ~ x", FRAME), "is no case"),
        (lambda: glmmbench.compare(PROBE, "y ~ x"), "is no case"),
        (lambda: glmmbench.fit(MODEL, timeout=float("inf")), "above 0"),
        (lambda: glmmbench.compare([]), "at least one model"),
        (lambda: glmmbench.compare(MODEL, resume=True), "give the same `out`"),
        (lambda: glmmbench.Run("nowhere"), "not a stored run"),
    ],
)
def test_bad_arguments_are_input_errors(call, message):
    with pytest.raises(glmmbench.InputError, match=message):
        call()


@pytest.fixture(scope="module")
def run():
    class Inline(glmmbench.Method):
        """Defined where no worker could import it, as in a notebook."""

        aim = "exact"

        def fit(self, model, settings):
            return glmmbench.Fit(model, np.zeros(2), np.ones(2))

    return glmmbench.compare(MODEL, [Inline, PROBE, probe(does="sample")], repeats=0)


def test_a_run_shows_its_tables(run):
    verdicts = run.verdicts.set_index("method").verdict
    assert (verdicts["Inline"], verdicts["probe"]) == ("differs", "agrees")
    assert len(run.estimates) == 6 and len(run.timings) == 3
    assert "<table" in run._repr_html_() and "differs" in repr(run)
    assert run.fit("probe").loglik == glmmbench.fit(MODEL, PROBE).loglik


def test_a_run_is_drawn_saved_and_opened_again(run, tmp_path):
    assert len(run.plot().axes) >= 2
    assert "Inline" in run.report(tmp_path / "run.html").read_text("utf-8")
    again = glmmbench.Run(run.save(tmp_path / "kept"))
    pd.testing.assert_frame_equal(again.estimates, run.estimates)


def test_stored_draws_open_in_arviz(run):
    posterior = run.to_arviz("probe:does=sample").posterior
    slope = posterior["cond"].sel(cond_term="x")
    assert slope.shape == (4, 500)
    assert float(slope.mean()) == pytest.approx(run.fit("probe:does=sample").estimates[1], rel=1e-5)
    with pytest.raises(glmmbench.InputError, match="no draws"):
        run.to_arviz("probe")


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_its_neighbours_shadow_nothing(tmp_path):
    (tmp_path / "counts.csv").write_text(COUNTS)
    (tmp_path / "methods.py").write_text("raise SystemExit('the wrong methods')")
    (tmp_path / "script.py").write_text(
        "import glmmbench, pandas\nprint('started')\n"
        "run = glmmbench.compare(glmmbench.Model('y ~ x', pandas.read_csv('counts.csv')), 'laplace')\n"
        "print(*run.verdicts.verdict)\n"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["started", "agrees"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["counts.csv", "methods.py", "script.py"]


def test_a_table_of_the_report_is_a_frame(run):
    slope = run.table("fit").set_index("Parameter").Estimate["x"]
    assert slope == pytest.approx(glmmbench.fit(MODEL).estimates[1], rel=1e-3)


def test_a_report_is_not_mistaken_for_a_pdf(run, tmp_path):
    with pytest.raises(glmmbench.InputError, match="export='pdf'"):
        run.report(tmp_path / "paper.pdf")
    assert not any(tmp_path.iterdir())
