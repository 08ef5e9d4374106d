"""Files that store their columns' types: Parquet, Feather, Stata, SPSS and SAS."""

import io
from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from glmmbench.data.rows import from_arrow
from glmmbench.data.values import level_label

_PARQUET = (".parquet", ".pq")
_FEATHER = (".feather", ".arrow", ".ipc")
_READSTAT = {".dta": "dta", ".sav": "sav", ".zsav": "sav", ".por": "por", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
STORED = (*_PARQUET, *_FEATHER, *_READSTAT)


def read_stored(content: bytes, suffix: str, encoding: str | None, missing: Collection[str]) -> pd.DataFrame:
    if suffix in _PARQUET:
        from pyarrow import parquet

        return from_arrow(parquet.ParquetFile(pa.BufferReader(content)).read())
    if suffix in _FEATHER:
        return from_arrow(pa.ipc.open_file(content).read_all())
    import pyreadstat

    options = {"encoding": encoding} if encoding else {}
    frame, metadata = getattr(pyreadstat, f"read_{_READSTAT[suffix]}")(io.BytesIO(content), **options)
    for name, labels in metadata.variable_value_labels.items():
        frame[name] = _labelled(frame[name], labels, missing)
    return frame


def _labelled(codes: pd.Series, labels: Mapping[Any, str], missing: Collection[str]) -> pd.Series:
    """A factor in the order of its codes. Where only some have labels, as in 99 = "refused", those are stray words."""
    names = {code: labels.get(code) or level_label(code) for code in sorted(codes.dropna().unique())}
    names = {code: name for code, name in names.items() if name not in missing and level_label(code) not in missing}
    if labels.keys().isdisjoint(names):
        return codes.where(codes.isin(names))
    words = codes.map(names)
    return words.astype(pd.CategoricalDtype([*dict.fromkeys(names.values())])) if names.keys() <= set(labels) else words
