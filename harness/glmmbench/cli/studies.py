"""The commands that look beyond one data set: scale, simulate and diff."""

import sys
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from glmmbench.cli import options
from glmmbench.errors import InputError

if TYPE_CHECKING:
    from glmmbench.results.records import RunSettings
    from glmmbench.studies.store import Setup, Study

Case = Annotated[str, Argument(metavar="CASE", help="A name from `glmmbench list`, or a case's folder.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")]
_RUN_HELP = "run: its folder, or its name under results/."
# The terminal shows a table no longer than this. The report has the rest.
_MOST_PRINTED_ROWS = 60


class Grow(StrEnum):
    GROUPS = "groups"
    ROWS = "rows"


@dataclass(frozen=True)
class _Scaling(options.Running):
    timeout: options.Timeout = 30.0


@dataclass(frozen=True)
class _Simulating(options.Running):
    threads: Annotated[int, Option(min=1, max=1024, metavar="N", help="Threads for each fit.")] = 1
    repeats: Annotated[int, Option(min=0, metavar="N", help="Warm fits to time in each replicate.")] = 0


def scale(
    case: Case,
    *,
    methods: options.Methods = None,
    model: Annotated[
        str | None, Option("--model", metavar="NAME", help="The model of the case.  [default: its headline]")
    ] = None,
    sizes: Annotated[
        str | None, Option(metavar="N,N,...", help="Numbers of groups, or of rows.  [default: up to 100,000 groups]")
    ] = None,
    grow: Annotated[Grow, Option(help="Add groups with their rows, or add rows to the same groups.")] = Grow.GROUPS,
    workers: Annotated[
        int, Option(min=1, max=1024, metavar="N", help="Methods to time side by side, under shared load.")
    ] = 1,
    scheduler: Scheduler = None,
    running: _Scaling,
) -> None:
    """Plot each method's time and memory as the data grow.

    Without -m it races the dense, separable and sparse Laplace solvers.
    """
    from glmmbench.model.cases.case import load_case
    from glmmbench.run.machine import available_cores
    from glmmbench.studies.scale import scale

    try:
        numbers = [] if sizes is None else [int(size) for size in sizes.split(",")]
    except ValueError:
        raise InputError(f"--sizes takes whole numbers, as in 100,1000,10000; not '{sizes}'.") from None
    settings = running.settings(usual_threads=1 if scheduler else max(available_cores() // workers, 1))
    setup = _setup(settings, workers, scheduler, running)
    _present(scale(load_case(case), setup, methods or (), model, numbers, grow == Grow.ROWS), running)


def simulate(
    case: Case,
    *,
    replicates: Annotated[int, Option(min=1, metavar="N", help="Data sets to draw at each point of the grid.")] = 200,
    methods: options.Methods = None,
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="NAME", help="A model of the case to fit. Repeatable.  [default: its headline]"),
    ] = None,
    source: Annotated[
        str | None, Option("--from", metavar="NAME", help="The model to draw from.  [default: the first one fitted]")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="TERM=X,X,...", help="A parameter's true values, such as theta=1,5. Repeatable."),
    ] = None,
    workers: Annotated[
        int | None, Option(min=1, max=1024, metavar="N", help="Fits to run side by side.  [default: all cores]")
    ] = None,
    scheduler: Scheduler = None,
    running: _Simulating,
) -> None:
    """Measure bias, coverage and power on data drawn from known parameters.

    They are the case's stated or fitted values, except those given with --set. Without -m the method is auto.
    """
    from glmmbench.model.cases.case import load_case
    from glmmbench.run.machine import available_cores
    from glmmbench.studies.simulate import simulate

    setup = _setup(running.settings(), workers or max(available_cores() // running.threads, 1), scheduler, running)
    study = simulate(load_case(case), setup, replicates, methods or (), models or (), source, assignments or ())
    _present(study, running)


def diff(
    old: Annotated[str, Argument(metavar="OLD", help=f"The earlier {_RUN_HELP}")],
    new: Annotated[str, Argument(metavar="NEW", help=f"The later {_RUN_HELP}")],
    out: Annotated[Path, Option("--out", metavar="DIR", help="Where results/ is.")] = Path(),
    same_machine: Annotated[
        bool | None,
        Option(
            "--same-machine/--other-machine",
            show_default=False,
            help="Whether a slowdown is a regression.  [default: only on one machine, with no restart between]",
        ),
    ] = None,
) -> None:
    """Say what changed between two runs, and exit 1 on a regression."""
    from glmmbench.console import say, show
    from glmmbench.results.store import find_run
    from glmmbench.studies.diff import diff

    runs = find_run(old, out), find_run(new, out)
    for run in runs:
        for problem in run.problems:
            say(f"{run.name}: {problem}")
    found = diff(*runs, same_machine)
    lines = [
        f"Compared {found.compared:,} records; {found.only_old:,} are only in {old}, {found.only_new:,} only in {new}."
    ]
    if not found.same_machine:
        lines.append("The machine or its threads differ, or it was restarted, so no slowdown counts as a regression.")
    if found.versions:
        lines += ["", "Versions", *(f"  {name} {a} → {b}" for name, (a, b) in found.versions.items())]
    for title, is_regression in (("Changes that are no regression", False), ("Regressions", True)):
        if changes := [change for change in found.changes if change.is_regression == is_regression]:
            lines += ["", title, *(f"  {'/'.join(pair)}, {kind}: {text}" for pair, kind, text, _ in changes)]
    count = len(found.regressions)
    show("\n".join([*lines, "", f"{count or 'No'} regression{'' if count == 1 else 's'}."]))
    if count:
        raise Exit(1)


def _setup(settings: "RunSettings", workers: int, scheduler: str | None, running: options.Running) -> "Setup":
    from glmmbench.run.describe import describe_command
    from glmmbench.studies.store import Setup

    return Setup(
        settings, workers, scheduler, running.out, running.name, running.resume, describe_command(sys.argv[1:])
    )


def _present(study: "Study", running: options.Running) -> None:
    from glmmbench.console import in_columns, show
    from glmmbench.report.blocks import exhibit_block
    from glmmbench.report.site import write_study
    from glmmbench.results.folders import report_folder

    folder, info, description, exhibits, broken = study
    for block in map(exhibit_block, exhibits):
        if block.grids and not block.panels and len(block.grids[0].rows) <= _MOST_PRINTED_ROWS:
            columns, rows, _ = block.grids[0]
            cells = [columns, *([cell.text for cell in row.cells] for row in rows)]
            show("\n".join([*in_columns(cells, "<" * len(columns), indent=""), ""]))
    show("\n".join([*description.split("\n\n")[1:], *filter(None, (exhibit.reading for exhibit in exhibits))]))
    show(f"\nResults: {folder.resolve()}")
    target = report_folder(folder, running.out)
    index = write_study(info.title, description, exhibits, info.model_dump(), target, running.export)
    show(f"Report:  {index.resolve()}")
    if broken:
        raise Exit(1)
