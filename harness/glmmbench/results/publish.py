"""Copy a stored run: whole, or small enough to commit."""

import shutil
from pathlib import Path
from typing import Any

from glmmbench.errors import InputError
from glmmbench.results.records import DECLINED
from glmmbench.results.store import StoredRun
from glmmbench.results.writer import RunWriter

# An optimiser's estimates and errors are kept exactly, since its solvers are compared to many digits.
_DIGITS, _EXACT = 6, ("estimate", "se")
# Of a case that has no page.
_LEAGUE_COLUMNS = ("component", "term", "estimate", "se", "rhat")


def copy_run(folder: Path, target: Path) -> Path:
    _refuse_to_overwrite(target)
    shutil.copytree(folder, target, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)
    return target


def publish_run(run: StoredRun, target: Path) -> StoredRun:
    """A copy without the arrays, which no report needs, and without digits that no reader does."""
    _refuse_to_overwrite(target)
    records = []
    for record in run.records:
        exact = () if record.sampled else _EXACT
        rows = [
            {name: cell if name in exact else _short(cell) for name, cell in row.items()} for row in record.coefficients
        ]
        details = record.details
        if run.cases[record.case].league_only:
            rows, details = [{name: _short(row[name]) for name in _LEAGUE_COLUMNS if name in row} for row in rows], {}
        timings = record.timings.model_validate(_short(record.timings.model_dump()))
        records.append(record.model_copy(update={"coefficients": rows, "timings": timings, "details": details}))
    refused = {each.pair for each in records if each.status in DECLINED and run.cases[each.case].league_only}
    verdicts = [line for line in run.verdicts if (line.case, line.model, line.method) not in refused]
    with_pages = [record for record in records if not run.cases[record.case].league_only]
    writer = RunWriter(target, run.info, records, verdicts, run.exhibits)
    writer.save_tables(with_pages)
    writer.save_records(exclude_defaults=True)
    return StoredRun(target)


def _refuse_to_overwrite(target: Path) -> None:
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise InputError(f"{target} exists. Remove it first, or choose another name.")


def _short(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _short(item) for name, item in value.items()}
    if isinstance(value, list):
        return [*map(_short, value)]
    return float(f"{value:.{_DIGITS}g}") if isinstance(value, float) else value
