"""The terminal: plain text out, and a progress bar. Users' text is never read as Rich's markup."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

_PLAIN = {"markup": False, "highlight": False, "emoji": False, "soft_wrap": True}
console = Console(**_PLAIN)  # type: ignore[arg-type]
messages = Console(stderr=True, **_PLAIN)  # type: ignore[arg-type]


def printable(text: str) -> str:
    """`text` without the control characters through which a column's name could drive the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)


def say(text: str, style: str | None = None) -> None:
    """A message on standard error, which leaves standard output to the results."""
    messages.print(printable(text), style=style)


class Bar:
    def __init__(self, progress: Progress, total: int) -> None:
        self._progress = progress
        self._task = progress.add_task("", total=total)
        self._total, self._done = total, 0

    def show(self, text: str) -> None:
        self._progress.update(self._task, description=printable(text))

    def advance(self, steps: int = 1, summary: str = "") -> None:
        """In a log, where no bar can be drawn, `summary` gets a line."""
        self._done += steps
        self._progress.advance(self._task, steps)
        if summary and self._progress.disable:
            say(f"[{self._done}/{self._total}] {summary}")


@contextmanager
def progress_bar(total: int) -> Iterator[Bar]:
    text = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
    columns = BarColumn(bar_width=24), MofNCompleteColumn(), TimeElapsedColumn(), text
    drawn = messages.is_interactive or messages.is_jupyter
    # Redrawn seldom, since it shares the cores with the fits that are being timed.
    with Progress(
        *columns, console=messages, transient=True, expand=True, refresh_per_second=2, disable=not drawn
    ) as bar:
        yield Bar(bar, total)
