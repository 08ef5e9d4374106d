"""What of an earlier attempt still holds."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from glmmbench.errors import InputError
from glmmbench.run.discovery import source_digest
from glmmbench.run.machine import package_versions
from glmmbench.run.plan import Plan
from glmmbench.run.progress import say
from glmmbench.run.records import DECLINED, Pair, Record, RunInfo, StoredExhibit, StoredVerdict
from glmmbench.run.store import DamagedRunError, array_paths, in_run_order, read_info, read_lines


class Earlier(NamedTuple):
    records: list[Record]
    verdicts: list[StoredVerdict]
    exhibits: list[StoredExhibit]


def record_keys(plan: Plan, info: RunInfo) -> dict[Pair, str]:
    """For each planned fit, a hash of all that it depends on: the model's numbers, the method and the settings."""
    methods = {
        name: (name, source_digest(method), package_versions(method.packages), info.settings)
        for name, (_, method) in plan.entrants.items()
    }
    return {
        (case, model, method): digest(info.cases[case].models[model].fingerprint, methods[method])
        for case, model, method in plan.pairs
    }


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def carry_over(folder: Path, info: RunInfo, keys: dict[Pair, str]) -> Earlier:
    """The lines in `folder` that need not be made again. `info` gains what describes them."""
    stored = read_lines(folder / "fits.jsonl", Record)
    if not stored:
        return Earlier([], [], [])
    try:
        before = read_info(folder)
    except DamagedRunError:
        before = RunInfo()
    if others := sorted({record.case for record in stored} - set(info.cases)):
        raise InputError(
            f"{folder} holds fits of {', '.join(others)}, which this command does not run. "
            f"Leave out --resume, or repeat the run's own command: {before.command}"
        )
    same_settings = before.settings == info.settings
    for name, case in before.cases.items():
        if name in info.cases and info.cases[name].unavailable and not case.unavailable:
            raise InputError(
                f"{folder} holds fits of {name}, whose data are now missing. {info.cases[name].unavailable}"
            )

    def holds(record: Record) -> bool:
        if record.pair in keys:
            has_draws = not record.sampled or array_paths(folder, record)[0].exists()
            # A refusal is quick to repeat, and what was missing may have been installed.
            return record.key == keys[record.pair] and record.status not in DECLINED and has_draws
        old, new = (run.cases.get(record.case) for run in (before, info))
        if not (old and new and record.model in old.models and record.model in new.models):
            return False
        same_model = old.models[record.model].fingerprint == new.models[record.model].fingerprint
        return same_settings and same_model and record.method in before.methods

    kept = [record for record in stored if holds(record)]
    methods = {record.method: before.methods[record.method] for record in kept if record.method in before.methods}
    info.methods = {name: method for name, method in before.methods.items() if name in methods} | info.methods
    kept = in_run_order(info, kept)
    info.started, info.packages = before.started or info.started, before.packages | info.packages
    stale = sum(record.status not in DECLINED and not holds(record) for record in stored)
    finished = sum(record.status not in DECLINED for record in kept)
    say(f"Continuing {folder}: {finished} fits are kept" + (f", and {stale} are stale." if stale else "."))

    damage: list[str] = []
    verdicts = read_lines(folder / "verdicts.jsonl", StoredVerdict, damage)
    exhibits = read_lines(folder / "exhibits.jsonl", StoredExhibit, damage)
    changed = {record.case for record in stored if record.status not in DECLINED and not holds(record)}
    for name, case in info.cases.items():
        if name in before.cases and name not in changed and not damage and not before.cases[name].problems:
            has_lines = all(any(line.case == name for line in lines) for lines in (verdicts, exhibits))
            case.judged = before.cases[name].judged if has_lines else ""
    return Earlier(
        kept,
        [line for line in verdicts if line.case in info.cases and info.cases[line.case].judged],
        [line for line in exhibits if line.case in info.cases and info.cases[line.case].judged],
    )
