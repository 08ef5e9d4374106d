"""eta = log(mean)"""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.model.links import Link


class Log(Link):
    ratio = "rate ratio"
    takes_effort = True

    def forward(self, mean: Floats) -> Floats:
        return np.log(mean)

    def inverse(self, eta: Floats) -> Floats:
        return np.exp(eta)

    slope = inverse


LINK = Log("log")
