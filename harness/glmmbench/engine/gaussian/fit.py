"""A linear mixed model's fit, by maximum likelihood or REML.

This engine gives a fit only where it found a firm optimum with digits to spare. Otherwise it gives None, and the
general engine, which works on the rows, fits the model or says what is wrong with it.
"""

import math
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.compiled.addresses import address_of
from glmmbench.compiled.jit import unchecked
from glmmbench.compiled.lapack import blas_threads, threads_worth_waking
from glmmbench.contract import Fit
from glmmbench.engine.gaussian.estimates import to_fit
from glmmbench.engine.gaussian.likelihood import evaluate, work_for
from glmmbench.engine.gaussian.products import Products, cross_products
from glmmbench.engine.gaussian.search import HESSIAN, MANY_LEVELS, MATRICES, VECTORS, X, search
from glmmbench.engine.gaussian.solvers import Blocks, Solver
from glmmbench.engine.laplace.sparse import for_pattern
from glmmbench.engine.obstacles import has_one_factor
from glmmbench.model.model import Model

_BY_MOMENTS, _FAR_BELOW, _FAR_ABOVE = 0.0, 0.2, 30.0  # the starts
_FEW_LEVELS, _FEW_ROWS = 10, 100  # with fewer, even an optimum far from the boundary may have a rival
_FEW_EFFECTS = 100  # with these, a whole second fit costs nothing, and its log-likelihood agrees to the last digit
_NEAR_BOUNDARY = 0.1
_BETTER = 1e-6
_THREADED_TAIL = 2500  # on a smaller one, threads gain a few hundredths of a second and on a busy machine lose seconds
_evaluate_addresses: dict[str, int] = {}


def fit_gaussian(model: Model, threads: int = 1, blended: bool = False) -> Fit | None:
    """A `blended` fit is REML's, but has the log-likelihood of the fit by maximum likelihood."""
    if (products := cross_products(model)) is None:
        return None
    if has_one_factor(model):
        return _fit(model, products, Blocks(np.empty(products.random.shape)), blended)
    effects = products.mixed.shape[1]
    solver = for_pattern(products.effects, effects, may_have_tail=True)
    count = threads_worth_waking(solver.lapack, threads if effects - solver.head > _THREADED_TAIL else 1)
    with blas_threads(count) if count else nullcontext():
        return _fit(model, products, solver, blended)


def _fit(model: Model, products: Products, solver: Solver, blended: bool) -> Fit | None:
    _, fit = _best(model, products, solver, blended or bool(model.reml), value_only=False)
    if fit is None or not blended:
        return fit
    loglik, _ = _best(model, products, solver, reml=False, value_only=products.mixed.shape[1] > _FEW_EFFECTS)
    return None if math.isnan(loglik) else replace(fit, loglik=loglik)


def _best(model: Model, products: Products, solver: Solver, reml: bool, value_only: bool) -> tuple[float, Fit | None]:
    """The highest log-likelihood, or NaN, and, unless for the `value_only`, its fit."""
    work, kind = work_for(model, products, reml), type(solver).__name__
    count = len(work.entries)
    vectors, matrices = np.zeros((VECTORS, count)), np.zeros((MATRICES, count, count))
    if kind not in _evaluate_addresses:
        _evaluate_addresses[kind] = address_of(evaluate, products, solver, work, *vectors[:2], matrices[HESSIAN])
    problem = _evaluate_addresses[kind], products, solver, work, vectors, matrices
    fit, least, is_optimum = None, math.inf, False
    details: dict[str, Any] = {"evaluations": 0, "solver": "gaussian"}
    starts = [_BY_MOMENTS]
    for start in starts:
        known = least if is_optimum else math.inf
        value, is_firm, evaluations = unchecked(search, kind, *problem, start, known, value_only)
        details["evaluations"] += evaluations
        if start == _BY_MOMENTS:
            starts += _other_starts(model, work.small[0]) if is_firm else (_FAR_BELOW, _FAR_ABOVE)
        if value < (least + _BETTER if is_firm and not is_optimum else least - _BETTER):
            fit, least, is_optimum = None, value, is_firm
            if is_firm and not value_only:
                fit = to_fit(model, products, work, vectors[X], matrices, -value, details)
    return -least if is_optimum else math.nan, fit


def _other_starts(model: Model, factor: Floats) -> tuple[float, ...]:
    """Those that found a higher optimum among thousands of random models, given Lambda at the first."""
    fewest = min([len(term.levels) for term in model.cond.random])
    is_inside = min(map(abs, factor.diagonal().tolist())) > _NEAR_BOUNDARY
    if fewest >= MANY_LEVELS or (is_inside and fewest >= _FEW_LEVELS and model.nobs >= _FEW_ROWS):
        return ()
    return (_FAR_BELOW,) if fewest >= _FEW_LEVELS and has_one_factor(model) else (_FAR_BELOW, _FAR_ABOVE)
