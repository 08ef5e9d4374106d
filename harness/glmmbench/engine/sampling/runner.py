"""Runs any sampler's chains, on threads, until they have enough draws or their budget is spent."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from glmmbench.contract import Draws, Settings
from glmmbench.engine.sampling.layout import effect_count, effect_slots
from glmmbench.engine.sampling.sampler import Sampler
from glmmbench.engine.sampling.stopping import shortfall
from glmmbench.model.model import Model
from glmmbench.model.parts import Floats

_TIME_SHARE = 0.75  # of the time limit; the rest is for diagnostics
_PIECE_WORK, _PIECE_VALUES = 100_000_000, 250_000  # one compiled call is short enough for the clock and for Ctrl-C
_WORK_WORTH_A_THREAD = 500_000
_MOST_EFFECT_VALUES = 4_000_000
_FEWEST_TO_CHECK = 20
_HOPELESS = 10  # times the budget: a run that would need this much is given up early


class Chain(ABC):
    """One chain, with random numbers of its own."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def next_seed(self) -> int:
        return int(self.rng.integers(2**32))

    @abstractmethod
    def advance(self, draws: int) -> Floats:
        """The next draws on the first axis. After warm-up, each is the parameters and then the effects."""


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def running(model: Model, plan: Sampler, settings: Settings) -> Iterator["Runner"]:
    # BLAS rounds differently on more threads, and a chain would magnify that.
    with _thread_pools().limit(limits=1), ThreadPoolExecutor(min(settings.threads, plan.chains)) as pool:
        generators = np.random.default_rng(settings.seed).spawn(plan.chains)
        deadline = time.monotonic() + _TIME_SHARE * settings.timeout
        yield Runner(model, plan, generators, pool.map if settings.threads > 1 else map, deadline)


@dataclass
class Runner:
    model: Model
    plan: Sampler
    generators: list[np.random.Generator]
    threaded_map: Callable[..., Iterator[Any]]
    deadline: float
    notes: tuple[str, ...] = ()

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() > self.deadline

    def pieces(self, chains: Sequence[Chain], draws: int, work: float) -> Iterator[Floats]:
        """`draws` more from every chain, as (chain, draw, ...) in pieces; fewer if time runs out. `work` is per draw."""
        size = len(self.model.parameters) + effect_count(self.model)
        longest = 1 if self.out_of_time else max(1, int(min(_PIECE_WORK / work, _PIECE_VALUES / size)))
        for start in range(0, draws, longest):
            length = min(longest, draws - start)
            mapper = self.threaded_map if length * work > _WORK_WORTH_A_THREAD else map
            yield np.array(list(mapper(lambda chain, draws: chain.advance(draws), chains, [length] * len(chains))))
            if self.out_of_time:
                return

    def sample(self, chains: Sequence[Chain], work: float, first: int, most: int) -> Draws:
        """Take `first` draws per chain, and then as many more as seem needed, up to `most`."""
        kept, wanted = _Kept(self.model), self.plan.draws or min(first, most)
        while True:
            for piece in self.pieces(chains, wanted - kept.length, work):
                kept.add(piece)
            if kept.length == self.plan.draws:
                break
            lacking = shortfall(kept.parameters, self.plan.ess) if kept.length >= _FEWEST_TO_CHECK else math.inf
            if lacking <= 1 and not self.plan.draws:
                break
            hopeless = kept.length >= most / 5 and lacking * kept.length > _HOPELESS * most
            if self.out_of_time or kept.length >= most or hopeless:
                why = f"its budget of {most:,} is too small for an ESS of {self.plan.ess:,} with a good R-hat"
                why = "its time was up" if self.out_of_time else why
                self.notes = (f"Sampling stopped after {kept.length:,} draws per chain: {why}.",)
                break
            wanted = min(most, math.ceil(kept.length * min(max(1.1 * lacking, 1.25), 4)))
        return kept.draws()


class _Kept:
    """Every draw of the parameters, and draws of the effects that are thinned whenever they take too much room."""

    def __init__(self, model: Model) -> None:
        self.model, self.length, self.thinning = model, 0, 1
        self._parameters: list[Floats] = []
        self._effects: list[Floats] = []

    @property
    def parameters(self) -> Floats:
        return np.concatenate(self._parameters, axis=1)

    def add(self, piece: Floats) -> None:
        count = len(self.model.parameters)
        self._parameters.append(piece[:, :, :count].copy())
        self._effects.append(piece[:, -self.length % self.thinning :: self.thinning, count:].copy())
        self.length += piece.shape[1]
        while self.thinning < self.length and sum(part.size for part in self._effects) > _MOST_EFFECT_VALUES:
            self._effects = [np.concatenate(self._effects, axis=1)[:, ::2].copy()]
            self.thinning *= 2

    def draws(self) -> Draws:
        count, flat, effects = len(self.model.parameters), np.concatenate(self._effects, axis=1), []
        for block, slots in zip(self.model.layout.blocks, effect_slots(self.model), strict=True):
            own = flat[:, :, slots.start - count : slots.stop - count]
            effects.append(own.reshape(*own.shape[:2], len(block.term.columns), -1).swapaxes(2, 3))
        return Draws(self.parameters, tuple(effects), self.thinning)
