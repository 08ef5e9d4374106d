"""The table of effects, the contrasts, the plots and their sentences say the same, where coefficients would not."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from glmmbench import Model
from glmmbench.analysis.estimate import refit
from glmmbench.analysis.findings import Findings
from glmmbench.report.exhibits import effects, ratios

from catalogue import TESTS, read_data


def interpreted(frame, formula, **options):
    findings = Findings(refit(Model(formula, frame, **options)))
    return ratios.ratio_table(findings), effects.contrasts(findings), effects.effect_plots(findings, private=False)


def census():
    """Removal doubles the rate in the first year only."""
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(product(["control", "removal"], range(1989, 1997), range(6)), columns=["trt", "year", "plot"])
    frame["effort"] = rng.integers(300, 600, len(frame))
    frame["n"] = rng.poisson(frame.effort * np.where((frame.trt == "removal") & (frame.year == 1989), 0.04, 0.02))
    return frame


def test_a_nested_factor(cells):
    table, contrasts, _ = interpreted(pd.read_csv(TESTS / "data/faults/nested.csv"), "y ~ trt/site")
    (row,) = (row for row in contrasts.table.rows if row[0] == "trt")
    assert (row[2], row[-1]) == pytest.approx((1, 1), abs=1e-3)
    assert table.table.rows[1][2] == pytest.approx(1, abs=1e-3)


def test_an_empty_cell(cells):
    table, contrasts, plots = interpreted(pd.read_csv(TESTS / "data/faults/empty_cell.csv"), "y ~ f*h")
    assert cells(contrasts, "h", "v against u")["Rate ratio"] is None and cells(table, "hv")["Estimate"] is None
    assert cells(contrasts, "f", "b against a")["Rate ratio"] == cells(table, "fb")["Estimate"] > 0
    drawn = [y for each in plots.panels[0].layers if each.kind == "intervals" for y in each.y]
    assert len(drawn) == 6 and drawn.count(None) == 1


def test_a_treatment_is_averaged_over_the_years_everywhere(cells):
    frame = census()
    table, contrasts, plots = interpreted(frame, "n ~ trt*factor(year) + offset(log(effort))")
    totals = frame.groupby(["trt", "year"])[["n", "effort"]].sum()
    rates = np.exp(np.log(totals.n / totals.effort).groupby("trt").mean())
    assert plots.panels[0].layers[-1].y == pytest.approx(rates.tolist(), rel=1e-3)
    for found in (
        cells(contrasts, "trt", "removal against control")["Rate ratio"],
        cells(table, "trtremoval")["Estimate"],
    ):
        assert found == pytest.approx(rates.removal / rates.control, rel=1e-3)
    assert not plots.panels[1].flip and "line" in {each.kind for each in plots.panels[1].layers}


def test_raw_years_give_the_effect_at_their_centre(cells):
    frame = census().assign(n=lambda rows: rows.n * (1 + (rows.trt == "removal")), t=lambda rows: rows.year - 1992.5)
    table = interpreted(frame, "n ~ trt*year")[0]
    centred = refit(Model("n ~ trt*t", frame))
    row = cells(table, "trtremoval")
    assert [row["Estimate"], row["Lower 95%"], row["Upper 95%"]] == pytest.approx(np.exp(centred.wald[1]), rel=1e-3)
    assert cells(table, "year")["Estimate"] == pytest.approx(np.exp(centred.values @ [0, 0, 1, 0.5]), rel=1e-3)
    assert "for trt = removal than for control, at year = 1992.5: a ratio of 2." in table.reading


@pytest.mark.parametrize("curve", ["poly(year, 2)", "year + I(year^2)"])
def test_a_basis_column_has_no_ratio(curve):
    table = interpreted(census(), f"n ~ {curve}")[0]
    assert all(row[1].startswith("Not shown") for row in table.table.rows[1:])
    assert "ratio" not in table.reading and not table.panels


def test_the_contrast_of_a_zero_inflated_model_is_that_of_its_plot():
    frame = census().assign(
        n=lambda rows: rows.n.mask((rows["plot"] == 0) | ((rows["plot"] < 3) & (rows.trt == "removal")), 0)
    )
    _, contrasts, plots = interpreted(frame, "n ~ trt", zi="~ trt")
    control, removal = frame.groupby("trt").n.mean()
    assert plots.panels[0].layers[-1].y == pytest.approx([control, removal], rel=1e-3)
    assert contrasts.table.rows[0][2] == pytest.approx(removal / control, rel=1e-3)


@pytest.mark.parametrize(("column", "time"), [("stage", "stage"), ("season", None)])
def test_time_runs_along_x_and_an_interaction_is_joined(column, time):
    frame = census().assign(**{column: lambda rows: np.where(rows.year < 1993, "early", "late")})
    (panel,) = effects.effect_plots(Findings(refit(Model(f"n ~ trt*{column}", frame))), False, time).panels
    assert (panel.x_label, panel.categories, panel.flip) == (column, ["early", "late"], False)
    assert [each.label for each in panel.layers if each.kind == "line"] == ["trt = control", "trt = removal"]


def test_a_curve_runs_through_the_data_where_a_field_hides_the_intercept():
    """On this plot the field's own average is as uncertain as the intercept, and their sum is not."""
    mites = read_data("mites")
    findings = Findings(refit(Model("LRUG ~ scale(WatrCont) + matern(x, y, nu = 0.5)", mites, family="nbinom2")))
    plots = effects.effect_plots(findings, private=False)
    _, band, line = plots.panels[0].layers
    middle = np.abs(np.array(line.x) - mites.WatrCont.mean()).argmin()
    fit = findings.estimate.fit
    typical = np.exp(np.mean(fit.model.cond.at(fit.estimates[:2], findings.estimate.modes)))
    assert line.y[middle] == pytest.approx(typical, rel=0.03)
    assert typical / 2 < band.lower[middle] < typical / 1.1 and 1.1 * typical < band.upper[middle] < 2 * typical
    assert "average of matern" in plots.paragraph and "typical group" not in plots.paragraph
