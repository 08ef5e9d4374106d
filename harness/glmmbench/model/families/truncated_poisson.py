"""Poisson counts that cannot be zero."""

from glmmbench.compiled.jit import scalar
from glmmbench.model.families import poisson
from glmmbench.model.families._kernel import Terms, row_kernel, undispersed
from glmmbench.model.families._truncation import truncate, truncated_family
from glmmbench.model.families.poisson import terms as poisson_terms


@scalar
def terms(y: float, trials: float, eta: float, log_dispersion: float) -> Terms:
    at_y, at_zero = poisson_terms(y, trials, eta, 0.0), poisson_terms(0.0, trials, eta, 0.0)
    return truncate(y, undispersed(at_y), undispersed(at_zero))[:4]


FAMILY = truncated_family(
    poisson.FAMILY,
    row_kernel(terms),
    log_zero=lambda mean, dispersion: -mean,
    rest_of_period=lambda mean, log_survival, dispersion: (mean + log_survival, dispersion),
)
