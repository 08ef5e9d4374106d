"""eta = sqrt(mean)"""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import scalar
from glmmbench.model.links import Link
from glmmbench.model.links._kernel import Terms


@scalar
def terms(eta: float) -> Terms:
    return eta * eta, 2.0 * eta, 2.0, 0.0


class Sqrt(Link):
    terms = terms

    def forward(self, mean: Floats) -> Floats:
        return np.sqrt(mean)

    def inverse(self, eta: Floats) -> Floats:
        return eta * eta

    def slope(self, eta: Floats) -> Floats:
        return 2 * eta


LINK = Sqrt("sqrt")
