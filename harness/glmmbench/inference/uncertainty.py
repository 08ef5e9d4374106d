"""What a fit knows of any combination of its parameters, and what it cannot know."""

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.contract import Fit
from glmmbench.errors import InputError
from glmmbench.model.parts import Predictor

_ROUNDING = 1e-6
_FAINT = 1e-2  # an optimiser stops short of infinity, so a quantity may still move a little along the way there


class Uncertainty:
    def __init__(self, fit: Fit) -> None:
        if fit.estimates is None or fit.covariance is None:
            raise InputError("This method gives no covariance of its estimates. Fit the model with auto.")
        self.fit, self.values = fit, fit.estimates
        self.covariance = np.nan_to_num(fit.covariance, posinf=0, neginf=0)
        lost = ~np.isfinite(fit.covariance.diagonal())
        lost[list(fit.at_boundary)] = True
        self.runaways = {
            name: _FAINT * _runaways(fit.model.predictors[name], self.values[place], lost[place])
            for name, place in fit.model.layout.fixed.items()
        }
        """For each predictor: its coefficients by the directions in which they run off to infinity."""

    def se(self, gradient: Floats) -> Floats:
        return np.sqrt(np.maximum((gradient @ self.covariance * gradient).sum(axis=1), 0))

    def df(self, gradient: Floats) -> Floats:
        freedom = self.fit.freedom
        return np.full(len(gradient), np.inf) if freedom is None else freedom.of(gradient)


def is_adrift(drift: Floats) -> NDArray[np.bool_]:
    """Given quantities by how far each moves along the directions that the data leave open: which are unknown."""
    return np.asarray((np.abs(drift) > _ROUNDING).any(axis=1))


def _runaways(part: Predictor, coefficients: Floats, lost: NDArray[np.bool_]) -> Floats:
    """A separated baseline takes all the other levels' coefficients with it, but not their differences.

    So the directions are those that move only the rows whose means have reached a limit.
    """
    if not lost.any():
        return np.zeros((len(lost), 0))
    columns = part.matrix[:, lost]
    sizes = np.abs(columns).max(axis=0)
    eta = part.at(coefficients)
    steepness = np.abs(part.link.slope(eta))
    inside = columns[steepness > 1e-5 * min(1, steepness.max())] / sizes
    lengths, axes = np.linalg.eigh(inside.T @ inside)
    free = axes[:, lengths <= 1e-12 * lengths.max()]
    if not np.all(np.abs(free).sum(axis=1) > 1e-6):  # those rows do not account for all that is lost
        free = np.eye(len(sizes))
    directions = np.zeros((len(lost), free.shape[1]))
    directions[lost] = free / sizes[:, None]
    return directions
