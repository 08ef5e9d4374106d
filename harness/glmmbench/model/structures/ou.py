"""ou(time|site): the correlation is exp(-lag / range), at any times."""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.model.parameters import POSITIVE
from glmmbench.model.structures._markov import Markov


class OrnsteinUhlenbeck(Markov):
    name, example = "ou", "ou(time|site)"
    words = "an Ornstein–Uhlenbeck process"
    own = (("range", POSITIVE),)

    def start(self) -> list[float]:
        return [2 * float(np.median(self.gaps))]

    def at_lags(self, value: float, lags: Floats) -> tuple[Floats, Floats]:
        correlation = np.exp(-lags / value)
        return correlation, correlation * lags / value


STRUCTURE = OrnsteinUhlenbeck
