"""Columns as factors: a code for each row, and levels in an order that does not surprise."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from glmmbench.data.values import is_number, level_label
from glmmbench.errors import InputError, unknown_name


class Factor(NamedTuple):
    codes: NDArray[np.int32]
    """Each row's index into `levels`; -1 where it is missing."""
    levels: tuple[str, ...]

    def recoded(self, levels: Sequence[str]) -> "Factor":
        """On other levels; -1 for a row whose level is not among them."""
        position = dict(zip(levels, range(len(levels)), strict=True))
        lookup = np.array([position.get(level, -1) for level in self.levels] + [-1], dtype=np.int32)
        return Factor(lookup.take(self.codes), tuple(levels))

    def without_unused(self) -> "Factor":
        """For a factor with no missing row."""
        codes, used = _renumbered(self.codes, len(self.levels))
        return Factor(codes, tuple(compress(self.levels, used.tolist())))

    def reordered(self, name: str, first: Iterable[object]) -> "Factor":
        """With these levels first. A full list may name levels that no row has; in a partial one, that is a slip."""
        wanted = dict.fromkeys(map(level_label, first))
        others = [level for level in self.levels if level not in wanted]
        for level in wanted if others else ():
            if level not in self.levels:
                raise unknown_name(f"level of {name}", level, self.levels)
        return self.recoded([*wanted, *others])


def as_factor(values: Any) -> Factor:
    """A declared order is kept; else numbers go by value and text without regard to case. Blank text is missing."""
    declared = isinstance(values.dtype, pd.CategoricalDtype)
    if (integers := _as_integers(values)) is not None:
        codes, distinct = _sorted_codes(integers)
        return Factor(codes, tuple(map(str, distinct.tolist())))
    try:
        codes, distinct = (values.codes, values.categories) if declared else pd.factorize(_unwrapped(values))
    except TypeError as error:
        raise InputError(f"A column holds values that are neither numbers nor text ({error}).") from None
    labels = distinct.to_numpy(object).tolist() if hasattr(distinct, "to_numpy") else distinct.tolist()
    factor = Factor(codes, tuple(labels))
    if (
        pd.api.types.infer_dtype(distinct) != "string"
        or not "".join(labels).isascii()
        or not all(map(str.strip, labels))
    ):
        labels = list(map(level_label, labels))
        factor = Factor(codes, tuple(labels)).recoded(list(filter(str.strip, dict.fromkeys(labels))))
    return Factor(factor.codes.astype(np.int32), factor.levels) if declared else _in_order(factor)


def _as_integers(values: Any) -> NDArray[np.int64] | None:
    if values.dtype.kind not in "if" or not len(values):
        return None
    numbers = np.asarray(values)
    if numbers.dtype.kind == "f" and np.abs(numbers).max() < 2**53 and np.array_equal(np.rint(numbers), numbers):
        return numbers.astype(np.int64)
    return numbers.astype(np.int64, copy=False) if numbers.dtype.kind == "i" else None


def _in_order(factor: Factor) -> Factor:
    levels = np.array(factor.levels, object)
    if all(map(is_number, levels)):
        order = np.argsort(levels.astype(float), kind="stable")
    else:
        # As in a dictionary: an accented letter stands by its plain one, and "a" before "A".
        text = pa.array(levels, pa.string())
        keys = pa.table({"folded": pc.utf8_lower(pc.utf8_normalize(text, "NFD")), "text": text})
        order = pc.sort_indices(keys, [("folded", "ascending"), ("text", "descending")]).to_numpy()
    lookup = np.full(len(levels) + 1, -1, np.int32)
    lookup[order] = np.arange(len(levels))
    return Factor(lookup.take(factor.codes), tuple(levels[order].tolist()))


def _renumbered(codes: NDArray[Any], size: int) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
    """Codes below `size`, without their gaps; and which of them occur."""
    used = np.zeros(size, dtype=bool)
    used[codes] = True
    if used.all():
        return codes.astype(np.int32, copy=False), used
    return (np.cumsum(used, dtype=np.int32) - 1).take(codes), used


def _sorted_codes(integers: NDArray[np.int64]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Each row's index into the sorted distinct values, and those. A look-up table beats hashing where it is small."""
    lowest = int(integers.min())
    size = int(integers.max()) - lowest + 1
    if size > 8 * len(integers) + 1000:
        codes, distinct = pd.factorize(integers, sort=True)
        return codes.astype(np.int32), distinct
    codes, used = _renumbered(integers - lowest, size)
    return codes, np.flatnonzero(used) + lowest


def interaction(factors: Sequence[Factor]) -> Factor:
    """One level for each combination that occurs, and -1 where any of the factors is missing."""
    group, *others = factors
    for other in others:
        size = len(other.levels)
        pairs = group.codes.astype(np.int64) * size + other.codes
        pairs[(group.codes < 0) | (other.codes < 0)] = -1
        codes, cells = _sorted_codes(pairs)
        firsts, seconds = np.divmod(cells[cells >= 0], max(size, 1))
        labels = np.array(group.levels, object)[firsts] + np.array([f":{end}" for end in other.levels], object)[seconds]
        group = Factor(codes - (len(cells) - len(labels)), tuple(labels.tolist()))
    return group


def _plain(text: str) -> str:
    return "".join(normalize("NFKC", text).casefold().split()).replace("\u200b", "").replace(".\0", "\0")


def near_duplicates(levels: Sequence[str]) -> list[str]:
    """The levels that differ from another only in case, spacing or a final full stop, the alike side by side."""
    together = _plain("\0".join(levels) + "\0").split("\0")
    if len(set(together)) == len(together):
        return []
    plain = [_plain(level + "\0") for level in levels]
    counts = Counter(plain)
    return [level for key, level in sorted(zip(plain, levels, strict=True)) if counts[key] > 1]


def _unwrapped(values: Any) -> Any:
    """pandas 2 warns when it is asked to factorize its own wrapper of a NumPy array."""
    return values.to_numpy() if type(values) is pd.arrays.NumpyExtensionArray else values
