"""What the report says of a run, before any drawing."""

import pytest

from glmmbench.report.pages.answer import answer
from glmmbench.report.pages.case import case_page
from glmmbench.report.pages.estimates import MOST_PANELS, coefficient_plot, coefficients_by_model
from glmmbench.report.pages.rulings import verdict_table
from glmmbench.report.pages.site import write_report
from glmmbench.report.pages.speed import timing_plot, timing_table
from glmmbench.report.results import case_results


@pytest.fixture
def one_model(builder):
    builder.case("case")
    builder.model("case", "model")
    return builder


def models_of(run, case="case"):
    return case_results(run, run.cases[case])


def test_a_wrong_fit_is_never_the_fastest(reefs_run):
    model = models_of(reefs_run, "reefs")[0]
    found = answer(model)
    assert found.fastest.name == "ours"
    assert "peer, takes 40 ms: 20 times as long" in found.speed
    assert [result.name for result in found.dissent] == ["hasty", "stuck", "broken", "sleepy"]
    ranks = [(row[0], row[1]) for row in timing_table(model).table().rows]
    assert ranks == [("ours", 1), ("peer", 2), ("rough", 3), ("chain", 4), ("hasty", None), ("stuck", None)]


def test_set_up_is_drawn_apart_from_the_warm_fit_on_log_axes(reefs_run):
    warm, setup = timing_plot(models_of(reefs_run, "reefs")[0]).panels
    assert warm.y_log and setup.y_log
    assert (warm.layers[0].label, warm.layers[0].y, setup.layers[0].y) == ("ours", [0.002], [1.5])


def test_an_optimiser_is_not_raced_against_a_sampler(one_model):
    one_model.fit("case", "model", "ours", 0.001, native=True)
    one_model.fit("case", "model", "quick-chain", 1.0, ess=2000)
    one_model.fit("case", "model", "slow-chain", 10.0, ess=1000)
    found = answer(models_of(one_model.stored())[0])
    assert found.speed == "in 1 ms."
    assert "2,000, against 100 for slow-chain" in found.sampler_speed


def test_an_approximation_is_sized_and_the_fastest_exact_fit_is_named(one_model):
    one_model.fit("case", "model", "rough", 0.001, "approximates", shift=0.042)
    one_model.fit("case", "model", "exact", 0.02)
    assert answer(models_of(one_model.stored())[0]).remarks == [
        "Off by up to 0.42 standard errors, through a known approximation: rough.",
        "The fastest without it is exact, in 20 ms.",
    ]


def test_a_leading_finding_opens_its_section_and_stands_on_the_first_screen(one_model):
    one_model.exhibit("case", "usual", section="choice", title="Usual", reading="Nothing much.")
    one_model.exhibit("case", "lesson", section="choice", title="Lesson", reading="The prior mends it.", leading=True)
    run = one_model.stored()
    page = case_page(run, run.cases["case"])
    assert [block.key for block in page.findings] == ["lesson"]
    assert [block.key for block in page.parts[0].blocks()] == ["lesson", "usual"]


def test_a_repeated_sentence_is_shown_once_and_exported_in_full(one_model):
    reason = "The variance between reefs is estimated at 0, and the other estimates and their errors are valid."
    for method in ("first", "second"):
        one_model.fit("case", "model", method, reason=reason)
    block = verdict_table(models_of(one_model.stored())[0], with_limits=False)
    assert [row.note for row in block.grids[0].as_shown().rows] == [reason, "As for first."]
    assert [row[-1] for row in block.table().rows] == [reason, reason]


def test_a_report_of_many_cases_keeps_the_estimates_of_a_variant_in_dispute(reefs_run):
    variant = case_page(reefs_run, reefs_run.cases["reefs"], brief=True).parts[1]
    assert [block.key for block in variant.blocks()] == ["coefficients", "fit", "estimates", "verdicts"]


def test_the_fit_that_is_quoted_is_a_right_one(reefs_run):
    assert [model.reference.name for model in models_of(reefs_run, "reefs")] == ["ours", "peer"]


