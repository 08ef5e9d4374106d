"""What a method returns."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from glmmbench.wording import is_piece_of_smooth

if TYPE_CHECKING:
    import pandas as pd

    from glmmbench.arrays import Floats
    from glmmbench.contract.freedom import Freedom
    from glmmbench.model.model import Model

Status: TypeAlias = Literal["ok", "boundary", "not_converged", "unsupported", "unavailable", "failed", "timeout"]

ObjectiveName: TypeAlias = Literal["exact", "laplace", "laplace_expected", "quadrature", "posterior"]
"""`laplace_expected` has the expected weights in its determinant. `posterior` marks means and SDs without draws."""

CONVERGED: tuple[Status, ...] = ("ok", "boundary")

Z_95 = 1.959963984540054


class GroupEffects(NamedTuple):
    """One random term's conditional modes and their SDs, each levels by columns."""

    modes: Floats
    sds: Floats


class Quadrature(NamedTuple):
    """How a likelihood was integrated."""

    nodes: int
    """Per dimension."""
    slots: Sequence[int] | None = None
    """The random-effect columns that were integrated, numbered across all terms. None is all of them."""
    refined: bool | None = None
    """Whether each other effect was then integrated along its own axis."""


class ChainDiagnostics(NamedTuple):
    """The ESS and R-hat are the worst over the model's parameters."""

    chains: int
    draws: int
    divergences: int
    min_ess: float
    min_ess_tail: float
    max_rhat: float


@dataclass(frozen=True, eq=False)
class Draws:
    """A sampler's output after warm-up. Every array starts with the axes (chain, draw)."""

    parameters: Floats
    """Last axis: `Model.parameters`, on the reported scale."""
    effects: tuple[Floats, ...] = ()
    """For each of `Model.layout.blocks`, the random effects: (chain, draw, level, column). May be thinned."""
    effects_thinning: int = 1
    """`effects[k][:, j]` belongs to `parameters[:, j * effects_thinning]`."""
    derived: Mapping[str, Floats] = field(default_factory=dict)
    divergences: int = 0


