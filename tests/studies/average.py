"""The mean and SD of a normal sample, with a fault on request. Its operating characteristics are known exactly."""

import os
import time
from dataclasses import dataclass

import numpy as np

from glmmbench import Fit, Method


@dataclass
class Average(Method):
    aim = "exact"
    fault: str = ""
    pause: float = 0.0
    most_rows: int = 10**9

    def prepare(self, model):
        if self.fault == "setup":
            os._exit(3)

    def fit(self, model, settings):
        time.sleep(600 if model.nobs > self.most_rows else self.pause)
        if model.y[0] > 1 and self.fault == "raise":
            raise ArithmeticError("no luck")
        if model.y[0] > 1 and self.fault == "die":
            os._exit(3)
        if model.y[0] > 1 and self.fault == "hang":
            time.sleep(600)
        return Fit(model, np.array([model.y.mean(), model.y.std()]), np.array([model.nobs**-0.5, np.nan]))
