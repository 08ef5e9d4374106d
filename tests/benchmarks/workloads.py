"""What the benchmarks fit: the reference models, the built-in simulated cases, and awkward shapes."""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from glmmbench.model.cases.case import load_case
from glmmbench.model.model import Model

from catalogue import REFERENCES, read_data

FIVE = "x1 + x2 + x3 + x4 + x5"
_case = lru_cache(maxsize=1)(load_case)


class Workload(NamedTuple):
    formula: str
    frame: pd.DataFrame
    arguments: dict[str, Any]

    def model(self):
        return Model(self.formula, self.frame, **self.arguments)


def workload(name):
    """A reference model's id, a key of SHAPES, or a simulated case and its model, as in "sim-100k-zip"."""
    if name in SHAPES:
        return SHAPES[name]()
    if name in REFERENCES:
        entry = REFERENCES[name]
        arguments = {key: entry[key] for key in ("family", "zi") if key in entry}
        return Workload(entry["formula"], read_data(entry["data"]), arguments)
    case, _, variant = name.rpartition("-")
    model = _case(case).models[variant]
    frame = model.frame[list(model.variables.all)]
    # Groups are text, as they are when read from a file.
    frame = frame.astype(dict.fromkeys(model.variables.groups, "str"))
    return Workload(model.formula, frame, {"family": model.family.name, "zi": model.zi_formula})


class _Simulation:
    """Normal covariates and a linear predictor, to which a shape adds its own effects."""

    def __init__(self, rows, covariates=5, intercept=0.7):
        self.rng, self.rows = np.random.default_rng(2), rows
        x = self.rng.normal(size=(rows, covariates))
        self.columns = {f"x{number}": column for number, column in enumerate(x.T, start=1)}
        self.eta = intercept + x @ self.rng.normal(0, 0.4 / np.sqrt(covariates), covariates)

    def factor(self, name, levels, sd, codes=None, slope_sd=0.0):
        codes = self.rng.integers(levels, size=self.rows) if codes is None else codes
        self.columns[name] = np.char.add(name, codes.astype(str))
        slopes = self.rng.normal(0, slope_sd, levels)[codes] * self.columns["x1"]
        self.eta = self.eta + self.rng.normal(0, sd, levels)[codes] + slopes
        return codes

    def counts(self, formula, multiplier=1.0, **arguments):
        y = self.rng.poisson(np.exp(self.eta) * multiplier)
        return Workload(f"y ~ {formula}", pd.DataFrame(self.columns | {"y": y}), arguments)

    def measurements(self, formula):
        y = self.eta + self.rng.normal(size=self.rows)
        return Workload(f"y ~ {formula}", pd.DataFrame(self.columns | {"y": y}), {"family": "gaussian"})


def _unbalanced():
    """Group sizes follow Zipf's law, from about 11,000 rows down to 1."""
    data, weights = _Simulation(100_000), 1 / np.arange(1, 5001)
    data.factor("g", 5000, 0.5, data.rng.choice(5000, data.rows, p=weights / weights.sum()))
    return data.counts(f"{FIVE} + (1|g)")


def _hundred_fixed_effects():
    data = _Simulation(20_000, covariates=100)
    data.factor("g", 500, 0.5)
    return data.counts(" + ".join(f"x{number}" for number in range(1, 101)) + " + (1|g)")


def _thousand_levels():
    data = _Simulation(20_000, intercept=1.2)
    data.factor("f", 1000, 0.3)
    return data.counts(f"{FIVE} + f")


def _three_crossed():
    data = _Simulation(20_000)
    for name, levels, sd in (("g", 1000, 0.5), ("h", 100, 0.3), ("k", 30, 0.2)):
        data.factor(name, levels, sd)
    return data.counts(f"{FIVE} + (1|g) + (1|h) + (1|k)")


def _large_crossed():
    """Too tangled for any order to keep the Cholesky factor sparse."""
    data = _Simulation(200_000)
    data.factor("g", 20_000, 0.5)
    data.factor("h", 5000, 0.3)
    return data.counts(f"{FIVE} + (1|g) + (1|h)")


def _zinb_slopes():
    data = _Simulation(5000, intercept=1.5)
    data.factor("g", 200, 0.5, slope_sd=0.3)
    multiplier = data.rng.gamma(2, 1 / 2, data.rows) * (data.rng.random(data.rows) > 0.25)
    return data.counts(f"{FIVE} + (x1|g)", multiplier, family="nbinom2", zi="~1")


def _large_counts(family):
    """Counts of about a million."""
    data = _Simulation(20_000, intercept=14.0)
    data.factor("g", 1000, 0.5)
    multiplier = data.rng.gamma(5, 1 / 5, data.rows) if family == "nbinom2" else 1.0
    return data.counts(f"{FIVE} + (1|g)", multiplier, family=family)


