"""A study's work and its methods, in a form that can travel to a machine that lacks the user's files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from glmmbench.run.code_digest import code_digest
from glmmbench.run.discovery import is_file, split_spec
from glmmbench.run.machine import method_versions
from glmmbench.run.plan import entrants_of
from glmmbench.run.processes.scheduler import Stream


class Runner(Protocol):
    """Does one batch after another, in a process of its own. A fit's crash or timeout is a result like any other."""

    def run(self, batch: Any) -> Stream[Any]: ...

    def close(self) -> None: ...


class Job(Protocol):
    """All that the batches share. It is pickled for a cluster, so it may rely on no file."""

    def runner(self) -> Runner: ...


class Backlog(Protocol):
    """The work that is left."""

    def take(self) -> Any | None:
        """A batch, or None if none can start. A result frees at most one more."""

    def note(self, result: Any) -> None: ...


class PortableMethod(NamedTuple):
    label: str
    spec: str
    source: bytes | None
    """The contents of a user's method file."""
    packages: dict[str, str]
    digest: str

    def spec_here(self, scratch: Path) -> str:
        """`spec`, or that of a copy in `scratch` where this machine does not have the same file."""
        original = split_spec(self.spec)[0]
        if self.source is None or (Path(original).is_file() and Path(original).read_bytes() == self.source):
            return self.spec
        copy = scratch / self.digest[:16] / Path(original).name
        copy.parent.mkdir(exist_ok=True)
        copy.write_bytes(self.source)
        return self.spec.replace(original, str(copy), 1)

    @property
    def identity(self) -> tuple[object, ...]:
        """What its results depend on."""
        return self.label, self.digest, self.packages


def portable_methods(specs: Sequence[str], timeout: float = 0.0) -> dict[str, PortableMethod]:
    """By label. Raises InputError for a method that cannot be loaded."""
    found = {}
    for label, (spec, method) in entrants_of(specs, timeout).items():
        file = split_spec(str(spec))[0]
        source = Path(file).read_bytes() if is_file(file) else None
        found[label] = PortableMethod(label, str(spec), source, method_versions(method), code_digest(method))
    return found