@pytest.mark.parametrize(
    ("fits", "mood", "headline"),
    [
        ([], "unchecked", "The run ended before this model was fitted."),
        ([{"status": "unsupported"}], "unchecked", "No method fitted this model."),
        ([{"status": "failed"}], "differs", "No method fitted this model."),
        ([{"verdict": None}] * 2, "unchecked", "2 fits, not yet judged."),
        ([{"verdict": "unchecked"}], "unchecked", "1 fit, with nothing to check against."),
        ([{"verdict": "differs"}], "differs", "No fit could be confirmed."),
        ([{}, {"verdict": "other_model"}, {"status": "boundary"}], "agrees", "Both methods agree."),
        ([{}, {}, {"verdict": "approximates"}], "agrees", "All 3 methods agree."),
        ([{}, {"status": "not_converged"}], "differs", "1 of 2 methods agrees; 1 does not."),
    ],
)
def test_headline(one_model, tmp_path, fits, mood, headline):
    for number, options in enumerate(fits):
        one_model.fit("case", "model", f"method{number}", **options)
    run = one_model.stored()
    found = answer(models_of(run)[0])
    assert (found.mood, found.headline) == (mood, headline)
    assert headline in write_report(run, tmp_path / "report").read_text(encoding="utf-8")


@pytest.mark.parametrize(("shift", "in_view"), [(3.0, True), (1e6, False)])
def test_a_wrong_estimate_is_shown_unless_it_would_hide_the_others(one_model, shift, in_view):
    one_model.fit("case", "model", "right")
    one_model.fit("case", "model", "wrong", verdict="differs", shift=shift)
    low, high = coefficient_plot(models_of(one_model.stored())[0]).panels[0].window
    assert low == pytest.approx(0.304)
    assert (high > 0.5 + shift) == in_view


def test_a_huge_factor_does_not_push_the_variance_out_of_the_plot(builder):
    builder.case("case")
    builder.model("case", "model", [*(("cond", f"level{number}") for number in range(1000)), ("ranef", "sd")])
    builder.fit("case", "model", "ours")
    plot = coefficient_plot(models_of(builder.stored())[0])
    assert (len(plot.panels), plot.panels[-1].title) == (MOST_PANELS, "sd")
    assert "of the 1,001 parameters" in plot.footnote


def test_models_on_another_link_stay_out_of_the_plot_by_model(builder):
    builder.case("case")
    for name, link in (("normal", "identity"), ("poisson", "log"), ("nb", "log")):
        builder.model("case", name, link=link)
        builder.fit("case", name, "ours")
    plot = coefficients_by_model(models_of(builder.stored()))
    assert plot.panels[0].categories == ["poisson", "nb"]
    assert "another link: normal" in plot.footnote


def test_every_exhibit_is_shown_once(one_model):
    one_model.model("case", "variant")
    for model, section in (("", "data"), ("model", "checks"), ("variant", "checks"), ("variant", "choice")):
        one_model.exhibit("case", "same", section=section, model=model, title=f"{model} {section}", reading="Fine.")
    run = one_model.stored()
    headline, variant = (list(part.blocks()) for part in case_page(run, run.cases["case"]).parts)
    assert [block.title for block in headline] == ["variant choice", "model checks", " data"]
    assert len({block.key for block in headline}) == 3
    assert [block.title for block in variant] == ["variant checks"]


def test_an_unfinished_or_damaged_run_says_so(one_model, tmp_path):
    one_model.fit("case", "model", "ours")
    one_model.info.finished = None
    run = one_model.stored()
    with (run.folder / "fits.jsonl").open("a") as file:
        file.write('{"case": "ca')
    page = write_report(type(run)(run.folder), tmp_path / "report").read_text(encoding="utf-8")
    assert "--resume" in page
    assert "Line 2 of fits.jsonl is damaged" in page


def test_a_case_named_index_keeps_its_page(builder, tmp_path):
    for name in ("index", "Index"):
        builder.case(name)
    write_report(builder.stored(), tmp_path / "report")
    assert len({path.name.lower() for path in (tmp_path / "report").iterdir()}) == 3
