"""Write a run to its folder, each record as it comes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from glmmbench.contract import Fit
from glmmbench.results.arrays import write_draws, write_modes
from glmmbench.results.files import append_line, write_csv, write_json, write_lines
from glmmbench.results.records import Record, RunInfo, StoredExhibit, StoredVerdict
from glmmbench.results.store import array_paths, in_run_order

_WHOSE = ("case", "model", "method", "status")
_ESTIMATE_COLUMNS = ("component", "term", "estimate", "se", "lower", "upper", "z", "p", "ess", "rhat", "df")
_TIMING_COLUMNS = ("setup", "first", "seconds", "spread", "cpu", "peak_memory_mb", "added_memory_mb", "ess_per_second")


class RunWriter:
    def __init__(
        self,
        folder: Path,
        info: RunInfo,
        records: Iterable[Record] = (),
        verdicts: Iterable[StoredVerdict] = (),
        exhibits: Iterable[StoredExhibit] = (),
    ) -> None:
        """The lines given are those of an earlier attempt that still hold; any others in the folder are dropped."""
        self.folder, self.info, self.records = folder, info, list(records)
        self._verdicts, self._exhibits = list(verdicts), list(exhibits)
        self.save_judgements()
        wanted = {path for record in self.records for path in array_paths(folder, record)}
        for path in {*folder.glob("draws/*/*/*.nc"), *folder.glob("modes/*/*/*.npz")} - wanted:
            path.unlink()

    def save_info(self) -> None:
        write_json(self.folder / "run.json", self.info)

    def add(self, record: Record, fit: Fit | None = None) -> None:
        """The arrays go first, so that a record on disk always has them."""
        draws_path, modes_path = array_paths(self.folder, record)
        if fit is not None and record.answered:
            write_modes(modes_path, fit)
            if fit.draws is not None:
                write_draws(draws_path, fit)
        append_line(self.folder / "fits.jsonl", record.model_dump_json())
        self.records.append(record)

    def forget_judgements(self, case: str) -> None:
        self.info.cases[case].judged = ""
        self._verdicts = [line for line in self._verdicts if line.case != case]
        self._exhibits = [line for line in self._exhibits if line.case != case]

    def add_judgements(self, lines: Sequence[StoredVerdict | StoredExhibit | Record]) -> None:
        """A record among them takes the place of the earlier one of its model and method."""
        newer = {line.pair: line for line in lines if isinstance(line, Record)}
        self.records = [newer.get(record.pair, record) for record in self.records]
        self._verdicts += [line for line in lines if isinstance(line, StoredVerdict)]
        self._exhibits += [line for line in lines if isinstance(line, StoredExhibit)]

    def save_judgements(self) -> None:
        """In the run's order, whichever came first. run.json goes last, so it never vouches for older lines."""
        self.save_records()
        cases = list(self.info.cases)
        exhibits = sorted(self._exhibits, key=lambda line: cases.index(line.case))
        write_lines(self.folder / "verdicts.jsonl", in_run_order(self.info, self._verdicts))
        write_lines(self.folder / "exhibits.jsonl", exhibits, exclude_defaults=True)
        self.save_info()

    def save_records(self, exclude_defaults: bool = False) -> None:
        write_lines(
            self.folder / "fits.jsonl", in_run_order(self.info, self.records), exclude_defaults=exclude_defaults
        )

    @contextmanager
    def tables_at_end(self) -> Iterator[None]:
        """Write the tidy tables when the block ends, after Ctrl-C too."""
        try:
            yield
        finally:
            self.save_tables()
            self.save_info()

    def save_tables(self, only: Iterable[Record] | None = None) -> None:
        records = in_run_order(self.info, self.records if only is None else only)
        write_csv(self.folder / "estimates.csv", *estimates_table(records))
        write_csv(self.folder / "timings.csv", *timings_table(records))


def estimates_table(records: Iterable[Record]) -> tuple[Sequence[str], list[list[Any]]]:
    rows = [
        [*record.pair, record.status, *map(row.get, _ESTIMATE_COLUMNS)]
        for record in records
        for row in record.coefficients
    ]
    return _WHOSE + _ESTIMATE_COLUMNS, rows


def timings_table(records: Iterable[Record]) -> tuple[Sequence[str], list[list[Any]]]:
    rows = [
        [*record.pair, record.status, len(record.timings.warm)]
        + [getattr(record.timings, column) for column in _TIMING_COLUMNS]
        for record in records
    ]
    return (*_WHOSE, "repeats", *_TIMING_COLUMNS), rows
