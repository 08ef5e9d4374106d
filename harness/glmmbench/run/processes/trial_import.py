"""Import somebody's method in a process that can be killed, before the run's own process does."""

from collections.abc import Iterator
from contextlib import closing, suppress

from glmmbench.contract import Method
from glmmbench.errors import InputError
from glmmbench.run.discovery import MethodSpec, is_imported, load_method, split_spec
from glmmbench.run.processes.child import Child, ChildError
from glmmbench.run.settings import run_settings

START_SECONDS = 120.0
LEAST_SETUP_SECONDS = 20.0
"""Setting up a method that is not built in may take this long, even under a shorter --timeout."""


def load_within(spec: MethodSpec, timeout: float = 0.0) -> Method:
    """As `load_method`, but an import that hangs or ends its process is an InputError too."""
    if isinstance(spec, str) and not is_imported(spec):
        with closing(Child(1, run_settings().memory_mb)) as child:
            try:
                child.start(_import, spec)
                child.receive(START_SECONDS)
                child.receive(max(timeout, LEAST_SETUP_SECONDS))
            except ChildError as error:
                raise InputError(f"Method '{split_spec(spec)[0]}' cannot be imported. {error}") from error
    return load_method(spec)


def _import(spec: str) -> Iterator[None]:
    yield None
    with suppress(InputError):  # the parent meets it again
        load_method(spec)
    yield None
