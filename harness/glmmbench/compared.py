"""A stored run in the user's hands. The report is imported where it is used, so that a single fit does not wait."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glmmbench.data.paths import user_path
from glmmbench.errors import InputError, unknown_name
from glmmbench.fitted import FittedModel
from glmmbench.run.discovery import DEFAULT_METHOD, is_builtin

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from glmmbench.model.cases.case import Case
    from glmmbench.results.records import Record


class Run:
    """A stored run. `Run("results/owls-20270102-120000")` opens an earlier one."""

    def __init__(self, folder: str | Path) -> None:
        from glmmbench.results.store import find_run

        self.stored = find_run(folder)
        self.folder = self.stored.folder = self.stored.folder.absolute()  # a notebook may change its folder later
        self._cases: Mapping[str, Case] = {}
        self._scratch: object = None

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """One row for each parameter of each fit, as in estimates.csv."""
        from glmmbench.results.writer import estimates_table

        return _frame(*estimates_table(self.stored.records))

    @cached_property
    def timings(self) -> pd.DataFrame:
        """One row for each fit, as in timings.csv."""
        from glmmbench.results.writer import timings_table

        return _frame(*timings_table(self.stored.records))

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """One row for each fit: its status, its verdict and the reason, and the referee's figures."""
        import pandas as pd

        rows = []
        for record in self.stored.records:
            verdict = self.stored.verdict(record)
            fields = record.model_dump(include={"case", "model", "method", "status"})
            rows.append(fields | (verdict.model_dump() if verdict else {"verdict": None, "reason": record.reason}))
        return pd.DataFrame(rows)

    @property
    def chosen(self) -> str:
        """The name of the model that the results are about; in a run of several cases, the first case's."""
        from glmmbench.results.exhibit import results_view

        case = next(iter(self.stored.cases.values()))
        return results_view(self.stored.case_exhibits(case.name), next(iter(case.models))).model

    @cached_property
    def standings(self) -> pd.DataFrame:
        """Of a run of the league: one row for each method and each kind of model, as in league-standings.csv."""
        from glmmbench.studies.league.results import read_league
        from glmmbench.studies.league.standings import standings_table

        if (found := read_league(self.stored)) is None:
            raise InputError("Only a run of the league has standings: glmmbench.league(), or run-all --full.")
        return _frame(*standings_table(found))

    def report(self, path: str | Path | None = None, export: Iterable[str] = ()) -> Path:
        """Write the report and give its first page: one file if `path` ends in .html, and else a folder of pages.

        `export` also saves each figure as "svg", "png" or "pdf", and each table as "csv".
        """
        from glmmbench.report.export import FORMATS
        from glmmbench.report.pages.site import write_report, write_single_page
        from glmmbench.results.folders import report_folder

        target = user_path(path) if path else report_folder(self.folder, Path() if self._scratch else None)
        if (suffix := target.suffix.lower()[1:]) in FORMATS:
            raise InputError(f"A report is an .html file or a folder. For its {suffix} files, add export='{suffix}'.")
        write = write_single_page if target.suffix.lower() in (".html", ".htm") else write_report
        return write(self.stored, target, [export] if isinstance(export, str) else export)

    def plot(self, kind: str = "coefficients", *, case: str | None = None, model: str | None = None) -> Figure:
        """One figure of the report, such as "coefficients", "timing" or "rootogram", for matplotlib."""
        from glmmbench.report.notebook import plot_run

        return plot_run(self.stored, kind, case, model)

    def table(self, kind: str = "fit", *, case: str | None = None, model: str | None = None) -> pd.DataFrame:
        """One table of the report, such as "aic", "ratios" or "contrasts"."""
        from glmmbench.report.notebook import run_table

        table = run_table(self.stored, kind, case, model)
        return _frame(table.columns, table.rows)

    def fit(self, method: str | None = None, *, model: str | None = None) -> FittedModel:
        """One method's fit: by default `auto`'s, or else `laplace`'s.

        It is of the model named; else of the chosen one after `analyse`, and of the first after `compare`.
        """
        if model is None and not self.stored.is_race(next(iter(self.stored.cases))):
            model = self.chosen
        if method is None:
            method = DEFAULT_METHOD if DEFAULT_METHOD in self.stored.info.methods else "laplace"
        record = self._record(method, None, model)
        if record.case not in self._cases:
            raise InputError("A stored run holds no rows of data. Use its `estimates`, or fit the model again.")
        stored = self.stored.fit(record, self._cases[record.case].models[record.model])
        return FittedModel.of(stored, method=method if is_builtin(method) else None)

    def to_arviz(self, method: str = "mcmc", *, case: str | None = None, model: str | None = None) -> Any:
        """A sampler's stored draws, as `arviz.from_netcdf` reads them."""
        path = self.stored.draws_file(self._record(method, case, model))
        if not path.exists():
            raise InputError(f"This run holds no draws by '{method}' for that model.")
        import arviz

        return arviz.from_netcdf(path)

    def save(self, folder: str | Path) -> Path:
        """Copy the run to a new folder, which `Run(folder)` and `glmmbench report` read."""
        from glmmbench.results.publish import copy_run

        return copy_run(self.folder, user_path(folder))

    def _record(self, method: str, case: str | None, model: str | None) -> Record:
        """The first that matches: cases and models are in the run's order."""
        records = self.stored.records
        for kind, name in (("case", case), ("model", model), ("method", method)):
            known = [getattr(record, kind) for record in records]
            if name is not None and name not in known:
                raise unknown_name(kind, name, known)
            records = [record for record in records if name in (None, getattr(record, kind))]
        return records[0]

    def __repr__(self) -> str:
        from glmmbench.report.terminal import run_text

        return run_text(self.stored)

    def _repr_html_(self) -> str | None:
        """None, for a run of the league alone, has a notebook show the text."""
        from glmmbench.report.notebook import run_html

        return run_html(self.stored) if self.stored.paged_cases else None


def _frame(columns: Sequence[str], rows: list[list[Any]]) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(rows, columns=columns)
