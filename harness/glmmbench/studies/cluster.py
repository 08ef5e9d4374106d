"""A study's batches on a Dask cluster, whose workers need glmmbench installed and no folder in common with us."""

import logging
import pickle
import threading
from concurrent.futures import CancelledError
from typing import Any
from uuid import uuid4

from glmmbench.console import say
from glmmbench.errors import InputError
from glmmbench.run.processes.child import describe
from glmmbench.studies.dispatch import Job, Runner

try:
    from distributed import Client, KilledWorker, as_completed
except ImportError:
    raise InputError("--scheduler needs Dask: pip install 'glmmbench[cluster]'") from None

_CONNECT_SECONDS = 10
_IDLE_SECONDS = 10.0


class Cluster:
    """Dask repeats a task whose worker dies, and gives each task's result once, so nothing is lost or counted twice."""

    def __init__(self, job: Job, address: str) -> None:
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # its errors reach the user as ours
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at '{address}': {error}") from error
        self._study = uuid4().hex
        # A task, since scattered data would be lost with the worker that holds it.
        self._job = self._client.submit(bytes, pickle.dumps(job), key=f"glmmbench-job-{self._study}")
        self._batches: dict[Any, Any] = {}
        self._completed = as_completed(loop=self._client.loop)
        self.room = 0
        if not self._count_threads():
            say("The cluster has no workers yet. Waiting for one.")

    def start(self, batch: Any) -> None:
        key = f"glmmbench-{uuid4().hex}"
        future = self._client.submit(_run_batch, self._study, self._job, pickle.dumps(batch), key=key)
        self._batches[future] = batch
        self._completed.add(future)

    def wait(self) -> tuple[list[Any], bool]:
        future = next(self._completed)
        batch = self._batches.pop(future)
        try:
            results = pickle.loads(future.result())
            self._count_threads()
        except KilledWorker:  # a fit runs in a process of its own, so the batch is not what killed them
            self.start(batch)
            return [], False
        except (CancelledError, OSError) as error:
            raise InputError(f"The study lost its cluster ({describe(error)}).") from error
        except Exception as error:
            raise InputError(
                f"A worker could not run the study ({describe(error)}). Each needs this version of glmmbench."
            ) from error
        return results, True

    def close(self) -> None:
        self._client.close()

    def _count_threads(self) -> int:
        """Workers come and go. Batches in waiting keep each one busy, and make an adaptive cluster grow."""
        threads = int(sum(self._client.nthreads().values()))
        self.room = 2 * threads + 2
        return threads


_idle: dict[Runner, tuple[str, threading.Timer]] = {}
"""On a worker: the runners that are between batches, each with its study and the timer that will close it."""
_idle_lock = threading.Lock()


def _run_batch(study: str, job: bytes, batch: bytes) -> bytes:
    """A runner is kept for the study's next batch, and closed if none comes, since the client may be gone."""
    with _idle_lock:
        if runner := next((runner for runner, (owner, _) in _idle.items() if owner == study), None):
            _idle.pop(runner)[1].cancel()
    runner = runner or pickle.loads(job).runner()
    try:
        return pickle.dumps(list(runner.run(pickle.loads(batch))))
    finally:
        timer = threading.Timer(_IDLE_SECONDS, _close_if_idle, [runner])
        timer.daemon = True
        with _idle_lock:
            _idle[runner] = study, timer
        timer.start()


def _close_if_idle(runner: Runner) -> None:
    with _idle_lock:
        if _idle.pop(runner, None):
            runner.close()
