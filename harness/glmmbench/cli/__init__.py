"""Argument parsing and printing."""

import gc
import io
import sys

from glmmbench.errors import InputError
from glmmbench.run.machine import rare_collections
from glmmbench.run.progress import say


def main() -> None:
    """Exit status: 0 done; 1 a fit broke or a file could not be written; 2 bad input; 130 interrupted."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with rare_collections():
            from glmmbench.cli.commands import app  # here, so that an early Ctrl-C is caught too

            app(prog_name="glmmbench")
    except InputError as error:
        _fail(str(error), error, 2)
    except OSError as error:
        _fail(f"{error.strerror or error}{f': {error.filename}' * bool(error.filename)}.", error, 1)
    except MemoryError as error:
        _fail("This machine has too little free memory for the job.", error, 1)
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # spares the interpreter's exit a walk over every object of numba and pandas


def _fail(message: str, error: BaseException, status: int) -> None:
    say("\n".join([f"Error: {message}", *getattr(error, "__notes__", ())]))
    sys.exit(status)
