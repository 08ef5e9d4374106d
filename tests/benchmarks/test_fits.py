"""Likelihood fits, ours beside every peer that fits the model. Standard errors are included on both sides."""

import math
from statistics import median

import numpy as np
import pytest
from benchmarks.timing import OURS, OURS_BY_DEFAULT, OURS_WITH_PARSING

from glmmbench.judge.verdicts.record import CHANGES_CONCLUSION
from glmmbench.run.discovery import DEFAULTS_SUFFIX, load_method

GLM_PEERS = ("glmm", "gpboost", "glum", "statsmodels")
MIXED_PEERS = ("glmm", "gpboost")
MOST_GAIN_AT_DEFAULTS = 4
"""In the league, no library is more than this much quicker at its defaults than with our settings."""


def race(table, name, target, peers, full_peers=(), full=False, ours=OURS):
    """One test for each contender, ours first. Where glmmTMB is slow and not alone, it waits for --full."""
    return [
        pytest.param(
            table, name, target, ours, contender,
            id=f"{table}-{name}-{'ours' if contender == ours else contender}",
            marks=[pytest.mark.full] * (full or contender in full_peers),
        )
        for contender in (ours, *peers, *full_peers)
    ]  # fmt: skip


RACES = [
    *race("likelihood", "owls-zip", 10, ["gpboost", "glmmtmb"]),
    *race("likelihood", "owls-zinb1", 5, ["gpboost", "glmmtmb"]),
    *race("likelihood", "gopher", 2, [*MIXED_PEERS, "glmmtmb"]),
    *race("likelihood", "bbs", 2, GLM_PEERS),
    *race("likelihood", "grouseticks", 3, [*MIXED_PEERS, "glmmtmb"]),
    *race("likelihood", "verbagg", 2, [*MIXED_PEERS, "glmmtmb"]),
    *race("likelihood", "sim-100k-poisson", 10, MIXED_PEERS, ["glmmtmb"]),
    *race("likelihood", "sim-100k-zip", 10, ["gpboost"], ["glmmtmb"]),
    *race("likelihood", "sim-100k-nb", 3, MIXED_PEERS),
    *race("likelihood", "sim-100k-binary", 3, MIXED_PEERS),
    *race("likelihood", "sim-100k-slope", 10, ["glmm"]),
    *race("likelihood", "sim-100k-crossed", 10, ["glmm"], ["gpboost"]),
    *race("likelihood", "sim-1m-poisson", 10, MIXED_PEERS, full=True),
    *race("likelihood", "sim-1m-fixed", 2, GLM_PEERS, full=True),
    *race("likelihood", "sleepstudy", 2, ["glmm", "lme4"]),
    *race("likelihood", "gaussian-20k", 3, MIXED_PEERS),
    *race("likelihood", "gaussian-20k-slope", 3, ["glmm"]),
    *race("likelihood", "gaussian-1m-slope", 5, ["glmm"], full=True),
    *race("likelihood", "gaussian-simulated-insteval", 2, ["glmm"], ["gpboost", "lme4"]),
    *race("likelihood", "families-gamma", 5, MIXED_PEERS),
    *race("likelihood", "families-beta", 5, ["gpboost"], ["glmmtmb"]),
    *race("likelihood", "families-tweedie", 5, ["gpboost"], ["glmmtmb"]),
    *race("likelihood", "families-cloglog", 10, ["glmm"]),
    *race("likelihood", "families-dispersed", 100, ["glmmtmb"]),
    *race("likelihood", "families-narrow", 500, ["glmmtmb"], full=True),
    *race("likelihood", "series-100k", 30, [], ["gpboost", "glmmtmb"]),
    *race("likelihood", "field-500", 3, ["gpboost"]),
    *race("shapes", "unbalanced-groups", 10, MIXED_PEERS),
    *race("shapes", "100-fixed-effects", 2, ["gpboost"], ["glmm"]),
    *race("shapes", "1000-level-factor", 5, ["glum"], ["glmm"]),
    *race("shapes", "three-crossed-effects", 2, MIXED_PEERS),
    *race("shapes", "two-large-crossed-factors", 2, ["gpboost"], full=True),
    *race("shapes", "zinb2-with-slopes", 2, ["glmmtmb"]),
    *race("shapes", "large-counts-poisson", 2, ["glmm"], ["gpboost"]),
    *race("shapes", "large-counts-nbinom2", 2, ["glmm"], ["gpboost"]),
    # Here we start from the formula and the frame, while the peers still get matrices and group codes.
    *race("waiting", "owls-zip", 10, ["glmmtmb"], ours=OURS_WITH_PARSING),
    *race("waiting", "sim-100k-poisson", 2, MIXED_PEERS, ours=OURS_WITH_PARSING),
    *race("waiting", "sim-100k-binary", 2, MIXED_PEERS, ours=OURS_WITH_PARSING),
    *race("waiting", "sim-1m-poisson", 2, MIXED_PEERS, full=True, ours=OURS_WITH_PARSING),
    *race("waiting", "sim-1m-fixed", 2, GLM_PEERS, full=True, ours=OURS_WITH_PARSING),
]


