"""Hand a study's batches of work to this machine's cores, or to a cluster, and pass on each result as it comes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import Any, Protocol

from glmmbench.console import saying_if_stopped


class Runner(Protocol):
    """Does one batch after another, in a process of its own. A fit's crash or timeout is a result like any other."""

    def run(self, batch: Any) -> Iterator[Any]: ...

    def close(self) -> None:
        """May be called from another thread, and more than once."""


class Job(Protocol):
    """All that the batches share. It is pickled for a cluster, so it may rely on no file."""

    def runner(self) -> Runner: ...


class Backlog(Protocol):
    """The work that is left."""

    def take(self) -> Any | None:
        """A batch, or None if none can start yet."""

    def note(self, result: Any) -> None: ...


class Venue(Protocol):
    @property
    def room(self) -> int:
        """How many batches should be under way."""

    def start(self, batch: Any) -> None: ...

    def wait(self) -> tuple[list[Any], bool]:
        """Some results of one batch, and whether they are its last."""

    def close(self) -> None: ...


def dispatch(job: Job, backlog: Backlog, workers: int, scheduler: str | None, save: Callable[[Any], None]) -> None:
    """Call `save` once with each result, in the order that they come."""
    venue: Venue
    if scheduler is None:
        venue = _LocalCores(job, workers)
    else:
        from glmmbench.studies.cluster import Cluster

        venue = Cluster(job, scheduler)
    under_way = 0
    with closing(venue), saying_if_stopped("The finished fits are saved: repeat the command with --resume."):
        while True:
            while under_way < venue.room and (batch := backlog.take()) is not None:
                venue.start(batch)
                under_way += 1
            if not under_way:
                return
            results, ended = venue.wait()
            under_way -= ended
            for result in results:
                save(result)
                backlog.note(result)


class _LocalCores:
    """A thread watches each runner's process."""

    def __init__(self, job: Job, workers: int) -> None:
        self.room = workers
        self._runners = [job.runner() for _ in range(workers)]
        self._idle = list(self._runners)
        self._replies: SimpleQueue[tuple[Runner, list[Any] | BaseException, bool]] = SimpleQueue()
        self._closed = False

    def start(self, batch: Any) -> None:
        # The runner that finished last has a live process, and its method is set up.
        threading.Thread(target=self._work, args=(self._idle.pop(), batch), daemon=True).start()

    def wait(self) -> tuple[list[Any], bool]:
        while True:
            with suppress(Empty):  # on Windows, Ctrl-C does not end a wait without a limit
                runner, results, ended = self._replies.get(timeout=0.5)
                break
        if isinstance(results, BaseException):
            raise results
        if ended:
            self._idle.append(runner)
        return results, ended

    def close(self) -> None:
        self._closed = True
        for runner in self._runners:
            runner.close()

    def _work(self, runner: Runner, batch: Any) -> None:
        try:
            for result in runner.run(batch):
                if self._closed:
                    break
                self._replies.put((runner, [result], False))
            self._replies.put((runner, [], True))
        except BaseException as error:
            self._replies.put((runner, error, True))
        finally:
            if self._closed:
                runner.close()
