"""Geometric counts: the negative binomial with theta = 1."""

from glmmbench.compiled.jit import scalar
from glmmbench.model.families import COUNTS, Family, nbinom2
from glmmbench.model.families._constants import no_constant
from glmmbench.model.families._kernel import Terms, row_kernel
from glmmbench.model.families.binomial import terms as binomial_terms
from glmmbench.model.links import get_link


@scalar
def terms(y: float, trials: float, eta: float, log_dispersion: float) -> Terms:
    return binomial_terms(y, y + 1.0, eta, 0.0)  # y successes at odds mu, then one failure


FAMILY = Family(
    name="geometric",
    response=COUNTS,
    scale=get_link("log"),
    kernel=row_kernel(terms),
    constant=no_constant,
    moments=lambda eta, trials, dispersion: nbinom2.moments(eta, trials, 1.0),
    simulate=lambda rng, eta, trials, dispersion: nbinom2.simulate(rng, eta, trials, 1.0),
    variance_formula="μ + μ²",
)
