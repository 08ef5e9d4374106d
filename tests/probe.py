"""Newton's method for a Poisson GLM in plain NumPy, which misbehaves on request."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from math import lgamma
from pathlib import Path

import numpy as np

import glmmbench
from glmmbench.contract import Draws


@dataclass
class Probe(glmmbench.Method):
    aim = "exact"

    does: str = "fit"
    rows: int = 0
    """Misbehave only on a model of this many rows; with 0, on all."""
    log: str = ""
    """A file that gets a line for each fit: the ids of its process and of any that it started."""

    def supports(self, model):
        return "Poisson GLMs only." if model.family.name != "poisson" or model.zi or model.cond.random else None

    def prepare(self, model):
        if self.does == "raise-in-set-up":
            raise ImportError("no such library")
        if self.does == "slow-set-up":
            sum(range(10_000_000))

    def fit(self, model, settings):
        does = self.does if self.rows in (0, model.nobs) else "fit"
        processes = [os.getpid()]
        if does == "hang":
            processes.append(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid)
        if self.log:
            with Path(self.log).open("a") as log:
                print(*processes, file=log)
        misbehave(does)
        if does == "return-nothing":
            return None
        estimates, covariance, loglik = newton(model)
        if does == "sample":
            draws = np.random.default_rng(settings.seed).multivariate_normal(estimates, covariance, (4, 500))
            return glmmbench.Fit(model, draws=Draws(draws))
        if does == "spoil-the-model":
            model.y[:] = 0
        estimates = {"wrong-shape": estimates[1:], "nan": estimates * np.nan}.get(does, estimates)
        details = {"threads": os.environ.get("OMP_NUM_THREADS"), "seed": settings.seed}
        return glmmbench.Fit(model, estimates, np.sqrt(np.diag(covariance)), loglik, details=details)


def misbehave(does):
    if does == "raise":
        raise RuntimeError(f"cannot open {Path(__file__).parent / 'secret.txt'}")
    if does == "exit":
        print("last words", flush=True)
        os._exit(3)
    if does == "kill":
        os.kill(os.getpid(), signal.SIGTERM)
    if does == "hang":
        time.sleep(600)
    if does == "eat-memory":
        hoard = []
        for _ in range(60):
            hoard.append(np.ones(2**21))
            time.sleep(0.02)
    if does == "chatter":
        print("noise" * 100_000, sys.stdin.read())
        np.log(np.zeros(1))


def newton(model):
    matrix, y = model.cond.matrix, model.y
    estimates = np.linalg.lstsq(matrix, np.log(y + 0.5) - model.cond.offset)[0]
    for _ in range(25):
        mean = np.exp(matrix @ estimates + model.cond.offset)
        covariance = np.linalg.inv(matrix.T * mean @ matrix)
        estimates = estimates + covariance @ matrix.T @ (y - mean)
    return estimates, covariance, float(y @ np.log(mean) - mean.sum() - sum(lgamma(count + 1) for count in y))
