"""Argument parsing and printing."""

import gc
import io
import sys

from glmmbench.console import say
from glmmbench.errors import InputError
from glmmbench.run.machine import rare_collections


def main() -> None:
    """Exit status: 0 done; 1 a fit broke or a file could not be written; 2 bad input; 130 interrupted."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with rare_collections():
            from glmmbench.cli.commands import app  # here, so that an early Ctrl-C is caught too

            # On Windows it would take a formula's ~1 for a home folder, and its * for a pattern of files.
            app(prog_name="glmmbench", windows_expand_args=False)
    except InputError as error:
        _fail(str(error), error, 2)
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        _fail(f"{error.strerror or error}{place}.", error, 1)
    except MemoryError as error:
        _fail("This machine has too little free memory for the job.", error, 1)
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # spares the interpreter's exit a walk over every object of numba and pandas


def _fail(message: str, error: BaseException, status: int) -> None:
    say("\n".join([f"Error: {message}", *getattr(error, "__notes__", ())]))
    sys.exit(status)
