"""A small process that outlives a killed run just long enough to end its worker.

It is a process of its own because a worker stuck in compiled code cannot watch for its parent's death.
"""

import os
import shutil
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress

import psutil


def kill_family(worker: psutil.Process, seen: Iterable[psutil.Process] = ()) -> None:
    """Kill a worker, its descendants, and those `seen` earlier, which its death may have orphaned."""
    family = {worker, *seen}
    with suppress(psutil.Error):
        family.update(worker.children(recursive=True))
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(worker.pid, signal.SIGKILL)
    for process in family:
        with suppress(psutil.Error):
            process.kill()


def guard(worker_id: int, scratch: str) -> None:
    try:
        worker = psutil.Process(worker_id)
    except psutil.NoSuchProcess:
        worker = None
    sys.stdin.buffer.read()  # returns when the run's end of the pipe closes, however the run ended
    if worker is not None:
        kill_family(worker)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    guard(int(sys.argv[1]), sys.argv[2])
