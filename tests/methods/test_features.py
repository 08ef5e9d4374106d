"""A method is offered only the models that it declares, by every route."""

from dataclasses import replace

import pytest

import glmmbench
from glmmbench.contract import Method, Settings, features
from glmmbench.contract.method import why_unsupported
from glmmbench.model.families import family_names
from glmmbench.run.contract_test.check import examine
from glmmbench.run.contract_test.probes import PROBES, probe_model
from glmmbench.run.discovery import builtin_names, load_method
from glmmbench.run.processes.worker import Worker
from glmmbench.run.settings import run_settings


class Silent(Method):
    aim = "exact"

    def fit(self, model, settings):
        raise AssertionError("It was offered the model.")


def needing(feature):
    model = probe_model("gaussian").replace()
    vars(model)["features"] = model.features | {feature}
    return model


@pytest.mark.parametrize(
    ("probe", "expected"),
    [
        ("binomial rate", "family:binomial"),
        ("poisson, normal prior", "family:poisson offset random priors"),
        ("poisson, crossed effects", "family:poisson offset random several_factors"),
        ("poisson, uncorrelated slope", "family:poisson offset random slopes"),
        ("poisson, correlated slope", "family:poisson offset random slopes correlations"),
        ("zero part with an offset and a random intercept", "family:poisson offset zi zi:offset zi:random"),
    ],
)
def test_a_models_features(probe, expected):
    assert probe_model(probe).features == set(expected.split())


def test_an_unusual_link_is_a_feature():
    model = probe_model("poisson")
    other = model.replace(family=replace(model.family, chosen_link=probe_model("gaussian").family.link))
    assert other.features - model.features == {"link:identity"}


@pytest.mark.parametrize(
    ("feature", "words"), [("family:new", "the new family"), ("link:new", "the new link"), ("novelty", "novelty")]
)
def test_what_is_new_goes_only_to_those_who_declare_it(feature, words):
    model, refusal = needing(feature), f"It does not handle {words}."
    fit = glmmbench.fit(model, Silent())
    assert (fit.status, fit.notes) == ("unsupported", (refusal,))
    for method in map(load_method, builtin_names()):
        if not method.native or feature == "novelty":
            assert why_unsupported(method, model).startswith("It does not handle")
    assert why_unsupported(load_method("laplace"), model) == (refusal if feature == "novelty" else None)


def test_a_worker_keeps_to_the_declaration(tmp_path):
    (path := tmp_path / "narrow.py").write_text(
        "import glmmbench\nclass Narrow(glmmbench.Method):\n"
        "    aim, handles = 'exact', {'family:poisson'}\n    def fit(self, model, settings): 1 / 0\n"
    )
    with Worker(str(path), run_settings()) as worker:
        fit, _ = worker.measure(probe_model("poisson"))
    assert (fit.status, fit.notes) == ("unsupported", ("It does not handle an offset.",))


def test_the_contract_test_covers_all_that_can_be_declared():
    probed = {feature for name in PROBES for feature in probe_model(name).features}
    declared = {feature for name in builtin_names() for feature in load_method(name).handles}
    assert (declared - features.WILDCARDS) | features.families(*family_names()) <= probed


def test_a_misspelt_feature_fails_the_contract_test():
    class Misspelt(Silent):
        handles = frozenset({"poisson"})

    last = list(examine(Misspelt(), Settings()))[-1]
    assert last.outcome == "failed" and "['poisson']" in last.detail
