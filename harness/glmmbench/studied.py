"""A study in the user's hands: its figures as frames, its plots and its page."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from glmmbench.data.paths import user_path
from glmmbench.errors import unknown_name
from glmmbench.report.pages.blocks import exhibit_block
from glmmbench.report.plot.palette import Palette
from glmmbench.results.folders import report_folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from glmmbench.studies.power.curve import Needed
    from glmmbench.studies.store import Study

# Text shows a table no longer than this. The page has the rest.
_MOST_PRINTED_ROWS = 60


class StudyResult:
    def __init__(self, study: Study, scratch: object = None) -> None:
        """`scratch` is the temporary folder that holds the study, if one does."""
        self.study, self.folder, self._scratch = study, study.folder.absolute(), scratch
        self._palette = Palette(study.info.methods)
        self._blocks = [exhibit_block(exhibit, self._palette.methods) for exhibit in study.exhibits]

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every figure, with its Monte Carlo error in a `_mcse` column, as in summary.csv."""
        table = pd.DataFrame(self.study.summary.rows, columns=self.study.summary.columns)
        return table.astype(dict.fromkeys(table.columns[table.isna().all()], float))

    def plot(self, kind: str | None = None) -> Figure:
        """One figure of the page, for matplotlib: the first, or "power", "size", "coverage" or "bias"."""
        from glmmbench.report.export import SIMULATED
        from glmmbench.report.plot.figure import whole_figure

        figures = {block.key: block.panels for block in self._blocks if block.panels}
        if (kind := kind or next(iter(figures), "power")) not in figures:
            raise unknown_name("figure", kind, figures)
        return whole_figure(figures[kind], self._palette, SIMULATED)

    def report(self, folder: str | Path | None = None, export: Iterable[str] | None = ()) -> Path:
        """Write the page, and give its path. `export` is as for `Run.report`."""
        from glmmbench.report.pages.site import write_study

        target = user_path(folder) if folder else report_folder(self.folder, Path() if self._scratch else None)
        study, formats = self.study, [export] if isinstance(export, str) else export
        return write_study(
            study.info.title, study.description, study.exhibits, study.info.model_dump(), target, formats
        )

    def __repr__(self) -> str:
        from glmmbench.console import in_columns

        lines = []
        for block in self._blocks:
            if block.grids and not (block.panels or block.folded) and len(block.grids[0].rows) <= _MOST_PRINTED_ROWS:
                columns, rows, _ = block.grids[0]
                cells = [columns, *([cell.text for cell in row.cells] for row in rows)]
                lines += [*in_columns(cells, "<" * len(columns), indent=""), ""]
        readings = filter(None, (block.reading for block in self._blocks))
        return "\n".join([*lines, *self.study.description.split("\n\n")[1:], *readings])

    def _repr_html_(self) -> str:
        from glmmbench.report.notebook import study_html

        return study_html(self.study.info.title, self.study.description, self._blocks, self._palette)


class PowerResult(StudyResult):
    def __init__(self, study: Study, numbers: dict[str, Needed], scratch: object = None) -> None:
        super().__init__(study, scratch)
        self._numbers = numbers

    @cached_property
    def needed(self) -> pd.DataFrame:
        """For each curve, the sample size `n` that reaches the target, with its 95% Monte Carlo interval.

        A number beyond the sizes that were tried is missing.
        """
        table = pd.DataFrame(self._numbers.values(), index=pd.Index(self._numbers, name="scenario"), dtype="Int64")
        return table.reset_index()
