"""eta = mean"""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import scalar
from glmmbench.model.links import Link
from glmmbench.model.links._kernel import Terms


@scalar
def terms(eta: float) -> Terms:
    return eta, 1.0, 0.0, 0.0


class Identity(Link):
    terms = terms

    def forward(self, mean: Floats) -> Floats:
        return mean

    def inverse(self, eta: Floats) -> Floats:
        return eta

    def slope(self, eta: Floats) -> Floats:
        return np.ones_like(eta)


LINK = Identity("identity")
