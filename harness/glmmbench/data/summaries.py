"""Rows that summarise other rows: totals, subtotals, means and the like.

A row is suspected for its label, for a gap where a label belongs, or for being the first or the last. Arithmetic then
decides. Its evidence is counted in digits: 3 is a coincidence of about one in a thousand.
"""

from collections.abc import Collection, Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from glmmbench.arrays import Floats
from glmmbench.data.rows import numbers_in, row_numbers
from glmmbench.data.sums import Codes, Mask, match, occur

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
    codes: Codes
    """0 for an empty cell."""
    levels: list[str]


def find_summaries(frame: pd.DataFrame, keep: Collection[int] = (), least: float = SUSPECT) -> Summaries:
    """`keep` names rows that are data. A first or last row that only its numbers accuse needs `least` digits."""
    if len(frame) < 3:
        return Summaries([], [])
    search = _Search(frame, keep)
    for _ in range(_MOST_ROUNDS):  # a grand total adds up only once the subtotals are out of the way
        if not (search.by_label() or search.by_gap() or search.at_the_ends(least) or search.by_size()):
            break
    search.without_arithmetic()
    return Summaries(search.rows[search.sure].tolist(), search.rows[search.found & ~search.sure].tolist())


class _Search:
    def __init__(self, frame: pd.DataFrame, keep: Collection[int]) -> None:
        self.size, self.rows = len(frame), row_numbers(frame)
        self.kept = np.isin(self.rows, list(keep)) if keep else np.zeros(self.size, dtype=bool)
        self.found, self.sure, self.has_gap = np.zeros((3, self.size), dtype=bool)
        self.whole = np.zeros(self.size, dtype=np.intp)
        """The grouping that has one group."""
        self.numbers: list[Floats] = []
        self.labels: list[_Labels] = []
        self.gaps: list[Mask] = []
        for place, (_, series) in enumerate(islice(frame.items(), 4 * _MOST_COLUMNS)):
            is_number, empty = series.dtype.kind in "iuf", np.asarray(series.array.isna())
            if is_number and len(self.numbers) < _MOST_COLUMNS:
                self.numbers.append(numbers_in(series))
            if 2 * (gaps := np.count_nonzero(empty)) > self.size:  # remarks
                continue
            if series.dtype.kind == "O" and len(self.labels) < _MOST_COLUMNS:
                self.labels.append(_labels(series))
            # Years and plot numbers label a row too, and stand on the left.
            if gaps and (not is_number or place < 2):
                self.gaps.append(empty)
                self.has_gap |= empty
        self.totals, self.statistics = (_matching(self.labels, pattern) for pattern in (_HAS_TOTAL, _IS_STATISTIC))

    def _open(self, rows: Mask) -> Mask:
        return rows & ~self.found & ~self.kept

    def _accuse(self, positions: Codes | Mask, sure: bool | Mask) -> bool:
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
        counts = [np.maximum(np.bincount(labels.codes), 1) for labels in self.labels]
        columns = [(each, np.where(np.isfinite(each) & ~self.found, np.abs(each), 0)) for each in self.numbers[-2:]]
        for (labels, count), (numbers, sizes) in product(zip(self.labels, counts, strict=True), columns):
            means = np.bincount(labels.codes, sizes) / count
            suspects = np.flatnonzero(marked := self._open(labels.codes == means.argmax()))
            if 1 < len(suspects) < self.size / 2 and means.max() > 1.9 * sizes[~marked].mean():
                data = ~(marked | self.found)
                groupings = self.whole, *self._groupings(data, suspects)
                if np.all([match(numbers, suspects, data, groups).differs for groups in groupings], axis=0).any():
                    continue  # as it nearly always is, on this one column
                digits, explained = self._best_evidence(marked, suspects)
                if explained.all() and digits.sum() >= SUSPECT + 0.5 * len(suspects):
                    return self._accuse(suspects, False)
        return False

    def at_the_ends(self, least: float) -> bool:
        rest = np.flatnonzero(~self.found)
        sizes = [np.abs(numbers) for numbers in self.numbers]
        for position in rest[[0, -1]] if len(rest) > 3 else ():
            is_largest = (own[position] >= np.fmax.reduce(own[rest]) for own in sizes)
            if self.kept[position] or not (self.has_gap[position] or any(is_largest)):
                continue
            others = ~self.found
            others[position] = False
            (digits,), (explained,) = self._evidence(np.array([position]), others, self.whole)
            if digits >= (least if explained else SURE + 1):
                return self._accuse(np.array([position]), explained and (self.has_gap[position] or digits >= 2 * SURE))
        return False

    def without_arithmetic(self) -> None:
        """Totals that are out of date, and the SD and n that follow a mean."""
        for labels, totals in zip(self.labels, self.totals, strict=True):
            if (marked := self._open(totals)).any():
                (plain,) = _matching([labels], _IS_TOTAL)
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
                stands_out = _matching([labels], _IS_OVERALL)[0] & (once.mean() < 0.2)
                self._accuse(self._open(marked & once & (self.has_gap | stands_out)), False)
        if self.found.any() and self.gaps:
            unlabelled = np.logical_and.reduce([labels.codes == 0 for labels in self.labels] or self.gaps[:1])
            self._accuse(self._beside_summaries(self._open(unlabelled)), False)

    def _beside_summaries(self, marked: Mask) -> Mask:
        """Those in an unbroken run with a row that is already found."""
        runs = np.cumsum(~(marked | self.found))
        return marked & np.isin(runs, runs[self.found])

    def _best_evidence(self, marked: Mask, suspects: Codes) -> tuple[Floats, Mask]:
        """By the one grouping that suits the suspects best. A grand total among them goes by the whole table."""
        data = ~(marked | self.found)
        overall, of_all = self._evidence(suspects, data, self.whole)
        tried = (self._evidence(suspects, data, groups) for groups in self._groupings(data, suspects))
        digits, explained = max(tried, key=lambda found: found[0].sum() + 0.1 * found[1].sum())
        return np.maximum(digits, overall), np.where(overall > digits, of_all, explained)

    def _groupings(self, data: Mask, suspects: Codes) -> Iterator[Codes]:
        """Ways to group the rows so that a suspect is in the group that it summarises."""
        yield np.cumsum(data & ~np.roll(data, 1))  # the rows above
        yield np.cumsum(~data & np.roll(data, 1))  # the rows below
        shared = [own for own, _ in self.labels if occur(own[suspects], own[data & (own > 0)]).mean() > 0.5]
        shared += [pd.factorize(own)[0] + 1 for own in self.numbers[:2] if occur(own[suspects], own[data]).mean() > 0.5]
        joint = self.whole
        for place, codes in enumerate(shared):  # the rows of its site, then those of its site and year
            yield codes
            joint = pd.factorize(joint * (codes.max() + 1) + codes)[0]
            if place:
                yield joint

    def _evidence(self, suspects: Codes, data: Mask, groups: Codes) -> tuple[Floats, Mask]:
        """For each suspect, the digits that match its group's sums or means, and whether all of its numbers do."""
        digits = np.zeros(len(suspects))
        tested, unexplained = np.zeros((2, len(suspects)), dtype=bool)
        for numbers in self.numbers:
            found = match(numbers, suspects, data, groups)
            digits += found.digits
            tested |= found.agrees
            unexplained |= found.differs
        return digits, tested & ~unexplained


def _labels(series: pd.Series) -> _Labels:
    try:
        codes, levels = series.array.factorize()
    except TypeError:  # lists, which label nothing
        return _Labels(np.ones(len(series), dtype=np.intp), [""])
    return _Labels(codes.astype(np.intp) + 1, list(map(str, np.asarray(levels, object).tolist())))


def _matching(columns: list[_Labels], pattern: str) -> list[Mask]:
    """For each column, the rows whose label matches. One search serves all, since it compiles the pattern anew."""
    if not columns:
        return []
    texts = pa.array([level for labels in columns for level in (None, *labels.levels)], pa.string())
    found = pc.match_substring_regex(texts, pattern, ignore_case=True)
    if not found.true_count:
        return [np.zeros(len(labels.codes), dtype=bool) for labels in columns]
    matches, starts = np.asarray(found.fill_null(False)), np.cumsum([0, *(1 + len(own.levels) for own in columns)])
    return [matches[start + labels.codes] for labels, start in zip(columns, starts, strict=False)]
