"""R's expression syntax, as far as formulas need it: text -> tree, and tree -> the label that R prints."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from unicodedata import normalize

from glmmbench.data.values import NUMBER
from glmmbench.errors import InputError

MAX_LENGTH = 20_000
MAX_NESTING = 50

_NAME = r"(?:[^\W\d_]|\.(?!\d))[\w.]*"
_TOKEN = re.compile(
    rf"""(?P<number>{NUMBER}L?)
    |(?P<name>{_NAME}|`[^`]+`)
    |(?P<text>"[^"]*"|'[^']*')
    |(?P<operator>%in%|%%|%/%|\|\||\*\*|[<>=!]=|[-+*/^:~|&!<>(),=])
    |(?P<unknown>\S)""",
    re.VERBOSE,
)
COMPARISONS = ("==", "!=", "<", ">", "<=", ">=")
_LOOSEST_FIRST = (
    ("~",), ("|", "||"), ("&",), ("!",), COMPARISONS, ("+", "-"), ("*", "/"), ("%in%", "%%", "%/%"), (":",), ("sign",),
    ("^",),
)  # fmt: skip
_BINDING = {operator: power for power, operators in enumerate(_LOOSEST_FIRST, 1) for operator in operators}
# What a formula gains when it is copied from a paper or a word processor.
_TYPESET = str.maketrans("\u223c\u02dc\u2212\u2217\u2223\u201c\u201d", '~~-*|""')
_UNSPACED = ("/", "^", ":", "%%", "%/%")


@dataclass(frozen=True)
class Node:
    """Two nodes are equal when R would print them alike."""

    kind: Literal["name", "number", "text", "call", "keyword", "operator", "brackets"]
    label: str
    value: str = field(compare=False)
    """The name, literal, function, keyword or operator."""
    children: tuple["Node", ...] = field(compare=False, repr=False)
    """`a + b + c` is one node, so that a long formula is not a deep tree."""
    source: str = field(compare=False, repr=False)
    start: int = field(compare=False)
    end: int = field(compare=False)

    def is_operator(self, *operators: str) -> bool:
        return self.kind == "operator" and self.value in operators

    def is_call(self, *functions: str) -> bool:
        return self.kind == "call" and self.value in functions

    def walk(self) -> Iterator["Node"]:
        """Every node of the tree, children before their parent."""
        for child in self.children:
            yield from child.walk()
        yield self

    def error(self, message: object) -> InputError:
        return _error_at(self.source, self.start, self.end, str(message))


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def quoted(name: str) -> str:
    """A column's name as a formula must spell it."""
    return name if re.fullmatch(_NAME, name) else f"`{name}`"


def parse(source: str) -> Node:
    if not isinstance(source, str):
        raise InputError(f"A formula is text such as 'y ~ x + (1|site)', not {type(source).__name__}.")
    if len(source) > MAX_LENGTH:
        raise InputError(f"The formula has {len(source):,} characters; the limit is {MAX_LENGTH:,}.")
    parser = _Parser(normalize("NFC", source).translate(_TYPESET))
    tree = parser.expression(0)
    if parser.next.kind != "end":
        raise parser.unexpected()
    return tree


def _error_at(source: str, start: int, end: int, message: str) -> InputError:
    first, last = max(0, start - 50), start + 70
    lead = "..." * (first > 0)
    shown = lead + "".join(char if char.isprintable() else " " for char in source[first:last])
    marks = " " * (len(lead) + start - first) + "^" * max(1, min(end, last) - start)
    return InputError(f"{message}\n  {shown}{'...' * (last < len(source))}\n  {marks}")


def _number_label(number: float) -> str:
    """R prints up to 15 digits, in fixed notation unless scientific is shorter."""
    digits, _, exponent = f"{number:.14e}".partition("e")
    digits = digits.rstrip("0").rstrip(".")
    fixed = f"{number:.{max(0, len(digits.replace('.', '')) - 1 - int(exponent or 0))}f}"
    return min(fixed, f"{digits}e{exponent}", key=len)


class _Parser:
    """Precedence climbing over R's operators."""

    def __init__(self, source: str) -> None:
        self.source = source
        found = [_Token(str(match.lastgroup), match[0], *match.span()) for match in _TOKEN.finditer(source)]
        self.pending = [_Token("end", "", len(source), len(source)), *reversed(found)]
        self.depth = 0

    @property
    def next(self) -> _Token:
        return self.pending[-1]

    def error(self, token: _Token, message: str) -> InputError:
        return _error_at(self.source, token.start, token.end, message)

    def unexpected(self) -> InputError:
        token = self.next
        if token.kind == "end":
            return self.error(token, "The formula ends where a name was expected.")
        if token.text in ("`", "'", '"'):
            return self.error(token, f"This {token.text} is never closed.")
        hint = " Use == to compare." if token.text == "=" else ""
        if token.text == "$":
            hint = " Name the column alone: x, not data$x."
        elif self.source[token.start - 1 : token.end] == "::":
            hint = " Name the function alone, without its package."
        elif token.kind != "operator":
            hint = " Join terms with +, and put a name that holds spaces or signs in back-quotes: `like this`."
        return self.error(token, f"Unexpected {token.text[:40]!r} in the formula.{hint}")

    def deeper(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise self.error(self.next, f"The formula is nested more than {MAX_NESTING} deep.")

    def expression(self, floor: int) -> Node:
        """The longest expression whose operators bind more tightly than `floor`."""
        depth = self.depth
        self.deeper()
        left = self.operand()
        while (operator := self.binary_operator()) and _BINDING[operator] > floor:
            self.deeper()
            operands = [left]
            while self.binary_operator() == operator:
                self.pending.pop()
                operands.append(self.expression(_BINDING[operator] - (operator == "^")))
            label = (operator if operator in _UNSPACED else f" {operator} ").join(node.label for node in operands)
            left = Node("operator", label, operator, tuple(operands), self.source, left.start, operands[-1].end)
        self.depth = depth
        return left

    def binary_operator(self) -> str | None:
        text = "^" if self.next.text == "**" else self.next.text
        return text if self.next.kind == "operator" and text in _BINDING and text != "!" else None

    def operand(self) -> Node:
        kind, text, start, end = token = self.next
        if kind not in ("name", "number", "text") and text not in ("(", "-", "+", "!", "~"):
            raise self.unexpected()
        self.pending.pop()
        if kind == "number":
            label = text if text.endswith("L") else _number_label(float(text))
            return Node("number", label, text.removesuffix("L"), (), self.source, start, end)
        if kind == "text":
            return Node("text", f'"{text[1:-1]}"', text[1:-1], (), self.source, start, end)
        if kind == "name":
            name = text.strip("`")
            if self.next.text == "(":
                return self.call(name, start)
            return Node("name", quoted(name), name, (), self.source, start, end)
        if text == "(":
            inner = self.expression(0)
            return Node("brackets", f"({inner.label})", "(", (inner,), self.source, start, self.close(token))
        inner = self.expression(_BINDING["sign" if text in "+-" else text])
        return Node("operator", text + inner.label, text, (inner,), self.source, start, inner.end)

    def call(self, function: str, start: int) -> Node:
        opening = self.pending.pop()
        arguments = [] if self.next.text == ")" else [self.argument()]
        while self.next.text == ",":
            self.pending.pop()
            arguments.append(self.argument())
        label = f"{function}({', '.join(argument.label for argument in arguments)})"
        return Node("call", label, function, tuple(arguments), self.source, start, self.close(opening))

    def argument(self) -> Node:
        name = self.expression(0)
        if name.kind != "name" or self.next.text != "=":
            return name
        self.pending.pop()
        given = self.expression(0)
        return Node(
            "keyword", f"{name.label} = {given.label}", name.value, (given,), self.source, name.start, given.end
        )

    def close(self, opening: _Token) -> int:
        if self.next.kind == "end":
            raise self.error(opening, "This bracket is never closed.")
        if self.next.text != ")":
            raise self.unexpected()
        return self.pending.pop().end
