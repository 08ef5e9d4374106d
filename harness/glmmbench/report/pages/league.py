"""The league's standings for the index and the terminal, and its own page."""

from pathlib import Path
from statistics import geometric_mean

from glmmbench.report.pages.blocks import (
    Block,
    Cell,
    Grid,
    Row,
    Section,
    distance_cell,
    method_cell,
    text_cell,
    time_cell,
)
from glmmbench.report.text import duration, rate
from glmmbench.results.exhibit import Panel, layer
from glmmbench.results.files import write_csv
from glmmbench.results.records import RunSettings
from glmmbench.run.discovery import DEFAULT_METHOD
from glmmbench.studies.league.results import EFFECTIVE_DRAWS, Key, League, LeagueModel, Outcome, Result, fits_table
from glmmbench.studies.league.standings import OUR_EXACT, OUR_LAPLACE, Standing, duels, standings, standings_table
from glmmbench.wording import counted, listed

ANCHOR = "league"
PAGE, FITS_FILE, STANDINGS_FILE = "league.html", "league-fits.csv", "league-standings.csv"

# Each result's heading, and the colour of its label.
_RESULTS: dict[Result, tuple[str, str]] = {
    "right": ("Right", "agrees"),
    "wrong_silent": ("Wrong, no warning", "differs"),
    "wrong_warned": ("Wrong, warned", "not_converged"),
    "out_of_time": ("Out of time", "out_of_time"),
    "not_judged": ("Unchecked", "unchecked"),
}
_COLUMNS = (
    "“Can fit” is a share of all the models, and the other shares are of those tried. “Warm” and “Cold” are the "
    "geometric mean of a method's time over the fastest right one's, on the models that it gets right."
)


def standings_blocks(league: League) -> list[Block]:
    """The table of the optimisers, and that of the samplers."""
    every = standings(league)
    size = f"{counted(len(league.models), 'model')} on {counted(league.data_sets, 'real data set')}"
    notes = [_COLUMNS]
    if ours := [entrant.info.name for entrant in league.entrants if entrant.info.native]:
        notes.append(f"Our own: {listed(ours, len(ours))}.")
        notes.append("A solver of ours is not tried where it would run the same code as laplace.")
    if any(entrant.info.defaults_of for entrant in league.entrants):
        notes.append(
            "An entry at its library's defaults is not ranked. On a model where it is right, and the library with our "
            "settings is slower or is not, the library is given its result and its time."
        )
    if any(entrant.is_published for entrant in league.entrants):
        notes.append(
            "A method marked “published” was not run here. Its shares are the published run's, and its times, which "
            "are another machine's, are left out. Add it with -m to time it."
        )
    if league.unavailable:
        notes.append(f"Not installed: {listed(league.unavailable, len(league.unavailable))}.")
    optimisers = Block(
        "league",
        f"The league: {size}",
        " ".join(filter(None, (_duel_words(league, cold) for cold in (False, True)))),
        grids=[_grid([each for each in every if not each.entrant.samples])],
        footnote=" ".join(notes),
    )
    samplers = Block(
        "league-samplers",
        "The league's samplers",
        grids=[_grid([each for each in every if each.entrant.samples])],
        footnote="Samplers all get the same smaller set of models. They are timed against each other, for "
        f"{EFFECTIVE_DRAWS:,} effective draws. One that fits a slightly different model is not judged.",
    )
    return [block for block in (optimisers, samplers) if block.grids[0].rows]


def _grid(rows: list[Standing]) -> Grid:
    columns = ["Method", "Can fit", "Tried", *(words for words, _ in _RESULTS.values()), "Warm", "Cold", "Run"]
    return Grid(columns, [Row(_cells(standing)) for standing in rows])


def _cells(standing: Standing) -> list[Cell]:
    entrant = standing.entrant
    return [
        method_cell(entrant.info.name),
        _share_cell(standing.able / standing.models),
        Cell(str(standing.tried), standing.tried, "n"),
        *(_share_cell(standing.share(result)) for result in _RESULTS),
        *(_ratio_cell(standing.ratio(cold)) for cold in (False, True)),
        text_cell("published" if entrant.is_published else ""),
    ]


def _share_cell(share: float | None) -> Cell:
    """Only none and all are shown as 0% and 100%."""
    if share is None:
        return Cell("")
    return Cell(f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}", share, "n")


def _ratio_cell(ratio: float | None) -> Cell:
    return Cell("") if ratio is None else Cell(f"{rate(ratio, 2)}×", ratio, "n")


