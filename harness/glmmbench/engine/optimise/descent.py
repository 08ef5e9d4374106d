"""The memory of one search for a minimum, through which the search and an objective talk.

The search is compiled once and never calls an objective. It leaves a request here, and whoever holds the objective, in
Python or in compiled code, puts the answer here and calls `stages.advance` for the next.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.compiled.jit import view
from glmmbench.compiled.lapack import Lapack

EVALUATE, SURVEY, FINISHED = range(3)
"""The requests: the point `TRIAL` with its information, the gradients at `survey_points`, or nothing more."""
FAILED, CONVERGED, KNOWN = range(3)
"""The outcomes. The last is the bowl of the known optimum."""

# The rows of `Descent.vectors`. `TRIAL` holds the start at first, and the optimum at last.
X, GRADIENT, TRIAL, STEP, CURVATURES, COLUMN_OF, KNOWN_X, KNOWN_CURVATURES = range(8)
LAST_X, LAST_GRADIENT, MISSING, PREDICTED, VECTORS = range(8, 13)
# `COLUMN_OF` numbers the columns of covariance factors from 1, with a minus for a column of one entry.
# The layers of `Descent.matrices`. Axes are rows.
INFORMATION, TRIAL_INFORMATION, STAND_IN, LEARNT, AXES, KNOWN_AXES, HESSIAN, MATRICES = range(8)


class Progress(NamedTuple):
    """All start as 0."""

    request: int
    tolerance: float
    """How accurately the objective must solve any inner problem."""
    has_moved: bool
    """Whether the last answer became the point `X`."""
    is_surveyed: bool
    """Whether `X` has had its survey."""
    value: float
    outcome: int
    evaluations: int
    stage: int
    steps: int
    unchecked: int
    """The steps since the true Hessian was last measured."""
    radius: float
    decrement: float
    """Minus the product of `STEP` and the gradient."""
    scale: float
    """The share of that step that is being tried."""
    escapes: int


PROGRESS = np.dtype(list(Progress.__annotations__.items()), align=True)


class Descent(NamedTuple):
    progress: NDArray[Any]
    """One record of `PROGRESS`."""
    vectors: Floats
    matrices: Floats
    answers: Floats
    """A row for each point that was asked for: its gradient, and one number that is the objective's to use."""
    room: Floats
    lapack: Lapack
    syevd: int
    arrow: tuple[int, int]
    """`arrow.addresses`, or zeros."""
    is_exact: bool
    """Whether the objective's information is its Hessian."""
    value_error: float
    most_steps: int
    enough: float
    """If positive: the decrement at which to stop, with no check and nothing learnt on the way."""
    known_value: float
    """Infinite unless an optimum with a firm bowl is known."""


@view
def survey_points(descent: Descent) -> Floats:
    """One very close to `X` along each axis, and then `X` itself."""
    return descent.vectors[VECTORS:]
