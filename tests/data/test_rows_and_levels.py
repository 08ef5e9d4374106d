"""No row or level is guessed at in silence, and each can be kept."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from glmmbench import InputError, Model, fit, read_table
from glmmbench.data.summaries import find_summaries
from glmmbench.model.cases.case import load_case

from commands import glmmbench

FAULTS = Path(__file__).with_name("faults")
CLEAN = pd.read_csv(FAULTS / "no_totals.csv")
FORMULA = "count ~ cover"


@pytest.fixture
def saved(tmp_path):
    def save(table):
        text = table if isinstance(table, str) else table.to_csv(index=False)
        (tmp_path / "counts.csv").write_text(text, "utf-8")
        return tmp_path / "counts.csv"

    return save


def is_clean(table, **options):
    return Model(FORMULA, table, **options).fingerprint == Model(FORMULA, CLEAN).fingerprint


def summary(rows, site, treat=None, how="sum"):
    return pd.DataFrame([{"site": site, "treat": treat, **rows[["cover", "count"]].agg(how).round(2)}])


def with_subtotals(site, treat=None, how="sum"):
    blocks = CLEAN.groupby("site", sort=False)
    parts = [part for name, rows in blocks for part in (rows, summary(rows, site and site.format(name), treat, how))]
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize("name", ["total_on_top", "summary_footer", "unlabelled_sums"])
def test_totals_are_not_fitted(name):
    """R's glm on no_totals.csv."""
    model = Model(FORMULA, FAULTS / f"{name}.csv")
    assert fit(model, "laplace").coefficients.estimate.iloc[1] == pytest.approx(-0.00254, abs=5e-6)
    assert model.notes[0].startswith("Skipped row")


@pytest.mark.parametrize("grand_total", [False, True])
@pytest.mark.parametrize(
    "labels",
    [("Subtotal",), ("{} total",), ("{}", "Total"), ("{}", "all"), ("{}",), (None,), ("{}", "Mean", "mean")],
    ids=str,
)
def test_subtotals_are_skipped(labels, grand_total, saved):
    table = with_subtotals(*labels)
    assert is_clean(saved(pd.concat([table, summary(CLEAN, "Grand total")]) if grand_total else table))


def test_margins_that_stand_apart_from_their_rows(saved):
    margins = [summary(rows, "Total", treat) for treat, rows in CLEAN.groupby("treat")]
    assert is_clean(
        saved(pd.concat([CLEAN, *margins]).sort_values("site", key=lambda site: site == "Total", kind="stable"))
    )


def test_subtotals_under_an_unknown_word_are_named(saved):
    path = saved(with_subtotals("{}", "yhteensä"))
    with pytest.raises(InputError, match="--drop-row 7,14,21,28,35,42"):
        Model(FORMULA, path)
    assert is_clean(path, drop_rows=range(7, 43, 7))


def test_a_total_that_does_not_add_up_is_named(saved):
    path = saved(CLEAN.to_csv(index=False) + "Total,ctl,1000,300\n")
    with pytest.raises(InputError, match=r"row 37: 'Total, ctl, 1000, 300'.*--drop-row 37.*--keep-row 37"):
        Model(FORMULA, path)
    assert is_clean(path, drop_rows=[37])
    assert Model(FORMULA, path, keep_rows=[37]).nobs == 37


def test_totals_in_a_frame_are_named_and_in_a_typed_file_skipped(tmp_path):
    frame = pd.read_csv(FAULTS / "total_on_top.csv")
    with pytest.raises(InputError, match="summary in row 1"):
        Model(FORMULA, frame)
    assert is_clean(frame, drop_rows=[1])
    assert Model(FORMULA, frame, keep_rows=[1]).nobs == 37
    assert frame.attrs == {}
    frame.to_parquet(tmp_path / "counts.parquet")
    assert is_clean(tmp_path / "counts.parquet")


def test_a_skipped_row_can_be_kept_or_dropped_by_its_number(tmp_path):
    path = FAULTS / "total_on_top.csv"
    assert is_clean(path, drop_rows=[1])
    assert Model(FORMULA, path, keep_rows=[1]).nobs == len(read_table(path, keep_rows=[1])) == 37
    with pytest.raises(InputError, match="Give keep_rows to read_table"):
        Model(FORMULA, read_table(path), keep_rows=[1])
    with pytest.raises(InputError, match="no row 99 to keep"):
        read_table(path, keep_rows=[99])
    assert "37 rows" in glmmbench("fit", path, FORMULA, "--keep-row", 1).out
    (tmp_path / "case.toml").write_text(f"data = '{path}'\nread.keep_rows = [1]\nmodel.formula = '{FORMULA}'")
    assert load_case(tmp_path).models["headline"].nobs == 37


def test_a_count_that_happens_to_be_the_sum_is_data():
    assert Model("count ~ year", FAULTS / "last_row_is_a_sum.csv").y.tolist() == [1, 0, 1, 2, 1, 3, 8]


@pytest.mark.parametrize(
    "levels", [("none", "partial", "total"), ("poor", "average", "good"), "NPK", ("Spr", "Sum", "Aut")]
)
def test_a_level_may_be_named_like_a_summary(levels, saved):
    assert is_clean(saved(CLEAN.assign(treat=list(levels) * 12)))


