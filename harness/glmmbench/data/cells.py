"""Cells of text -> typed columns: missing values, numbers with either decimal mark, and logicals.

What cannot be settled from the file is recorded as a doubt, which becomes an error only if a model uses the column.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from glmmbench.data.values import NUMBER, is_number, looks_numeric

_ALWAYS_MISSING = ("", "NA", "N/A", "n/a", "N/a", "n.a.", "N.A.", "#N/A", "#NA", "#NV", "<NA>", "NaN", "\\N")
# Among words these may be levels: a null allele, an unknown sex.
_PERHAPS_MISSING = ("na", "nan", "NULL", "null", ".", "?")
MISSING = (*_ALWAYS_MISSING, *_PERHAPS_MISSING)
# Beside these, NA may be North America or Namibia.
_PLACES = {"EU", "SA", "AF", "OC", "ZA"}
_DASHES = ("-", "--", "–", "—")
# Among numbers these are missing too. Among words they may be levels: Na is sodium.
_MISSING_AMONG_NUMBERS = ("Na", "NAN", "Null", "missing", "Missing", "MISSING", "#DIV/0!", "#VALUE!", "#NUM!", *_DASHES)
_CODES_FOR_MISSING = (-99, -999, -9999, -99999, -99.9, -999.9, 999, 9999, 99999, 999.9)
_OTHER_MARK = {".": ",", ",": "."}
_GROUPING = " '’\u00a0\u202f"
_SAMPLE = 2_000
FINDINGS = ("doubts", "codes", "respelt", "open_levels", "read_as_missing", "written_once", "dashes")


def _pattern(mark: str) -> str:
    """A number with this decimal mark, whose thousands may be grouped."""
    grouped = rf"[-+]?[1-9][0-9]{{0,2}}(?:[{_OTHER_MARK[mark]}{_GROUPING}][0-9]{{3}})+(?:[{mark}][0-9]*)?"
    return "[-+]?" + NUMBER.replace(r"\.", f"[{mark}]") + f"|{grouped}|[-+]?(?i:inf|infinity)"


def _all_match(cells: pa.ChunkedArray, pattern: str) -> bool:
    """The first cells usually settle it."""
    parts = (cells[:_SAMPLE], cells[_SAMPLE:])
    return all(pc.all(pc.match_substring_regex(part, f"^(?:{pattern})$"), min_count=0).as_py() for part in parts)


def _blanked(cells: pa.ChunkedArray, spellings: Sequence[str]) -> pa.ChunkedArray:
    found = pc.is_in(cells, pa.array(spellings, cells.type))
    return pc.if_else(found, None, cells) if pc.any(found).as_py() else cells


def _cast(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Plainly written numbers. A cast that fails is slow, so the first cells choose the type."""
    for pattern, kind in ((r"-?[0-9]{1,18}", pa.int64()), (f"[-+]?{NUMBER}", pa.float64())):
        if _all_match(cells[:_SAMPLE], pattern):
            try:
                return cells.cast(kind)
            except pa.ArrowInvalid:
                continue
    return None


