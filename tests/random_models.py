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
    y = family.simulate(rng, eta, trials, pick(0.3, 2.0, 10.0, 500.0))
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
