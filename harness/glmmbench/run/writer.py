"""Write a run to its folder, each record as it comes."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import BaseModel

from glmmbench.contract import Fit
from glmmbench.run.arrays import write_draws, write_modes
from glmmbench.run.files import append_line, write_csv, write_whole
from glmmbench.run.records import Record, RunInfo, StoredExhibit, StoredVerdict
from glmmbench.run.store import array_paths

_WHOSE = ("case", "model", "method", "status")
_ESTIMATE_COLUMNS = ("component", "term", "estimate", "se", "lower", "upper", "z", "p", "ess", "rhat")
_TIMING_COLUMNS = ("setup", "first", "seconds", "spread", "cpu", "peak_memory_mb", "added_memory_mb", "ess_per_second")


class RunWriter:
    def __init__(self, folder: Path, info: RunInfo, kept: Sequence[Record]) -> None:
        """`kept` are the records of an earlier attempt that still hold; any others in the folder are dropped."""
        self.folder, self.info = folder, info
        self.save_info()
        _write_lines(folder / "fits.jsonl", kept)

    def save_info(self) -> None:
        write_whole(self.folder / "run.json", self.info.model_dump_json(indent=1) + "\n")

    def add(self, record: Record, fit: Fit | None = None) -> None:
        """The arrays go first, so that a record on disk always has them."""
        draws_path, modes_path = array_paths(self.folder, record)
        draws_path.unlink(missing_ok=True)
        modes_path.unlink(missing_ok=True)
        if fit is not None and record.answered:
            write_modes(modes_path, fit)
            if fit.draws is not None:
                write_draws(draws_path, fit)
        append_line(self.folder / "fits.jsonl", record.model_dump_json())

    def save_judgements(self, verdicts: Iterable[StoredVerdict], exhibits: Iterable[StoredExhibit]) -> None:
        _write_lines(self.folder / "verdicts.jsonl", verdicts)
        _write_lines(self.folder / "exhibits.jsonl", exhibits, exclude_defaults=True)
        self.save_info()

    def save_tables(self, records: Sequence[Record]) -> None:
        estimates = (
            [*record.pair, record.status, *map(row.get, _ESTIMATE_COLUMNS)]
            for record in records
            for row in record.coefficients
        )
        write_csv(self.folder / "estimates.csv", _WHOSE + _ESTIMATE_COLUMNS, estimates)
        timings = (
            [*record.pair, record.status, len(record.timings.warm)]
            + [getattr(record.timings, column) for column in _TIMING_COLUMNS]
            for record in records
        )
        write_csv(self.folder / "timings.csv", (*_WHOSE, "repeats", *_TIMING_COLUMNS), timings)


def _write_lines(path: Path, lines: Iterable[BaseModel], exclude_defaults: bool = False) -> None:
    write_whole(path, "".join(f"{line.model_dump_json(exclude_defaults=exclude_defaults)}\n" for line in lines))