def _hierarchy(rows, nested):
    """Twenty rows to a group, and if nested, ten groups to a parent."""
    data = _Simulation(rows)
    groups = data.factor("g", rows // 20, 0.5)
    if nested:
        data.factor("parent", rows // 200, 0.3, groups // 10)
    return data.counts(f"{FIVE} + (1|{'parent/' * nested}g)")


def _gaussian(rows, covariates, groups, term, slope_sd=0.0):
    data = _Simulation(rows, covariates)
    data.factor("g", groups, 0.5, slope_sd=slope_sd)
    return data.measurements(" + ".join([*(f"x{number + 1}" for number in range(covariates)), term]))


def _ratings():
    """The shape of lme4's InstEval: students rate lecturers, who have unequal loads and one department each."""
    data = _Simulation(73_421, covariates=1)
    loads = data.rng.lognormal(0, 1, 1128)
    data.factor("s", 2972, 0.28)
    lecturers = data.factor("d", 1128, 0.43, data.rng.choice(1128, data.rows, p=loads / loads.sum()))
    data.factor("dept", 14, 0.07, lecturers % 14)
    data.factor("service", 2, 0.07)
    return data.measurements("service * dept + (1|s) + (1|d)")


def _family(name):
    """Forty rows to a group. `narrow` has half a Poisson's variance, and few rows, as its only peer takes minutes."""
    data = _Simulation(2000 if name == "narrow" else 20_000, covariates=3)
    data.factor("g", data.rows // 40, 0.5)
    rng, mean, share = data.rng, np.exp(data.eta), expit(data.eta - 0.7)
    theta, trials = np.exp(0.7 + 0.4 * data.columns["x1"]), np.ceil(2 * mean).astype(int)
    y, arguments = {
        "gamma": (rng.gamma(3, mean / 3), {"family": "gamma"}),
        "beta": (rng.beta(20 * share, 20 - 20 * share).clip(1e-6, 1 - 1e-6), {"family": "beta"}),
        "tweedie": (rng.gamma(rng.poisson(mean**0.5), mean**0.5), {"family": "tweedie"}),
        "cloglog": (rng.poisson(mean / 4).clip(max=1), {"family": "binomial", "link": "cloglog"}),
        "dispersed": (rng.negative_binomial(theta, theta / (theta + mean)), {"family": "nbinom2", "disp": "~x1"}),
        "narrow": (rng.binomial(trials, mean / trials), {"family": "compois"}),
    }[name]
    return Workload("y ~ x1 + x2 + x3 + (1|g)", pd.DataFrame(data.columns | {"y": y}), arguments)


def _series(rows):
    """Two visits at each of 50 times, in groups whose effects follow an AR(1) with an SD of 0.5 and a rho of 0.7."""
    data = _Simulation(rows, covariates=3)
    effects = data.rng.normal(0, 0.5, (rows // 100, 50))
    for time in range(1, 50):
        effects[:, time] = 0.7 * effects[:, time - 1] + (1 - 0.7**2) ** 0.5 * effects[:, time]
    group, time = np.divmod(np.arange(rows) // 2, 50)
    data.factor("g", len(effects), 0.0, group)
    data.columns["t"], data.eta = time + 1, data.eta + effects[group, time]
    return data.counts("x1 + x2 + x3 + ar1(t|g)")


def _smooth(rows):
    """A wave and a parabola, with forty rows to a group."""
    data = _Simulation(rows, covariates=3)
    data.factor("g", rows // 40, 0.5)
    first, second = data.rng.random((2, rows)).round(4)
    data.columns |= {"u1": first, "u2": second}
    data.eta = data.eta + 0.6 * np.sin(6 * first) + 2 * (second - 0.5) ** 2
    return data.counts("x1 + x2 + x3 + s(u1) + s(u2) + (1|g)")


def _field(places, waves=2000):
    """A Matérn field on the unit square (nu 1.5, SD 0.7, range 0.1), whose frequencies follow Student's t on 3 df."""
    data = _Simulation(places, covariates=3)
    rng = data.rng
    where, frequencies = (
        rng.random((places, 2)),
        rng.normal(size=(waves, 2)) / np.sqrt(rng.chisquare(3, (waves, 1)) / 3),
    )
    field = (
        sum(np.cos(where @ wave / 0.1 + rng.uniform(0, 2 * np.pi)) for wave in frequencies) * 0.7 * (2 / waves) ** 0.5
    )
    data.columns |= {"east": where[:, 0], "north": where[:, 1], "field": field}
    data.eta = data.eta + field
    return data.counts("x1 + x2 + x3 + matern(east, north)")


SIZES = {"10k": 10_000, "100k": 100_000, "1m": 1_000_000}
SHAPES = {
    "single-200k": lambda: _hierarchy(200_000, nested=False),
    "unbalanced-groups": _unbalanced,
    "100-fixed-effects": _hundred_fixed_effects,
    "1000-level-factor": _thousand_levels,
    "three-crossed-effects": _three_crossed,
    "two-large-crossed-factors": _large_crossed,
    "zinb2-with-slopes": _zinb_slopes,
    "large-counts-poisson": partial(_large_counts, "poisson"),
    "large-counts-nbinom2": partial(_large_counts, "nbinom2"),
    "gaussian-20k": partial(_gaussian, 20_000, 3, 500, "(1|g)"),
    "gaussian-20k-slope": partial(_gaussian, 20_000, 3, 500, "(x1|g)"),
    "gaussian-1m-slope": partial(_gaussian, 1_000_000, 5, 20_000, "(x1|g)", slope_sd=0.3),
    "gaussian-simulated-insteval": _ratings,
    **{f"series-{size}": partial(_series, rows) for size, rows in SIZES.items()},
    **{f"smooth-{size}": partial(_smooth, rows) for size, rows in (SIZES | {"20k": 20_000}).items()},
    **{f"field-{size}": partial(_field, places) for size, places in {"500": 500, "5k": 5000, "50k": 50_000}.items()},
    **{
        f"families-{name}": partial(_family, name)
        for name in ("gamma", "beta", "tweedie", "cloglog", "dispersed", "narrow")
    },
} | {
    f"{kind}-{size}": partial(_hierarchy, rows, kind == "nested")
    for kind in ("single", "nested")
    for size, rows in SIZES.items()
}