@pytest.mark.parametrize(("table", "name", "target", "ours", "contender"), RACES)
def test_fit(table, name, target, ours, contender, fits, board, record):
    own, result = fits[name, ours], fits[name, contender]
    figure = board(table, name if ours == OURS else f"fit(Model(...)) on {name}", "s", target)
    assert own.status in ("ok", "boundary"), own
    figure.ours = median(own.seconds)
    if contender != ours:
        _enter(figure, contender, result, own)
        if _may_lead_at_defaults(figure, contender, result):
            usual = fits.at_defaults(name, contender)
            if usual.seconds and median(usual.seconds) < figure.peers.get(contender, math.inf):
                _enter(figure, contender + DEFAULTS_SUFFIX, usual, own)
    if not result.seconds:
        pytest.skip(f"{contender}: {result.note or result.status}")
    record(figure, result.seconds)


@pytest.mark.parametrize("name", ["owls-zip", "families-gamma", "sim-100k-poisson"])
def test_waiting_for_auto(name, fits, board, record):
    """Where Laplace is good enough, finding that out may cost half as much again, or 2 ms."""
    plain, default = fits[name, OURS], fits[name, OURS_BY_DEFAULT]
    assert plain.status == default.status == "ok", (plain, default)
    limit = max(1.5, 1 + 0.002 / median(plain.seconds))
    figure = board("waiting", f"auto over laplace on {name}", "x", limit, is_race=False)
    figure.ours = median(default.seconds) / median(plain.seconds)
    record(figure, default.seconds)


def _may_lead_at_defaults(figure, peer, result):
    if not (result.seconds and load_method(peer).as_it_comes):
        return False
    return median(result.seconds) < MOST_GAIN_AT_DEFAULTS * figure.peers.get(figure.fastest_peer, math.inf)


def _enter(figure, peer, result, own):
    if reason := _why_left_out(peer, result, own):
        figure.left_out[peer] = reason
    else:
        figure.peers[peer] = median(result.seconds)


def _why_left_out(peer, result, own):
    if result.loglik is None and result.status in ("ok", "boundary"):
        # Its solver only approximates the likelihood, so its estimates are compared.
        distance = np.nanmax(np.abs(np.subtract(result.estimates, own.estimates)) / own.se)
        return "" if distance < CHANGES_CONCLUSION else f"ended {distance:.1f} standard errors from the optimum"
    if result.status == "unavailable":
        return "not installed"
    if result.loglik is None:
        return result.note.rstrip(".").replace("It passed", "passed") or "no answer"
    shortfall = own.loglik - result.loglik
    # At the same estimates, a higher claim is the peer's rounding: 0.003 for gpboost with counts in the millions.
    if shortfall < -1e-3:
        distance = np.abs(np.subtract(result.estimates, own.estimates) / own.se).max()
        assert distance < 0.01, f"{peer} found a higher log-likelihood: {result.loglik} against {own.loglik}"
    # Peers stop at a relative change, so on large data they end a little below the optimum and still count.
    return f"ended {shortfall:,.1f} below the optimum" if shortfall > 0.05 + 1e-5 * abs(own.loglik) else ""
