"""Which method gets which model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from glmmbench.console import say
from glmmbench.contract import Method
from glmmbench.contract.method import why_unsupported
from glmmbench.errors import InputError, unknown_name
from glmmbench.model.cases.case import Case
from glmmbench.model.cases.download import DataUnavailable
from glmmbench.results.records import Pair
from glmmbench.run.discovery import (
    DEFAULT_METHOD,
    MethodSpec,
    absolute_spec,
    builtin_names,
    is_file,
    method_label,
    method_names,
    split_spec,
)
from glmmbench.run.processes.trial_import import load_within
from glmmbench.run.twins import without_twins
from glmmbench.wording import listed

Breadth: TypeAlias = Literal["usual", "full", "compare"]
"""Without methods named: as the case says; every method on every model; or the defaults of `compare`."""

_COMPARED = (DEFAULT_METHOD, "laplace", "quadrature", "mcmc")
_LARGE_DATA = 20_000  # rows, at which all those methods together take about half a minute


class Entrant(NamedTuple):
    spec: MethodSpec
    method: Method


@dataclass(frozen=True)
class Plan:
    cases: dict[str, Case]
    entrants: dict[str, Entrant]
    """By the name that each races under."""
    pairs: list[Pair]
    """(case, model, method), method by method, so that one worker serves each."""
    keeps_order: bool
    """The user chose the methods, and so the order in which their fits are saved."""
    league: list[str] = field(default_factory=list)
    """In a run of the league, its entrants."""
    league_only: frozenset[str] = frozenset()
    """The cases that get no model checks and no page."""


def make_plan(
    cases: Sequence[Case],
    methods: Sequence[MethodSpec] = (),
    breadth: Breadth = "usual",
    models: Sequence[str] = (),
    timeout: float = 0.0,
) -> Plan:
    """`methods`, if given, get every model. `models` narrows the cases to the models of those names.

    `timeout` is the run's, and limits the import of a method that is not built in.
    """
    by_name = _by_name(cases)
    known_models = [name for case in cases for name in case.variants]
    for name in models:
        if name not in known_models:
            raise unknown_name("model", name, known_models)
    entrants = entrants_of(methods, timeout) if methods else _installed(timeout)
    if not methods and breadth != "full":
        entrants = {name: entrant for name, entrant in entrants.items() if not entrant.method.defaults_of}
    if not methods and breadth == "compare":
        entrants = {name: entrant for name, entrant in entrants.items() if _compared_by_default(name, entrant.method)}
    everyone = list(entrants)
    wanted, left_out = [], set[str]()
    for case in by_name.values():
        for model, variant in case.variants.items():
            if models and model not in models:
                continue
            named = {} if methods else _named_by_case(case, variant.methods, timeout)
            if methods or breadth != "usual":
                usual = everyone
            elif model == case.headline:
                usual = [name for name in everyone if case.slow_methods or not entrants[name].method.slow]
            else:
                usual = [DEFAULT_METHOD]
            if not methods and len(usual) > 1:
                usual = without_twins(case, model, {name: entrants[name].method for name in usual})
            if not methods and breadth == "compare":
                slow = _too_slow(case, model, {name: entrants[name].method for name in usual if name not in named})
                usual = [name for name in usual if name not in slow]
                left_out |= slow
            entrants |= named
            wanted += [(case.name, model, method) for method in dict.fromkeys([*usual, *named])]
    if left_out:
        names = listed(sorted(left_out), len(left_out))
        say(f"Left out, as slow on more than {_LARGE_DATA:,} rows: {names}. To run one, name it with -m or methods=.")
    used = {method for _, _, method in wanted}
    order = [name for name in (entrants if methods else in_usual_order(entrants)) if name in used]
    return Plan(
        {name: case for name, case in by_name.items() if any(pair[0] == name for pair in wanted)},
        {name: entrants[name] for name in order},
        sorted(wanted, key=lambda pair: order.index(pair[2])),
        bool(methods),
    )


def in_usual_order(entrants: dict[str, Entrant]) -> list[str]:
    """Ours first, optimisers before samplers: the quick answers are saved before the slow ones are begun."""

    def place(name: str) -> tuple[bool, bool, bool, bool, str]:
        method, leads = entrants[name].method, name.startswith((DEFAULT_METHOD, "laplace"))
        return method.slow, not method.native, method.aim == "posterior", not leads, name

    return sorted(entrants, key=place)


def _by_name(cases: Sequence[Case]) -> dict[str, Case]:
    by_name: dict[str, Case] = {}
    for case in cases:
        if by_name.setdefault(case.name, case).folder != case.folder:
            raise InputError(f"Two different cases are named '{case.name}'. Rename one's folder, or run them apart.")
    return by_name


def entrants_of(specs: Iterable[MethodSpec], timeout: float = 0.0) -> dict[str, Entrant]:
    entrants: dict[str, Entrant] = {}
    for given in specs:
        name, spec = method_label(given), absolute_spec(given)
        if name not in entrants:
            entrants[name] = Entrant(spec, load_within(given, timeout))
        elif entrants[name].spec != spec:
            raise InputError(f"Two different methods would race under the name '{name}'. Rename one of them.")
    return entrants


def _installed(timeout: float) -> dict[str, Entrant]:
    entrants: dict[str, Entrant] = {}
    for name in method_names():
        try:
            entrants |= entrants_of([name], timeout)
        except InputError as error:
            if name in builtin_names():
                raise
            say(f"{error} It is left out.")
    return entrants


def _compared_by_default(name: str, method: Method) -> bool:
    return name in _COMPARED or not (method.native or method.slow or method.unavailable())


def _too_slow(case: Case, name: str, methods: Mapping[str, Method]) -> set[str]:
    """Those that would fit the model, and hold a comparison up for minutes."""
    try:
        model = case.models[name]
    except DataUnavailable:
        return set()
    if model.nobs <= _LARGE_DATA:
        return set()
    return {label for label, each in methods.items() if not (each.suits_large_data or why_unsupported(each, model))}


def _named_by_case(case: Case, specs: Sequence[str], timeout: float) -> dict[str, Entrant]:
    for spec in specs:
        # Running somebody's case must not run their code.
        if is_file(split_spec(spec)[0]):
            raise InputError(f"The case '{case.name}' names the file '{spec}' as a method. Give files with -m instead.")
    return entrants_of(specs, timeout)
