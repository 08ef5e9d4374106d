"""Runs compiled work on several threads. The kernels release the GIL, so plain Python threads are enough."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Result = TypeVar("Result")


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One per process, since a fork leaves the threads behind."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="glmmbench")


def in_threads(task: Callable[[int], Result], threads: int) -> list[Result]:
    """task(0), ..., task(threads - 1), side by side."""
    if threads == 1:
        return [task(0)]
    others = [_pool(os.getpid()).submit(task, thread) for thread in range(1, threads)]
    return [task(0), *(future.result() for future in others)]
