"""Write docs/benchmarks.md from the published run and the benchmark figures stored with it.

python tests/benchmarks/page.py [RUN_FOLDER [PAGE]]
"""

import json
import sys
from collections import Counter
from dataclasses import fields
from pathlib import Path
from statistics import geometric_mean

from figures import HEADINGS, TABLES, Figure, times

from glmmbench.report.text import duration, rate
from glmmbench.results.store import StoredRun
from glmmbench.studies.league.results import read_league
from glmmbench.studies.league.standings import duels

ROOT = Path(__file__).parents[2]
FIGURES_FILE = "benchmarks.json"

INTRODUCTION = """# Benchmarks

`python tests/benchmarks/page.py` writes this page from `results/published`. Do not edit it.

A ratio is the fastest peer's time over ours, or our ESS per second over theirs, both measured in one run on one
machine. Ratios carry over to other machines far better than times do. The peers are called as [Peers](peers.md) says.
"""
EXPLANATIONS = {
    "likelihood": """Ours is `glmmbench.fit(model, "laplace")` on a freshly built model, after compilation.
A peer gets the same matrices, and only its own calls are timed. Each time is a median, includes the standard errors,
and may use all cores; up to 20,000 rows a quick peer is also tried on one thread, and its better time counts.
Our log-likelihood must be no more than 0.001 below any peer's.
A peer that ends far below ours is left out, and the last column says so.""",
    "shapes": "The same measurement, on data that are each hard in one way. See `tests/benchmarks/workloads.py`.",
    "fields": """Counts at 5,000 and 50,000 places, from the table to the errors. Ours is `matern()` as it comes,
and the peer is mgcv's `bam` with `discrete = TRUE`. Both approximate, so ours must also come as near to the true field:
its root mean square error may be at most 1.03 times the peer's.""",
    "samplers": """`mcmc` on each case's headline model: the smallest bulk ESS per second on one core, warm-up included
and compilation left out. PyMC and Stan each run two chains of 1,000 draws, and the better counts. One that needs more
than 17 seconds is cut short, and its warm-up then weighs more. The posterior means must agree where the ESS is 100.""",
    "waiting": """In the `fit(Model(...))` rows we start from the formula and the frame, while the peers still get
matrices and group codes, except that `bam(discrete = TRUE)` builds its own smooths.
Commands are timed as whole processes. `auto` may take 1.5 times as long as `laplace`, or
2 ms more.""",
    "growth": """What ten times the rows and groups cost `glmmbench.fit`. Memory ratios compare what the fit allocates.
The peak is the whole process's resident memory.""",
}
LEAGUE_EXPLANATION = """On each model of [the league](league.md), our `laplace` against the fastest peer that is right.
Where only the exact likelihood is right, `auto` stands in for it.
The targets are 2x on every model and 10x as the geometric mean, warm."""
LEAST_LEAD = 2
RUN_EXPLANATION = """Each case's headline model, with the fastest native and outside method of each
kind among those that the referee ranks.
Optimisers show the warm fit's time, and samplers their ESS per second. All methods had the same
number of threads."""
USAGE = """## Running them

```console
$ make benchmarks                       # up to 100,000 rows
$ make benchmarks ARGS=--full           # also a million rows, the slowest peers, every sampler row and the cold starts
$ make benchmarks ARGS="-k gopher"      # a workload, or a group: likelihood, shapes, samplers, waiting, growth
```

A missed target is printed and fails nothing, since timings are noisy. A wrong answer fails. `--figures FILE` says where
the JSON goes, and pytest-benchmark's own options work too.
"""


def page(folder):
    latest, parts = json.loads((folder / FIGURES_FILE).read_text("utf-8")), [INTRODUCTION]
    parts.append(_provenance(latest["command"], latest["date"], latest["machine"], latest["packages"]))
    for name, title in TABLES.items():
        if rows := _rows(latest, name):
            parts += [f"## {title}", EXPLANATIONS[name], _table(HEADINGS, rows)]

    run = StoredRun(folder)
    info = run.info
    parts += ["## The published run", _provenance(info.command, info.started[:10], info.machine, info.packages)]
    parts += ["### The league", LEAGUE_EXPLANATION, *_league(read_league(run))]
    parts += [
        "### The core cases",
        RUN_EXPLANATION,
        _table(["Case", "Kind", "Native", "Outside", "Ratio"], list(_fastest(run))),
    ]
    parts += ["### The verdicts over all models", _verdict_counts(run), USAGE]
    return "\n\n".join(part.strip() for part in parts) + "\n"


