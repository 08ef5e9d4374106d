"""All that an adapter needs to know."""

from glmmbench.contract.fit import Draws, Fit, GroupEffects, Status
from glmmbench.contract.method import Aim, Method, Settings, UnavailableError
from glmmbench.model import features

__all__ = ["Aim", "Draws", "Fit", "GroupEffects", "Method", "Settings", "Status", "UnavailableError", "features"]
