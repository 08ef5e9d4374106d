"""eta = log(p / (1 - p))"""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.model.links import Link


class Logit(Link):
    gives_logit = True
    ratio = "odds ratio"

    def forward(self, mean: Floats) -> Floats:
        return np.log(mean / (1 - mean))

    def inverse(self, eta: Floats) -> Floats:
        from scipy.special import expit  # slow to import, and a fit never needs it

        return expit(eta)

    def slope(self, eta: Floats) -> Floats:
        return self.inverse(eta) * self.inverse(-eta)


LINK = Logit("logit")