def _name(model: Key) -> str:
    return "/".join(model)


def _speed(ratio: float) -> str:
    return f"is {rate(1 / ratio, 2)} times as fast" if ratio < 1 else f"takes {rate(ratio, 2)} times as long"


def _duel_words(league: League, cold: bool) -> str:
    found = duels(league, cold)
    timed = [(duel.ratio, duel) for duel in found if duel.ratio]
    if not timed:
        return ""
    ratios, (worst, duel) = [ratio for ratio, _ in timed], max(timed)
    mean, losses = _speed(geometric_mean(ratios)), sum(ratio > 1 for ratio in ratios)
    words = (
        f"From a cold start it {mean}"
        if cold
        else f"Warm, our {OUR_LAPLACE} {mean} as the fastest right peer, as a geometric mean over "
        f"{counted(len(ratios), 'model')}"
    )
    words += f", and is slower on {losses or 'none'}."
    words += f" At worst, on {_name(duel.model)}, it {_speed(worst)} as {duel.peer}."
    if not cold and (beyond := sum(duel.ours == OUR_EXACT for _, duel in timed)):
        words += f" On {beyond} of these only quadrature is right, and our {OUR_EXACT} is timed against the peers'."
    if not cold and (missed := [_name(duel.model) for duel in found if duel.ratio is None]):
        words += f" A peer is right, and ours is not, on {listed(missed)}."
    starts = {entrant.info.name: entrant.cold_start for entrant in league.entrants}
    if cold and (start := starts.get(DEFAULT_METHOD)) and start.first_ever:
        words += f" Once after installing, our first fit also compiles: it took {duration(start.first_ever)} here."
    return words


def league_sections(league: League, settings: RunSettings) -> list[Section]:
    """All of the league's page."""
    kinds = [
        Block(
            f"league-kind-{number}",
            f"{kind[:1].upper()}{kind[1:]}: {counted(len(league.of_kind(kind)), 'model')}",
            grids=[_grid([each for each in standings(league, kind) if each.able])],
            folded=True,
        )
        for number, kind in enumerate(league.kinds, start=1)
    ]
    rules = Block("league-rules", "Limits", paragraph=_rules(settings))
    return [
        Section("standings", "Standings", standings_blocks(league)),
        Section("time", "Time", [*_profiles(league), *_cold_starts(league), rules]),
        Section("kinds", "By kind of model", kinds),
        Section("models", "Models", [_models(league), _credits(league)]),
        Section("misses", "Misses", _misses(league)),
    ]


def _rules(settings: RunSettings) -> str:
    limits = f"Each fit may take {settings.timeout:g} s"
    if settings.sampler_timeout:
        limits += f", or a sampler's {settings.sampler_timeout:g} s"
    if settings.timeout_per_row:
        limits += f", and {duration(settings.timeout_per_row)} more for each row"
    return (
        f"{limits}. The limits hold for our own methods too. Samplers get the first model of each small case and "
        "of each core case, and any model for which a case names one. Where several of our solvers would run the same "
        "code, one of them is tried. An entry at its defaults is spared the largest models."
    )


def _profiles(league: League) -> list[Block]:
    """A solver that was left out where it would repeat another has no curve, which would count those as misses."""
    every, panels = standings(league), []
    for title, samples, cold in (
        ("Optimisers, warm", False, False),
        ("Optimisers, from a cold start", False, True),
        ("Samplers, warm", True, False),
        ("Samplers, from a cold start", True, True),
    ):
        rivals = [each for each in every if each.entrant.samples == samples and each.ratio(cold)]
        tried = {key for each in rivals for key, own in each.entrant.outcomes.items() if own.result != "cannot_fit"}
        curves = {
            each.entrant.info.name: each.profile(len(tried), cold)
            for each in rivals
            if tried <= each.entrant.outcomes.keys()
        }
        if not curves:
            continue
        end, layers = 2 * max(curve[-1][0] for curve in curves.values()), []
        for name, curve in curves.items():
            ratios, shares = zip(*curve, strict=True)
            x = [ratio for ratio in ratios for _ in range(2)]
            y = [100 * share for share in (0, *shares) for _ in range(2)][1:]
            layers.append(layer("line", 3, x=[*x, end], y=y, label=name))
        axes = {"x_label": "Time over the fastest right one's", "y_label": "Models right within that time (%)"}
        panels.append(Panel.model_validate({"layers": layers, "title": title, "x_log": True} | axes))
    footnote = "A curve that starts high is often the fastest, and one that ends high gets many models right."
    return [Block("league-profile", "Performance profiles", panels=panels, footnote=footnote)] if panels else []


