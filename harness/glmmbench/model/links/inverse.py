"""eta = 1 / mean"""

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import scalar
from glmmbench.model.links import Link
from glmmbench.model.links._kernel import Terms


@scalar
def terms(eta: float) -> Terms:
    mean = 1.0 / eta
    square = mean * mean
    return mean, -square, 2.0 * square * mean, -6.0 * square * square


class Inverse(Link):
    terms = terms

    def forward(self, mean: Floats) -> Floats:
        return 1 / mean

    def inverse(self, eta: Floats) -> Floats:
        return 1 / eta

    def slope(self, eta: Floats) -> Floats:
        return -1 / (eta * eta)


LINK = Inverse("inverse")
