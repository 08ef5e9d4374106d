"""The two distributions of counts that SciPy lacks, straight from their definitions."""

import numpy as np
from scipy import optimize, special


class Summed:
    def moment(self, order):
        counts = np.arange(2000.0)
        return np.exp(self.logpmf(counts)) @ counts**order


class GeneralisedPoisson(Summed):
    """Consul and Jain (1973), Technometrics 15, by its mean and its ratio of variance to mean."""

    def __init__(self, mean, phi):
        self.theta, self.spread = mean / np.sqrt(phi), 1 - 1 / np.sqrt(phi)

    def logpmf(self, y):
        rate = self.theta + self.spread * y
        value = np.log(self.theta) + (y - 1) * np.log(np.abs(rate)) - rate - special.gammaln(y + 1)
        return np.where(rate > 0, value, -np.inf)


class ConwayMaxwellPoisson(Summed):
    """Huang (2017), Statistical Modelling 17: every count within reach is summed, and the rate is found by search."""

    def __init__(self, mean, phi):
        self.nu = 1 / phi
        self.log_rate, self.log_total = np.vectorize(self._solve)(mean, self.nu)

    @staticmethod
    def _solve(mean, nu):
        reach = 50 * min(np.sqrt((mean + 1) / nu) + 1 / nu, mean + 1) + 50
        counts = np.arange(max(0, int(mean - reach)), mean + reach)
        own = -nu * special.gammaln(counts + 1)

        def gap(log_rate):
            return special.softmax(counts * log_rate + own) @ (counts - mean)

        log_rate = optimize.brentq(gap, -50, nu * np.log(mean + 2), xtol=1e-18, rtol=1e-15, maxiter=500)
        return log_rate, special.logsumexp(counts * log_rate + own)

    def logpmf(self, y):
        return y * self.log_rate - self.nu * special.gammaln(y + 1) - self.log_total
