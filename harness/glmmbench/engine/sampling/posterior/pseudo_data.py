"""What the data say about each random effect at the Laplace fit, in the form that `single` and `correlated` need."""

from typing import Any, NamedTuple

import numpy as np

from glmmbench.arrays import Floats, Indices
from glmmbench.contract import Fit
from glmmbench.engine.rows.derivatives import EE, ZZ, derivatives
from glmmbench.engine.sampling.posterior.density import Triangle
from glmmbench.engine.sampling.posterior.observations import Rows, rows_of
from glmmbench.engine.sampling.posterior.single import TERM, Effects
from glmmbench.engine.sampling.unknowns import effect_ranges, unknown_count
from glmmbench.model.model import Model
from glmmbench.model.parts import Block

_NO_TRIANGLE = Triangle(np.zeros(1, np.uint32), np.zeros(0, np.uint32), np.zeros(0))


class _Term(NamedTuple):
    block: Block
    slots: slice
    root: Floats
    """The Cholesky factor of its covariance."""


def describe_effects(model: Model, guide: Fit) -> tuple[Rows, Effects, Triangle, Floats]:
    """The rows and effects, and the triangle and scales that make the scores independent standard normals."""
    assert guide.estimates is not None
    size, terms = unknown_count(model), []
    for block, slots in zip(model.layout.blocks, effect_ranges(model), strict=True):
        covariance = block.term.covariance(guide.estimates[block.parameters])
        root = np.linalg.cholesky(covariance + np.diag(1e-13 * np.diag(covariance) + 1e-100))
        terms.append(_Term(block, slots, root.astype(np.float64)))
    order = sorted(range(len(terms)), key=lambda index: terms[index].slots.start)
    parents, inherited = _nesting(terms, order, size)
    rows = rows_of(model, inherited)
    weights = _row_weights(model, guide) if terms else np.zeros(0)

    w, r, totals = np.zeros((max([1, *(len(term.root) for term in terms)]), size)), np.zeros(size), np.zeros(size)
    for index in reversed(order):
        ((term, predictor, _), slots, root), (modes, sds) = terms[index], guide.effects[index]
        totals[slots] = modes.T.ravel() + totals[parents[slots]]
        if index in inherited:
            continue
        if len(root) > 1 or parents[slots.start]:
            weighted = weights[int(predictor == "zi")] * term.matrix.T
            own = np.array([[np.bincount(term.codes, one * other) for one in weighted] for other in term.matrix.T])
        else:
            # From the conditional SD, which leaves out what other terms could explain as well as this one.
            own = np.maximum(np.nan_to_num(1 / (sds.T**2 + 1e-100)) - 1 / root**2, 0.0)[None]
        w[: len(root), slots] = own.reshape(len(root), -1)
        # Such that a score of 0 is the conditional mode.
        by_prior = np.linalg.solve(root.T, np.linalg.solve(root, modes.T))
        r[slots] = (by_prior + np.sum(own * totals[slots].reshape(by_prior.shape), axis=1)).ravel()

    terms = [terms[index] for index in order]
    layout = [(block.parameters.start, slots.start, len(block.term.levels), len(root)) for block, slots, root in terms]
    table = np.array(layout, TERM)
    effects = Effects(table[table["width"] == 1], table[table["width"] > 1], r, w, parents)
    if len(terms) - len(inherited) <= 1:
        return rows, effects, _NO_TRIANGLE, np.ones(size)
    return rows, effects, *_factor(_score_hessian(rows, effects, terms, weights))


def _nesting(terms: list[_Term], order: list[int], size: int) -> tuple[Indices, list[int]]:
    """`Effects.parents`, and the terms that are parents. Only terms on one and the same column nest, in single file."""
    parents, inherited = np.zeros(size, np.uint32), []
    single = [index for index in order if len(terms[index].root) == 1]
    for place, index in enumerate(single):
        (child, predictor, _), slots, _ = terms[index]
        for other in single[place + 1 :]:
            parent = terms[other].block
            if (
                other not in inherited
                and parent.predictor == predictor
                and (codes := child.owners(parent.term.codes)) is not None
                and np.array_equal(child.matrix, parent.term.matrix)
            ):
                parents[slots] = terms[other].slots.start + codes
                inherited.append(other)
                break
    return parents, inherited


def _row_weights(model: Model, guide: Fit) -> Floats:
    """Each row's curvature in the count and the zero predictor at the guide's modes, where it is positive."""
    assert guide.estimates is not None
    rows = Distribution.of(model, guide.estimates, [effects.modes for effects in guide.effects])
    second = derivatives(rows, model.y, [EE, ZZ][: len(model.predictors)])
    return np.maximum(-np.nan_to_num(second), 0.0)


def _score_hessian(rows: Rows, effects: Effects, terms: list[_Term], weights: Floats) -> Any:
    """Minus the log posterior's Hessian in the scores, with an identity in the parameters' slots."""
    from scipy import sparse

    size, parents, w = len(effects.r), effects.parents, effects.w.copy()
    for _, slots, root in terms:
        if parents[slots.start]:
            w[0] += np.bincount(parents[slots], w[0, slots] / (1 + w[0, slots] * root.item() ** 2), size)
    # The derivatives in the scores of b and of the effects, built up from the last slots, where the parents are.
    by_b, by_u = [sparse.eye_array(terms[0].slots.start, size)], sparse.csr_array((0, size))
    for _, slots, root in reversed(terms):
        width, places = len(root), np.arange(slots.stop - slots.start).reshape(len(root), -1).T
        own = w[:width, slots].reshape(width, width, -1).T
        spread = np.linalg.inv(np.linalg.cholesky(np.eye(width) + root.T @ own @ root)).swapaxes(1, 2)
        at = np.repeat(places, width), slots.start + np.tile(places, width).ravel()
        b, u = (sparse.csr_array((entries.ravel(), at), (places.size, size)) for entries in (spread, root @ spread))
        if parents[slots.start]:
            mean, q = by_u[parents[slots] - slots.stop], spread[:, 0] ** 2
            b, u = b - mean * (root * own[:, 0] * q), u + mean * q
        by_b, by_u = [*by_b, b], sparse.vstack([u, by_u], format="csr")
    fixed, first = len(rows.columns) - len(rows.slots), terms[0].slots.start
    for part, weight in enumerate(weights):
        if (chosen := rows.parts[fixed:] == part).any():
            entries, slots = (rows.columns[fixed:][chosen] * np.sqrt(weight)).T, rows.slots[chosen].T - first
            starts = np.arange(0, entries.size + 1, entries.shape[1])
            by_b.append(sparse.csr_array((entries.ravel(), slots.ravel(), starts), (len(weight), size - first)) @ by_u)
    stacked = sparse.vstack(by_b, format="csr")
    return (stacked.T @ stacked).tocsc()


def _factor(hessian: Any) -> tuple[Triangle, Floats]:
    """L and 1 / sqrt(D) in L D L'."""
    from scipy.sparse.linalg import splu

    size = hessian.shape[0]
    factor = splu(hessian, permc_spec="NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True, "Equil": False})
    lower = factor.L
    off_diagonal = lower.indices != np.repeat(np.arange(size), np.diff(lower.indptr))
    starts = (lower.indptr - np.arange(size + 1)).astype(np.uint32)
    triangle = Triangle(starts, lower.indices[off_diagonal].astype(np.uint32), lower.data[off_diagonal])
    return triangle, factor.U.diagonal() ** -0.5
