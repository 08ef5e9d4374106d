"""Seeded models of every awkward kind: small and huge counts, few and unbalanced groups, tiny variances."""

import numpy as np
import pandas as pd
from scipy.special import expit

from glmmbench import Model
from glmmbench.model.families import get_family

FAMILIES = ["poisson"] * 3 + ["nbinom2"] * 3 + ["nbinom1"] * 2 + ["binomial"] * 2
FAMILIES += ["betabinomial", "gaussian", "truncated_poisson", "truncated_nbinom2"]
STRUCTURES = ["", *["(1|g)"] * 5, "(x|g)", "(x|g)", "(x||g)", "(1|g) + (1|h)", "(1|g/h)", "(1|g) + (1|obs)"]


def random_model(seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    family, structure = get_family(pick(*FAMILIES)), pick(*STRUCTURES)
    if "obs" in structure and family.name != "poisson":
        structure = "(1|g)"
    groups = pick(3, 5, 8, 20, 50)
    sizes = np.maximum(rng.poisson(pick(3, 8, 20) * rng.lognormal(0, pick(0.01, 1.0), groups)), 1)
    sizes[0] += max(0, 30 - sizes.sum())
    g = np.repeat(np.arange(groups), sizes)
    rows = len(g)
    x, h, f = rng.normal(size=rows), rng.integers(5, size=rows), rng.integers(3, size=rows)
    area = rng.lognormal(0, 0.5, rows)

    def effects(codes):
        return rng.normal(0, pick(0.0, 0.02, 0.3, 0.8, 2.0), codes.max() + 1)[codes]

    level = pick(-2.0, 0.0, 1.0, 3.0, 9.0) if family.link == "log" else pick(-2.5, 0.0, 1.0)
    eta = level + pick(0.0, 0.3, 1.0) * x + 0.4 * (f == 1) + effects(g) * bool(structure)
    eta += x * effects(g) / 2 if "x|" in structure else effects(h) if "h" in structure else 0
    eta += effects(np.arange(rows)) / 2 if "obs" in structure else 0
    eta += np.log(area) * (family.link == "log")
    trials = np.full(rows, float(pick(1, 1, 8, 200) if family.name == "binomial" else pick(5, 40)))
    y = family.simulate(rng, eta, np.ones(rows) if family.is_linear else trials, pick(0.3, 2.0, 10.0, 500.0))
    zi = None
    if family.truncated or (family.link == "log" and rng.random() < 0.55):
        zi = pick("~1", "~1", "~x", "~f", *(["~1 + (1|g)"] if structure else []))
        zeta = pick(-6.0, -2.0, -1.0, 0.5) + 0.7 * x * ("x" in zi) + effects(g) * ("g" in zi)
        y = np.where(rng.random(rows) < expit(zeta), 0, y)
    y[:2] = np.maximum(y[:2], 1) if not family.is_linear else y[:2]
    table = pd.DataFrame({"y": y, "n": trials, "x": x, "f": np.array(list("abc"))[f], "g": g, "h": h, "area": area})
    response = "cbind(y, n - y)" if family.response.has_trials else "y"
    terms = ["x", "f", "offset(log(area))" * (family.link == "log"), structure]
    return Model(f"{response} ~ {' + '.join(filter(None, terms))}", table, family=family, zi=zi)


MEASURED = ["gamma", "lognormal", "tweedie", "beta", "ordbeta"]
WIDER_FAMILIES = [*MEASURED * 4, *["genpois", "truncated_nbinom1", "binomial", "gaussian", "nbinom2"] * 2]
WIDER_FAMILIES += ["poisson", "betabinomial", "nbinom1", "compois"]
DISPERSIONS = {
    "gamma": (0.4, 2.0, 30.0),
    "lognormal": (0.2, 1.0, 3.0),
    "tweedie": (0.3, 1.0, 4.0),
    "beta": (3.0, 10.0, 100.0),
    "ordbeta": (3.0, 10.0, 100.0),
    "genpois": (0.7, 1.5, 5.0),
    "compois": (0.3, 0.7, 1.5),
}


def random_wider_model(seed):
    """100 to 300 rows, over the families of measurements, the other links, dispersion formulas and weights."""
    rng = np.random.default_rng([seed, 1])

    def pick(*options):
        return options[rng.integers(len(options))]

    family, structure = get_family(pick(*WIDER_FAMILIES)), pick(*STRUCTURES[:-1])
    rows, groups = pick(100, 150, 300), pick(4, 8, 20, 40)
    if family.name == "compois":  # glmmTMB takes seconds for even these
        rows, structure = 100, pick("", "(1|g)")
    shares = rng.lognormal(0, pick(0.01, 1.0), groups)
    g, h, f = rng.choice(groups, rows, p=shares / shares.sum()), rng.integers(5, size=rows), rng.integers(3, size=rows)
    x = rng.normal(size=rows)

    def effects(codes):
        return rng.normal(0, pick(0.0, 0.05, 0.3, 0.6, 1.0), codes.max() + 1)[codes]

    is_new = family.name in (*DISPERSIONS, "truncated_nbinom1")
    others = ("probit", "cloglog") if family.response.is_share else ("sqrt", "identity", "inverse")
    others = ("log",) if family.is_linear else others
    link = pick(*others) if family.name != "ordbeta" and rng.random() < (0.25 if is_new else 0.6) else None
    eta = pick(0.0, 0.3, 0.7) * x + 0.4 * (f == 1) + (effects(g) if structure else 0)
    eta += x * effects(g) / 2 if "x|" in structure else effects(h) if "h" in structure else 0
    if link in ("sqrt", "identity", "inverse"):  # the means stay well inside their range
        eta = pick(1.0, 2.0) + eta / 4
    elif family.response.is_share:
        eta = pick(-1.5, 0.0, 0.7) + eta / 1.5
    elif family.is_linear:
        eta = np.exp(2 + eta / 2) if link else eta
    else:
        eta += pick(0.5, 1.5) if family.name in ("compois", "genpois") else pick(-1.0, 0.5, 2.0, 4.0)

    dispersion, disp = pick(*DISPERSIONS.get(family.name, (0.5, 2.0, 10.0))), None
    if family.name == "lognormal":
        dispersion *= np.exp(eta.mean())
    if family.dispersion and rng.random() < 0.4:
        disp = pick("~x", "~f")
        dispersion *= np.exp(pick(0.0, 0.2, 0.5) * (x.clip(-2, 2) if disp == "~x" else f - 1))
    shapes = {"tweedie": [pick(1.15, 1.5, 1.85)], "ordbeta": [pick(0.03, 0.2), pick(0.7, 0.95)]}.get(family.name, [])
    trials = np.full(rows, float(pick(1, 8) if family.name == "binomial" else 12 if family.response.has_trials else 1))
    y, zi = family.simulate(rng, eta, trials, dispersion, *shapes), None
    if family.name == "beta":
        y = y.clip(1e-9, 1 - 1e-9)
    if is_new and rng.random() < (0.35 if family.truncated else 0.15):
        zi = pick("~1", "~x")
        y = np.where(rng.random(rows) < expit(pick(-2.0, -0.5) + 0.7 * x * ("x" in zi)), 0, y)
    weights = pick(None, None, None, "w", "copies")
    table = pd.DataFrame({"y": y, "n": trials, "x": x, "f": np.array(list("abc"))[f], "g": g, "h": h})
    table = table.assign(w=rng.lognormal(0, 0.5, rows), copies=rng.integers(1, 4, rows))
    response = "cbind(y, n - y)" if family.response.has_trials else "y"
    formula = f"{response} ~ {' + '.join(filter(None, ['x', 'f', structure]))}"
    return Model(formula, table, family=family.name, link=link, zi=zi, disp=disp, weights=weights)
