"""The value of a formula's variable on a table. Only the functions listed here exist: a formula never runs code."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmmbench.errors import InputError, unknown_name
from glmmbench.model.columns import Factor, as_factor, check_text_predictor, level_label, name_rows, text_as_numbers
from glmmbench.model.parts import Floats
from glmmbench.model.syntax import COMPARISONS, Node
from glmmbench.model.terms import column_nodes
from glmmbench.model.transforms import TRANSFORMS


class Logical(NamedTuple):
    numbers: Floats
    """1, 0, or NaN where it is missing."""

    def as_factor(self) -> Factor:
        return Factor(np.nan_to_num(self.numbers, nan=-1).astype(np.int32), ("FALSE", "TRUE"))


Value: TypeAlias = Floats | Factor | Logical

_ARITHMETIC: dict[str, Any] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power, "%%": np.mod,
    "%/%": np.floor_divide,
}  # fmt: skip
_TESTS: dict[str, Any] = {
    "==": np.equal, "!=": np.not_equal, "<": np.less, ">": np.greater, "<=": np.less_equal, ">=": np.greater_equal,
    "&": np.logical_and, "|": np.logical_or,
}  # fmt: skip
_ELEMENTWISE: dict[str, Callable[[Floats], Floats]] = {
    "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs,
    "sin": np.sin, "cos": np.cos, "floor": np.floor, "offset": np.positive, "as.numeric": np.positive,
}  # fmt: skip
# Each function's arguments; all but the first may be left out.
_SIGNATURES = (
    dict.fromkeys([*_ELEMENTWISE, "I", "as.factor"], ("x",))
    | {"log": ("x", "base"), "factor": ("x", "levels"), "relevel": ("x", "ref")}
    | {name: ("x", *transform.options) for name, transform in TRANSFORMS.items()}
)
_CONSTANTS = {"TRUE": 1.0, "FALSE": 0.0, "T": 1.0, "F": 0.0, "pi": np.pi}


class Evaluator:
    """Values have one entry for each row of the table, missing ones included.

    `learnt` holds what `center`, `scale` and `poly` took from the data. It is filled on first use, and given again to
    evaluate new rows.
    """

    def __init__(
        self, frame: pd.DataFrame, rows: NDArray[np.int64], levels: Mapping[str, Sequence[Any]], learnt: dict[Any, Any]
    ) -> None:
        self.frame, self.rows, self.levels, self.learnt = frame, rows, levels, learnt
        self._columns: dict[str, Value] = {}
        self._text_columns: set[str] = set()
        self._values: dict[Node, Value] = {}

    def columns_used(self, expressions: Sequence[Node]) -> tuple[str, ...]:
        found = column_nodes(expressions)
        for name, node in found.items():
            if name not in self.frame.columns and name != "obs" and name not in _CONSTANTS:
                raise node.error(unknown_name("column", name, self.frame.columns))
        return tuple(name for name in found if name in self.frame.columns)

    def missing(self, name: str) -> NDArray[np.bool_]:
        value = self.column(name)
        if isinstance(value, Factor):
            return value.codes < 0
        return np.isnan(value.numbers if isinstance(value, Logical) else value)

    def column(self, name: str) -> Value:
        if name not in self._columns:
            self._columns[name] = self._read(name)
        return self._columns[name]

    def _read(self, name: str) -> Value:
        if name not in self.frame.columns:
            return self.rows.astype(np.float64) if name == "obs" else np.full(len(self.rows), _CONSTANTS[name])
        series = self.frame[name]
        if series.ndim > 1:
            raise InputError(f"The table has {series.shape[1]} columns named '{name}'. Rename all but one.")
        if series.dtype == object:
            series = series.convert_dtypes()
        kind = series.dtype.kind
        if name in self.levels:
            return self._column_factor(name).reordered(name, self.levels[name])
        if kind in "biuf":
            is_plain = isinstance(series.dtype, np.dtype)
            numbers = np.asarray(series.values, np.float64) if is_plain else series.to_numpy(float, na_value=np.nan)
            return Logical(numbers) if kind == "b" else numbers
        if not isinstance(series.dtype, pd.CategoricalDtype):
            self._text_columns.add(name)
        return as_factor(series.array)

    def _column_factor(self, name: str) -> Factor:
        """Straight from the column, since identifiers may be too long for a float."""
        if spellings := self.frame.attrs.get("respelt", {}).get(name):
            raise InputError(
                f"{name} has both '{spellings[0]}' and '{spellings[1]}', which are the same number. Spell them alike "
                "if they are one level, or put a letter before them if they are two."
            )
        return as_factor(self.frame[name].array)

    def predictor(self, node: Node) -> Floats | Factor:
        value = self.value(node)
        if isinstance(value, Factor) and node.kind == "name" and node.value in self._text_columns:
            check_text_predictor(node.label, value, self.rows)
        return value.as_factor() if isinstance(value, Logical) else value

    def factor(self, node: Node) -> Factor:
        value = self.value(node)
        if isinstance(value, Factor):
            return value
        if isinstance(value, Logical):
            return value.as_factor()
        if node.kind == "name" and node.value in self.frame.columns:
            return self._column_factor(node.value)
        return as_factor(self.numbers(node))

    def numbers(self, node: Node) -> Floats:
        value = self.value(node)
        if isinstance(value, Factor):
            return text_as_numbers(node.label, value, self.rows)
        if isinstance(value, Logical):
            return value.numbers
        if value.ndim > 1:
            raise node.error("This gives several columns, and one is needed here.")
        return value

    def undefined(self, node: Node, positions: NDArray[np.intp]) -> InputError:
        """The error for a variable with no finite value at these rows, laid on the innermost step that has none."""
        for step in node.walk():
            value = self._values.get(step)
            if isinstance(value, np.ndarray) and value.ndim == 1 and not np.isfinite(value[positions]).all():
                positions, node = positions[~np.isfinite(value[positions])], step
                break
        if not node.children:
            return node.error(f"{node.label} is infinite in {name_rows(self.rows[positions])}.")
        if node.value.startswith(("log", "sqrt")):
            inner = _arguments(node)["x"]
            fault = {"sqrt": "negative", "log1p": "-1 or less"}.get(node.value, "0 or less")
            cells = name_rows(self.rows[positions], self.numbers(inner)[positions])
            return node.error(f"{node.label} is undefined: {inner.label} is {fault} in {cells}.")
        return node.error(f"{node.label} has no finite value in {name_rows(self.rows[positions])}.")

    def value(self, node: Node) -> Value:
        if node not in self._values:
            with np.errstate(all="ignore"):
                self._values[node] = self._evaluate(node)
        return self._values[node]

    def _evaluate(self, node: Node) -> Value:
        if node.kind == "name":
            return self.column(node.value)
        if node.kind == "number":
            return np.full(len(self.rows), float(node.value))
        if node.kind == "brackets":
            return self.value(node.children[0])
        if node.kind == "call":
            return self._call(node)
        if node.is_operator(*_ARITHMETIC):
            operands = map(self.numbers, node.children)
            if len(node.children) == 1:
                return _ARITHMETIC[node.value](0.0, next(operands))
            return reduce(_ARITHMETIC[node.value], operands)
        if node.is_operator("!"):
            return Logical(1 - np.abs(np.sign(self.numbers(node.children[0]))))
        if node.is_operator("&", "|") or (node.is_operator(*COMPARISONS, "%in%") and len(node.children) == 2):
            return self._test(node)
        raise node.error("This cannot be worked out from the columns of the table.")

    def _test(self, node: Node) -> Logical:
        left, right = node.children[:2]
        if left.kind == "text":
            left, right = right, left
        if node.value == "%in%" or (right.kind == "text" and node.value in ("==", "!=")):
            factor, wanted = self.factor(left), _literals(right)
            # New rows need not hold every level, but a level absent from the fitted data is a slip.
            if node.label not in self.learnt:
                self.learnt[node.label] = bool(factor.reordered(left.label, wanted))
            matches = [(level in wanted) != (node.value == "!=") for level in factor.levels]
            return Logical(np.array([*matches, np.nan])[factor.codes])
        operands = [self.numbers(child) for child in node.children]
        return Logical(np.where(np.isnan(operands).any(axis=0), np.nan, reduce(_TESTS[node.value], operands)))

    def _call(self, node: Node) -> Value:
        function, options = node.value, _arguments(node)
        subject = options.pop("x")
        if function == "I":
            return self.value(subject)
        if function in ("factor", "as.factor", "relevel"):
            factor = self.factor(subject)
            if not options or node.label in self.learnt:
                return factor
            wanted = self.learnt[node.label] = _literals(*options.values())
            return factor.reordered(subject.label, wanted)
        numbers = self.numbers(subject)
        if function == "log":
            return np.log(numbers) / np.log(self.numbers(options["base"])) if options else np.log(numbers)
        if function in _ELEMENTWISE:
            return _ELEMENTWISE[function](numbers)
        transform = TRANSFORMS[function]
        if node.label not in self.learnt:
            settings = {name: _setting(option) for name, option in options.items()}
            try:
                self.learnt[node.label] = transform.learn(numbers[np.isfinite(numbers)], **settings)
            except InputError as error:
                raise node.error(error) from None
        return transform.apply(numbers, self.learnt[node.label])


def _arguments(call: Node) -> dict[str, Node]:
    if call.value not in _SIGNATURES:
        if call.value == "cbind":
            raise call.error("cbind(successes, failures) can only be the whole response of a binomial model.")
        raise call.error(unknown_name("function", call.value, _SIGNATURES))
    names = _SIGNATURES[call.value]
    given = {child.value: child.children[0] for child in call.children if child.kind == "keyword"}
    positional = [child for child in call.children if child.kind != "keyword"]
    given |= zip([name for name in names if name not in given], positional, strict=False)
    if len(given) != len(call.children) or "x" not in given or not given.keys() <= set(names):
        raise call.error(f"{call.value}() takes {', '.join(names)}.")
    return given


def _setting(node: Node) -> float | bool:
    if node.label in ("TRUE", "FALSE", "T", "F"):
        return node.label.startswith("T")
    if node.kind != "number":
        raise node.error("Expected a number, TRUE or FALSE.")
    return float(node.value)


def _literals(node: Node) -> list[str]:
    """The levels that `"a"`, `2` or `c("a", "b")` names."""
    items = node.children if node.is_call("c") else (node,)
    if not items or any(item.kind not in ("text", "number") for item in items):
        raise node.error("""Expected levels, such as "control" or c("low", "high").""")
    return [item.value if item.kind == "text" else level_label(float(item.value)) for item in items]