@dataclass(frozen=True, eq=False)
class Fit:
    """An optimiser gives `estimates` and `se`; a sampler gives `draws` alone, and the harness summarises them.

    Vectors follow `model.parameters`, on the scale that is reported: SDs, correlations, and the family's dispersion.
    """

    model: Model
    estimates: Floats | None = None
    se: Floats | None = None
    """NaN where the method gives none."""
    loglik: float | None = None
    """As the method claims it, with all constants and without priors."""
    status: Status = "ok"
    notes: tuple[str, ...] = ()
    covariance: Floats | None = None
    at_boundary: tuple[int, ...] = ()
    """Indices of the parameters that lie at a limit of their range, or run off to infinity."""
    effects: tuple[GroupEffects, ...] = ()
    """One for each of `model.layout.blocks`."""
    draws: Draws | None = None
    posterior: tuple[dict[str, Any], ...] = ()
    """The rows of `coefficients` for a sampler; filled in by `judge.chains.diagnose`."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Plain JSON values for the reader alone, such as a count of evaluations or an acceptance rate."""
    seconds: float | None = None
    """The fit's time by the method's own clock, where it runs in another program whose start should not count."""
    cpu_seconds: float | None = None
    """The CPU time that goes with `seconds`."""
    versions: Mapping[str, str] | None = None
    """Of the outside programs that made the fit."""
    objective: ObjectiveName | None = None
    """What was maximised. It counts before the method's aim."""
    quadrature: Quadrature | None = None
    laplace_error: float | None = None
    """Where it was gauged: the error that Laplace's approximation leaves in this fit, in standard errors."""
    pearson_dispersion: float | None = None
    """What a quasi-likelihood fit's covariance was multiplied by."""
    exact_draws: bool = False
    """The draws are independent ones from a closed form, and are no chain."""
    out_of_time: bool = False
    """It stopped because its budget ended, or would end first. If it has not converged, that is then no fault."""
    diagnostics: ChainDiagnostics | None = None
    """Filled in by `judge.chains.diagnose`."""
    criteria: Mapping[str, Any] | None = None
    """A sampler's DIC, WAIC and LOO, once its case has been judged."""
    freedom: Freedom | None = None
    """Where errors allow for variances having been estimated: the degrees of freedom of t and F tests."""
    restricted_optimum: Sequence[float] | None = None
    """The parameter values that the errors rest on, where those are not the estimates."""

    @property
    def nobs(self) -> int:
        return self.model.nobs

    @property
    def is_by_reml(self) -> bool:
        """The estimates are REML's: as the model asks, or as the default gives them for a Gaussian model."""
        model = self.model
        is_default = model.reml is None and self.freedom is not None and not model.priors
        return bool(model.reml) or (is_default and model.family.is_linear)

    @property
    def aic(self) -> float | None:
        return None if self.loglik is None else 2 * (len(self.model.parameters) - self.loglik)

    @property
    def aicc(self) -> float | None:
        """AIC corrected for the number of rows. Infinite where they are too few for the correction."""
        count = len(self.model.parameters)
        spare = self.nobs - count - 1
        return None if self.aic is None else self.aic + 2 * count * (count + 1) / spare if spare > 0 else math.inf

    @property
    def bic(self) -> float | None:
        return None if self.loglik is None else len(self.model.parameters) * math.log(self.nobs) - 2 * self.loglik

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        """component, term, estimate, se, lower, upper, z, df, p; for a sampler also ess, rhat and more."""
        import pandas as pd

        return pd.DataFrame(self.rows())

    def rows(self) -> list[dict[str, Any]]:
        """The posterior summary, or the estimates with 95% Wald intervals. `z` is referred to t on `df`."""
        if self.posterior or self.estimates is None:
            return list(self.posterior)
        errors = [math.nan] * len(self.estimates) if self.se is None else self.se
        freedoms = [math.inf] * len(self.estimates)
        if self.freedom is not None:
            freedoms[: len(self.freedom.covariance)] = self.freedom.of_coefficients().tolist()
        return [
            parameter._asdict()
            | {"estimate": float(estimate), "se": float(se)}
            | self._wald(index, float(estimate), math.nan if index in self.at_boundary else float(se), df)
            for index, (parameter, estimate, se, df) in enumerate(
                zip(self.model.parameters, self.estimates, errors, freedoms, strict=True)
            )
        ]

    def _wald(self, index: int, estimate: float, se: float, df: float) -> dict[str, float]:
        lower, upper = self.wald_interval(index, estimate, t_95(df) * se)
        parameter = self.model.parameters[index]
        is_tested = parameter.role == "coefficient" and se > 0 and not is_piece_of_smooth(parameter.term)
        z = estimate / se if is_tested else math.nan
        return {"lower": lower, "upper": upper, "z": z, "df": df, "p": two_sided_p(z, df)}

    def wald_interval(self, index: int, estimate: float, reach: float) -> tuple[float, float]:
        """Symmetric on the parameter's free scale, but for a series or a field, whose SD and reach come out too small.

        Theirs is centred on the restricted optimum instead, and is wider on each side by the distance to that.
        """
        support = self.model.parameters[index].support
        lower, upper = support.interval(estimate, reach)
        if self.restricted_optimum and lower < upper and self._is_of_series_or_field(index):
            centre, half = support.free(estimate), reach / support.slope(estimate)
            shift = 2 * (support.free(self.restricted_optimum[index]) - centre)
            lower, upper = (float(support.value(centre + by)) for by in (min(shift, 0) - half, max(shift, 0) + half))
        return lower, upper

    def _is_of_series_or_field(self, index: int) -> bool:
        """Such a term has an SD, and then its dependence."""
        return any(parameter.role == "dependence" for parameter in self.model.parameters[index : index + 2])

    def as_dict(self) -> dict[str, Any]:
        """The object that `fit --json` prints and a run stores. A number that is not finite becomes None."""
        fields = {
            "status": self.status,
            "loglik": self.loglik,
            "aic": self.aic,
            "nobs": self.nobs,
            "notes": self.notes,
            "coefficients": self.rows(),
            "at_boundary": self.at_boundary,
            "details": {**self.details, **self._typed_details()},
        }
        return {name: plain_json(value) for name, value in fields.items()}

    def _typed_details(self) -> dict[str, Any]:
        found = {key: getattr(self, name) for name, key in _DETAIL_KEYS.items()} | {"exact": self.exact_draws or None}
        found["out_of_time"] = self.out_of_time or None
        found |= self.quadrature._asdict() if self.quadrature else {}
        found |= self.diagnostics._asdict() if self.diagnostics else {}
        return {key: value for key, value in found.items() if value is not None}


# The fields of a Fit that are stored among its details, each with its key there.
_DETAIL_KEYS = {name: name for name in ("cpu_seconds", "versions", "objective", "laplace_error", "restricted_optimum")}
_DETAIL_KEYS["pearson_dispersion"] = "dispersion"


def fields_of_details(details: Mapping[str, Any]) -> dict[str, Any]:
    """The typed fields of a Fit, from the `details` that `as_dict` gave."""
    known: dict[str, Any] = {key: math.nan if value is None else value for key, value in details.items()}
    fields = {name: known.get(key) for name, key in _DETAIL_KEYS.items()} | {"exact_draws": known.get("exact") is True}
    fields["out_of_time"] = known.get("out_of_time") is True
    if isinstance(known.get("nodes"), int):
        fields["quadrature"] = Quadrature(known["nodes"], details.get("slots"), details.get("refined"))
    if "min_ess" in known:
        fields["diagnostics"] = ChainDiagnostics(*(known.get(key, math.nan) for key in ChainDiagnostics._fields))
    return fields


def plain_json(value: Any) -> Any:
    """`value` as strict JSON types: arrays and tuples become lists, and NaN and infinity become None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def t_95(df: float) -> float:
    """How many standard errors a 95% interval reaches to either side."""
    if df == math.inf:
        return Z_95
    from scipy.special import stdtrit

    return float(stdtrit(df, 0.975))


def two_sided_p(statistic: float, df: float) -> float:
    if df == math.inf:
        return math.erfc(abs(statistic) / math.sqrt(2))
    from scipy.special import stdtr

    return 2 * float(stdtr(df, -abs(statistic)))
