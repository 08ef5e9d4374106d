"""What is estimated: each parameter's name, its meaning and its range."""

import math
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

Component: TypeAlias = Literal["cond", "zi", "ranef", "zi_ranef", "disp", "derived"]
Role: TypeAlias = Literal["coefficient", "sd", "correlation", "dependence", "dispersion", "shape", "derived"]


def _exp(free: Any) -> Any:
    """Never infinite."""
    return np.exp(min(free, 700.0) if isinstance(free, float) else np.minimum(free, 700.0))


class Support(NamedTuple):
    """A range, with the scale on which it has no limits: a log above one limit, and a logit between two."""

    lower: float = -math.inf
    upper: float = math.inf

    def free(self, value: Any) -> Any:
        if self.upper < math.inf:
            return np.log((value - self.lower) / (self.upper - value))
        return np.log(value - self.lower) if self.lower > -math.inf else value

    def value(self, free: Any) -> Any:
        if self.upper < math.inf:
            return self.lower + (self.upper - self.lower) / (1 + _exp(-free))
        return self.lower + _exp(free) if self.lower > -math.inf else free

    def slope(self, value: float) -> float:
        """Of the value in its free one."""
        if self.upper < math.inf:
            return (value - self.lower) * (self.upper - value) / (self.upper - self.lower)
        return value - self.lower if self.lower > -math.inf else 1.0

    def interval(self, estimate: float, reach: float) -> tuple[float, float]:
        """Symmetric on the free scale. NaN where that says nothing, as at a limit."""
        if self == REAL:
            return estimate - reach, estimate + reach
        if not reach < 500 * (slope := self.slope(estimate)):
            return math.nan, math.nan
        lower, upper = self.value(self.free(estimate) + np.array([-reach, reach]) / slope).tolist()
        return lower, upper


REAL, POSITIVE, CORRELATION = Support(), Support(0.0), Support(-1.0, 1.0)


class Name(NamedTuple):
    component: Component
    term: str


class Parameter(Name):
    """The pair (component, term), and equal to it, with what the parameter means."""

    predictor: str
    """The one that it acts on: "cond", "zi", "disp", "shape1" or "shape2"."""
    role: Role
    support: Support

    def __new__(
        cls, component: Component, term: str, predictor: str = "", role: Role = "derived", support: Support = REAL
    ) -> "Parameter":
        self = super().__new__(cls, component, term)
        self.predictor, self.role, self.support = predictor, role, support
        return self

    @property
    def label(self) -> str:
        """As a user types it: its term, after the name of any predictor but the mean's."""
        return (
            self.term
            if self.predictor in ("", "cond") or self.role in ("dispersion", "shape")
            else f"{self.predictor}:{self.term}"
        )