def _cold_starts(league: League) -> list[Block]:
    starts = [(each.cold_start.seconds, each.info.name) for each in league.entrants if each.cold_start]
    rows = [Row([method_cell(name), time_cell(seconds)]) for seconds, name in sorted(starts)]
    footnote = (
        "How much longer than warm a fit takes in a new process, as a mean over two models. It counts the start of "
        "the method's own language (R, or Python with pandas), the loading of its libraries and compiled code, any "
        "compiling that it does for every model, and whatever slows a first fit. Ours also pay for importing glmmbench "
        "and numba. A model's cold time is its warm time and this. Compiling that is done once after installing is "
        "not counted for any method."
    )
    grid = Grid(["Method", "Added by a cold start"], rows)
    return [Block("league-cold", "Cold starts", grids=[grid], footnote=footnote, folded=True)] if rows else []


def _models(league: League) -> Block:
    against = {duel.model: duel for duel in duels(league)}
    ranked = [entrant for entrant in league.entrants if not entrant.info.defaults_of]
    rows = []
    for model in league.models:
        key, duel = model.key, against.get(model.key)
        results = [each.outcomes[key].result for each in ranked if key in each.outcomes]
        right, judged = results.count("right"), sum(result not in ("cannot_fit", "not_judged") for result in results)
        times = [(seconds, each.info.name) for each in ranked if not each.samples and (seconds := each.seconds(key))]
        seconds, fastest = min(times, default=(None, ""))
        cells = [
            text_cell(_name(key), "short"),
            Cell(f"{model.info.nobs:,}", model.info.nobs, "n"),
            Cell(f"{right} of {judged}", right, "n"),
            method_cell(fastest) if fastest else Cell(""),
            time_cell(seconds),
            _ratio_cell(duel.ratio)._replace(aside=duel.peer) if duel and duel.ratio else Cell(""),
            text_cell(_in_words(model), "long"),
            text_cell(model.info.source, "long"),
        ]
        rows.append(Row(cells))
    columns = [
        "Model",
        "Rows",
        "Methods right",
        "Fastest right",
        "Its time",
        "Our Laplace over the best peer's",
        "What it is",
        "Source",
    ]
    return Block("league-models", "Each model", grids=[Grid(columns, rows)])


def _in_words(model: LeagueModel) -> str:
    info = model.info
    parts = {"zi": info.zi_formula, "disp": info.disp_formula, "weights": info.weights}
    others = [f"{name} {text}" for name, text in parts.items() if text]
    return "; ".join([info.formula, f"{info.family} ({info.link})", *others])


def _credits(league: League) -> Block:
    cases = {model.case.name: model.case for model in league.models}
    rows = [Row([text_cell(name), text_cell(case.title), text_cell(case.credit)]) for name, case in cases.items()]
    return Block("league-credit", "Credit for the data", grids=[Grid(["Case", "Data", "Credit"], rows)], folded=True)


def _misses(league: League) -> list[Block]:
    """For each method, every fit that was not right."""
    blocks = []
    for number, entrant in enumerate((each.entrant for each in standings(league)), start=1):
        missed = [
            (key, outcome)
            for result in list(_RESULTS)[1:]
            for key, outcome in entrant.outcomes.items()
            if outcome.result == result and (result != "not_judged" or entrant.info.aim != "neighbour")
        ]
        rows = [_miss_row(*each) for each in missed]
        title = f"{entrant.info.name}{' (published)' if entrant.is_published else ''}: {counted(len(rows), 'model')}"
        grid = Grid(["Model", "Result", "Distance (SEs)"], rows)
        if rows:
            blocks.append(Block(f"league-misses-{number}", title, grids=[grid], folded=True))
    return blocks or [Block("league-misses", "", "Every fit was right.")]


def _miss_row(model: Key, outcome: Outcome) -> Row:
    words, tone = _RESULTS[outcome.result]
    label = Cell(words.lower(), outcome.result, f"label {tone}")
    return Row([text_cell(_name(model), "short"), label, distance_cell(outcome.distance)], outcome.reason)


def write_tables(league: League, folder: Path) -> None:
    write_csv(folder / FITS_FILE, *fits_table(league))
    write_csv(folder / STANDINGS_FILE, *standings_table(league))
