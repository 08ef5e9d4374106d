"""Argument parsing and printing. Commands import what they need when they run, so that `--help` is quick."""

import gc
import io
import sys
from typing import Annotated

from typer import Exit, Option, Typer

from glmmbench.cli import fitting, methods, running, studies
from glmmbench.errors import InputError
from glmmbench.run.machine import rare_collections

app = Typer(
    help="One count model, every fitting method: do they agree, who is right, and what does each cost?",
    epilog='Try: glmmbench run owls, or: glmmbench compare counts.csv "y ~ x + (1|site)" --family poisson',
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for command in (
    running.run_all,
    running.run,
    running.compare,
    fitting.fit,
    running.report,
    studies.scale,
    studies.simulate,
    studies.diff,
    methods.check_method,
):
    # The whole first line, which Typer would cut short in the list of commands.
    app.command(short_help=str(command.__doc__).partition("\n")[0])(command)
app.command("list")(methods.list_all)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"glmmbench {version('glmmbench')}")
        raise Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    """Exit status: 0 done; 1 a fit broke or a file could not be written; 2 bad input; 130 interrupted."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with rare_collections():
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
    from glmmbench.run.progress import say

    say("\n".join([f"Error: {message}", *getattr(error, "__notes__", ())]))
    sys.exit(status)
