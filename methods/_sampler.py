"""How long an outside sampler runs: in rounds, until the effective sample size is 1,000 or plainly out of reach."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

from glmmbench.contract import Draws, Fit, Method, Settings

if TYPE_CHECKING:
    from glmmbench.model.parts import Floats

CHAINS = 4
WANTED_ESS = 1000
LENGTH_STEP = 100
"""Every round's length is a multiple of this, so that thinned effects stay in step across rounds."""
KEPT_DRAWS, KEPT_EFFECTS = 10_000, 1000
"""Per chain. Longer chains are thinned, which costs little: only those that mix slowly get so long."""

Round: TypeAlias = Callable[[int, list[int]], Fit]
"""(draws per chain, a seed per chain) -> fresh chains, each after a warm-up of its own."""


@dataclass
class OutsideSampler(Method):
    slow = True

    draws: int = 0
    """Per chain. With 0, as many as it takes."""
    seconds: float = 60.0
    """No further round starts that would end later than this."""

    def __post_init__(self) -> None:
        if self.draws < 0 or not self.seconds > 0:
            raise ValueError("draws must not be negative, and seconds must be positive")

    def in_rounds(self, run_round: Round, first_length: float, settings: Settings) -> Fit:
        import numpy as np

        rng = np.random.default_rng(settings.seed)
        budget = min(self.seconds, 0.8 * settings.timeout)
        started = time.perf_counter()
        length = self.draws or _whole_steps(first_length)
        rounds: list[Fit] = []
        notes = []
        while True:
            rounds.append(run_round(length, rng.integers(1, 2**31 - 1, CHAINS).tolist()))
            draws = _joined([fit.draws for fit in rounds if fit.draws is not None])
            if self.draws or (ess := _smallest_ess(_thinned(draws).parameters)) >= WANTED_ESS:
                break
            spent, so_far = time.perf_counter() - started, draws.parameters.shape[1]
            # Aim a little beyond, since a round too short costs another warm-up. Short chains misjudge their ESS
            # badly, so never grow more than tenfold at once.
            growth = min(1.15 * WANTED_ESS / ess, 10, budget / spent)
            if growth < 1.1 or ess * budget / spent < WANTED_ESS / 3:
                notes.append(
                    f"Stopped after {so_far} draws per chain: an ESS of {WANTED_ESS} would take about "
                    f"{spent * WANTED_ESS / ess:.0f} s or more, and it may use {budget:.0f} s (option seconds=)."
                )
                break
            length = _whole_steps(so_far * (growth - 1))

        details = dict(rounds[-1].details) | {"rounds": len(rounds), "iterations": draws.parameters.shape[1]}
        if "cpu_seconds" in details:
            details["cpu_seconds"] = sum(fit.details["cpu_seconds"] for fit in rounds)
        return replace(
            rounds[-1],
            draws=_thinned(draws),
            notes=(*notes, *dict.fromkeys(note for fit in rounds for note in fit.notes)),
            details=details,
            seconds=sum(fit.seconds or 0 for fit in rounds) or None,
        )


def _whole_steps(length: float) -> int:
    return LENGTH_STEP * math.ceil(length / LENGTH_STEP)


def _smallest_ess(parameters: Floats) -> float:
    """Bulk ESS, or twice the tail's if that is less: the tail's is noisier, and need only clear the limit of 400."""
    import numpy as np
    from arviz_stats.base import array_stats

    series = np.moveaxis(parameters, -1, 0)
    ess = np.minimum(array_stats.ess(series, method="bulk"), 2 * array_stats.ess(series, method="tail", prob=0.05))
    return max(1.0, float(np.nan_to_num(ess).min()))


def _joined(rounds: list[Draws]) -> Draws:
    import numpy as np

    return replace(
        rounds[0],
        parameters=np.concatenate([draws.parameters for draws in rounds], axis=1),
        effects=tuple(np.concatenate(block, axis=1) for block in zip(*(one.effects for one in rounds), strict=True)),
        derived={name: np.hstack([draws.derived[name] for draws in rounds]) for name in rounds[0].derived},
        divergences=sum(draws.divergences for draws in rounds),
    )


def _thinned(draws: Draws) -> Draws:
    step = math.ceil(draws.parameters.shape[1] / KEPT_DRAWS)
    further = math.ceil(draws.effects[0].shape[1] / step / KEPT_EFFECTS) if draws.effects else 1
    return replace(
        draws,
        parameters=draws.parameters[:, ::step],
        derived={name: values[:, ::step] for name, values in draws.derived.items()},
        effects=tuple(block[:, :: step * further] for block in draws.effects),
        effects_thinning=draws.effects_thinning * further,
    )
