"""A study's batches on a Dask cluster, whose workers need glmmbench installed and no folder in common with us."""

import logging
import pickle
import threading
from collections.abc import Generator
from concurrent.futures import CancelledError
from contextlib import closing
from typing import Any
from uuid import uuid4

from glmmbench.console import say
from glmmbench.errors import InputError
from glmmbench.run.processes.child import describe
from glmmbench.run.processes.scheduler import side_by_side
from glmmbench.studies.work.jobs import Backlog, Job, Runner

try:
    from distributed import Client, KilledWorker, as_completed
except ImportError:
    raise InputError("--scheduler needs Dask: pip install 'glmmbench[cluster]'") from None

_CONNECT_SECONDS = 10
_IDLE_SECONDS = 10.0


def connect(address: str) -> Client:
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # its errors reach the user as ours
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at '{address}': {error}") from error
    if not client.nthreads():
        say("The cluster has no workers yet. Waiting for one.")
    return client


def on_cluster(client: Client, job: Job, backlog: Backlog) -> Generator[Any, None, None]:
    """Dask repeats a task whose worker dies, and gives each task's result once, so nothing is lost or counted twice."""
    study, completed = uuid4().hex, as_completed(loop=client.loop)
    under_way: dict[Any, Any] = {}

    def start(batch: Any) -> None:
        future = client.submit(_run_batch, study, shared, pickle.dumps(batch), key=f"glmmbench-{uuid4().hex}")
        under_way[future] = batch
        completed.add(future)

    with closing(client):
        # A task, since scattered data would be lost with the worker that holds it.
        shared = client.submit(bytes, pickle.dumps(job), key=f"glmmbench-job-{study}")
        try:
            while True:
                # Workers come and go. Batches in waiting keep each one busy, and make an adaptive cluster grow.
                room = 2 * sum(client.nthreads().values()) + 2
                while len(under_way) < room and (batch := backlog.take()) is not None:
                    start(batch)
                if not under_way:
                    return
                batch = under_way.pop(future := next(completed))
                try:
                    yield from pickle.loads(future.result())
                except KilledWorker:  # a fit runs in a process of its own, so the batch is not what killed them
                    start(batch)
        except (CancelledError, OSError) as error:
            raise InputError(f"The study lost its cluster ({describe(error)}).") from error
        except Exception as error:
            raise InputError(
                f"A worker could not run the study ({describe(error)}). Each needs this version of glmmbench."
            ) from error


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
        return pickle.dumps(list(side_by_side([runner.run(pickle.loads(batch))])))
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