def test_small_tables_of_counts_raise_no_alarm():
    rng = np.random.default_rng(1)
    for _ in range(300):
        sites, visits, shape = rng.integers(2, 7), rng.integers(3, 8), rng.choice([0.3, 1, 50])
        counts = rng.poisson(rng.choice([0.5, 2, 10]) * rng.gamma(shape, 1 / shape, (sites * visits, 2)))
        table = pd.DataFrame(counts).assign(site=np.repeat(list("abcdef")[:sites], visits))
        assert find_summaries(table.mask(rng.random(table.shape) < 0.05)) == ([], [])


@pytest.mark.parametrize("level", ["null", "NULL", "-", "?", ".", "na"])
def test_a_word_that_may_be_a_level_is_asked_about(level, saved):
    path = saved((FAULTS / "genotype.csv").read_text().replace("null", level))
    assert Model(FORMULA, path).nobs == 36
    with pytest.raises(InputError, match=r"in rows 3, 6, .* a level or a missing value"):
        Model("count ~ treat", path)
    for table in (path, read_table(path)):
        assert Model("count ~ treat", table, levels={"treat": ["wt", "het", level]}).nobs == 36
    assert Model("count ~ treat", read_table(path, missing=[level])).nobs == 24


def test_na_is_missing_unless_it_is_named_as_a_level(saved, tmp_path):
    path, levels = saved((FAULTS / "genotype.csv").read_text().replace("null", "NA")), {"treat": ["wt", "het", "NA"]}
    assert Model("count ~ treat", path).nobs == 24
    assert Model("count ~ treat", path, levels=levels).factors == {"treat": ("wt", "het", "NA")}
    assert fit(Model("count ~ treat", path, levels=levels), "laplace").predict(path).estimate.count() == 36
    assert "treatNA" in glmmbench("fit", path, "count ~ treat", "--levels", "treat=wt,het,NA").out
    (tmp_path / "case.toml").write_text("data = 'counts.csv'\nlevels.treat = 'NA'\nmodel.formula = 'count ~ treat'")
    assert load_case(tmp_path).models["headline"].nobs == 36
    with pytest.raises(InputError, match="give levels to read_table"):
        Model("count ~ treat", read_table(path), levels=levels)


def test_na_among_continents_is_asked_about(saved):
    path = saved("y,region\n1,EU\n2,NA\n4,AS\n")
    with pytest.raises(InputError, match="'NA' in row 2"):
        Model("y ~ region", path)
    assert Model("y ~ region", read_table(path, missing=["NA"])).nobs == 2


def test_a_dash_that_may_be_a_zero_is_asked_about(saved):
    path = saved("y,x\n1,1\n-,2\n4,3\n2,5\n")
    with pytest.raises(InputError, match=r"in row 2, .* a zero or a missing value"):
        Model("y ~ x", path)
    assert Model("y ~ x", read_table(path, missing=["-"])).nobs == Model("y ~ x", path, drop_rows=[2]).nobs == 3


def test_labels_written_once_for_each_group_are_not_missing_values(saved):
    path = saved(CLEAN.assign(site=CLEAN.site.mask(CLEAN.site.duplicated())))
    assert is_clean(path)
    with pytest.raises(InputError, match="Fill it down"):
        Model("count ~ (1|site)", path)
    assert Model("count ~ (1|site)", path, levels={"site": "North"}).nobs == 6


@pytest.mark.parametrize("formula", ["y ~ f", "y ~ (1|f)"])
def test_levels_that_differ_only_in_case_are_asked_about(formula, saved):
    path = saved("y,f\n1,ctl\n2,fert\n4,Ctl\n3,ctl\n")
    with pytest.raises(InputError, match=r"'Ctl' \(row 3\)"):
        Model(formula, path)
    assert Model(formula, path, levels={"f": "ctl"}).predictors_for(path)["cond"].matrix.shape[0] == 4
    assert Model(formula, saved("y,f\n1,AA\n2,Aa\n4,aa\n3,AA\n")).nobs == 4


def test_one_code_for_missing_does_not_hide_another(saved):
    with pytest.raises(InputError, match="--missing=9999"):
        Model("y ~ x", read_table(saved("y,x\n1,-999\n2,3\n4,5\n0,9999\n3,4\n"), missing=[-999]))


@pytest.mark.parametrize("kind", ["csv", "parquet", "feather", "polars"])
def test_long_identifiers_with_a_gap_stay_apart(kind, tmp_path):
    frame = pl.read_csv(table := FAULTS / "long_ids.csv")
    if kind in ("parquet", "feather"):
        (frame.write_parquet if kind == "parquet" else frame.write_ipc)(table := tmp_path / f"tags.{kind}")
    model = Model("y ~ x + (1|g)", frame if kind == "polars" else table)
    assert set(model.cond.random[0].levels) == set(frame["g"].drop_nulls().cast(str))
    # lme4's glmer, with g read as text.
    assert fit(model, "laplace").coefficients.estimate.iloc[1] == pytest.approx(0.629, abs=5e-4)


def test_identifiers_of_several_lengths_stay_apart(saved):
    assert read_table(saved(f"y,tag\n1,7\n2,{10**20}\n4,{10**20 + 1}\n")).tag.nunique() == 3


def test_identifiers_that_were_already_rounded_are_refused():
    with pytest.raises(InputError, match="different groups may have become one"):
        Model("y ~ x + (1|g)", pd.read_csv(FAULTS / "long_ids.csv"))