@dataclass
class CellReader:
    decimal: str | None = None
    missing: Sequence[str] = ()
    delimiter: str = ""
    """Empty for a spreadsheet. Semicolons go with decimal commas."""
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By column, what the user says are levels."""
    doubts: dict[str, str] = field(default_factory=dict, init=False)
    """By column, why it cannot be trusted as numbers."""
    codes: dict[str, list[float]] = field(default_factory=dict, init=False)
    """By column, the values that look like codes for a missing value."""
    respelt: dict[str, tuple[str, str]] = field(default_factory=dict, init=False)
    """By column, two spellings of one number, which would merge if they named groups."""
    open_levels: dict[str, list[str]] = field(default_factory=dict, init=False)
    """By column, the words that could be levels or missing values. They stay in the table."""
    read_as_missing: dict[str, list[str]] = field(default_factory=dict, init=False)
    written_once: dict[str, bool] = field(default_factory=dict, init=False)
    """The columns whose labels stand only in the first row of their groups."""
    dashes: dict[str, str] = field(default_factory=dict, init=False)
    """By column, a dash that was read as missing and could be a zero."""

    def findings(self) -> dict[str, Any]:
        """For the frame's `attrs`."""
        options = {key: getattr(self, key) for key in ("decimal", "missing", "delimiter", "levels")}
        return {"reader": options} | {key: getattr(self, key) for key in FINDINGS}

    def stored(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A table whose file gave its types, with the user's missing values applied and other codes looked for."""
        codes = [float(code) for code in self.missing if is_number(code)]
        for place, (name, series) in enumerate(list(frame.items())):
            is_numeric = series.dtype.kind in "iuf"
            if self.missing and (found := series.isin(codes if is_numeric else self.missing)).any():
                frame.isetitem(place, series := (series.convert_dtypes() if is_numeric else series).mask(found))
            if is_numeric:
                self._find_codes(
                    name, pa.chunked_array([pa.array(series.to_numpy(float, na_value=float("nan")), from_pandas=True)])
                )
        frame.attrs = {"notes": [], "codes": self.codes}
        return frame

    def typed(self, names: Sequence[str], columns: Sequence[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
        cleaned, plain = zip(*map(self._cleaned, names, columns), strict=True) if columns else ((), ())
        numeric = [
            cells if cast is not None else _as_numeric(cells, self.levels.get(name, ()))
            for name, cells, cast in zip(names, cleaned, plain, strict=True)
        ]
        marks = [_possible_marks(cells, cast) for cells, cast in zip(numeric, plain, strict=True)]
        # A spreadsheet's true numbers say nothing of how its text was typed.
        proven = {possible for possible in marks if len(possible) == 1} if self.delimiter else set()
        typed = []
        for name, words, cells, numbers, possible in zip(names, cleaned, numeric, plain, marks, strict=True):
            if not possible or self._are_long_labels(cells, numbers):
                typed.append(self._as_words(name, words))
                continue
            mark = possible if len(possible) == 1 else self._settle(name, cells, numbers, proven)
            if numbers is None or mark == ",":
                bare = pc.replace_substring_regex(cells, f"[{_OTHER_MARK[mark]}{_GROUPING}]|^[+]", "")
                bare = pc.replace_substring(bare, mark, ".")
                numbers = _cast(bare) or bare.cast(pa.float64())
            if codes := [float(code) for code in self.missing if is_number(code)]:  # -999 stands for -999.0 too
                numbers = pc.if_else(pc.is_in(numbers.cast(pa.float64(), safe=False), pa.array(codes)), None, numbers)
            self._find_codes(name, numbers)
            self._find_respelt(name, cells, numbers)
            self._find_dashes_for_zero(name, words, numbers)
            typed.append(numbers)
        return typed

    def _cleaned(self, name: str, cells: pa.ChunkedArray) -> tuple[pa.ChunkedArray, pa.ChunkedArray | None]:
        """The cells without padding and missing values, and their numbers if they are plainly written."""
        if self.decimal != "," and (numbers := _cast(cells)) is not None:
            return cells, numbers
        cells, named = pc.utf8_trim_whitespace(cells), self.levels.get(name, ())
        spellings = [word for word in (*_ALWAYS_MISSING, *self.missing) if word not in named]
        if found := pc.unique(cells.filter(pc.is_in(cells, pa.array(spellings)))).to_pylist():
            if "NA" in found and "NA" not in self.missing and _are_places(cells):
                found.remove("NA")
            self.read_as_missing[name] = found
            cells = _blanked(cells, found)
        return cells, None if self.decimal == "," else _cast(cells)

    def _as_words(self, name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        spellings = [word for word in ("NA", *_PERHAPS_MISSING, *_DASHES) if word not in self.levels.get(name, ())]
        words = _blanked(cells, spellings)
        if _all_match(words, "(?i:true|false)"):
            return pc.equal(pc.utf8_lower(words), "true")
        if words.null_count > cells.null_count:
            distinct = pc.unique(words).drop_null()[:_SAMPLE].to_pylist()
            if 2 * sum(bool(looks_numeric(word)) for word in distinct) > len(distinct):
                return words  # numbers, but for a stray word
            found = pc.unique(cells.filter(pc.is_null(words))).drop_null().to_pylist()
            # Beside a plus, a dash is a level.
            self.open_levels[name] = [word for word in found if not (word in _DASHES and "+" in distinct)]
        filled = len(cells) - cells.null_count
        if 2 <= filled <= cells.null_count and cells[0].is_valid:
            places = pc.indices_nonzero(pc.is_valid(cells)).to_numpy()
            if (places[1:] - places[:-1] > 1).mean() > 0.8 and len(pc.unique(cells)) > 0.8 * filled + 1:
                self.written_once[name] = True
        return cells

    @staticmethod
    def _are_long_labels(cells: pa.ChunkedArray, numbers: pa.ChunkedArray | None) -> bool:
        """Tag numbers that no integer holds, and that a float would merge."""
        if (numbers is not None and numbers.type == pa.int64()) or not _all_match(cells, "[0-9]+"):
            return False
        return not _all_match(cells, "[0-9]{1,18}")

    def _settle(self, name: str, cells: pa.ChunkedArray, numbers: pa.ChunkedArray | None, proven: set[str]) -> str:
        """The decimal mark of a column that can be read with either, such as 1,250."""
        if self.decimal or (numbers is not None and numbers.type == pa.int64()):
            return self.decimal or "."
        marked = cells.filter(pc.match_substring_regex(cells, "[.,]"))
        if not len(marked) or proven == {"."}:
            return "."
        example = marked[0].as_py()
        if proven == {","} and "," in example:
            return ","
        if "," in example or proven or self.delimiter == ";":
            self.doubts[name] = (
                f"In {name}, '{example}' could be a decimal or a number of thousands. "
                "Give the file's decimal mark with --decimal."
            )
        return "."

    def _find_dashes_for_zero(self, name: str, words: pa.ChunkedArray, numbers: pa.ChunkedArray) -> None:
        """Small counts with dashes and no zero: leaving those rows out would leave out the zeros."""
        if numbers.null_count == words.null_count or numbers.type != pa.int64():
            return
        if pc.min(numbers).as_py() in (1, 2) and len(dashes := words.filter(pc.is_in(words, pa.array(_DASHES)))):
            self.dashes[name] = dashes[0].as_py()

    def _find_codes(self, name: str, numbers: pa.ChunkedArray) -> None:
        for extreme in () if "NA" in self.missing else pc.min_max(numbers).as_py().values():
            if extreme not in _CODES_FOR_MISSING:
                continue
            others = pc.min_max(numbers.filter(pc.not_equal(numbers, extreme))).as_py()
            nearest = others["min" if extreme < 0 else "max"]
            if nearest is not None and nearest / extreme < (0.25 if extreme < 0 else 0.1):
                self.codes.setdefault(name, []).append(extreme)

    def _find_respelt(self, name: str, cells: pa.ChunkedArray, numbers: pa.ChunkedArray) -> None:
        is_measurement = numbers.type != pa.int64() and len(pc.unique(numbers[:_SAMPLE])) > 0.8 * _SAMPLE
        if not is_measurement and len(spellings := pc.unique(cells)) > len(pc.unique(numbers)):
            first_spelling: dict[float, str] = {}
            values = numbers.take(pc.index_in(spellings, cells.combine_chunks()))
            for spelling, value in zip(spellings.to_pylist(), values.to_pylist(), strict=True):
                if first_spelling.setdefault(value, spelling) != spelling:
                    self.respelt[name] = (first_spelling[value], spelling)
                    break


def doubt_about(frame: pd.DataFrame, name: str) -> str | None:
    """Why a column of numbers cannot be trusted. A code counts only while a row still holds it."""
    for code in frame.attrs.get("codes", {}).get(name, ()):
        if frame[name].eq(code).any():
            return (
                f"{name} holds {code:g}, far from its other values, which looks like a code for a missing "
                f"value. If it is one, give --missing={code:g}; if it is a true value, give --missing=NA."
            )
    return frame.attrs.get("doubts", {}).get(name)


def retyped(frame: pd.DataFrame) -> pd.DataFrame:
    """A file's table after rows were left out: a column that only those rows kept from being numbers now is."""
    if "reader" not in frame.attrs or not frame.columns.is_unique:
        return frame
    names = [name for name in frame.columns if pd.api.types.infer_dtype(frame[name]) == "string"]
    reader = CellReader(**frame.attrs["reader"])
    columns = reader.typed(
        names, [pa.chunked_array([pa.array(frame[name].to_numpy(), pa.string(), from_pandas=True)]) for name in names]
    )
    frame = frame.copy(deep=False)
    for name, cells in zip(names, columns, strict=True):
        if cells.type != pa.string() and not (pc.max(cells).as_py() or 0) > 2**53:  # long identifiers stay text
            frame[name] = cells.to_numpy()
    frame.attrs = frame.attrs | {key: frame.attrs[key] | getattr(reader, key) for key in ("doubts", "codes", "respelt")}
    return frame


def _as_numeric(cells: pa.ChunkedArray, levels: Sequence[str]) -> pa.ChunkedArray:
    """The cells as they are to be read if they prove to be numbers."""
    spellings = [word for word in (*_PERHAPS_MISSING, *_MISSING_AMONG_NUMBERS) if word not in levels]
    if not _all_match(_blanked(cells[:_SAMPLE], spellings), r"[-+−.,0-9].*|(?i:inf.*)"):
        return cells
    return pc.replace_substring(_blanked(cells, spellings), "−", "-")


def _are_places(cells: pa.ChunkedArray) -> bool:
    return _all_match(cells, "[A-Z]{2}|") and not _PLACES.isdisjoint(pc.unique(cells).to_pylist())


def _possible_marks(cells: pa.ChunkedArray, plain: pa.ChunkedArray | None) -> str:
    """The decimal marks with which every cell is a number."""
    if plain is not None and plain.type == pa.int64():
        return ".,"
    return "".join(mark for mark in ".," if (mark == "." and plain is not None) or _all_match(cells, _pattern(mark)))
