"""Hand a study's batches of work to this machine's cores, or to a cluster, and pass on each result as it comes."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from glmmbench.console import saying_if_stopped
from glmmbench.run.processes.scheduler import Stream, side_by_side
from glmmbench.studies.work.jobs import Backlog, Job


def dispatch(job: Job, backlog: Backlog, workers: int, scheduler: str | None, save: Callable[[Any], None]) -> None:
    """Call `save` once with each result, in the order that they come."""
    if scheduler is None:
        results = side_by_side(_on_one_core(job, backlog) for _ in range(workers))
    else:
        from glmmbench.studies.work.cluster import connect, on_cluster

        results = on_cluster(connect(scheduler), job, backlog)
    with closing(results), saying_if_stopped("The finished fits are saved: repeat the command with --resume."):
        for result in results:
            save(result)
            backlog.note(result)


def _on_one_core(job: Job, backlog: Backlog) -> Stream[Any]:
    with closing(job.runner()) as runner:
        while (batch := backlog.take()) is not None:
            yield from runner.run(batch)
