"""A simulated survey, and faults to plant in it."""

import numpy as np
import pandas as pd

FORMULA = "y ~ x + kind + offset(log(area)) + (1|site)"
PLACES = {"time": "year", "site": "site", "coordinates": ("east", "north")}


def survey(seed, sites=40, years=10):
    """A frame without its response, the true linear predictor, and the generator."""
    rng = np.random.default_rng(seed)
    site, rows = np.repeat(np.arange(sites), years), sites * years
    frame = pd.DataFrame({"site": site, "year": np.tile(np.arange(years), sites), "kind": rng.choice(["a", "b"], rows)})
    frame = frame.assign(x=rng.normal(size=rows), spare=rng.normal(size=rows), area=rng.uniform(1, 4, rows))
    frame = frame.assign(east=rng.uniform(size=sites)[site], north=rng.uniform(size=sites)[site])
    eta = 0.5 + 0.4 * frame.x + 0.3 * (frame.kind == "b") + np.log(frame.area) + rng.normal(0, 0.4, sites)[site]
    return frame, eta.to_numpy(), rng


def _memory(frame, rng):
    steps = rng.normal(0, 0.3, len(frame))
    return pd.Series(steps).groupby(frame.site).cumsum().to_numpy()


FAULTS = {
    "dispersion": lambda frame, rng: rng.normal(0, 0.5, len(frame)),
    "variance": lambda frame, rng: rng.normal(0, 0.5, len(frame)),
    "quantile-residuals": lambda frame, rng: rng.normal(0, 0.9, len(frame)),
    "zeros": lambda frame, rng: -30 * (rng.random(len(frame)) < 0.15),
    "rootogram": lambda frame, rng: -30 * (rng.random(len(frame)) < 0.15),
    "residuals-covariates": lambda frame, rng: -0.2 * frame.x**2,
    "residuals-fitted": lambda frame, rng: -0.4 * (frame.eta - 1.5) ** 2,
    "residuals-columns": lambda frame, rng: 0.2 * frame.spare,
    "offset": lambda frame, rng: -0.6 * np.log(frame.area),
    "residuals-time": _memory,
    "residuals-place": lambda frame, rng: 3 * frame.east - 1.5,
    "random-effects": lambda frame, rng: 3.5 * (frame.site == 7),
    "largest-residuals": lambda frame, rng: (3.5 - frame.eta) * (frame.index == 122),
    "influence": lambda frame, rng: 1.2 * frame.x * (frame.site == 7),
}
