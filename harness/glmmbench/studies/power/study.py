"""Simulate a term's default test at several sample sizes, with its effect and without."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from glmmbench.errors import InputError
from glmmbench.model.distribution import Distribution, simulate_response
from glmmbench.results.folders import run_folder
from glmmbench.results.records import BROKEN
from glmmbench.run.discovery import DEFAULT_METHOD
from glmmbench.studies.power.curve import Needed, Point, needed, sizes_to_try
from glmmbench.studies.power.effects import Stated, read_effects, terms_stated
from glmmbench.studies.power.exhibits import Findings, power_exhibits, summary_table
from glmmbench.studies.power.sources import MODEL, Source
from glmmbench.studies.store import Setup, Study, StudyWriter
from glmmbench.studies.terms import PlacedTerm, changed, null_indices, placed_terms, term_named
from glmmbench.studies.truth import by_label, model_words
from glmmbench.studies.work.batches import check_workload, fit_replicates
from glmmbench.studies.work.jobs import portable_methods
from glmmbench.studies.work.replicates import Cell, Population, Replicate, Simulation

# A search for the number needed goes no further than this multiple of the design's size, nor past so many rows.
_FARTHEST, _MOST_ROWS_SOUGHT = 16, 20_000
_MOST_ROUNDS = 4
_LARGEST_MEAN = 1e12


class Question(NamedTuple):
    effects: str | Mapping[str, Any] = ""
    test: str | None = None
    sizes: Sequence[int] = ()
    """Without any, they are sought."""
    replicates: int = 500
    alpha: float = 0.05
    target: float = 0.8


def power(source: Source, question: Question, setup: Setup) -> tuple[Study, dict[str, Needed]]:
    """With the number needed on each curve."""
    _check(question)
    curves, (alpha, target) = read_effects(question.effects), (question.alpha, question.target)
    grid = _Grid(source, curves, _tested(source, curves.values(), question.test))
    if question.sizes:
        grid.add(question.sizes)
    else:
        grid.add([source.own_size])
        grid.add_possible([source.own_size / 2, 2 * source.own_size])
    check_workload(len(grid.populations), question.replicates)
    entrants, label = portable_methods([DEFAULT_METHOD]), grid.term.label
    asked = {"source": source.name, "test": label, "unit": source.unit, "alpha": alpha, "target": target}
    with run_folder(setup.out, f"power-{source.name}", setup.name, setup.resume) as folder:
        writer = StudyWriter[Replicate](folder, f"Power to detect {label}", asked, entrants, setup)
        for rounds_left in reversed(range(1 if question.sizes else _MOST_ROUNDS)):
            writer.info.design = asked | {"replicates": question.replicates, "scenarios": grid.described}
            simulation = Simulation(grid.populations, entrants, setup.settings, label)
            cells = [Cell(scenario, MODEL, DEFAULT_METHOD) for scenario in range(len(grid.populations))]
            lines = list(fit_replicates(simulation, cells, question.replicates, writer, setup).values())
            points = {curve: grid.points(curve, lines, alpha) for curve in curves}
            wanted = [size for own in points.values() for size in sizes_to_try(own, target, alpha)]
            if not (rounds_left and grid.add_possible(wanted)):
                break
        numbers = {curve: needed(own, target, source.step) for curve, own in points.items()}
        truths = {curve: source.population(source.own_size, stated).values for curve, stated in curves.items()}
        findings = Findings(source.model, source.layout, label, source.unit, alpha, target, points, numbers, truths)
        interactions = [own.label for own in placed_terms(source.model) if grid.term.lies_within(own)][1:]
        said = "; ".join(
            f"{name} = {' or '.join(dict.fromkeys(own[name] for own in curves.values()))}"
            for name in next(iter(curves.values()))
        )
        description = (
            f"{source.description} {f'The effects are: {said}. ' if said else ''}"
            f"The model is {model_words(source.model)}. At each sample size, "
            f"{question.replicates:,} data sets were drawn with these effects, and as many with no effect of "
            f"{' or '.join([label, *interactions])}. Each got the default fit and its anova test at the "
            f"{100 * alpha:g}% level. ± is one Monte Carlo standard error."
        )
        broken = sum(line.status in BROKEN for line in writer.lines)
        return writer.finish(summary_table(points), description, power_exhibits(findings), broken), numbers


def _check(question: Question) -> None:
    if not 0 < question.alpha < question.target < 1:
        raise InputError(
            f"The level ({question.alpha:g}) and the target power ({question.target:g}) lie between 0 and 1, with the "
            "level the lower: 0.05 and 0.8 are usual."
        )
    if not all(isinstance(size, int | np.integer) and size > 0 for size in question.sizes):
        raise InputError(f"Sample sizes are whole numbers above 0, not {list(question.sizes)}.")


def _tested(source: Source, curves: Iterable[Stated], name: str | None) -> PlacedTerm:
    """The term that is named, or else the only one that it could be."""
    terms = placed_terms(source.model)
    if not terms:
        raise InputError("The formula has no fixed term to test. Add one, as in 'count ~ treatment + (1|plot)'.")
    stated = {term.label: term for own in curves for term in terms_stated(source.model, own)}
    candidates = [term_named(source.model, name)] if name else list(stated.values()) or terms
    if len(candidates) > 1:
        raise InputError(f"Say which term to test, with --test or test=: {', '.join(own.label for own in candidates)}.")
    source.check_test(candidates[0])
    return candidates[0]


class _Grid:
    """The populations of every curve at every size. Curves share a null where they can."""

    def __init__(self, source: Source, curves: Mapping[str, Stated], term: PlacedTerm) -> None:
        self.term, self._source, self._curves = term, source, curves
        self.populations: list[Population] = []
        self.described: list[dict[str, Any]] = []
        self._places: dict[int, dict[str, tuple[int, int]]] = {}
        own = [source.population(source.own_size, stated) for stated in curves.values()]
        if not any(each.values[null_indices(each.source, term)].any() for each in own):
            raise InputError(f"{term.label} has no effect, so there is nothing to detect. State one in the effects.")

    def add(self, sizes: Iterable[int]) -> None:
        for size in sorted(set(map(int, sizes)) - self._places.keys()):
            try:
                pairs = {curve: self._with_null(size, stated) for curve, stated in self._curves.items()}
            except InputError as error:
                raise InputError(f"With {size:,} {self._source.unit}: {error}") from None
            self._places[size] = {
                curve: (self._place(size, own), self._place(size, null)) for curve, (own, null) in pairs.items()
            }

    def add_possible(self, wanted: Iterable[float]) -> bool:
        """The balanced sizes nearest to these, where they are new and the model can be fitted. Whether any was."""
        source, before = self._source, len(self._places)
        by_rows = source.own_size * _MOST_ROWS_SOUGHT / source.rows_at(source.own_size)
        largest = min(_FARTHEST * source.own_size, max(by_rows, 2 * source.own_size))
        for size in sorted(wanted):
            balanced = source.step * max(round(min(size, largest) / source.step), 1)
            if all(abs(balanced - known) > 0.08 * known for known in self._places):
                with suppress(InputError):
                    self.add([balanced])
        return len(self._places) > before

    def points(self, curve: str, lines: Sequence[Sequence[Replicate]], alpha: float) -> list[Point]:
        places = {size: self._places[size][curve] for size in sorted(self._places)}
        return [
            Point.of(n, self._source.rows_at(n), lines[own], lines[null], alpha) for n, (own, null) in places.items()
        ]

    def _with_null(self, size: int, stated: Stated) -> tuple[Population, Population]:
        own = self._source.population(size, stated)
        model = own.source
        with np.errstate(all="ignore"):
            means = Distribution.of(model, own.values).moments()[0]
            try:
                drawn = simulate_response(model, own.values, np.random.default_rng(0))
            except ValueError:
                drawn = np.full(1, np.nan)
        if np.isnan(means).any():
            raise InputError(
                f"With the {model.family.link} link, these effects give means that {model.family.name} lacks."
            )
        if not (np.isfinite(drawn).all() and (model.family.is_linear or np.abs(means).max() < _LARGEST_MEAN)):
            raise InputError(
                f"These effects give means from {means.min():.3g} to {means.max():.3g}, which cannot be drawn from. "
                "The effect of a number is for each unit of it."
            )
        zeroed = null_indices(model, term_named(model, self.term.label))
        return own, own._replace(values=changed(model, own.values, dict.fromkeys(zeroed, 0.0)))

    def _place(self, size: int, population: Population) -> int:
        described = {"n": size, "truth": by_label(population.source, population.values)}
        if described not in self.described:
            self.described.append(described)
            self.populations.append(population)
        return self.described.index(described)
