"""Watch several processes from one thread.

Work that waits for a process is a generator, which yields a `Wait` wherever it would block, and its results between.
"""

from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, closing
from typing import Any, NamedTuple, TypeAlias, TypeVar

Result = TypeVar("Result")

# Short where others may be waiting for their turn, and long beside a timed fit, whose cores we share.
_SHARED_SECONDS, _LONE_SECONDS = 0.005, 0.05


class Wait(NamedTuple):
    at_most: Callable[[float], object]
    """Returns when there is news, or after this many seconds."""


Steps: TypeAlias = Generator[Wait, None, Result]
"""Work that returns one result."""
Stream: TypeAlias = Generator[Wait | Result, None, None]
"""Work that yields its results. Closing it ends its processes."""


def side_by_side(streams: Iterable[Stream[Result]]) -> Generator[Result, None, None]:
    """The results of all, as they come. No stream goes on until its last result has been dealt with."""
    with ExitStack() as stack:
        running = [stack.enter_context(closing(stream)) for stream in streams]
        while running:
            waits: dict[Any, Wait] = {}
            for stream in running:
                for item in stream:
                    if isinstance(item, Wait):
                        waits[stream] = item
                        break
                    yield item
            if running := list(waits):
                waits[running[0]].at_most(_SHARED_SECONDS if running[1:] else _LONE_SECONDS)


def finished(steps: Steps[Result]) -> Result:
    """The result, with nothing else done meanwhile."""
    try:
        while True:
            next(steps).at_most(_LONE_SECONDS)
    except StopIteration as end:
        return end.value
