import shutil

import numpy as np
import pandas as pd
import pytest

from glmmbench import InputError, Model
from glmmbench.contract import Settings
from glmmbench.contract.method import why_unsupported
from glmmbench.model.cases.case import case_from_models, load_case
from glmmbench.run.discovery import builtin_names, load_method
from glmmbench.run.plan import make_plan

from commands import CASE, PROBE, write_case

SLOW = {"pymc", "stan", "jags", "mcmcglmm", "glmm-quadrature", "lme4-quadrature"}
SOLVERS = {"laplace", "laplace-dense", "laplace-separable", "laplace-sparse", "irls", "quadrature"}


def given(plan, case, model):
    return {method for *whose, method in plan.pairs if whose == [case, model]}


def test_the_usual_plan_follows_the_case():
    plan = make_plan([load_case("owls"), load_case("epilepsy")])
    assert given(plan, "owls", "zip") == set(builtin_names()) - {"laplace-separable"}
    assert given(plan, "epilepsy", "slopes") == set(builtin_names()) - SLOW - {"laplace-separable"}
    assert given(plan, "owls", "poisson") == {"auto"}
    assert given(plan, "owls", "zinb2") == {"auto", "gpboost"}
    assert plan.pairs[0] == ("owls", "zip", "auto")


def test_full_gives_every_model_to_every_method():
    case = load_case("quine")
    plan = make_plan([case], breadth="full")
    assert all(
        given(plan, "quine", model) >= {*builtin_names(), "gpboost-defaults"} - SOLVERS for model in case.variants
    )


def test_named_methods_get_every_model_in_the_order_given():
    plan = make_plan([load_case("gopher")], ["mcmc:ess=500", "mcmc", "mcmc"], models=["plain", "fixed"])
    assert plan.pairs == [
        ("gopher", model, method) for method in ("mcmc:ess=500", "mcmc") for model in ("plain", "fixed")
    ]


def test_compare_leaves_out_what_is_slow_or_not_installed(monkeypatch):
    monkeypatch.setenv("PATH", "")
    methods = set(make_plan([load_case("epilepsy")], breadth="compare").entrants)
    assert methods - {"gpboost", "glmm"} == {"auto", "laplace", "quadrature", "mcmc", "statsmodels", "glum"}


def test_two_things_of_one_name_are_refused(tmp_path):
    first, second = (load_case(write_case(tmp_path / parent / "counts")) for parent in "ab")
    with pytest.raises(InputError, match="Two different cases"):
        make_plan([first, second])
    with pytest.raises(InputError, match="Two different methods"):
        make_plan([first], [str(PROBE), str(shutil.copy(PROBE, tmp_path))])


def test_a_case_file_cannot_run_code(tmp_path):
    folder = write_case(tmp_path / "counts")
    (folder / "theirs.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (folder / "case.toml").write_text(CASE + f"methods = ['{folder / 'theirs.py'}']")
    with pytest.raises(InputError, match="Give files with -m"):
        make_plan([load_case(folder)])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("case", "model", "racing"),
    [
        ("owls", "zip", {"laplace", "laplace-dense", "laplace-sparse", "quadrature"}),
        ("verbagg", "crossed", {"laplace", "laplace-dense"}),
        ("quine", "gaussian", {"laplace"}),
    ],
)
def test_our_solvers_race_only_where_they_run_different_code(case, model, racing):
    cases = [load_case(case)]
    planned = given(make_plan(cases, breadth="full"), case, model) & SOLVERS
    assert {name for name in planned if not why_unsupported(load_method(name), cases[0].models[model])} == racing
    assert given(make_plan(cases, sorted(SOLVERS)), case, model) == SOLVERS


@pytest.mark.parametrize(("case", "model"), [("owls", "zip"), ("grouseticks", "nested")])
def test_a_route_names_the_solver_that_runs(case, model):
    method, model = load_method("laplace"), load_case(case).models[model]
    assert method.route(model).endswith(method.fit(model, Settings()).details["solver"])


def test_compare_leaves_out_what_is_slow_on_large_data(capsys):
    frame = pd.DataFrame({"y": np.arange(20_001) % 7, "g": np.arange(20_001) % 30})
    case = case_from_models({"large": Model("y ~ (1|g)", frame), "small": Model("y ~ (1|g)", frame[:600])})
    plan = make_plan([case], breadth="compare")
    large, small = (given(plan, case.name, model) for model in ("large", "small"))
    assert {"auto", "laplace", "quadrature"} <= large and not {"mcmc", "glmmtmb"} & large and "mcmc" in small
    assert "mcmc" in capsys.readouterr().err
    assert given(make_plan([case], ["mcmc"], "compare"), case.name, "large") == {"mcmc"}
