"""A Model as the data of glmm.stan, whose comments say what each entry means. Stan counts from 1."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array, hstack
from scipy.sparse.linalg import splu

from glmmbench.arrays import Floats
from glmmbench.methods._shared.centring import centred_on_parents, is_field
from glmmbench.methods._shared.dependence import group_starts, known_root
from glmmbench.methods._shared.geometry import conditioned, rough_dispersion, rough_sds
from glmmbench.methods._shared.priors import (
    by_parameter,
    is_on_probability,
    partial_correlation_shapes,
    start_within,
    support,
)
from glmmbench.model.model import Model
from glmmbench.model.parts import Prior, RandomTerm

FAMILIES = {
    "poisson": 1, "nbinom1": 2, "nbinom2": 3, "geometric": 3, "binomial": 4, "betabinomial": 5, "gaussian": 6,
    "gamma": 7, "lognormal": 8, "beta": 9,
}  # fmt: skip
WITH_GLM_DENSITY = ("poisson", "nbinom2", "geometric", "binomial", "gaussian")
LINKS = {
    ("logit", "probit"): 1, ("logit", "cloglog"): 2, ("identity", "log"): 3, ("identity", "inverse"): 4,
    ("log", "identity"): 5, ("log", "inverse"): 6,
}  # fmt: skip
"""By the family's usual link, and the model's."""
SERIES, FIELDS = {"ar1": 1, "ou": 2}, {0.5: 3, 1.5: 4, 2.5: 5}
RIDGE = 1e-3  # for a level with fewer rows than effects
NORMAL, STUDENT, GAMMA, LOGNORMAL, BETA, PARTIAL_CORRELATION, UNIFORM = range(1, 8)


class StanData:
    def __init__(self, model: Model, centred: Sequence[bool]) -> None:
        self.model, self.priors = model, by_parameter(model)
        self.columns = {name: conditioned(model, name, self.priors) for name in model.layout.fixed}
        self.by_shapes = any(prior.applies_to == "shapes" for prior in self.priors.values())
        terms = [block.term for block in model.layout.blocks]
        self.starts = [0, *accumulate(len(term.levels) * len(term.columns) for term in terms)]
        # To Stan, relatives are independent, and Z holds the root of their covariance.
        self.roots = [
            known_root(term.structure) if term.structure.name == "gr" else eye_array(stop - start)
            for term, start, stop in zip(terms, self.starts, self.starts[1:], strict=False)
        ]
        self.values = self._family() | self._rows() | self._parameters() | self._terms(centred) | self._dependence()

    def starting_values(self, seed: int) -> dict[str, Floats]:
        """Spread about a rough guess. Stan's own, from -2 to 2 on every scale, can be far out or have no density."""
        model, rng = self.model, np.random.default_rng(seed)
        noise = rng.uniform(-0.5, 0.5, len(model.parameters))
        moved = rough_dispersion(model) * np.exp(noise)
        for name, own in model.layout.fixed.items():
            columns = self.columns[name]
            reach = np.where(columns.is_free, 1.0, columns.steps) / max(len(columns.steps), 1) ** 0.5
            moved[own] = columns.start + reach * noise[own]
        for block in model.layout.blocks:
            structure, own = block.term.structure, block.parameters
            moved[own] = np.exp(noise[own]) * [
                *rough_sds(model, block),
                *[0] * len(structure.pairs),
                *structure.start(),
            ]
        for index, prior in self.priors.items():
            if is_on_probability(prior) or self.by_shapes:
                moved[index] = 0.5 + noise[index] / 2
            if prior.distribution != "lkj" and np.isfinite(self.values["lowest"][index]):
                moved[index] = start_within(prior, moved[index])
        z = rng.uniform(-1, 1, self.starts[-1])
        for number, block in enumerate(model.layout.blocks):
            if self.values["centred"][number] and is_field(block):  # as noise, a smooth one would have no density
                field: Any = block.term.structure
                own = slice(*self.starts[number : number + 2])
                z[own] = field.coloured(moved[block.parameters][1:], z[own])
        shift = self.values["shared"] @ moved[: self.values["K_shared"]]
        return {"moved": moved, "z": shift + self.values["effect_scale"] * z}

    def effects(self, draws: Floats) -> list[Floats]:
        """For each term, as (draw, level, column)."""
        parts = zip(self.model.layout.blocks, self.roots, np.split(draws, self.starts[1:], axis=1), strict=False)
        return [(root @ part.T).reshape(-1, len(block.term.levels), len(draws)).T for block, root, part in parts]

    def _family(self) -> dict[str, Any]:
        model, family = self.model, self.model.family
        is_plain = model.weights is None and not family.chosen_link and len(model.predictors) == 1
        return {
            "family": FAMILIES[family.name.removeprefix("truncated_")],
            "link": LINKS[str(family.scale), str(family.link)] if family.chosen_link else 0,
            "is_glm": is_plain and family.name in WITH_GLM_DENSITY and bool(model.cond.terms),
            "binary": model.is_binary,
            "zero_truncated": family.untruncated is not None,
            "hurdle": family.truncated,
        }

    def _rows(self) -> dict[str, Any]:
        model, zi = self.model, self.model.zi
        weights = np.ones(model.nobs) if model.multipliers is None else model.multipliers
        is_counted = (model.y != 0) | (zi is None)
        order, zeros = np.lexsort((weights, is_counted)), int((~is_counted).sum())
        weights = weights[order]
        run_starts = zeros + np.flatnonzero(np.diff(weights[zeros:], prepend=-1, append=-1))
        is_constant = zi is not None and not (zi.random or np.ptp(zi.matrix, axis=0).any() or np.ptp(zi.offset))
        zi_rows = order[:0] if zi is None else order[:1] if is_constant else order
        values = {
            "N": model.nobs,
            "zeros": zeros,
            "runs": max(len(run_starts) - 1, 0),
            "run_start": run_starts + 1 if len(run_starts) else [1],
            "y": model.y[order],
            "counts": (model.y[order] * (not model.family.response.is_density)).astype(int),
            "trials": model.trials[order].astype(int),
            "sizes": model.sizes[order],
            "weights": weights,
            "N_zi": len(zi_rows),
            "weights_zi": [weights.sum()] if is_constant else weights[: len(zi_rows)],
            "zi_row": np.ones(zeros, int) if is_constant else np.arange(zeros) + 1,
        }
        for name, suffix, rows in (("cond", "", order), ("zi", "_zi", zi_rows), ("disp", "_disp", order)):
            part = model.predictors.get(name)
            matrix = self.columns[name].matrix[rows] if part else np.empty((len(rows), 0))
            values |= {f"K{suffix}": matrix.shape[1], f"X{suffix}": matrix}
            values[f"offset_{name}"] = part.offset[rows] if part else np.zeros(len(rows))
        for name, suffix, rows in (("cond", "", order), ("zi", "_zi", zi_rows)):
            design = self._design(name)[rows]
            values |= {f"entries{suffix}": design.nnz, f"Z{suffix}_values": design.data}
            values |= {f"Z{suffix}_columns": design.indices + 1, f"Z{suffix}_starts": design.indptr + 1}
        return values

    def _design(self, name: str) -> Any:
        """Z: the rows by all the effects, of which only this predictor's have entries."""
        rows = self.model.nobs
        parts = [
            _term_design(term) @ root if predictor == name else csr_array((rows, root.shape[1]))
            for (term, predictor, _), root in zip(self.model.layout.blocks, self.roots, strict=True)
        ]
        return csr_array(hstack([csr_array((rows, 0)), *parts]))

    def _parameters(self) -> dict[str, Any]:
        layout, count = self.model.layout, len(self.model.parameters)
        priors = [self.priors[index] for index in range(count)]
        laws, limits, to_stated = [_law(prior) for prior in priors], np.array(list(map(support, priors))), np.eye(count)
        for name, own in layout.fixed.items():
            to_stated[own, own] = self.columns[name].to_user
            limits[own][self.columns[name].is_free] = -np.inf, np.inf
        for term, _, own in layout.blocks:
            width = len(term.columns)
            for row, column, shape in partial_correlation_shapes(width, priors[own.stop - 1].arguments[0]):
                index = own.start + width + term.structure.pairs.index((column, row))
                laws[index], limits[index] = (PARTIAL_CORRELATION, shape, shape, 0), (-1, 1)
        return {
            "P": count,
            "has_dispersion": layout.dispersion is not None,
            "by_shapes": self.by_shapes,
            "lowest": limits[:, 0],
            "highest": limits[:, 1],
            "to_stated": to_stated,
            "law": [law[0] for law in laws],
            "arguments": np.array(laws)[:, 1:],
            "is_probability": [is_on_probability(prior) for prior in priors],
        }

    def _terms(self, centred: Sequence[bool]) -> dict[str, Any]:
        blocks, scales = self.model.layout.blocks, np.ones(self.starts[-1])
        for block, is_centred, start, stop in zip(blocks, centred, self.starts, self.starts[1:], strict=False):
            if is_centred:
                scales[start:stop] = np.repeat(rough_sds(self.model, block), len(block.term.levels))
        shared, parents = self._shared(centred), np.ones(self.starts[-1], int)
        for child, (parent, levels) in centred_on_parents(self.model, centred).items():
            parents[self.starts[child] : self.starts[child + 1]] = 2 + self.starts[parent] + levels.astype(int)
        return {
            "parent": parents,
            "K_shared": shared.shape[1],
            "shared": shared,
            "terms": len(blocks),
            "Q": self.starts[-1],
            "Q_cond": self.starts[len(self.model.cond.random)],
            "centred": centred,
            "levels": [len(block.term.levels) for block in blocks],
            "width": [len(block.term.columns) for block in blocks],
            "first_parameter": [block.parameters.start + 1 for block in blocks],
            "first_effect": [start + 1 for start in self.starts[:-1]],
            "effect_scale": scales,
        }

    def _shared(self, centred: Sequence[bool]) -> Floats:
        """Hierarchical centring: a centred effect is moved together with all of the fixed part that its level explains.

        Otherwise the data would tie the two closely. Coarser terms take their share first.
        """
        terms, columns = self.model.cond.random, self.columns["cond"]
        left = columns.matrix * columns.is_free if any(centred[: len(terms)]) else columns.matrix[:, :0]
        shared = np.zeros((self.starts[-1], left.shape[1]))
        for number in np.argsort(np.diff(self.starts)[: len(terms)]):
            if centred[number] and left.size:
                design = _term_design(terms[number])
                products = design.T @ design
                products += diags_array(RIDGE * products.diagonal() + (products.diagonal() == 0))
                shared[self.starts[number] : self.starts[number + 1]] = own = splu(products.tocsc()).solve(
                    design.T @ left
                )
                left = left - design @ own
        return shared

    def _dependence(self) -> dict[str, Any]:
        lag_of, points = np.ones(self.starts[-1], int), np.zeros((self.starts[-1], 3))
        found: dict[str, Any] = {"kind": [], "lags": [], "field_start": [], "field_size": []}
        first_lag, first_field = [1], [1]
        for block, start, stop in zip(self.model.layout.blocks, self.starts, self.starts[1:], strict=False):
            structure: Any = block.term.structure
            kind = SERIES.get(structure.name, 0)
            if kind:
                lag_of[start:stop] = 2 + np.searchsorted(structure.gaps, np.diff(structure.points[:, 0], prepend=0))
                lag_of[start + group_starts(structure)[:-1]] = 1
                found["lags"] += structure.gaps.tolist()
            elif structure.name == "matern":
                kind = FIELDS[structure.given["nu"]]
                points[start:stop, : structure.points.shape[1]] = structure.points
                found["field_start"] += (start + 1 + group_starts(structure)[:-1]).tolist()
                found["field_size"] += np.diff(group_starts(structure)).tolist()
            found["kind"].append(kind)
            first_lag.append(len(found["lags"]) + 1)
            first_field.append(len(found["field_size"]) + 1)
        return found | {
            "L": len(found["lags"]),
            "first_lag": first_lag,
            "lag_of": lag_of,
            "M": len(found["field_size"]),
            "first_field": first_field,
            "points": points if found["field_size"] else [],
        }


def _term_design(term: RandomTerm) -> Any:
    """Rows by effects, column after column."""
    rows, levels = np.arange(len(term.codes)), len(term.levels)
    shape = len(rows), levels * len(term.columns)
    return sum(csr_array((weights, (rows, column * levels + codes)), shape) for column, codes, weights in term.loads)


def _law(prior: Prior) -> tuple[Any, ...]:
    """Its code, and three arguments as Stan takes them."""
    first, second = prior.arguments[0], prior.arguments[-1]
    match prior.distribution:
        case "t":
            return STUDENT, *prior.arguments
        case "cauchy":
            return STUDENT, first, second, 1
        case "halfnormal":
            return NORMAL, 0, first, 0
        case "gamma":
            return GAMMA, second, second / first, 0
    codes = {"normal": NORMAL, "lognormal": LOGNORMAL, "beta": BETA, "uniform": UNIFORM, "lkj": PARTIAL_CORRELATION}
    return codes[prior.distribution], first, second, 0
