"""The commands that make a run or its report: run-all, run, compare and report."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from glmmbench.cli import data_options as given
from glmmbench.cli import options
from glmmbench.errors import InputError

if TYPE_CHECKING:
    from glmmbench.results.records import RunSettings
    from glmmbench.results.store import StoredRun
    from glmmbench.run.plan import Plan

Full = Annotated[bool, Option("--full", help="Give every model to every method.")]


def run_all(*, full: Full = False, methods: options.Methods = None, running: options.Running) -> None:
    """Run every built-in case and write the report."""
    from glmmbench.model.cases.case import case_names, load_case
    from glmmbench.run.plan import make_plan

    settings = running.settings()
    cases = [load_case(case) for case in case_names(default_only=True)]
    plan = make_plan(cases, methods or (), "full" if full else "usual", timeout=running.timeout)
    _carry_out(plan, settings, running, "all")


def run(
    cases: Annotated[list[str], Argument(metavar="CASE", help="A name from `glmmbench list`, or a case's folder.")],
    *,
    methods: options.Methods = None,
    models: Annotated[
        list[str] | None, Option("--model", metavar="NAME", help="Only this model of the case. Repeatable.")
    ] = None,
    full: Full = False,
    running: options.Running,
) -> None:
    """Run the cases named and write their report.

    Methods given with -m get every model of each case.
    """
    from glmmbench.model.cases.case import case_names, load_case
    from glmmbench.run.plan import make_plan

    settings = running.settings()
    plan = make_plan(
        [load_case(case) for case in cases], methods or (), "full" if full else "usual", models or (), running.timeout
    )
    # A case that `compare` saved must give the report that `compare` gave.
    is_own = {case.partition(":")[0] for case in cases}.isdisjoint(case_names())
    _carry_out(plan, settings, running, "-".join(plan.cases), check_best=is_own)


def compare(
    data: given.Data,
    formulas: given.Formulas,
    *,
    families: Annotated[
        list[str] | None, Option("--family", metavar="FAMILY", help="Repeatable.  [default: poisson]")
    ] = None,
    zis: Annotated[
        list[str] | None,
        Option("--zi", "--ziformula", metavar="FORMULA", help='Zero inflation: "~1", or "~0" for none. Repeatable.'),
    ] = None,
    modelling: given.Modelling,
    methods: options.Methods = None,
    reading: given.Reading,
    time: Annotated[str | None, Option(metavar="COLUMN", help="When each row was counted, for plots.")] = None,
    site: Annotated[str | None, Option(metavar="COLUMN", help="Where each row was counted.")] = None,
    coordinates: Annotated[str | None, Option(metavar="X,Y", help="The columns that place it on a map.")] = None,
    effort: Annotated[str | None, Option(metavar="COLUMN", help="The area, time or other effort spent.")] = None,
    save_case: Annotated[
        Path | None, Option(metavar="DIR", help="Also write the data and the models as a case folder.")
    ] = None,
    running: options.Running,
) -> None:
    """Fit your own file by several methods, check the model, and write the report.

    Every combination of formula, family, link, zero part and dispersion formula is fitted, all on the same rows.
    """
    from glmmbench.console import say
    from glmmbench.model.cases import case as cases
    from glmmbench.run.plan import make_plan

    settings = running.settings()
    given.check_arguments(data, formulas)
    pair = None if coordinates is None else tuple(given.split_names(coordinates))
    if pair is not None and len(pair) != 2:
        raise InputError(f"--coordinates takes two columns, as in --coordinates lon,lat; not '{coordinates}'.")
    case = cases.case_from_data(
        data,
        formulas,
        given.family_names(families),
        zis,
        **reading.arguments(),
        **modelling.arguments(several=True),
        time=time,
        site=site,
        coordinates=pair,
        effort=effort,
    )
    plan = make_plan([case], methods or (), "compare", timeout=running.timeout)
    for note in dict.fromkeys(note for model in case.models.values() for note in model.notes):
        say(note)
    if save_case and not (running.resume and (save_case / cases.CASE_FILE).exists()):
        say(f"Saved the case as {cases.save_case(case, save_case)}")
    _carry_out(plan, settings, running, case.name, check_best=True)


def report(
    run: Annotated[str, Argument(metavar="RUN", help="A run's folder, or its name under results/.")],
    out: Annotated[
        Path | None, Option("--out", metavar="DIR", help="Where reports/ goes.  [default: beside the run's results/]")
    ] = None,
    export: options.Export = None,
    publish: Annotated[
        str | None, Option(metavar="NAME", help="First copy the run to results/NAME without its draws, to share it.")
    ] = None,
) -> None:
    """Write a stored run's report again, without fitting anything."""
    from glmmbench.report.export import check_formats
    from glmmbench.results.folders import check_run_name, report_folder
    from glmmbench.results.publish import publish_run
    from glmmbench.results.store import find_run

    check_formats(export)
    stored = find_run(run, out or Path())
    if publish is not None:
        results = report_folder(stored.folder, out).parent.with_name("results")
        stored = publish_run(stored, results / check_run_name(publish))
    _present(stored, out, export)


def _carry_out(
    plan: "Plan", settings: "RunSettings", running: options.Running, stem: str, check_best: bool = False
) -> None:
    from glmmbench.api import carry_out
    from glmmbench.results.records import BROKEN
    from glmmbench.run.describe import describe_command

    command = describe_command(sys.argv[1:])
    stored = carry_out(plan, settings, running.out, stem, running.name, running.resume, command, check_best).stored
    _present(stored, running.out, running.export)
    if any(record.status in BROKEN for record in stored.records):
        raise Exit(1)


def _present(stored: "StoredRun", out: Path | None, export: list[str] | None) -> None:
    from glmmbench.console import say, saying_if_stopped, show
    from glmmbench.results.folders import report_folder

    folder = shlex.quote(str(stored.folder))
    with saying_if_stopped(f"The results are whole. Write their report with: glmmbench report {folder}"):
        from glmmbench.report.pages.site import write_report
        from glmmbench.report.terminal import run_text

        for problem in stored.problems:
            say(problem)
        if stored.info.finished is None:
            say(f"This run is not finished. To continue it, add --resume to its command: {stored.info.command}")
        show(f"{run_text(stored)}\n\nResults: {stored.folder.resolve()}")
        index = write_report(stored, report_folder(stored.folder, out), export)
    show(f"Report:  {index.resolve()}")
