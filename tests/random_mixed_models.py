"""Seeded linear mixed models: raw scales, huge means, tiny and large variances, few and unbalanced groups."""

import numpy as np
import pandas as pd

from glmmbench import Model

FIXED = ["x + f", "x + f", "1", "0 + x", "x * z + offset(o)", "x + I(x^2)", "0 + f + x"]
RANDOM = [
    "(1|g)", "(1|g)", "(x|g)", "(x|g)", "(x||g)", "(0 + x|g)", "(x + z|g)", "(1|g) + (1|h)", "(1|g/h)",
    "(1|h) + (x|g)", "(1|h) + (1|k) + (1|g)",
]  # fmt: skip


def random_mixed_model(seed, **arguments):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    fixed, random = pick(*FIXED), pick(*RANDOM)
    groups = pick(4, 8, 20, 50, 150)
    sizes = np.maximum(rng.poisson(pick(4, 8, 20) * rng.lognormal(0, pick(0.01, 1.0), groups)), 1)
    sizes[0] += max(0, 40 - sizes.sum())
    g = pick(np.sort, rng.permutation)(np.repeat(np.arange(groups), sizes))
    rows = len(g)
    (x, z, o), f = rng.normal(size=(3, rows)), rng.integers(3, size=rows)
    h, k = rng.integers(pick(3, 6) if "/" in random else pick(5, 12, 70), size=rows), rng.integers(6, size=rows)

    def effects(codes):
        return rng.normal(0, pick(0.0, 0.1, 0.3, 0.8, 2.0, 10.0), codes.max() + 1)[codes]

    y = 0.5 * x + 0.4 * (f == 1) + effects(g) + rng.normal(size=rows)
    for mark, extra in [("x", x * effects(g)), ("z", z * effects(g)), ("|h", effects(h)), ("/", effects(6 * g + h))]:
        y += extra if mark in random else 0.0
    unit, has_intercept = pick(1.0, 1.0, 1e-6, 1e5), not fixed.startswith("0 +")
    y = unit * (y + (o if "offset" in fixed else 0.0) + (pick(0.0, 10.0, 1e6) if has_intercept else 0.0))
    x = pick(1.0, 1e-4, 1e4) * (x + (pick(0.0, 3.0, 300.0) if "||" not in random and "0 +" not in random else 0.0))
    table = pd.DataFrame({"y": y, "x": x, "z": z, "o": unit * o, "f": np.array(list("abc"))[f], "g": g, "h": h, "k": k})
    return Model(f"y ~ {fixed} + {random}", table.assign(w=rng.lognormal(0, 0.7, rows)), "gaussian", **arguments)


SERIES = [
    "ar1(t|g)", "ar1(t|g)", "ou(u|g)", "ou(u|g)", "(1|g) + ar1(t|g)", "ou(u|g) + (x|g)", "(1|h) + ar1(t|g)",
    "ar1(t|h) + ou(u|g)", "matern(u, v|h)", "matern(u, v|h, nu = 0.5) + (1|g)",
]  # fmt: skip


def random_series_model(seed, **arguments):
    """Series with gaps and repeated times, and small fields."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    random, (groups, times), rho = pick(*SERIES), pick((3, 40), (10, 15), (25, 6)), pick(0.3, 0.6, 0.9)
    series = rng.normal(size=(times, groups))
    for t in range(1, times):
        series[t] = rho * series[t - 1] + np.sqrt(1 - rho * rho) * series[t]
    t, g = np.divmod(rng.choice(times * groups, times * groups - 5, replace=pick(False, True)), groups)
    (x, noise), h, v = rng.normal(size=(2, len(t))), g % 3, g + rng.random(groups)[g]
    y = 3 + x + pick(0.7, 1.5, 3.0) * series[t, g] + pick(0.0, 1.0) * rng.normal(size=groups)[g] + noise
    u = pick(1.0, 1e3) * (t + rng.random(times)[t] / 2)
    table = pd.DataFrame({"y": y, "x": x, "t": t, "u": u, "v": v * u.max() / times, "g": g, "h": h})
    return Model(f"y ~ x + {random}", table.assign(w=rng.lognormal(0, 0.5, len(t))), "gaussian", **arguments)
