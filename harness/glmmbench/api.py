"""`fit`, `analyse`, `compare`, `league`, `power` and `simulate`: the one place that ties the parts together.

The collector and the report are imported where they are used, so that a single fit does not wait for them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glmmbench.compared import Run
from glmmbench.contract import Fit, Method, Settings
from glmmbench.data.paths import user_path
from glmmbench.errors import InputError
from glmmbench.fitted import FittedModel
from glmmbench.model.model import Model
from glmmbench.run.discovery import DEFAULT_METHOD, MethodSpec
from glmmbench.run.in_process import fit_here
from glmmbench.run.machine import available_cores

if TYPE_CHECKING:
    from glmmbench.model.cases.case import Case
    from glmmbench.results.exhibit import Exhibit
    from glmmbench.results.records import RunSettings
    from glmmbench.run.plan import Plan
    from glmmbench.studied import PowerResult, StudyResult
    from glmmbench.studies.store import Setup


def fit(
    model: Model,
    method: MethodSpec | None = None,
    *,
    seed: int = 1,
    threads: int | None = None,
    timeout: float = Settings.timeout,
) -> FittedModel:
    """Fit `model` in this process, by `auto` unless another method is given: "em", "quadrature:nodes=25", "mcmc".

    `threads` defaults to all cores. `timeout` is the time that a sampler may take. Look at `status`: a method that
    cannot fit the model gives "unsupported", with its reason in `notes`.
    """
    if not isinstance(model, Model):
        raise InputError(f"fit takes a glmmbench.Model(formula, frame, family=...), not a {type(model).__name__}.")
    settings = Settings(seed, available_cores() if threads is None else threads, timeout)
    if seed < 0 or settings.threads < 1 or not 0 < timeout < math.inf:
        raise InputError("The seed must be 0 or more, and the threads and the timeout numbers above 0.")
    spec = DEFAULT_METHOD if method is None else _spec(method)
    return FittedModel.of(fit_here(model, spec, settings), method=spec, settings=settings)


def analyse(
    model: Model | Sequence[Model] | Mapping[str, Model] | str | Path,
    *,
    choose: str | None = None,
    out: str | Path | None = None,
    name: str | None = None,
    time: str | None = None,
    site: str | None = None,
    coordinates: tuple[str, str] | None = None,
    effort: str | None = None,
) -> Run:
    """Fit a model, several (a list, or a dict by name) or a case by `auto`; choose one, check it and interpret it.

    The one of lowest AIC is chosen, unless `choose` names another. Print the `Run` for the results, or write their
    page with `Run.report`. The other options are those of `compare`.
    """
    place, scratch = _place(out, resume=False)
    case = _as_case(model, time=time, site=site, coordinates=coordinates, effort=effort).choosing(choose)
    run = analyse_case(case, place, name, "glmmbench.analyse(), in Python")
    run._scratch = scratch
    return run


def compare(
    model: Model | Sequence[Model] | Mapping[str, Model] | str | Path,
    methods: MethodSpec | Iterable[MethodSpec] | None = None,
    *,
    out: str | Path | None = None,
    name: str | None = None,
    resume: bool = False,
    seed: int = 1,
    threads: int | None = None,
    repeats: int | None = None,
    timeout: float = Settings.timeout,
    memory: float | None = None,
    choose: str | None = None,
    time: str | None = None,
    site: str | None = None,
    coordinates: tuple[str, str] | None = None,
    effort: str | None = None,
) -> Run:
    """Fit a model, several (a list, or a dict by name) or a case by each method, in workers, and judge the fits.

    The options are those of the command `glmmbench compare`. Without `out`, the run is kept in a temporary folder
    for as long as the `Run` lives; `Run.save` keeps it for good.
    """
    from glmmbench.run.plan import make_plan
    from glmmbench.run.settings import run_settings

    place, scratch = _place(out, resume)
    case = _as_case(model, time=time, site=site, coordinates=coordinates, effort=effort).choosing(choose)
    settings = run_settings(seed, threads, repeats, timeout, memory)
    plan = make_plan([case], _specs(methods), "compare", timeout=timeout)
    run = carry_out(plan, settings, place, case.name, name, resume, "glmmbench.compare(), in Python")
    run._scratch = scratch
    return run


def league(
    methods: MethodSpec | Iterable[MethodSpec] | None = None,
    cases: str | Iterable[str] = (),
    *,
    out: str | Path | None = None,
    name: str | None = None,
    resume: bool = False,
    seed: int = 1,
    threads: int | None = None,
    repeats: int | None = None,
    timeout: float | None = None,
    memory: float | None = None,
) -> Run:
    """Fit the league's models, or those of `cases`, by `methods` and ours, or else by every method.

    The run's `standings` has the table. The options are those of the command `glmmbench league`.
    """
    from glmmbench.run.league_plan import league_plan
    from glmmbench.run.settings import league_settings

    place, scratch = _place(out, resume)
    settings = league_settings(seed, threads, repeats, timeout, memory)
    plan = league_plan(_texts(cases), _specs(methods), settings.timeout)
    run = carry_out(plan, settings, place, "league", name, resume, "glmmbench.league(), in Python")
    run._scratch = scratch
    return run


def power(
    model: str | Path | Model | Fit,
    design: str | None = None,
    effects: str | Mapping[str, Any] = "",
    *,
    test: str | None = None,
    vary: str | None = None,
    sizes: Iterable[int] = (),
    replicates: int = 500,
    alpha: float = 0.05,
    target: float = 0.8,
    seed: int = 1,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float = Settings.timeout,
    out: str | Path | None = None,
    name: str | None = None,
    resume: bool = False,
    **options: Any,
) -> PowerResult:
    """The power of a term's default test beside its size, as the sample grows, and the number needed for `target`.

        glmmbench.power(
            "count ~ treatment + (1|plot)",
            "12 plots; 5 visits per plot; treatment = control, burnt between plots",
            "mean = 10; treatment = +50%; sd(plot) = 0.4; theta = 5",
            family="nbinom2",
        )

    `options` are `Model`'s family, link, zi, disp, weights, reml and priors. In place of a formula and a design, give
    a pilot: a fit, a Model or a case's name. The rest is as for the command `glmmbench power`.
    """
    from glmmbench.studied import PowerResult
    from glmmbench.studies.power.sources import source_of
    from glmmbench.studies.power.study import Question, power

    source = source_of(model, design, vary, options)
    question = Question(effects, test, [*sizes] if isinstance(sizes, Iterable) else [sizes], replicates, alpha, target)
    setup, scratch = _study_setup("power", seed, workers, scheduler, timeout, out, name, resume)
    return PowerResult(*power(source, question, setup), scratch)


def simulate(
    model: Model | Fit | Sequence[Model] | Mapping[str, Model] | str | Path,
    methods: str | Path | Iterable[str | Path] = (),
    *,
    replicates: int = 200,
    truth: Mapping[str, float | Iterable[float]] | None = None,
    test: str | Iterable[str] = (),
    models: str | Iterable[str] = (),
    source: str | None = None,
    seed: int = 1,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float = Settings.timeout,
    out: str | Path | None = None,
    name: str | None = None,
    resume: bool = False,
) -> StudyResult:
    """Each method's bias, coverage, power and size, on data drawn from a fit, a model, the first of several, or a case.

    `truth` replaces fitted values, as in {"theta": [1, 10]}. The rest is as for the command `glmmbench simulate`.
    """
    from glmmbench.studied import StudyResult
    from glmmbench.studies.simulate import simulate
    from glmmbench.studies.truth import assignments_of

    case = _as_case(model.model if isinstance(model, Fit) else model)
    specs, names, terms = (_texts(given) for given in (methods, models, test))
    setup, scratch = _study_setup("simulate", seed, workers, scheduler, timeout, out, name, resume)
    names = names or list(case.ready_models or ())
    fitted = model if isinstance(model, Fit) else None
    study = simulate(case, setup, replicates, specs, names, source, assignments_of(truth or {}), terms, fitted)
    return StudyResult(study, scratch)


def _texts(given: Any) -> list[str]:
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for item in items:
        if not isinstance(item, str | Path):
            raise InputError(f"A study takes methods, models and terms by their names or files, not as {item!r}.")
    return list(map(str, items))


def _study_setup(
    function: str,
    seed: int,
    workers: int | None,
    scheduler: str | None,
    timeout: float,
    out: str | Path | None,
    name: str | None,
    resume: bool,
) -> tuple[Setup, object]:
    from glmmbench.run.settings import run_settings
    from glmmbench.studies.store import Setup

    if workers is not None and workers < 1:
        raise InputError(f"The workers must be 1 or more, not {workers}.")
    if not isinstance(scheduler, str | None):
        raise InputError("The scheduler is an address, such as a Dask cluster's `scheduler_address`.")
    settings, (place, scratch) = run_settings(seed, 1, 0, timeout), _place(out, resume)
    command = f"glmmbench.{function}(), in Python"
    return Setup(settings, workers or available_cores(), scheduler, place, name, resume, command), scratch


def _place(out: str | Path | None, resume: bool) -> tuple[Path, object]:
    """`out`, or else a temporary folder, with what keeps that alive."""
    if out is not None:
        return user_path(out), None
    if resume:
        raise InputError("To resume a run, give the same `out` as it had.")
    scratch = _Scratch()
    return scratch.folder, scratch


class _Scratch:
    """A folder that lasts as long as this object. TemporaryDirectory would warn when it goes."""

    def __init__(self) -> None:
        import shutil
        import tempfile
        import weakref

        self.folder = Path(tempfile.mkdtemp(prefix="glmmbench-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)


def carry_out(
    plan: Plan,
    settings: RunSettings,
    out: Path,
    stem: str,
    name: str | None,
    resume: bool,
    command: str,
    race: bool = True,
) -> Run:
    """Fit, store and judge, in `out`/results/`name`, or else in a folder named after `stem` and the time."""
    from glmmbench.results.folders import run_folder
    from glmmbench.run.collector import collect, describe_run
    from glmmbench.run.without_race import collect_here

    info = describe_run(plan, settings, command)
    with run_folder(user_path(out), stem, name, resume) as folder:
        (collect if race else collect_here)(plan, info, folder, _case_exhibits)
    run = Run(folder)
    run._cases = plan.cases
    return run


def analyse_case(case: Case, out: Path, name: str | None, command: str) -> Run:
    from glmmbench.run.plan import make_plan
    from glmmbench.run.settings import run_settings

    plan = make_plan([case], [DEFAULT_METHOD], models=list(case.models))  # data that cannot be had are an error here
    return carry_out(plan, run_settings(repeats=0), out, case.name, name, False, command, race=False)


def _case_exhibits(*arguments: Any, **options: Any) -> list[Exhibit]:
    from glmmbench.report.exhibits.case import case_exhibits  # only in the process that does the work

    return case_exhibits(*arguments, **options)


def _specs(methods: Any) -> list[MethodSpec]:
    return [*map(_spec, [methods] if isinstance(methods, str | Path | Method | type) else methods or ())]


def _spec(method: object) -> MethodSpec:
    if isinstance(method, str | Method):
        return method
    if isinstance(method, Path):
        return str(method)
    if isinstance(method, type) and issubclass(method, Method):
        return method()
    raise InputError(f"A method is a name, a .py or .R file, or a glmmbench.Method, not a {type(method).__name__}.")


def _as_case(given: object, **columns: Any) -> Case:
    from glmmbench.model.cases.case import case_from_models, load_case

    columns = {role: column for role, column in columns.items() if column is not None}
    if isinstance(given, str | Path):
        if " ~ " in str(given) or (Path(given).suffix not in ("", ".toml") and Path(given).is_file()):
            raise InputError(f"'{given}' is no case. For your own data, give a glmmbench.Model(formula, data).")
        if columns:
            raise InputError(f"A case names its own {' and '.join(columns)}, in its case.toml.")
        return load_case(given)
    if isinstance(given, Model):
        words = [given.family.name, given.family.chosen_link, *list(given.predictors)[1:]]
        given = {"-".join(filter(None, words)): given}
    elif isinstance(given, list | tuple):
        given = {f"m{number}": model for number, model in enumerate(given, start=1)}
    if not isinstance(given, Mapping) or not all(isinstance(model, Model) for model in given.values()):
        raise InputError("Give a glmmbench.Model, a list or a dict of them, or a case's name.")
    return case_from_models({str(label): model for label, model in given.items()}, **columns)
