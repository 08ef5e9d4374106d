"""ar1(year|site): the correlation is rho to the power of the lag, in whole steps. A missing year is a lag."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.errors import InputError
from glmmbench.formula.factors import Factor
from glmmbench.model.parameters import CORRELATION
from glmmbench.model.structures._markov import Markov


class Ar1(Markov):
    name, example = "ar1", "ar1(year|site)"
    words = "a first-order autoregressive process"
    own = (("rho", CORRELATION),)

    def __init__(self, groups: Factor, points: Floats, options: Mapping[str, Any]) -> None:
        super().__init__(groups, points, options)
        if (self.gaps % 1).any():
            raise InputError("The times of ar1() lie whole steps apart. For others, use ou().")

    def start(self) -> list[float]:
        return [0.4 ** (1 / self.gaps[0])]

    def at_lags(self, value: float, lags: Floats) -> tuple[Floats, Floats]:
        return value**lags, lags * value ** np.maximum(lags - 1, 0) * CORRELATION.slope(value)


STRUCTURE = Ar1
