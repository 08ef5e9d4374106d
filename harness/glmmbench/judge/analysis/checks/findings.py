"""How a check reports."""

import shlex
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from glmmbench.judge.analysis.checks.remedies import Remedy
from glmmbench.judge.exhibit import Exhibit


class Finding(Exhibit):
    remedies: Sequence[Remedy] = Field(default=(), exclude=True)
    """Not yet tried."""


def check(key: str, title: str, passed: bool | None, reading: str, advice: str = "", **content: Any) -> Finding:
    """`passed` is None where there is nothing to test. Only a failed check keeps its advice."""
    failed = passed is not None and not passed
    return Finding(
        key=key,
        section="checks",
        title=title,
        passed=None if passed is None else not failed,
        reading=reading,
        advice=advice if failed else "",
        **content,
    )


def remedy_in_words(remedy: Remedy | None) -> str:
    """Ends with the arguments of `glmmbench fit`, to be pasted."""
    if remedy is None:
        return "No change of formula or family that was tried passes this check. Mend any other first."
    words = [remedy.formula, "--family", remedy.family, *(["--zi", remedy.zi] if remedy.zi else [])]
    words += [word for row in remedy.without_rows for word in ("--drop-row", str(row))]
    return f"This model was fitted, and passes the check: {shlex.join(words)}"
