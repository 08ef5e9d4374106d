"""The league's standings, against a made-up run whose figures are worked out by hand, and its command."""

import csv

import pytest

from glmmbench import InputError, Run
from glmmbench.report.pages.league import league_sections
from glmmbench.results.files import write_csv
from glmmbench.results.publish import publish_run
from glmmbench.results.records import (
    CaseInfo,
    ColdStart,
    LeagueInfo,
    MethodInfo,
    ModelInfo,
    Record,
    RunInfo,
    StoredVerdict,
    Timings,
)
from glmmbench.results.store import StoredRun
from glmmbench.results.writer import RunWriter
from glmmbench.studies.league import results
from glmmbench.studies.league.results import fits_table, read_league
from glmmbench.studies.league.standings import Duel, duels, standings

from commands import PROBE, glmmbench

METHODS = [
    MethodInfo(name="laplace", aim="laplace", native=True),
    MethodInfo(name="peer", aim="laplace"),
    MethodInfo(name="peer-defaults", aim="laplace", defaults_of="peer"),
    MethodInfo(name="chains", aim="posterior"),
    MethodInfo(name="absent", aim="laplace"),
    MethodInfo(name="auto", aim="exact", native=True),
    MethodInfo(name="nodes", aim="exact"),
]
# On the models a to d: the seconds of a right fit, or what else became of it. None was not given.
FITS = {
    "laplace": [1.0, 4.0, "differs", 1.0],
    "peer": [16.0, 1.0, 2.0, "unsupported"],
    "peer-defaults": [20.0, "differs", "timeout", "unsupported"],
    "chains": [0.5, None, "unsupported", None],
    "absent": ["unavailable"] * 4,
}


def made_up_run(folder, names=tuple(FITS), beside_published=False, fits=FITS):
    fields = {"formula": "y ~ 1", "family": "poisson", "nobs": 9, "parameters": [("cond", "x"), ("ranef", "sd")]}
    models = {
        name: ModelInfo(name=name, source="<b>A book</b>", kinds=["early" if name in "ab" else "late"], **fields)
        for name in "abcd"
    }
    models["own"] = ModelInfo(name="own", **fields)
    starts = {"laplace": ColdStart(seconds=31.0), "peer": ColdStart(seconds=0.0)}
    info = RunInfo(
        finished="now",
        methods={method.name: method for method in METHODS if method.name in names},
        cases={"case": CaseInfo(name="case", league_only=True, models=models)},
        league=LeagueInfo(entrants=names, cold_starts=starts, beside_published=beside_published),
    )
    records, verdicts = [Record(case="case", model="own", method="laplace", status="failed")], []
    for method in names:
        for model, fit in zip("abcd", fits[method], strict=True):
            whose = {"case": "case", "model": model, "method": method}
            if isinstance(fit, float):
                timings = Timings(first=fit, ess_per_second=100 if method == "chains" else None)
                records.append(Record(**whose, status="ok", timings=timings))
                unscored = {"a": [0], "d": [1]}.get(model, [])
                verdicts.append(StoredVerdict(**whose, verdict="agrees", ranked=True, unscored=unscored))
            elif fit == "differs":
                records.append(Record(**whose, status="ok", timings=Timings(first=1e-6)))
                verdicts.append(StoredVerdict(**whose, verdict=fit, reason="It stopped early."))
            elif fit:
                records.append(Record(**whose, status=fit, notes=["No."]))
    RunWriter(folder, info, records, verdicts)
    return StoredRun(folder)


@pytest.fixture
def league(tmp_path):
    return read_league(made_up_run(tmp_path / "run"))


def by_name(league, kind=None):
    return {each.entrant.info.name: each for each in standings(league, kind)}


def test_shares_are_of_all_models_or_of_those_tried(league):
    found = by_name(league)
    assert list(found) == ["laplace", "peer", "peer-defaults", "chains"] and league.unavailable == ["absent"]
    assert [(each.able, each.tried) for each in found.values()] == [(4, 4), (3, 3), (3, 3), (3, 1)]
    assert [each.share("right") for each in found.values()] == [3 / 4, 1, 1 / 3, 1]
    assert [each.share("wrong_silent") for each in found.values()] == [1 / 4, 0, 1 / 3, 0]
    assert found["peer-defaults"].share("out_of_time") == 1 / 3


def test_times_are_against_the_fastest_right_ranked_method_of_the_same_sort(league):
    found = by_name(league)
    assert found["laplace"].ratio() == pytest.approx(4 ** (1 / 3))
    assert found["peer"].ratio() == pytest.approx(16 ** (1 / 3))
    assert found["peer-defaults"].ratio() is None
    assert (found["chains"].ratio(), found["chains"].entrant.seconds(("case", "a"))) == (1, 10)
    assert found["laplace"].profile(4) == [(1, 0.25), (1, 0.5), (4, 0.75)]
    assert found["laplace"].ratio(cold=True) == pytest.approx((2 * 35) ** (1 / 3))
    assert found["peer"].ratio(cold=True) == 1


