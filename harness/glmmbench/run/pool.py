"""Untimed tasks on all cores, in processes that can be killed."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from glmmbench.run.child import Child, ChildError, describe


class Task(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


def in_children(tasks: Sequence[Task], lanes: int, seconds: float, memory_mb: float) -> Iterator[tuple[int, Any]]:
    """Each task's index with its result or its ChildError, as they finish. Closing the iterator ends the processes."""
    waiting: SimpleQueue[int] = SimpleQueue()
    for index in range(len(tasks)):
        waiting.put(index)
    finished: SimpleQueue[tuple[int, Any]] = SimpleQueue()
    children: set[Child] = set()
    starting, stopped = threading.Lock(), threading.Event()

    def new_child() -> Child:
        with starting:
            if stopped.is_set():
                raise ChildError("It was interrupted.")
            children.add(child := Child(1, memory_mb))
            return child

    def retire(child: Child | None) -> None:
        if child is not None:
            with starting:
                children.remove(child)
            child.close()

    def lane() -> None:
        child = None
        with suppress(Empty):
            while not stopped.is_set():
                index = waiting.get_nowait()
                try:
                    child = child or new_child()
                    child.start(_call, *tasks[index])
                    finished.put((index, child.receive(seconds)))
                except Exception as error:
                    finished.put((index, error if isinstance(error, ChildError) else ChildError(describe(error))))
                    retire(child)
                    child = None
        retire(child)

    threads = [threading.Thread(target=lane, daemon=True) for _ in range(min(lanes, len(tasks)))]
    try:
        for thread in threads:
            thread.start()
        for _ in tasks:
            yield _next(finished)
    finally:
        with starting:
            stopped.set()
            for child in children:
                child.kill()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()


def _call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Iterator[Any]:
    yield function(*arguments)


def _next(finished: "SimpleQueue[tuple[int, Any]]") -> tuple[int, Any]:
    while True:
        with suppress(Empty):  # a wait without end cannot be interrupted on Windows
            return finished.get(timeout=0.5)
