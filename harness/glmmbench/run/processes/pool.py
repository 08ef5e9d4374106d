"""Untimed tasks on all cores, in processes that can be killed."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from glmmbench.run.machine import rare_collections
from glmmbench.run.processes.child import Child, ChildError
from glmmbench.run.processes.scheduler import Stream, side_by_side


class Task(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


def in_children(
    tasks: Sequence[Task], lanes: int, seconds: float, memory_mb: float
) -> Generator[tuple[int, Any], None, None]:
    """Each task's index with its result or its ChildError, as they finish. Closing the iterator ends the processes."""
    waiting = deque(enumerate(tasks))

    def lane() -> Stream[tuple[int, Any]]:
        while waiting:
            with closing(Child(1, memory_mb)) as child:
                try:
                    while waiting:
                        index, task = waiting.popleft()
                        child.start(_call, *task)
                        yield index, (yield from child.next_item(seconds))
                except ChildError as error:
                    yield index, error

    return side_by_side(lane() for _ in range(lanes))


def _call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Iterator[Any]:
    with rare_collections():
        yield function(*arguments)
