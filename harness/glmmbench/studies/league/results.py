"""The league's part of a stored run: its models, its entrants, and what became of each pair."""

import csv
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from glmmbench.contract.method import SAMPLING_AIMS
from glmmbench.judge.verdicts.record import Verdict
from glmmbench.model.cases.case import LEAGUE
from glmmbench.results.records import CaseInfo, ColdStart, MethodInfo, ModelInfo, Record
from glmmbench.results.store import StoredRun
from glmmbench.results.tally import Grade, grade

PUBLISHED = LEAGUE / "published.csv"
"""`fits_table` of the published run. It is installed with the cases."""
EFFECTIVE_DRAWS = 1000
AT_DEFAULTS = "This is its fit at its library's defaults, which did better than our settings."

Result: TypeAlias = Grade | Literal["cannot_fit"]
Key: TypeAlias = tuple[str, str]
"""(case, model)."""


class Outcome(NamedTuple):
    result: Result
    seconds: float | None = None
    """Warm, and only of a fit that is ranked. For a sampler, the time for `EFFECTIVE_DRAWS`."""
    distance: float | None = None
    reason: str = ""
    """Why it is not right, or `AT_DEFAULTS`."""


class LeagueModel(NamedTuple):
    case: CaseInfo
    info: ModelInfo
    kinds: tuple[str, ...]

    @property
    def key(self) -> Key:
        return self.case.name, self.info.name


class Entrant(NamedTuple):
    info: MethodInfo
    outcomes: Mapping[Key, Outcome]
    """A model that is not among them is one that the method can fit, but was not given."""
    cold_start: ColdStart | None = None
    is_published: bool = False
    """Its outcomes are those of the published run, whose times are another machine's and so are left out."""

    @property
    def samples(self) -> bool:
        return self.info.aim in SAMPLING_AIMS

    def seconds(self, model: Key, cold: bool = False) -> float | None:
        warm = self.outcomes[model].seconds if model in self.outcomes else None
        if not cold or warm is None:
            return warm
        return warm + self.cold_start.seconds if self.cold_start else None


@dataclass(frozen=True)
class League:
    models: list[LeagueModel]
    entrants: list[Entrant]
    unavailable: list[str]
    """The methods that could not run here, and are not among the entrants."""

    @property
    def data_sets(self) -> int:
        return len({model.case.data_hash for model in self.models})

    @property
    def kinds(self) -> list[str]:
        """The most common first."""
        every = [kind for model in self.models for kind in model.kinds]
        return sorted(dict.fromkeys(every), key=every.count, reverse=True)

    def of_kind(self, kind: str | None) -> list[LeagueModel]:
        return [model for model in self.models if kind is None or kind in model.kinds]


def read_league(run: StoredRun) -> League | None:
    """None if the run is not one of the league."""
    if (info := run.info.league) is None:
        return None
    records: dict[Key, list[Record]] = {
        (case.name, name): [] for case in run.cases.values() for name, model in case.models.items() if model.source
    }
    outcomes: dict[str, dict[Key, Outcome]] = {name: {} for name in run.methods if name in info.entrants}
    for record in run.records:
        if (key := (record.case, record.model)) in records and record.status != "unavailable":
            records[key].append(record)
            if record.method in outcomes:
                outcomes[record.method][key] = _outcome(record, run.methods[record.method], run.ruling(record))
    for name, own in outcomes.items():
        if tuned := run.methods[name].defaults_of:
            _credit_defaults(own, outcomes.get(tuned, {}))
    models = [
        LeagueModel(run.cases[case], model, (*model.kinds, *_hardships(model, map(run.ruling, own))))
        for (case, name), own in records.items()
        for model in [run.cases[case].models[name]]
    ]
    entrants = [Entrant(run.methods[name], own, info.cold_starts.get(name)) for name, own in outcomes.items() if own]
    if info.beside_published:
        entrants += _published(PUBLISHED, records, [entrant.info.name for entrant in entrants])
    entered = {entrant.info.name for entrant in entrants}
    return League(models, entrants, [name for name in outcomes if name not in entered])


def _outcome(record: Record, method: MethodInfo, verdict: Verdict | None) -> Outcome:
    if record.status == "unsupported":
        return Outcome("cannot_fit")
    result, distance = grade(record, method, verdict), verdict.distance if verdict else None
    if result != "right" or verdict is None:
        judged = verdict.reason if verdict and record.answered else ""
        return Outcome(result, None, distance, judged or record.reason)
    seconds, speed = record.timings.seconds, record.timings.ess_per_second
    if method.aim in SAMPLING_AIMS and speed:
        seconds = EFFECTIVE_DRAWS / speed
    return Outcome(result, seconds if verdict.ranked else None, distance)


def _credit_defaults(defaults: dict[Key, Outcome], tuned: dict[Key, Outcome]) -> None:
    """A library is ranked once, by its quickest right fit: a time at its defaults goes to its own entry, or nowhere."""
    for key, outcome in defaults.items():
        if outcome.seconds and key in tuned and outcome.seconds < (tuned[key].seconds or math.inf):
            tuned[key] = outcome._replace(reason=AT_DEFAULTS)
        defaults[key] = outcome._replace(seconds=None)


def _hardships(model: ModelInfo, verdicts: Iterable[Verdict | None]) -> list[str]:
    """The kinds that show only at the optimum, where the referee finds a parameter at a limit or without one."""
    components = {model.parameters[index][0] for verdict in verdicts if verdict for index in verdict.unscored}
    found = {"separation": "cond" in components, "boundaries": bool(components - {"cond"})}
    return [kind for kind, holds in found.items() if holds]


def fits_table(league: League) -> tuple[list[str], list[list[Any]]]:
    """One row for each model and each method that was given it or declined it."""
    columns = ["case", "model", "method", "ours", "aim", "defaults_of"]
    columns += ["result", "seconds", "cold_seconds", "distance", "reason"]
    rows = [
        [*model.key, method.name, method.native, method.aim, method.defaults_of, outcome.result]
        + [_short(value) for value in (outcome.seconds, entrant.seconds(model.key, cold=True), outcome.distance)]
        + [outcome.reason]
        for model in league.models
        for entrant in league.entrants
        if (outcome := entrant.outcomes.get(model.key))
        for method in [entrant.info]
    ]
    return columns, rows


def _short(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.4g}")


def _published(path: Path, models: Iterable[Key], ran: list[str]) -> list[Entrant]:
    """The other methods' results on these models, which do not depend on the machine."""
    wanted, methods = set(models), dict[str, MethodInfo]()
    outcomes: dict[str, dict[Key, Outcome]] = {}
    with path.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            name, key = row["method"], (row["case"], row["model"])
            if name not in ran and key in wanted:
                fields = {"name": name, "aim": row["aim"], "native": row["ours"], "defaults_of": row["defaults_of"]}
                methods[name] = methods.get(name) or MethodInfo.model_validate(fields)
                result: Any = row["result"]
                distance = float(row["distance"]) if row["distance"] else None
                outcomes.setdefault(name, {})[key] = Outcome(result, None, distance, row["reason"])
    return [Entrant(methods[name], own, is_published=True) for name, own in outcomes.items()]
