"""The small simulated models of the contract test. Each is easy to fit, and shows one convention."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmmbench.model.distribution import simulate_response
from glmmbench.model.families import family_names, get_family
from glmmbench.model.model import Model

_GROUPS, _ROWS_PER_GROUP = 24, 12
_COUNTS = "y ~ x + offset(log(area))"
_SUCCESSES = "cbind(y, n - y) ~ x + offset(log(area))"


class Probe(NamedTuple):
    formula: str
    truth: tuple[float, ...]
    """In the order of `Model.parameters`."""
    arguments: dict[str, Any]


def _probe(formula: str, *truth: float, **arguments: Any) -> Probe:
    return Probe(formula, truth, arguments)


# Dispersions lie far from their reciprocals, SDs from their squares, and the zero part's logits from 0.
PROBES = {
    "poisson": _probe(_COUNTS, 1.0, 0.4),
    "poisson, random intercept": _probe(f"{_COUNTS} + (1|g)", 0.5, 0.4, 0.45),
    "poisson, crossed effects": _probe(f"{_COUNTS} + (1|g) + (1|h)", 0.5, 0.4, 0.3, 0.7),
    "poisson, correlated slope": _probe(f"{_COUNTS} + (x|g)", 1.0, 0.4, 0.6, 0.35, 0.5),
    "poisson, uncorrelated slope": _probe(f"{_COUNTS} + (x||g)", 1.0, 0.4, 0.6, 0.3),
    "poisson, normal prior": _probe(f"{_COUNTS} + (1|g)", 0.5, 0.4, 0.45, priors={"fixef": "normal(0, 0.05)"}),
    "poisson, prior on the SD": _probe(f"{_COUNTS} + (1|g)", 0.5, 0.4, 0.3, priors={"ranef": "gamma(1, 200)"}),
    "zero-inflated poisson": _probe(_COUNTS, 1.5, 0.4, -1.0, zi="~1"),
    "zero-inflated poisson, random intercept": _probe(f"{_COUNTS} + (1|g)", 1.5, 0.4, -1.0, 0.7, 0.4, zi="~x"),
    "zero part with an offset and a random intercept": _probe(
        _COUNTS, 1.5, 0.4, -1.5, 1.5, zi="~1 + offset(log(n / 4)) + (1|g)"
    ),
    "nbinom1": _probe(_COUNTS, 1.5, 0.4, 3.0, family="nbinom1"),
    "nbinom2": _probe(_COUNTS, 1.5, 0.4, 3.0, family="nbinom2"),
    "zero-inflated nbinom2": _probe(_COUNTS, 2.0, 0.4, -1.0, 3.0, family="nbinom2", zi="~1"),
    "geometric": _probe(_COUNTS, 1.0, 0.4, family="geometric"),
    "quasipoisson": _probe(_COUNTS, 1.0, 0.4, family="quasipoisson"),
    "truncated poisson": _probe(_COUNTS, 0.0, 0.4, family="truncated_poisson"),
    "nbinom2 hurdle": _probe(_COUNTS, 1.0, 0.4, -1.0, 0.7, 3.0, family="truncated_nbinom2", zi="~x"),
    "binomial rate": _probe("cbind(y, n - y) ~ 1", -1.0, family="binomial", sampling_priors={"fixef": "beta(1, 1)"}),
    "binomial, random intercept": _probe(f"{_SUCCESSES} + (1|g)", -1.0, 0.4, 0.5, family="binomial"),
    "betabinomial": _probe(_SUCCESSES, -1.0, 0.4, 4.0, family="betabinomial"),
    "gaussian": _probe(_COUNTS, 1.0, 0.4, 0.3, family="gaussian"),
    "gaussian, random intercept": _probe(f"{_COUNTS} + (1|g)", 1.0, 0.4, 0.5, 0.3, family="gaussian"),
    "gaussian, REML": _probe(f"{_COUNTS} + (1|h)", 1.0, 0.4, 0.5, 0.3, family="gaussian", reml=True),
}


def _of_every_family() -> Iterator[tuple[str, Probe]]:
    """Each with and without random effects, since many libraries fit only one of the two."""
    for family in map(get_family, family_names()):
        formula, intercept = (_SUCCESSES, -1.0) if family.response.has_trials else (_COUNTS, 1.5)
        name, dispersion = family.name.replace("_", " "), [3.0] if family.dispersion else []
        yield name, _probe(formula, intercept, 0.4, *dispersion, family=family.name)
        if not family.quasi:
            mixed = _probe(f"{formula} + (1|g)", intercept, 0.4, 0.45, *dispersion, family=family.name)
            yield f"{name}, random intercept", mixed


PROBES |= {name: probe for name, probe in _of_every_family() if name not in PROBES}


@cache
def probe_model(name: str) -> Model:
    formula, truth, arguments = PROBES[name]
    rng = np.random.default_rng(0)
    rows = np.arange(_GROUPS * _ROWS_PER_GROUP)
    table = pd.DataFrame(
        {
            "x": rng.normal(size=len(rows)),
            "area": rng.uniform(1, 3, len(rows)),
            "n": rng.integers(4, 16, len(rows)),
            "g": rows // _ROWS_PER_GROUP,
            "h": rows % _ROWS_PER_GROUP,
            "y": 1 + rows % 3,
        }
    )
    # Poisson counts would not show whether a quasi-Poisson fit scales its errors.
    family = "geometric" if arguments.get("family") == "quasipoisson" else arguments.get("family", "poisson")
    # The response so far suits these two families, and need not suit another.
    design = Model(formula, table, "binomial" if "cbind" in formula else "poisson", arguments.get("zi"))
    table["y"] = simulate_response(design.replace(family=family), np.array(truth), rng)
    return Model(formula, table, **arguments)
