"""A case file -> its table and its Models."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmmbench.data.doubts import refuse_open_levels
from glmmbench.data.paths import user_path
from glmmbench.data.rows import without_rows
from glmmbench.data.table import read_table
from glmmbench.errors import InputError, unknown_name
from glmmbench.formula.terms import parse_formula
from glmmbench.model.cases.case_file import CaseFile, Simulation
from glmmbench.model.cases.download import fetch, file_sha256
from glmmbench.model.cases.simulated import draw_columns, draw_response
from glmmbench.model.model import Model
from glmmbench.model.priors.stated import applicable, bind_priors
from glmmbench.model.relatives import read_known

_PRIOR_KINDS = ("priors", "sampling_priors")


class LeftOut(NamedTuple):
    rows: tuple[int, ...]
    reason: str


class CaseData:
    def __init__(self, file: CaseFile, folder: Path, frame: pd.DataFrame | None) -> None:
        self.file = file
        self._known = {name: read_known(folder / user_path(path)) for name, path in file.known.items()}
        self.path: Path | None = None
        if frame is not None:
            self.whole = frame
        elif file.simulate:
            self.whole = self._simulated(file.simulate)
        else:
            name, source = Path(str(file.data)), file.download
            self.path = fetch(name.name, source.url, source.sha256) if source else folder / user_path(name)
            self.whole = read_table(self.path, **file.read.model_dump(), levels=file.levels)
        named = (file.time, file.site, file.effort, *(file.coordinates or ()), *file.variance_groups)
        for column in filter(None, (*named, *(entry.missing for entry in file.leave_out))):
            if column not in self.whole.columns:
                raise unknown_name("column", column, self.whole.columns)
        refuse_open_levels(self.whole, [entry.missing for entry in file.leave_out if entry.missing], file.levels)
        self.left_out = [
            LeftOut((*entry.rows, *self._rows_without(entry.missing)), entry.reason) for entry in file.leave_out
        ]
        self.dropped = [row for rows, _ in self.left_out for row in rows]

    def _rows_without(self, column: str | None) -> list[int]:
        return self.whole.index[self.whole[column].isna()].tolist() if column else []

    def table(self) -> pd.DataFrame:
        return without_rows(self.whole, self.dropped)

    def sha256(self) -> str:
        if self.path:
            return file_sha256(self.path)
        hashable = self.whole.astype(dict.fromkeys(self.whole.columns[self.whole.dtypes == np.dtype(object)], str))
        return hashlib.sha256(pd.util.hash_pandas_object(hashable).to_numpy().tobytes()).hexdigest()

    def models(self) -> dict[str, Model]:
        entries = self.file.entries
        models = {name: self._model(name, self.whole, self.dropped) for name in entries}
        if self.file.same_rows and any(model.nobs < len(self.whole) for model in models.values()):
            used = list(dict.fromkeys(column for model in models.values() for column in model.variables.all))
            models = {name: self._model(name, self.whole, self.dropped, used) for name in entries}
        return self._with_priors(models)

    def _model(self, name: str, table: pd.DataFrame, dropped: list[int], used: list[str] | None = None) -> Model:
        with self._naming(name):
            return Model(
                frame=table,
                **self.file.arguments(name),
                levels=self.file.levels,
                drop_rows=dropped,
                complete=used or (),
                keep_rows=self.file.read.keep_rows,
                reml=self.file.reml(name),
                known=self._known,
            )

    @contextmanager
    def _naming(self, name: str) -> Iterator[None]:
        """Say which variant an error is about."""
        try:
            yield
        except InputError as error:
            if name == self.file.model.name:
                raise
            raise InputError(f"In the model {name}: {error}") from None

    def _with_priors(self, models: dict[str, Model]) -> dict[str, Model]:
        """The headline's priors go to each model that has their parameters. One that fits no model is an error."""
        for kind in _PRIOR_KINDS:
            shared = getattr(self.file.model, kind) or {}
            unused = dict(shared)
            for name, entry in self.file.entries.items():
                stated = getattr(entry, kind)
                if stated is None or entry is self.file.model:
                    stated = applicable(shared, models[name])
                    unused = {key: text for key, text in unused.items() if key not in stated}
                with self._naming(name):
                    models[name] = models[name].replace(**{kind: stated})
            bind_priors(unused, models[self.file.model.name])
        return models

    def _simulated(self, simulation: Simulation) -> pd.DataFrame:
        rng = np.random.default_rng(simulation.seed)
        table = draw_columns(simulation, rng)
        for name, entry in self.file.entries.items():
            response = self._response(name)
            if response not in table.columns:
                model = self._model(name, table.assign(**{response: 1.0}), [])
                table[response] = draw_response(model, entry.true_values, rng)
        return table

    def _response(self, name: str) -> str:
        response, _ = parse_formula(self.file.arguments(name)["formula"], [])
        if response.kind != "name":
            raise response.error("A simulated response must be a plain column name.")
        return response.value