def _rows(stored, table):
    figures = [Figure(**{field.name: row[field.name] for field in fields(Figure)}) for row in stored["figures"]]
    return [figure.cells() for figure in figures if figure.table == table]


def _provenance(command, date, machine, packages):
    hardware = "{processor}, {cores} cores, {memory_gb} GB, {system}, Python {python}".format(**machine)
    versions = ", ".join(f"{name} {version}" for name, version in packages.items())
    return f"- Command: `{command}`, on {date}\n- Hardware: {hardware}\n- Versions: {versions}"


def _table(headings, rows):
    """Without the columns that are empty."""
    kept = [column for column in zip(headings, *rows, strict=True) if any(column[1:])]
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in zip(*kept, strict=True)]
    return "\n".join([*lines[:1], "|" + "---|" * len(kept), *lines[1:]])


def _league(league):
    warm, cold = (
        sorted((1 / duel.ratio, duel) for duel in duels(league, cold) if duel.ratio) for cold in (False, True)
    )

    def summary(name, leads):
        ratios = [lead[0] for lead in leads]
        counts = (str(sum(ratio < limit for ratio in ratios)) for limit in (LEAST_LEAD, 1))
        return [name, str(len(ratios)), times(geometric_mean(ratios)), times(ratios[0]), *counts]

    headings = ["Start", "Models", "Geometric mean", "Worst", f"Under {LEAST_LEAD}x", "Slower"]
    yield _table(headings, [summary("Warm", warm), summary("Cold", cold)])
    seconds = {entrant.info.name: entrant.seconds for entrant in league.entrants}
    short = [
        ["/".join(key), duration(seconds[ours](key)), f"{peer} {duration(seconds[peer](key))}", times(lead)]
        for lead, (key, peer, _, ours) in warm
        if lead < LEAST_LEAD
    ]
    if short:
        yield from (f"The models under {LEAST_LEAD}x, warm:", _table(["Model", *HEADINGS[1:4]], short))


def _fastest(run):
    for case in run.paged_cases:
        records = run.select(case.name, next(iter(case.models), None))
        ranked = [record for record in records if getattr(run.verdict(record), "ranked", False)]
        for kind in ("optimiser", "sampler"):
            best = [_best(run, ranked, kind, native) for native in (True, False)]
            if any(best):
                cells = [_described(found, kind) for found in best]
                yield [case.name, kind, *cells, times(best[0][0] / best[1][0]) if all(best) else ""]


def _best(run, records, kind, native):
    """(fits or effective draws per second, method), or None."""
    speeds = [
        (record.timings.ess_per_second or 1 / record.timings.seconds, record.method)
        for record in records
        if run.methods[record.method].native == native and bool(record.timings.ess_per_second) == (kind == "sampler")
    ]
    return max(speeds, default=None)


def _described(found, kind):
    if found is None:
        return ""
    speed, method = found
    return f"{method} {rate(speed)} ESS/s" if kind == "sampler" else f"{method} {duration(1 / speed)}"


def _verdict_counts(run):
    """A fit that did not converge, or gave no answer, is counted under its status."""
    kinds = ["agrees", "approximates", "differs", "out_of_time", "other_model", "unchecked"]
    kinds += ["not_converged", "unsupported", "unavailable", "failed", "timeout"]
    counts = Counter(
        (
            record.method,
            record.status if record.status in kinds else getattr(run.verdict(record), "verdict", "unchecked"),
        )
        for record in run.records
    )
    return _table(
        ["Method", *kinds], [[name, *(str(counts[name, kind] or "") for kind in kinds)] for name in run.methods]
    )


def main(folder=ROOT / "results" / "published", target=ROOT / "docs" / "benchmarks.md"):
    if not Path(folder, FIGURES_FILE).is_file():
        sys.exit(f"First run: pytest tests/benchmarks --full --figures {Path(folder, FIGURES_FILE)}")
    Path(target).write_text(page(Path(folder)), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
