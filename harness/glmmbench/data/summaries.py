"""Rows that summarise other rows: totals, subtotals, means and the like.

A row is suspected for its label, for a gap where a label belongs, or for being the first or the last. Arithmetic then
decides. Its evidence is counted in digits: 3 is a coincidence of about one in a thousand.
"""

from collections.abc import Collection, Iterator
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_Mask: TypeAlias = NDArray[np.bool_]
_Floats: TypeAlias = NDArray[np.float64]
_Codes: TypeAlias = NDArray[np.intp]

_TOTAL = (
    r"(?:(?:sub|grand)[- ]?)?(?:totals?|totale|totaal|totalt|totaux|sums?)|(?:zwischen|gesamt)?summe|(?:ins)?gesamt"
    r"|somme|suma|soma|summa|итого|всего|合計|合计|总计|小計|小计|σ"
)
_STATISTIC = (
    r"all(?: \w+)?|overall|pooled|combined|both|means?|averages?|avg|median|s\.?d|s\.?e\.?m?|st(?:an)?d(?:ard)?\.? ?"
    r"(?:d?ev\w*|err\w*)?|var(?:iance)?|cv|n|count|min(?:imum)?|max(?:imum)?|mittelwert|moyenne|media|promedio"
)
_IS_TOTAL = rf"^\W*(?:{_TOTAL})[ :.]*$"
_HAS_TOTAL = rf"(?:^|[ (_-])(?:{_TOTAL})(?:$|[ :.)_-])"
_IS_STATISTIC = rf"^(?:{_STATISTIC})[ :.]*$|(?:^| )(?:mean|average)(?:$| )"
_IS_OVERALL = r"^(?:all|overall|means?)[ :.]*$"
SUSPECT, SURE = 2.5, 5.0
# Summaries show in any few columns, and a table may have thousands.
_MOST_COLUMNS = 8
_MOST_ROUNDS = 6


class Summaries(NamedTuple):
    """Row numbers."""

    sure: list[int]
    doubtful: list[int]


class _Labels(NamedTuple):
    codes: _Codes
    """0 for an empty cell."""
    levels: pa.Array

    def matching(self, pattern: str) -> _Mask:
        found = pc.match_substring_regex(self.levels, pattern, ignore_case=True).to_numpy(zero_copy_only=False)
        return np.append(False, found)[self.codes] if found.any() else np.zeros(len(self.codes), dtype=bool)


def find_summaries(frame: pd.DataFrame, keep: Collection[int] = (), least: float = SUSPECT) -> Summaries:
    """`keep` names rows that are data. A first or last row that only its numbers accuse needs `least` digits."""
    if len(frame) < 3:
        return Summaries([], [])
    search = _Search(frame, keep)
    for _ in range(_MOST_ROUNDS):  # a grand total adds up only once the subtotals are out of the way
        if not (search.by_label() or search.by_gap() or search.at_the_ends(least) or search.by_size()):
            break
    search.without_arithmetic()
    return Summaries(frame.index[search.sure].tolist(), frame.index[search.found & ~search.sure].tolist())


