"""Gibbs sampling as BUGS does it: latent structural zeros, and one unknown at a time on the columns as given."""

import numpy as np

from glmmbench.arrays import Floats
from glmmbench.contract import Fit, Settings
from glmmbench.engine.log_prior import prior_table
from glmmbench.engine.obstacles import is_mixture
from glmmbench.engine.rows.derivatives import DD
from glmmbench.engine.sampling.chains.multimodality import checked_against, posterior_modes
from glmmbench.engine.sampling.chains.runner import Chain, running
from glmmbench.engine.sampling.gibbs_sweep import LANES, Conditionals, State, sweeps
from glmmbench.engine.sampling.posterior.constraints import moved_inside, scales_of
from glmmbench.engine.sampling.sampler import Sampler
from glmmbench.engine.sampling.unknowns import effect_ranges, sweep_work, unknown_count
from glmmbench.formula.columns import INTERCEPT
from glmmbench.model.distribution import Distribution
from glmmbench.model.families import get_family
from glmmbench.model.model import Model

_THINNING = 5
_WARM_UP_DRAWS = 100
_BUDGET = 35_000_000_000  # in units of `layout.row_work`, for an ESS of 1,000


class _GibbsChain(Chain):
    def __init__(self, rng: np.random.Generator, model: Model, conditionals: Conditionals) -> None:
        super().__init__(rng)
        self.conditionals, self.gain = conditionals, 0.05
        values, widths = _starting_values(model, conditionals, rng)
        predictors = Distribution.of(model, values).predictors
        structural = (model.y == 0) & (model.zi is not None)
        self.state = State(
            values,
            widths,
            np.array([predictors["cond"], predictors.get("zi", predictors["cond"])]),
            np.array([model.y, structural]),
            np.zeros((7, model.nobs + LANES)),
            np.zeros((DD + 1, model.nobs + LANES)),
            np.zeros(len(model.parameters)),
        )
        for block, slots in zip(model.layout.blocks, effect_ranges(model), strict=True):
            values[slots] = values[block.parameters.start] * rng.standard_normal(slots.stop - slots.start)
            self.state.predictors[int(block.predictor == "zi")] += (
                values[slots][block.term.codes] * block.term.matrix[:, 0]
            )

    def advance(self, draws: int) -> Floats:
        trace = np.empty((draws, len(self.state.values)))
        sweeps(self.conditionals, self.state, self.gain, _THINNING, int(self.rng.integers(2**32)), trace)
        return trace


def gibbs_posterior(model: Model, plan: Sampler, settings: Settings) -> Fit:
    with running(model, plan, settings) as runner:
        modes = posterior_modes(model)
        conditionals = _conditionals(model)
        chains = [_GibbsChain(rng, model, conditionals) for rng in runner.generators]
        work = _THINNING * sweep_work(model)
        runner.discard(chains, _WARM_UP_DRAWS, work)
        for chain in chains:
            chain.gain = 0.0
        draws = runner.sample(chains, work, 400, runner.budget(work, _BUDGET))
    details = {"warmup": _THINNING * _WARM_UP_DRAWS, "thinning": _THINNING * runner.thinning}
    return checked_against(modes, Fit(model, draws=draws, notes=runner.notes, details=details))


def _conditionals(model: Model) -> Conditionals:
    count, layout, scales = len(model.parameters), model.layout, scales_of(model)
    size, every_row = unknown_count(model), np.arange(model.nobs)
    parts, sd_of, effects_of = np.zeros(size, np.int64), np.full(size, -1, np.int64), np.zeros((size, 2), np.int64)
    parts[layout.zi] = 1
    fixed = [column for part in model.predictors.values() for column in part.matrix.T]
    pieces = [(np.full(np.count_nonzero(x), index), np.flatnonzero(x), x[x != 0]) for index, x in enumerate(fixed)]
    for (term, in_zero_part, parameters), slots in zip(layout.blocks, effect_ranges(model), strict=True):
        parts[slots], sd_of[slots] = in_zero_part, parameters.start
        effects_of[parameters.start] = slots.start, slots.stop
        pieces.append((slots.start + term.codes, every_row, term.matrix[:, 0]))
    if layout.dispersion is not None:
        pieces.append((np.full(model.nobs, layout.dispersion), every_row, np.zeros(model.nobs)))
    owners, rows, entries = (np.concatenate(piece) for piece in zip(*pieces, strict=True))
    order = np.argsort(owners, kind="stable")
    tables = [prior_table(prior for prior in scales.priors if index in prior.parameters) for index in range(count)]
    ends = np.cumsum([0, *map(len, tables)], dtype=np.int64)
    return Conditionals(
        (model.family.kernel(False), (model.family if model.zi is None else get_family("binomial")).kernel(False)),
        np.array([model.trials, np.ones(model.nobs)]),
        np.searchsorted(owners[order], np.arange(size + 1)).astype(np.int64),
        rows[order].astype(np.uint32),
        entries[order],
        parts,
        sd_of,
        effects_of,
        np.column_stack([scales.limits["lower"], scales.limits["upper"]]),
        np.concatenate(tables),
        np.column_stack([ends[:-1], ends[1:]]),
        -1 if layout.dispersion is None else layout.dispersion,
        is_mixture(model),
    )


def _starting_values(model: Model, conditionals: Conditionals, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """What a BUGS user would give: the mean response for the intercept, small slopes and SDs near 1, all jittered.

    Also the slices' first widths.
    """
    count, starts, link = len(model.parameters), conditionals.starts, model.family.link
    widths = np.full(len(conditionals.parts), (model.y.std() or 1.0) if model.family.is_linear else 1.0)
    for index in range(model.layout.zi.stop):
        widths[index] /= np.abs(conditionals.entries[starts[index] : starts[index + 1]]).max()
    for block, slots in zip(model.layout.blocks, effect_ranges(model), strict=True):
        widths[[block.parameters.start, *range(slots.start, slots.stop)]] /= np.abs(block.term.matrix).max() or 1.0
    values, jitter = np.zeros(len(widths)), 0.3 * rng.standard_normal(count)
    values[:count] = widths[:count] * np.where(np.arange(count) < model.layout.zi.stop, jitter, np.exp(jitter))
    if model.cond.terms[:1] == (INTERCEPT,):
        mean = (model.y.sum() + 0.5) / (model.trials.sum() + 1)
        values[0] += link.forward(mean) - model.cond.offset.mean()
    values[:count] = [moved_inside(*entry) for entry in np.column_stack([values[:count], conditionals.limits])]
    return values, widths
