"""Draw many data sets from known parameters and refit each with every method."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from itertools import product

from glmmbench.console import progress_bar
from glmmbench.errors import InputError
from glmmbench.model.cases.case import Case
from glmmbench.model.model import Model
from glmmbench.results.folders import run_folder
from glmmbench.results.records import BROKEN
from glmmbench.run.answers import declined
from glmmbench.run.discovery import DEFAULT_METHOD, is_builtin, load_method
from glmmbench.run.resume import digest
from glmmbench.studies.dispatch import dispatch
from glmmbench.studies.jobs import PortableMethod, portable_methods
from glmmbench.studies.performance import Performance, summary_table
from glmmbench.studies.performance_exhibits import performance_exhibits
from glmmbench.studies.replicates import Batch, Cell, Replicate, Simulation
from glmmbench.studies.store import Setup, Study, StudyWriter
from glmmbench.studies.truth import (
    by_label,
    case_model,
    model_phrase,
    on_shared_rows,
    scenarios,
    true_values,
)

MOST_FITS = 2_000_000
# Long enough that handing a batch over costs little, short enough that workers finish together.
_BATCH_SECONDS = 0.25


def simulate(
    case: Case,
    setup: Setup,
    replicates: int,
    methods: Sequence[str] = (),
    model_names: Sequence[str] = (),
    source_name: str | None = None,
    assignments: Sequence[str] = (),
) -> Study:
    """The data come from `source_name`, or else from the first of `model_names`, or else from the headline model."""
    model_names = list(dict.fromkeys(model_names or [source_name or case.headline]))
    source_name = source_name or model_names[0]
    entrants = portable_methods(methods or [DEFAULT_METHOD], setup.settings.timeout)
    shared = on_shared_rows(source_name, {name: case_model(case, name) for name in (source_name, *model_names)})
    source, models = shared[source_name], {name: shared[name] for name in model_names}
    grid, origin = scenarios(case, source_name, assignments)
    if source.parameters != case.models[source_name].parameters:
        raise InputError(
            f"{source_name} loses columns on the rows that these models share. Simulate them one at a time."
        )
    fitters, refusals = _fitters(models, entrants, setup)
    cells = [Cell(scenario, *fitter) for scenario in range(len(grid)) for fitter in fitters]
    if len(cells) * replicates > MOST_FITS:
        raise InputError(f"This study has {len(cells) * replicates:,} fits, and the limit is {MOST_FITS:,}. Split it.")

    run = setup.settings
    keys = {
        cell: digest(
            (cell, grid[cell.scenario].values.round(9).tolist(), source.fingerprint, models[cell.model].fingerprint),
            (entrants[cell.method].identity, run.seed, run.timeout),
        )
        for cell in cells
    }
    truths = {name: [true_values(source, values, model) for _, values in grid] for name, model in models.items()}
    design = {
        "case": case.name,
        "source": source_name,
        "replicates": replicates,
        "scenarios": [by_label(source, values) for _, values in grid],
        "parameters": {name: [parameter.label for parameter in model.parameters] for name, model in models.items()},
    }
    with run_folder(setup.out, f"simulate-{case.name}", setup.name, setup.resume) as folder:
        writer = StudyWriter[Replicate](folder, f"Simulation study of {case.name}", design, entrants, setup)
        writer.open("replicates", Replicate, set(product(keys.values(), range(replicates))))
        done = {line.identity for line in writer.lines}
        backlog = _Backlog({cell: [n for n in range(replicates) if (keys[cell], n) not in done] for cell in cells})
        with progress_bar(len(cells) * replicates) as bar:
            bar.show(f"simulating {case.name}")
            bar.advance(len(done))

            def save(line: Replicate) -> None:
                line.key, line.shared_load = keys[_cell_of(line)], setup.shared_load
                writer.add(line)
                is_milestone = len(writer.lines) % max(len(cells) * replicates // 10, 1) == 0
                bar.advance(summary="fits done" if is_milestone else "")

            simulation = Simulation(source, [values for _, values in grid], models, entrants, run)
            dispatch(simulation, backlog, setup.workers, setup.scheduler, save)

        by_cell: dict[Cell, list[Replicate]] = {cell: [] for cell in cells}
        for line in sorted(writer.lines, key=lambda line: line.replicate):
            by_cell[_cell_of(line)].append(line)
        writer.lines = [line for lines in by_cell.values() for line in lines]
        results = [
            Performance.of(grid[scenario].label, name, method, models[name], truths[name][scenario], lines)
            for (scenario, name, method), lines in by_cell.items()
        ]
        if len(grid) > 1:
            origin += f", at each of {len(grid)} points of a grid"
        description = (
            f"{replicates:,} data sets of {source.nobs:,} rows were drawn from {model_phrase(source_name, source)} "
            f"at {origin}, and each was fitted by every method. "
            "Coverage and power are those of the method's own 95% intervals. ± is one Monte Carlo standard error, and "
            "a bar in a plot reaches 1.96 of them each way."
        )
        broken = sum(line.status in BROKEN for line in writer.lines)
        return writer.finish(
            summary_table(results), "\n\n".join([description, *refusals]), performance_exhibits(results), broken
        )


def _fitters(
    models: Mapping[str, Model], entrants: Mapping[str, PortableMethod], setup: Setup
) -> tuple[list[tuple[str, str]], list[str]]:
    """The models and methods that go together, and a sentence on each pair that does not."""
    fitters, refusals = [], []
    for (name, model), entrant in product(models.items(), entrants.values()):
        # Others' code answers in a worker, and a cluster may have what this machine lacks.
        refusal = declined(load_method(entrant.spec), model) if is_builtin(entrant.spec) else None
        if refusal and (refusal.status == "unsupported" or setup.scheduler is None):
            refusals.append(f"{entrant.label} cannot fit {name}: {refusal.notes[0]}")
        else:
            fitters.append((name, entrant.label))
    if not fitters:
        raise InputError(" ".join(refusals))
    return fitters, refusals


def _cell_of(line: Replicate) -> Cell:
    return Cell(line.scenario, line.model, line.method)


class _Backlog:
    """Batches grow with what is known of a cell's speed."""

    def __init__(self, waiting: Mapping[Cell, Iterable[int]]) -> None:
        self._waiting = deque((cell, left) for cell, replicates in waiting.items() if (left := deque(replicates)))
        self._spent = dict.fromkeys(waiting, (0, 0.0))

    def take(self) -> Batch | None:
        if not self._waiting:
            return None
        cell, left = self._waiting[0]
        fits, seconds = self._spent[cell]
        size = max(1, min(4 * fits, int(_BATCH_SECONDS * fits / (seconds + 1e-3))))
        batch = Batch(cell, [left.popleft() for _ in range(min(size, len(left)))])
        if not left:
            self._waiting.popleft()
        return batch

    def note(self, result: Replicate) -> None:
        fits, seconds = self._spent[cell := _cell_of(result)]
        self._spent[cell] = fits + 1, seconds + (result.seconds or _BATCH_SECONDS)
