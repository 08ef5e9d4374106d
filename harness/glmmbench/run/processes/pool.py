"""Untimed tasks on all cores, in processes that can be killed."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

from glmmbench.run.machine import rare_collections
from glmmbench.run.processes.child import Child, ChildError

_WAIT_SECONDS = 0.02


class Task(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


def in_children(
    tasks: Sequence[Task], lanes: int, seconds: float, memory_mb: float
) -> Generator[tuple[int, Any], None, None]:
    """Each task's index with its result or its ChildError, as they finish. Closing the iterator ends the processes."""
    waiting = deque(enumerate(tasks))
    idle: list[Child] = []
    busy: dict[Child, tuple[int, float]] = {}
    try:
        while waiting or busy:
            while len(idle) < min(len(waiting), lanes - len(busy)):
                idle.append(Child(1, memory_mb))
            while waiting and idle:
                index, task = waiting.popleft()
                busy[child := idle.pop()] = index, time.monotonic()
                child.start(_call, *task)
            for child, (index, since) in list(busy.items()):
                try:
                    if not child.has_item(since, seconds, _WAIT_SECONDS / len(busy)):
                        continue
                    result = child.receive(seconds)
                    idle.append(child)
                except ChildError as error:
                    result = error
                    child.close()
                del busy[child]
                yield index, result
    finally:
        for child in (*idle, *busy):
            child.close()


def _call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Iterator[Any]:
    with rare_collections():
        yield function(*arguments)
