"""glum: generalised linear models by IRLS, without a penalty."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from glmmbench.contract import Settings
from glmmbench.methods._shared.peer import PythonOptimiser
from glmmbench.model.features import families, links

if TYPE_CHECKING:
    from glmmbench.formula.columns import Columns
    from glmmbench.methods._shared.optimum import Answer
    from glmmbench.model.model import Model

# It holds the negative binomial's theta fixed and never estimates it, so nbinom2 is not among these.
FAMILIES = {
    "poisson": "poisson",
    "quasipoisson": "poisson",
    "binomial": "binomial",
    "quasibinomial": "binomial",
    "gaussian": "normal",
    "gamma": "gamma",
    "geometric": "negative.binomial(1)",
}
LINKS = {"log": "log", "identity": "identity", "cloglog": "cloglog", "inverse": "tweedie(2)"}


class Glum(PythonOptimiser):
    aim = "exact"
    handles = families(*FAMILIES) | links(*LINKS) | {"offset", "weights"}
    packages = ("glum", "tabmat")
    suits_large_data = True
    few_rows = 20_000  # its own threads and those of BLAS wait for each other, which can take 50 times a small fit

    def inputs(self, model: Model, settings: Settings) -> tuple[Any, ...]:
        from glum import GeneralizedLinearRegressor

        family, cond, trials = model.family, model.cond, model.trials
        # glum conditions the columns best around an intercept of its own, but needs one column besides.
        intercept = len(cond.terms) > 1 and cond.terms[0] == "(Intercept)"
        y, weights, link = model.y, model.weights, LINKS.get(family.link, family.link)
        if family.response.has_trials:
            y, weights = y / trials.clip(1e-300), trials if weights is None else trials * weights
        glm = GeneralizedLinearRegressor(
            family=FAMILIES[family.name], link=link, alpha=0, fit_intercept=intercept, gradient_tol=1e-6
        )
        return glm, _table(cond.fixed.select(cond.terms[int(intercept) :])), y, weights, cond.offset

    def run(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        glm, matrix, y, weights, offset = inputs
        glm.fit(matrix, y, sample_weight=weights, offset=offset)
        # It forgets the offset after fitting, and its default errors are the robust ones.
        mean = glm.predict(matrix, offset=offset)
        covariance = glm.covariance_matrix(matrix, y, weights, offset, mu=mean, dispersion=1, robust=False)
        return glm, y, weights, mean, covariance

    def read(self, model: Model, result: tuple[Any, ...]) -> Answer:
        import numpy as np

        from glmmbench.methods._shared.glm_dispersion import dispersion_from_scale, scale_from_deviance
        from glmmbench.methods._shared.optimum import Answer
        from glmmbench.methods._shared.scaling import errors_of
        from glmmbench.model.distribution import pearson_dispersion

        glm, y, weights, mean, covariance = result
        family, total = model.family, model.nobs if weights is None else weights.sum()
        covariance *= 1 - len(model.cond.terms) / total  # undoes its small-sample factor
        coefficients = np.r_[glm.intercept_, glm.coef_] if glm.fit_intercept else glm.coef_
        if family.quasi:
            variance, loglik = pearson_dispersion(model, coefficients), None
        else:
            variance = scale_from_deviance(model, glm.family_instance.deviance(y, mean, weights))
            loglik = float(glm.family_instance.log_likelihood(y, mean, weights, dispersion=variance))
            if family.name == "binomial":  # it leaves out the binomial coefficients
                loglik += model.log_constant()
            elif family.name == "gaussian" and weights is not None:  # it multiplies log densities, and not precisions
                loglik += ((total - model.nobs) * np.log(2 * np.pi * variance) + np.log(weights).sum()) / 2
        return Answer(
            coefficients=coefficients,
            errors=errors_of(covariance * variance),
            loglik=loglik,
            converged=glm.n_iter_ < glm.max_iter,
            dispersion=dispersion_from_scale(model, variance),
            details={"iterations": glm.n_iter_},
        )


def _table(columns: Columns) -> Any:
    """The columns in tabmat's blocks: dense, a categorical for each factor with many levels, and the rest sparse."""
    import numpy as np
    import pandas as pd
    import tabmat

    if columns.sparse is None or columns.is_dense is None:
        return columns.dense
    sparse = columns.sparse.tocsc()
    sparse.indices, sparse.indptr = sparse.indices.astype(np.int32), sparse.indptr.astype(np.int32)  # as tabmat needs
    factors: list[tuple[Any, list[int]]] = []
    others = []
    for place in np.flatnonzero(~columns.is_dense).tolist():
        entries = slice(*sparse.indptr[place : place + 2])
        rows = sparse.indices[entries]
        if (sparse.data[entries] != 1).any():
            others.append(place)
            continue
        if not factors or factors[-1][0][rows].any():
            factors.append((np.zeros(sparse.shape[0], np.int32), []))
        codes, places = factors[-1]
        places.append(place)
        codes[rows] = len(places)
    blocks = [
        (tabmat.CategoricalMatrix(pd.Categorical.from_codes(codes, range(len(places) + 1)), drop_first=True), places)
        for codes, places in factors
    ]
    if others:
        blocks.append((tabmat.SparseMatrix(sparse[:, others]), others))
    if columns.is_dense.any():
        blocks.append((tabmat.DenseMatrix(columns.dense), np.flatnonzero(columns.is_dense).tolist()))
    return tabmat.SplitMatrix([block for block, _ in blocks], [np.array(places) for _, places in blocks])
