"""What a run adds to its records once the fits are done."""

import numpy as np
import pandas as pd
import pytest

import glmmbench
from glmmbench.results.store import StoredRun
from glmmbench.run.discovery import load_method


def test_only_draws_of_the_model_itself_are_scored_by_its_likelihood():
    if reason := load_method("mcmcglmm").unavailable():
        pytest.skip(reason)
    counts = pd.DataFrame({"y": np.random.default_rng(1).negative_binomial(3, 0.2, 60)})
    run = glmmbench.compare(glmmbench.Model("y ~ 1", counts), ["mcmc", "mcmcglmm"], repeats=0)
    own, neighbour = StoredRun(run.folder).records
    assert own.status == neighbour.status == "ok"
    assert own.criteria and not neighbour.criteria
