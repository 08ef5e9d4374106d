"""eta = log(p / (1 - p))"""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.model.links import Link


class Logit(Link):
    gives_logit = True
    ratio = "odds ratio"

    def forward(self, mean: Floats) -> Floats:
        return np.log(mean / (1 - mean))

    @np.errstate(over="ignore")
    def inverse(self, eta: Floats) -> Floats:
        return 1 / (1 + np.exp(-eta))  # SciPy's expit is slow to import

    def slope(self, eta: Floats) -> Floats:
        return self.inverse(eta) * self.inverse(-eta)


LINK = Logit("logit")
