"""Keeps a range finite under the restricted likelihood.

That likelihood is blind to the overall level, so a field with a trend can gain without end as its range and its SD grow
together. Contrasts and kriging have settled long before.
"""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.engine.optimise.penalty import Spring
from glmmbench.engine.optimise.search import Found, Search
from glmmbench.model.structures._dependent import Dependent

_LONGEST, _SAFE = 5.0, 0.1  # in extents: the limit, and a likelihood's range from which the other stays far below it
_GIVE = 1e-3


def best_within_limits(restricted: Search, plain: Search, start: Floats | None) -> Found:
    """`plain` searches the likelihood itself. A `start` stands in for its optimum."""
    for term, _, place in restricted.model.layout.blocks:
        structure, index = term.structure, place.stop - 1
        if not (isinstance(structure, Dependent) and structure.has_lone_range):
            continue
        values = plain.coordinates.to_values(plain.best().optimum.point.x)[0] if start is None else start.copy()
        if not _SAFE < values[index] / structure.extent < _LONGEST or not values[place.start]:
            continue
        limit = _LONGEST * structure.extent
        values[[place.start, index]] = values[place.start] * np.sqrt(limit / values[index]), limit
        spring = Spring(index, limit, _GIVE * limit)
        found = restricted.descend(restricted.resume(values), (spring,))
        if found.optimum.converged and restricted.coordinates.to_values(found.optimum.point.x)[0][index] > limit:
            return found._replace(held=(*found.held, spring))
    return restricted.best(start)
