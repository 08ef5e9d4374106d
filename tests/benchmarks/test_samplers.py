"""The smallest bulk ESS per second on one core, warm-up included, on each case's headline model."""

from functools import cache
from math import hypot
from statistics import median

import pytest
from benchmarks.timing import time_sampling

from glmmbench.model.cases.case import case_names, load_case

from catalogue import read_data

TARGETS = {"owls": 20, "bbs": 5, "bbs-simulated": 5}
OTHER_TARGET = 3
BY_DEFAULT = ("owls", "bbs")
SECONDS = 200


def races():
    for case in case_names(default_only=True):
        # Of a fixed length, so that it pays for one warm-up. The adapter centres the columns itself.
        peers = [f"pymc:draws={300 if case == 'verbagg' else 1000}"] + ["jags:draws=400"] * (case == "owls")
        for contender in ("mcmc", *peers):
            name = contender.partition(":")[0]
            marks = [pytest.mark.full] * (case not in BY_DEFAULT or name == "jags")
            yield pytest.param(case, contender, id=f"{case}-{'ours' if name == 'mcmc' else name}", marks=marks)


@cache
def sampled(workers, case_name, contender):
    if case_name == "bbs":
        read_data("bbs")  # skips where the file would have to be downloaded
    case = load_case(case_name)
    name = contender.partition(":")[0]
    return workers.run(name, 1, 2 * SECONDS, time_sampling, contender, case.models[case.headline], SECONDS)


@pytest.mark.full
def test_owls_against_pymc_tuned_by_hand(workers, board, record):
    """The best settings that we found for this one model. They are no safe default, and only parity is asked for."""
    own, result = (sampled(workers, "owls", spec) for spec in ("mcmc", "pymc:draws=1000,centred=true,low_rank=true"))
    assert own.status == result.status == "ok"
    figure = board("samplers", "owls, PyMC with centred effects and a low-rank metric", "ESS/s", 1)
    figure.ours, figure.peers["pymc"] = ess_per_second(own), ess_per_second(result)
    record(figure, result.seconds)


def ess_per_second(result):
    return median(ess / seconds for ess, seconds in zip(result.ess, result.seconds, strict=True))


@pytest.mark.parametrize(("case", "contender"), list(races()))
def test_sampling(case, contender, workers, board, record):
    own, result = sampled(workers, case, "mcmc"), sampled(workers, case, contender)
    figure, name = board("samplers", case, "ESS/s", TARGETS.get(case, OTHER_TARGET)), contender.partition(":")[0]
    assert own.status == "ok", own.note
    figure.ours = ess_per_second(own)
    if not result.posterior:
        figure.left_out[name] = "not installed" if result.status == "unavailable" else "no draws in time"
        pytest.skip(f"{name}: {result.note}")
    record(figure, result.seconds)
    if contender == "mcmc":
        return

    figure.peers[name] = ess_per_second(result)
    for ours, theirs in zip(own.posterior, result.posterior, strict=True):
        # The errors of short chains are themselves rough, hence the wide limit.
        assert abs(ours["estimate"] - theirs["estimate"]) < 6 * hypot(ours["mcse"], theirs["mcse"]), (ours, theirs)
