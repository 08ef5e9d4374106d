"""Rows to predict for: their labels spelt as the fit spelt them, and what the fitted data cannot say about them."""

from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmmbench.arrays import Floats
from glmmbench.data.rows import name_rows, numbers_in, plain_series
from glmmbench.data.values import is_number, level_label
from glmmbench.errors import InputError
from glmmbench.formula.expressions import Evaluator
from glmmbench.formula.factors import as_factor
from glmmbench.model.parts import Parts, Predictor
from glmmbench.wording import listed


class NewRows(NamedTuple):
    index: pd.Index
    """The caller's labels of all the rows."""
    answerable: NDArray[np.intp]
    """The positions of the rows that have every predictor and are estimable."""
    parts: Parts
    """For those rows."""
    cautions: list[str]
    table: pd.DataFrame
    """All the rows, as they were given."""


def spelt_as_fitted(table: pd.DataFrame, fitted: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """One table may hold as the text 019 what the other holds as the number 19."""
    table = table.copy(deep=False)
    for name in table.columns.intersection(list(names)):
        new, old = plain_series(table, name), plain_series(fitted, name)
        if not (_is_text(new) or _is_text(old)):
            continue
        codes, labels = as_factor(new.array)
        if _is_text(old):
            spelt = _fitted_spellings(name, labels, as_factor(old.array).levels, _is_text(new))
        else:
            spelt = list(map(_as_value, labels))
        if spelt != list(labels):
            table[name] = pd.Categorical(np.array([*spelt, None], object)[codes])
    return table


def _is_text(series: pd.Series) -> bool:
    dtype = series.dtype
    return (dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype).kind not in "biuf"


def _as_value(label: str) -> str:
    """The label that this text would have, had it been read as a number or a logical."""
    label = label.strip()
    if not is_number(label):
        return label.upper() if label.upper() in ("TRUE", "FALSE") else label
    return str(int(Decimal(label))) if label.lstrip("+-").isdigit() else level_label(float(label))


def _fitted_spellings(name: str, labels: tuple[str, ...], known: tuple[str, ...], are_text: bool) -> list[str]:
    """Between two columns of text, 1.1 and 1.10 stay different labels."""
    key = str.strip if are_text else _as_value
    spellings: dict[str, list[str]] = {}
    for level in known:
        spellings.setdefault(key(level), []).append(level)
    spelt = []
    for label in labels:
        found = spellings.get(key(label), [label])
        if len(found) > 1 and not are_text:
            raise InputError(f"{name} is the number {label} in the new rows, and could be any of {found}. Give text.")
        spelt.append(found[0] if len(found) == 1 else label)
    return spelt


def estimable(new: Floats, fitted: Floats, kept: list[int]) -> NDArray[np.bool_]:
    """For matrices with all their columns: the rows in which the dropped ones are the same combinations of the kept.

    Any other row's prediction would depend on which columns happened to be dropped.
    """
    lengths = np.linalg.norm(fitted, axis=0)
    new, fitted = (matrix / np.where(lengths > 0, lengths, 1) for matrix in (new, fitted))
    dropped = np.setdiff1d(np.arange(len(lengths)), kept)
    weights = np.linalg.lstsq(fitted[:, kept], fitted[:, dropped], rcond=None)[0]

    def gaps(matrix: Floats) -> Floats:
        return np.abs(matrix[:, dropped] - matrix[:, kept] @ weights)

    rounding = 1e-8 * np.abs(new[:, kept]).sum(axis=1, keepdims=True) * np.abs(weights).max(axis=0, initial=0)
    return np.asarray((gaps(new) <= rounding + 2 * gaps(fitted).max(axis=0)).all(axis=1))


def far_outside(new: Evaluator, fitted: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """One caution for all the columns with a value that lies beyond the fitted range by more than its width."""
    found = []
    for name in dict.fromkeys(names):
        if (old := plain_series(fitted, name)).dtype.kind not in "iuf":
            continue
        low, high = numbers_in(old).min(), numbers_in(old).max()
        values = numbers_in(pd.to_numeric(new.series(name), errors="coerce"))
        if (far := (values < 2 * low - high) | (values > 2 * high - low)).any():
            found.append(f"{name} was fitted from {low:g} to {high:g}, but not {name_rows(new.rows[far], values[far])}")
    return [f"These predictions are far outside the data: {'; '.join(found)}."] if found else []


def unseen_groups(parts: Iterable[Predictor]) -> list[str]:
    """One caution for all the grouping factors."""
    counts = {term.group: np.count_nonzero(term.codes < 0) for part in parts for term in part.random}
    found = [f"{group} in {count:,} of the rows" for group, count in counts.items() if count and group != "obs"]
    if not found:
        return []
    return [f"The group is new or missing for {listed(found)}. Those rows get no fitted group's effect."]