class _Search:
    def __init__(self, frame: pd.DataFrame, keep: Collection[int]) -> None:
        self.size = len(frame)
        self.kept = frame.index.isin(keep)
        self.found, self.sure, self.has_gap = np.zeros((3, self.size), dtype=bool)
        self.numbers: list[_Floats] = []
        self.labels: list[_Labels] = []
        self.gaps: list[_Mask] = []
        for place, (_, series) in enumerate(frame.iloc[:, : 4 * _MOST_COLUMNS].items()):
            is_number, empty = series.dtype.kind in "iuf", series.isna().to_numpy()
            if is_number and len(self.numbers) < _MOST_COLUMNS:
                self.numbers.append(series.to_numpy(float, na_value=np.nan))
            if 2 * empty.sum() > self.size:  # remarks
                continue
            if series.dtype.kind == "O" and len(self.labels) < _MOST_COLUMNS:
                self.labels.append(_labels(series))
            # Years and plot numbers label a row too, and stand on the left.
            if empty.any() and (not is_number or place < 2):
                self.gaps.append(empty)
                self.has_gap |= empty
        self.totals = [labels.matching(_HAS_TOTAL) for labels in self.labels]
        self.statistics = [labels.matching(_IS_STATISTIC) for labels in self.labels]

    def _open(self, rows: _Mask) -> _Mask:
        return rows & ~self.found & ~self.kept

    def _accuse(self, positions: _Codes | _Mask, sure: bool | _Mask) -> bool:
        self.found[positions], self.sure[positions] = True, sure
        return True

    def by_label(self) -> bool:
        """Rows with such a label stand or fall together, since "total" and "average" may be levels."""
        for totals, statistics in zip(self.totals, self.statistics, strict=True):
            for marked, least in ((self._open(totals), 0.5), (self._open(statistics), SUSPECT)):
                if not len(suspects := np.flatnonzero(marked)):
                    continue
                digits, explained = self._best_evidence(marked | (totals | statistics) & self.has_gap, suspects)
                agrees, beyond_chance = (digits > 0) | explained, digits.sum() >= SURE + 0.5 * len(suspects)
                # Small counts add up by chance, so the fewer that agree, the more it takes.
                if (agrees.all() and digits.sum() >= least) or (agrees.mean() >= 0.6 and beyond_chance):
                    alone = len(suspects) == 1 and digits[0] >= SUSPECT and totals[suspects[0]]
                    return self._accuse(suspects[agrees], self.has_gap[suspects[agrees]] | beyond_chance | alone)
                if len(proven := suspects[digits >= SURE + 2 * np.log10(len(suspects))]):
                    return self._accuse(proven, self.has_gap[proven])
        return False

    def by_gap(self) -> bool:
        for marked in map(self._open, self.gaps):
            if not len(suspects := np.flatnonzero(marked)):
                continue
            digits, explained = self._best_evidence(marked, suspects)
            together = digits[explained].sum() - 0.5 * explained.sum()
            if explained.mean() >= 0.6 and together >= SUSPECT - 1:
                gaps = np.isnan([numbers[suspects[explained]] for numbers in self.numbers]).sum(axis=0).min()
                return self._accuse(suspects[explained], together + gaps >= SURE)
            digits -= 2 * np.log10(len(suspects))
            if (alone := digits >= np.where(explained, SUSPECT, SURE) + 1).any():
                return self._accuse(suspects[alone], explained[alone] & (digits[alone] >= SURE))
        return False

    def by_size(self) -> bool:
        """Subtotals under a label that no list holds: the level with by far the largest numbers."""
        for labels, numbers in product(self.labels, self.numbers[-2:]):
            sizes = np.where(self.found, 0, np.abs(np.nan_to_num(numbers, posinf=0, neginf=0)))
            means = np.bincount(labels.codes, sizes) / np.maximum(np.bincount(labels.codes), 1)
            marked = self._open(labels.codes == means.argmax())
            if 1 < marked.sum() < self.size / 2 and means.max() > 1.9 * sizes[~marked].mean():
                digits, explained = self._best_evidence(marked, suspects := np.flatnonzero(marked))
                if explained.all() and digits.sum() >= SUSPECT + 0.5 * len(suspects):
                    return self._accuse(suspects, False)
        return False

    def at_the_ends(self, least: float) -> bool:
        rest, whole = np.flatnonzero(~self.found), np.zeros(self.size, dtype=np.intp)
        for position in rest[[0, -1]] if len(rest) > 3 else ():
            is_largest = (abs(numbers[position]) >= np.fmax.reduce(np.abs(numbers[rest])) for numbers in self.numbers)
            if self.kept[position] or not (self.has_gap[position] or any(is_largest)):
                continue
            others = ~self.found
            others[position] = False
            (digits,), (explained,) = self._evidence(np.array([position]), others, whole)
            if digits >= (least if explained else SURE + 1):
                return self._accuse(np.array([position]), explained and (self.has_gap[position] or digits >= 2 * SURE))
        return False

    def without_arithmetic(self) -> None:
        """Totals that are out of date, and the SD and n that follow a mean."""
        for labels, totals in zip(self.labels, self.totals, strict=True):
            if (marked := self._open(totals)).any():
                plain = labels.matching(_IS_TOTAL)
                once = np.bincount(labels.codes)[labels.codes] == 1
                if self.has_gap[marked].all() or self.sure[totals].any():
                    self._accuse(marked, (plain & once & self.has_gap)[marked])
                self._accuse(self._open(plain & once), False)
        for labels, statistics in zip(self.labels, self.statistics, strict=True):
            if (marked := self._open(statistics)).any():
                beside = self._beside_summaries(marked)
                is_level = np.isin(labels.codes, labels.codes[marked & ~beside & ~self.has_gap])
                self._accuse(beside & ~is_level, self.has_gap[beside & ~is_level])
                once = np.bincount(labels.codes)[labels.codes] == 1
                # Where the other labels repeat, a lone "All" is hardly one of them.
                stands_out = labels.matching(_IS_OVERALL) & (once.mean() < 0.2)
                self._accuse(self._open(marked & once & (self.has_gap | stands_out)), False)
        if self.found.any() and self.gaps:
            unlabelled = np.logical_and.reduce([labels.codes == 0 for labels in self.labels] or self.gaps[:1])
            self._accuse(self._beside_summaries(self._open(unlabelled)), False)

    def _beside_summaries(self, marked: _Mask) -> _Mask:
        """Those in an unbroken run with a row that is already found."""
        runs = np.cumsum(~(marked | self.found))
        return marked & np.isin(runs, runs[self.found])

    def _best_evidence(self, marked: _Mask, suspects: _Codes) -> tuple[_Floats, _Mask]:
        """By the one grouping that suits the suspects best. A grand total among them goes by the whole table."""
        data = ~(marked | self.found)
        overall, of_all = self._evidence(suspects, data, np.zeros(self.size, dtype=np.intp))
        tried = (self._evidence(suspects, data, groups) for groups in self._groupings(data, suspects))
        digits, explained = max(tried, key=lambda found: found[0].sum() + 0.1 * found[1].sum())
        return np.maximum(digits, overall), np.where(overall > digits, of_all, explained)

    def _groupings(self, data: _Mask, suspects: _Codes) -> Iterator[_Codes]:
        """Ways to group the rows so that a suspect is in the group that it summarises."""
        yield np.cumsum(data & ~np.roll(data, 1))  # the rows above
        yield np.cumsum(~data & np.roll(data, 1))  # the rows below
        shared = [labels.codes for labels in self.labels]
        shared += [pd.factorize(numbers)[0] + 1 for numbers in self.numbers[:2]]
        shared = [codes for codes in shared if np.isin(codes[suspects], codes[data & (codes > 0)]).mean() > 0.5]
        joint = np.zeros(self.size, dtype=np.intp)
        for place, codes in enumerate(shared):  # the rows of its site, then those of its site and year
            yield codes
            joint = pd.factorize(joint * (codes.max() + 1) + codes)[0]
            if place:
                yield joint

    def _evidence(self, suspects: _Codes, data: _Mask, groups: _Codes) -> tuple[_Floats, _Mask]:
        """For each suspect, the digits that match its group's sums or means, and whether all of its numbers do."""
        digits = np.zeros(len(suspects))
        tested, unexplained = np.zeros((2, len(suspects)), dtype=bool)
        size = groups.max() + 1
        for numbers in self.numbers:
            usable, stated = data & np.isfinite(numbers), numbers[suspects]
            values, members = numbers[usable], groups[usable]
            if not len(values):
                continue
            with np.errstate(all="ignore"):
                count, terms, total, squares = (
                    np.bincount(members, weights, size)[groups[suspects]]
                    for weights in (None, values != 0, values, values**2)
                )
                step = _last_place(values[:200]).min()
                # What was added up may have had more decimals than were saved.
                slack = np.maximum(step * np.sqrt(count) / 2 if step < 1 else 1e-9, 1e-12 * np.abs(stated))
                is_sum = (count > 1) & (np.abs(stated - total) <= slack)
                sum_digits = np.log10((1 + np.abs(stated) / np.maximum(step, 2 * slack)) * terms)
                shown = np.maximum(_last_place(stated), step / 1000)
                is_mean = (count > 1) & (np.abs(stated - total / count) <= 0.501 * shown)
                spread = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
                # A year or a dose in the middle of an even series is its mean by design.
                is_new = ~np.isin(stated, values) & ((step < 1) | (shown < 1))
                mean_digits = np.log10(np.maximum(spread / shown, 1))
            digits += np.where(is_sum & (terms > 1), sum_digits, np.where(is_mean & is_new, mean_digits, 0))
            tested |= is_sum | is_mean
            unexplained |= np.isfinite(stated) & ~is_sum & ~is_mean
        return digits, tested & ~unexplained


def _labels(series: pd.Series) -> _Labels:
    try:
        codes, levels = pd.factorize(series)
    except TypeError:  # lists, which label nothing
        codes, levels = np.zeros(len(series), dtype=np.intp), pd.Index([""])
    return _Labels(codes + 1, pa.array(list(map(str, levels.tolist())), pa.string()))


def _last_place(values: _Floats) -> _Floats:
    """1 for 12, and 0.01 for 12.25."""
    places = np.full(len(values), 1e-6)
    for decimals in range(5, -1, -1):
        places[np.abs(np.round(values, decimals) - values) < 1e-9] = 10.0**-decimals
    return places
