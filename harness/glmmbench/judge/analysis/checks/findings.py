"""How a check reports."""

from typing import Any

from glmmbench.judge.exhibit import Exhibit


def check(key: str, title: str, passed: bool | None, reading: str, advice: str = "", **content: Any) -> Exhibit:
    """`passed` is None where there is nothing to test. Only a failed check keeps its advice."""
    failed = passed is not None and not passed
    return Exhibit(
        key=key,
        section="checks",
        title=title,
        passed=None if passed is None else not failed,
        reading=reading,
        advice=advice if failed else "",
        **content,
    )