def test_kinds_come_from_the_model_and_from_the_referee(league):
    assert [model.kinds for model in league.models] == [
        ("early", "separation"),
        ("early",),
        ("late",),
        ("late", "boundaries"),
    ]
    assert by_name(league, "late")["laplace"].share("right") == 1 / 2


def test_our_losses_and_misses_against_the_peers_are_stated(league, tmp_path):
    assert duels(league) == [
        Duel(("case", model), "peer", ratio) for model, ratio in zip("abc", (1 / 16, 4, None), strict=True)
    ]
    words = league_sections(league, RunInfo().settings)[0].blocks[0].reading
    assert "our laplace is 2 times as fast" in words and "on case/b, it takes 4 times as long as peer" in words
    assert "ours is not, on case/c" in words and "From a cold start it takes 8.4 times as long" in words


def test_a_peer_is_given_its_quickest_right_fit(tmp_path):
    fits = {
        "laplace": [1.0] * 4,
        "peer": [16.0, 2.0, "differs", 4.0],
        "peer-defaults": [8.0, 3.0, 5.0, "differs"],
    }
    league = read_league(made_up_run(tmp_path / "run", list(fits), fits=fits))
    assert [(duel.peer, 1 / duel.ratio) for duel in duels(league)] == [("peer", time) for time in (8, 2, 5, 4)]
    columns, rows = fits_table(league)
    table = [dict(zip(columns, row, strict=True)) for row in rows]
    assert [(row["seconds"], bool(row["reason"])) for row in table if row["method"] == "peer"] == [
        (8, True), (2, False), (5, True), (4, False),
    ]  # fmt: skip
    assert {row["seconds"] for row in table if row["defaults_of"]} == {None}


def test_auto_stands_in_only_where_no_laplace_fit_is_right(tmp_path):
    fits = {
        "laplace": [1.0, "differs", "differs", "differs"],
        "auto": [2.0, 2.0, 2.0, "differs"],
        "peer": [4.0, "differs", 16.0, "differs"],
        "nodes": [8.0] * 4,
    }
    league = read_league(made_up_run(tmp_path / "run", list(fits), fits=fits))
    assert [duel[1:] for duel in duels(league)] == [
        ("peer", 1 / 4, "laplace"), ("nodes", 1 / 4, "auto"), ("nodes", None, "laplace"), ("nodes", None, "auto"),
    ]  # fmt: skip
    assert "On 1 of these only quadrature" in league_sections(league, RunInfo().settings)[0].blocks[0].reading


def test_published_rows_bring_their_shares_and_never_their_times(league, tmp_path, monkeypatch):
    monkeypatch.setattr(results, "PUBLISHED", tmp_path / "published.csv")
    write_csv(results.PUBLISHED, *fits_table(league))
    before, after = by_name(league), by_name(read_league(made_up_run(tmp_path / "mine", ["laplace"], True)))
    assert {name: each.results for name, each in after.items()} == {name: each.results for name, each in before.items()}
    assert [(each.entrant.is_published, each.ratio()) for each in after.values()] == [(False, 1), *[(True, None)] * 3]
    assert after["peer-defaults"].entrant.info.defaults_of and not after["peer"].entrant.info.native


def test_a_published_copy_has_the_same_standings_and_a_page_that_escapes_its_text(tmp_path):
    run = Run(publish_run(made_up_run(tmp_path / "run"), tmp_path / "copy").folder)
    assert run.standings.equals(Run(tmp_path / "run").standings)
    folder = run.report(tmp_path / "report").parent
    assert {path.name for path in folder.glob("*.html")} == {"index.html", "league.html"}
    for page in (folder / "league.html", run.report(tmp_path / "one.html")):
        text = page.read_text("utf-8")
        assert "&lt;b&gt;A book" in text and "It stopped early." in text and "Performance profiles" in text


def test_another_run_has_no_standings(tmp_path):
    RunWriter(tmp_path, RunInfo())
    with pytest.raises(InputError, match="Only a run of the league"):
        _ = Run(tmp_path).standings


def test_an_author_gets_the_table_with_one_command(tmp_path):
    ended = glmmbench("league", "insurance", "salmonella", "-m", PROBE, "--out", tmp_path, "--name", "mine")
    assert ended.status == 0 and "2 models on 2 real data sets" in ended.out
    with (tmp_path / "reports/mine/league-standings.csv").open(encoding="utf-8-sig") as file:
        rows = {row["method"]: row for row in csv.DictReader(file) if row["kind"] == "all"}
    assert [rows["probe"][name] for name in ("ours", "can_fit", "tried", "right")] == ["False", "0.5", "1", "1.0"]
    assert float(rows["probe"]["cold_ratio"]) >= 1 and rows["laplace"]["right"] == "1.0"
    assert StoredRun(tmp_path / "results/mine").exhibits == []


def test_a_case_without_a_source_is_refused():
    ended = glmmbench("league", "survival")
    assert ended.status == 2 and "not in the league" in ended.err
