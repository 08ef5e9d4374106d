"""A linear mixed model's fit, by maximum likelihood or REML.

This engine gives a fit only where it found a firm optimum with digits to spare. Otherwise it gives None, and the
general engine, which works on the rows, fits the model or says what is wrong with it.
"""

import math
from dataclasses import replace

import numpy as np

from glmmbench.compiled.addresses import address_of
from glmmbench.compiled.jit import unchecked
from glmmbench.compiled.lapack import blas_threads, threads_worth_waking
from glmmbench.contract import Fit
from glmmbench.engine.gaussian.estimates import to_fit
from glmmbench.engine.gaussian.likelihood import evaluate, work_for
from glmmbench.engine.gaussian.products import Products, cross_products
from glmmbench.engine.gaussian.search import MATRICES, VECTORS, X
from glmmbench.engine.gaussian.solvers import Blocks, Solver
from glmmbench.engine.gaussian.starts import best_optimum
from glmmbench.engine.gaussian.tied import INDEPENDENT, Tied, tie_levels
from glmmbench.engine.laplace.sparse import Sparse, for_pattern
from glmmbench.engine.obstacles import has_one_factor
from glmmbench.model.model import Model
from glmmbench.model.structures._dependent import Dependent

_FEW_EFFECTS = 100  # with these, a whole second fit costs nothing, and its log-likelihood agrees to the last digit
_THREADED_TAIL = 2500  # on a smaller one, threads gain a few hundredths of a second and on a busy machine lose seconds
_evaluate_addresses: dict[bool, int] = {}


def fit_gaussian(model: Model, threads: int = 1, blended: bool = False) -> Fit | None:
    """A `blended` fit is REML's, but has the log-likelihood of the fit by maximum likelihood."""
    has_ties, in_blocks = model.layout.has_ties, has_one_factor(model)
    if has_ties and (blended or model.reml) and _has_lone_range(model):
        return None
    if (products := cross_products(model, in_blocks)) is None:
        return None
    if in_blocks:
        return _fit(model, products, Blocks(np.empty(products.random.shape)), INDEPENDENT, blended)
    if not has_ties:
        solver = for_pattern(products.effects, products.mixed.shape[1], may_have_tail=True)
        return _fit_sparse(model, products, solver, INDEPENDENT, blended, threads)
    solver, tied, callback = tie_levels(model, products, threads)
    fit = _fit_sparse(model, products, solver, tied, blended, threads)
    callback.raise_any()
    return fit


def _has_lone_range(model: Model) -> bool:
    """REML may want it endless, and only the general engine holds it to a limit."""
    return any(isinstance(term.structure, Dependent) and term.structure.has_lone_range for term in model.cond.random)


def _fit_sparse(
    model: Model, products: Products, solver: Sparse, tied: Tied, blended: bool, threads: int
) -> Fit | None:
    tail = products.mixed.shape[1] - solver.head
    if not (count := threads_worth_waking(solver.lapack, threads if tail > _THREADED_TAIL else 1)):
        return _fit(model, products, solver, tied, blended)
    with blas_threads(count):
        return _fit(model, products, solver, tied, blended)


def _fit(model: Model, products: Products, solver: Solver, tied: Tied, blended: bool) -> Fit | None:
    _, fit = _best(model, products, solver, tied, blended or bool(model.reml), value_only=False)
    if fit is None or not blended:
        return fit
    loglik, _ = _best(model, products, solver, tied, reml=False, value_only=products.mixed.shape[1] > _FEW_EFFECTS)
    return None if math.isnan(loglik) else replace(fit, loglik=loglik)


def _best(
    model: Model, products: Products, solver: Solver, tied: Tied, reml: bool, value_only: bool
) -> tuple[float, Fit | None]:
    """The highest log-likelihood, or NaN, and, unless for the `value_only`, its fit."""
    work, in_blocks = work_for(model, products, tied, reml), isinstance(solver, Blocks)
    count = len(work.entries)
    vectors, matrices = np.zeros((2, VECTORS, count)), np.zeros((2, MATRICES, count, count))
    if in_blocks not in _evaluate_addresses:
        _evaluate_addresses[in_blocks] = address_of(evaluate, products, solver, work, *vectors[0, :2], matrices[0, 0])
    problem = _evaluate_addresses[in_blocks], products, solver, work, vectors, matrices, work.entries.copy()
    value, evaluations = unchecked(best_optimum, in_blocks, *problem, model.nobs, in_blocks, value_only)
    if value_only or math.isnan(value):
        return -value, None
    details = {"evaluations": evaluations, "solver": "gaussian"} if count else {"evaluations": evaluations}
    return -value, to_fit(model, products, work, vectors[0, X], matrices[0], -value, details)
