"""eta = mean"""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.model.links import Link


class Identity(Link):
    def forward(self, mean: Floats) -> Floats:
        return mean

    def inverse(self, eta: Floats) -> Floats:
        return eta

    def slope(self, eta: Floats) -> Floats:
        return np.ones_like(eta)


LINK = Identity("identity")
