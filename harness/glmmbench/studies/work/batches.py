"""Fit the replicates that a study's folder still lacks, in batches, and save each as it comes."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from itertools import product

from glmmbench.console import progress_bar
from glmmbench.errors import InputError
from glmmbench.run.resume import digest
from glmmbench.studies.store import Setup, StudyWriter
from glmmbench.studies.work.dispatch import dispatch
from glmmbench.studies.work.replicates import Batch, Cell, Replicate, Simulation

MOST_FITS = 2_000_000
# Long enough that handing a batch over costs little, short enough that workers finish together.
_BATCH_SECONDS = 0.25


def check_workload(cells: int, replicates: int) -> None:
    if not isinstance(replicates, int) or replicates < 1:
        raise InputError(f"The replicates must be a whole number above 0, not {replicates!r}.")
    if cells * replicates > MOST_FITS:
        raise InputError(f"This study has {cells * replicates:,} fits, and the limit is {MOST_FITS:,}. Split it.")


def fit_replicates(
    simulation: Simulation, cells: Sequence[Cell], replicates: int, writer: StudyWriter[Replicate], setup: Setup
) -> dict[Cell, list[Replicate]]:
    """Each cell's replicates, in order. The writer is left with its lines in that order too."""
    keys, total = {cell: _key(simulation, cell) for cell in cells}, len(cells) * replicates
    writer.open("replicates", Replicate, set(product(keys.values(), range(replicates))))
    done = {line.identity for line in writer.lines}
    backlog = _Backlog({cell: [n for n in range(replicates) if (keys[cell], n) not in done] for cell in cells})
    with progress_bar(total) as bar:
        bar.show(writer.info.title)
        bar.advance(len(done))

        def save(line: Replicate) -> None:
            line.key, line.shared_load = keys[_cell_of(line)], setup.shared_load
            writer.add(line)
            bar.advance(summary="" if len(writer.lines) % max(total // 10, 1) else "fits done")

        dispatch(simulation, backlog, setup.workers, setup.scheduler, save)
    by_cell: dict[Cell, list[Replicate]] = {cell: [] for cell in cells}
    for line in sorted(writer.lines, key=lambda line: line.replicate):
        by_cell[_cell_of(line)].append(line)
    writer.lines = [line for lines in by_cell.values() for line in lines]
    return by_cell


def _key(simulation: Simulation, cell: Cell) -> str:
    (source, values, models, _), run = simulation.populations[cell.scenario], simulation.settings
    return digest(
        (cell, values.round(9).tolist(), source.fingerprint, models[cell.model].fingerprint, simulation.tested),
        (simulation.entrants[cell.method].identity, run.seed, run.timeout),
    )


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
