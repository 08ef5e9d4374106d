"""The tables in an .rds or .RData file, with their factors' order."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from glmmbench.errors import InputError, unknown_name
from glmmbench.wording import listed


def read_r_tables(content: bytes, path: Path, names: list[str]) -> pd.DataFrame:
    """The only table in the file, or the named ones side by side."""
    with warnings.catch_warnings(action="ignore"):  # about classes, such as a tibble's, that make no difference here
        tables = {name: table for name, found in _objects(content, path) if (table := _as_table(found)) is not None}
    if not tables:
        raise InputError(f"{path.name} holds no data frame that can be read.")
    if not names and len(tables) > 1:
        raise InputError(f"{path.name} holds several tables: {listed(list(tables), 8)}. Choose one with --sheet.")
    for name in names:
        if name not in tables:
            raise unknown_name("object", name, tables)
    chosen = [tables[name].reset_index(drop=True).rename(columns=str) for name in names or tables]
    if len({len(table) for table in chosen}) > 1:
        raise InputError(f"{listed(names, 8)} differ in their number of rows, so they cannot be joined.")
    return pd.concat(chosen, axis=1)


def _objects(content: bytes, path: Path) -> Iterator[tuple[str, Any]]:
    """Converted one by one, since a workspace holds fitted models and functions that the library cannot convert."""
    from rdata.conversion import DEFAULT_CLASS_MAP, convert
    from rdata.parser import RObjectType, parse_data

    try:
        parsed = parse_data(content, extension=path.suffix)
    except (ValueError, NotImplementedError) as error:
        raise InputError(f"Cannot read {path} ({error}). In R, save the table alone with saveRDS().") from None
    constructors = {
        **DEFAULT_CLASS_MAP,
        "data.frame": _data_frame,
        "factor": _factor,
        "ordered": _factor,
        "Date": _dates,
        "POSIXct": _times,
        "integer64": _long_integers,
    }
    entry = parsed.object
    if entry.info.type != RObjectType.LIST:
        found = convert(parsed, constructors)
        yield from (
            ((str(name), item) for name, item in found.items()) if isinstance(found, dict) else [(path.stem, found)]
        )
    while entry.info.type == RObjectType.LIST:
        name, (item, entry) = entry.tag, entry.value
        if name and item.info.type in (RObjectType.VEC, RObjectType.INT, RObjectType.REAL):
            with suppress(AssertionError, AttributeError, NotImplementedError, TypeError, ValueError):
                yield str(convert(replace(parsed, object=name))), convert(replace(parsed, object=item), constructors)


def _data_frame(columns: Mapping[str, Any], attributes: Mapping[str, Any]) -> pd.DataFrame:
    """`d$z <- scale(d$x)` stores a matrix of one column. Wider matrices and lists are no use to a formula."""
    from rdata.conversion import dataframe_constructor

    plain = {}
    for name, column in columns.items():
        if getattr(column, "shape", ())[1:] == (1,):
            column = np.ravel(getattr(column, "values", column))
        if getattr(column, "ndim", 0) == 1:
            plain[name] = column
    return dataframe_constructor(plain, attributes)


def _factor(codes: Any, attributes: Mapping[str, Any]) -> pd.Categorical:
    """`addNA()` makes a level of NA."""
    given = list(attributes["levels"])
    levels = [("<NA>" if "NA" in given else "NA") if level is None else str(level) for level in given]
    return pd.Categorical.from_codes(np.ma.filled(codes, 0) - 1, levels, ordered="ordered" in attributes["class"])


def _dates(days: Any, attributes: Mapping[str, Any]) -> Any:
    return _times(days * 86400.0, {})


def _times(seconds: Any, attributes: Mapping[str, Any]) -> Any:
    """By the clock of the column's time zone, or else in UTC."""
    times = pd.to_datetime(np.ma.filled(seconds.astype(float), np.nan), unit="s", utc=True, errors="coerce")
    return times.tz_convert(str(attributes.get("tzone", [""])[0]) or "UTC").tz_localize(None).array


def _long_integers(doubles: Any, attributes: Mapping[str, Any]) -> Any:
    """bit64 keeps an integer in the bits of a double, and the lowest stands for NA."""
    integers = np.asarray(doubles, np.float64).view(np.int64)
    return pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min)


def _as_table(found: Any) -> pd.DataFrame | None:
    """A data frame, or a matrix with names."""
    if isinstance(found, pd.DataFrame):
        return found
    return found.to_pandas() if hasattr(found, "to_pandas") and found.ndim == 2 else None
