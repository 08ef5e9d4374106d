"""From any sampler's draws to its estimates, diagnostics and status."""

from dataclasses import replace

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.contract import Draws, Fit
from glmmbench.contract.fit import ChainDiagnostics
from glmmbench.engine.sampling.rates import derived_draws
from glmmbench.judge.chain_faults import convergence_notes
from glmmbench.model.parameters import Parameter

FEWEST_DRAWS = 20
"""Per chain. With fewer, the diagnostics cannot be computed."""


def diagnose(fit: Fit) -> Fit:
    """Fill in a sampler's estimates, posterior rows, status and notes. Any other fit comes back as it is.

    Values that the method put in `fit.posterior` itself are exact, and take the place of those from its draws.
    """
    if fit.draws is None or fit.diagnostics:
        return fit
    model, parameters = fit.model, fit.draws.parameters
    chains, length, count = parameters.shape
    if length < FEWEST_DRAWS or not np.isfinite(parameters).all():
        reason = f"Only {length} draws per chain." if length < FEWEST_DRAWS else "Some draws are not finite numbers."
        return replace(fit, status="not_converged", notes=(reason, *fit.notes), draws=None, posterior=())

    draws = replace(fit.draws, derived=derived_draws(model, parameters) | dict(fit.draws.derived))
    names = [*model.parameters, *(Parameter("derived", name) for name in draws.derived)]
    columns = _summarise(series_of(draws))
    exact = {(row["component"], row["term"]): row for row in fit.posterior}
    rows = []
    for index, name in enumerate(names):
        row = name._asdict() | {column: float(values[index]) for column, values in columns.items()}
        if name.role not in ("coefficient", "correlation"):
            row["z"] = row["p"] = np.nan
        rows.append(row | exact.get(name, {}))

    converged, notes = convergence_notes(model, draws, rows[:count])
    diagnostics = ChainDiagnostics(
        chains=chains,
        draws=length,
        divergences=int(draws.divergences),
        min_ess=float(np.min(columns["ess"][:count])),
        min_ess_tail=float(np.min(columns["ess_tail"][:count])),
        max_rhat=float(np.max(columns["rhat"][:count])),
    )
    return replace(
        fit,
        estimates=np.array([row["estimate"] for row in rows[:count]]),
        se=np.array([row["se"] for row in rows[:count]]),
        covariance=np.atleast_2d(np.cov(parameters.reshape(-1, count), rowvar=False)),
        status=fit.status if converged else "not_converged",
        notes=(*notes, *fit.notes),
        draws=draws,
        posterior=tuple(rows),
        diagnostics=diagnostics,
    )


def series_of(draws: Draws) -> Floats:
    """The parameters and then the derived quantities, as (quantity, chain, draw)."""
    return np.stack([*np.moveaxis(draws.parameters, -1, 0), *draws.derived.values()])


def _summarise(series: Floats) -> dict[str, Floats]:
    """One value per quantity for each column of the posterior table, from an array (quantity, chain, draw)."""
    from arviz_stats.base import array_stats

    pooled = series.reshape(len(series), -1)
    mean, sd = pooled.mean(axis=1), pooled.std(axis=1, ddof=1)
    lower, median, upper = np.quantile(pooled, [0.025, 0.5, 0.975], axis=1)
    hpd = array_stats.hdi(pooled, 0.95)
    half = series.shape[2] // 2
    # R-hat needs two chains; a lone chain is compared with itself.
    compared = series if series.shape[1] > 1 else series[:, :, : 2 * half].reshape(len(series), 2, half)
    stuck = np.ptp(series, axis=2).min(axis=1) == 0
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "estimate": mean,
            "se": sd,
            "lower": lower,
            "upper": upper,
            "z": mean / sd,
            "p": np.minimum(1, 2 * np.minimum((pooled <= 0).mean(axis=1), (pooled >= 0).mean(axis=1))),
            # ArviZ gives a chain that never moved a full sample size.
            "ess": np.where(stuck, 0.0, array_stats.ess(series, method="bulk")),
            "rhat": array_stats.rhat(compared),
            "ess_tail": np.where(stuck, 0.0, array_stats.ess(series, method="tail", prob=0.05)),
            "mcse": array_stats.mcse(series, method="mean"),
            "mcse_sd": array_stats.mcse(series, method="sd"),
            "median": median,
            "hpd_lower": hpd[:, 0],
            "hpd_upper": hpd[:, 1],
            "geweke_z": _geweke(series),
        }


def _geweke(series: Floats) -> Floats:
    """The mean of the chains' first tenth against that of their last half, in Monte Carlo errors."""
    from arviz_stats.base import array_stats

    length = series.shape[2]
    early, late = series[:, :, : max(length // 10, 4)], series[:, :, length // 2 :]
    error = np.hypot(array_stats.mcse(early, method="mean"), array_stats.mcse(late, method="mean"))
    return (early.mean(axis=(1, 2)) - late.mean(axis=(1, 2))) / error
