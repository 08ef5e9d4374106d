"""Coefficients on the scale that people report, and the tests of their terms."""

from typing import Any, NamedTuple

import numpy as np

from glmmbench.analysis.estimate import Estimate, exposure_name, response_name
from glmmbench.analysis.findings import Findings, Subject, TermTest
from glmmbench.arrays import Floats
from glmmbench.formula.columns import INTERCEPT
from glmmbench.inference.marginal.effects import Effect
from glmmbench.inference.marginal.grid import Grid
from glmmbench.inference.marginal.quantities import IDENTITY
from glmmbench.model.links import Link
from glmmbench.model.model import Model
from glmmbench.model.parts import Predictor
from glmmbench.report.exhibits.layers import MAX_CATEGORIES, finding, forest, parameter_labels, shown_of
from glmmbench.report.marginal_words import ratio_name, rounded_value, settings_in_words
from glmmbench.results.exhibit import Exhibit, Panel, table
from glmmbench.wording import capitalised, listed, number, p_value, parameter_name, pieces_note, with_interval

_COLUMNS = ["Term", "Measure", "Estimate", "Lower 95%", "Upper 95%", "Change, %", "Lower, %", "Upper, %"]
_FEWEST_DF = 3
_NOT_SHOWN = {
    "basis": "Not shown: one column of a curve",
    "undefined": "Not shown: it depends on the terms that it interacts with",
}


class MainEffect(NamedTuple):
    """One covariate's effect on the mean, as the answer and its table both state it."""

    effect: Effect
    subject: Subject
    ends: Floats
    """(estimate, lower, upper), as ratios if the link gives them."""
    test: TermTest | None


def exposure_unit(model: Model) -> str:
    """' per unit of area', or nothing if the model has no exposure."""
    return (name := exposure_name(model)) and f" per unit of {name}"


def measure_of(model: Model, link: Link) -> str:
    return capitalised(ratio_name(model, link)) or (
        "Difference" if link is IDENTITY else f"Difference on the {link} scale"
    )


def subject_in_words(subject: Subject) -> str:
    name, level, baseline = subject
    return f"{name}: {level} against {baseline}" if level else f"{name}: one unit more"


def term_name(test: TermTest) -> str:
    return parameter_name((test.term.predictor, test.term.name))


def _reported(link: Link, effect: Effect) -> Floats:
    ends = np.array([effect.estimate, effect.lower, effect.upper])
    return np.exp(np.clip(ends, -700, 700)) if link.ratio else ends


def main_effects(findings: Findings) -> list[MainEffect]:
    """Those that have a number, from the clearest term on, and within a term from its clearest level on."""
    model, found = findings.estimate.model, []
    for effect in findings.effects:
        subject = findings.subject_of(effect.parameter)
        if subject and np.isfinite(effect.estimate) and not _is_cell_mean(findings.grid, effect.parameter):
            found.append(MainEffect(effect, subject, _reported(model.family.link, effect), findings.test_of(effect)))
    return sorted(found, key=lambda each: (_p_of(each.test), _doubt(each.effect)))


def _p_of(test: TermTest | None) -> float:
    return test.test.p if test and test.test.p >= 0 else 1.0


def _doubt(effect: Effect) -> float:
    """Below 1 where the interval excludes no effect."""
    near = effect.lower if effect.estimate > 0 else effect.upper
    return float(np.nan_to_num(abs(effect.estimate - near) / max(abs(effect.estimate), 1e-300), nan=np.inf))


def main_finding(findings: Findings) -> str:
    """On the first clear term, since people write their main question first; on any that it depends on; and on the
    clearest curve, which the table of effects cannot show.
    """
    tests = [each for each in findings.tests if each.term.predictor == "cond"]
    if not tests:
        return "The model has no predictor of the mean, so there is no effect to state."
    if not (clear := [each for each in tests if each.is_clear]):
        response, nearest = response_name(findings.estimate.model), min(tests, key=_p_of)
        rest = f" The nearest is {term_name(nearest)} ({p_value(nearest.test.p)})." if tests[1:] else ""
        if lost := [term_name(each) for each in tests if not each.test.p >= 0]:
            rest = f" But {listed(lost, 3)} cannot be tested."
        return f"No predictor has a clear effect on {response} at the 5% level.{rest}"
    lead = next((each for each in clear if len(each.term.variables) == 1), clear[0])
    pair = next((each for each in clear if {*each.covariates} > {*lead.covariates}), lead)
    depends = ""
    if len(pair.term.variables) > 1 and len(pair.covariates) > 1:
        first, *others = dict.fromkeys([*lead.covariates, *pair.covariates])
        depends = f"The effect of {first} depends on {listed(others)} ({p_value(pair.test.p)})."
    curves = [each for each in clear if _is_curve(findings, each) and not {*each.covariates} & {*lead.covariates}]
    curve = _without_ratio(findings, min(curves, key=_p_of)) if curves else ""
    if pair is lead and depends:
        return f"{depends} {curve}".strip()
    stated = next((each for each in main_effects(findings) if each.test is lead and _doubt(each.effect) < 1), None)
    opening = _in_words(findings, stated) if stated else _without_ratio(findings, lead)
    return " ".join(filter(None, [opening, depends, curve]))


def _is_curve(findings: Findings, test: TermTest) -> bool:
    kinds = {each.kind for each in findings.effects if findings.terms[each.parameter] == test.term.variables}
    return len(test.covariates) == 1 and kinds <= {"basis"}


def _without_ratio(findings: Findings, lead: TermTest) -> str:
    """For a curve, or a term whose effect is no one number."""
    model, p, name = findings.estimate.model, p_value(lead.test.p), lead.covariates[0]
    what = f"The {'proportion' if model.family.response.has_trials else 'mean'} of {response_name(model)}"
    if not _is_curve(findings, lead) or not (extremes := findings.extremes(name)):
        return f"{what} varies with {listed(lead.covariates)} ({p})."
    covariate = findings.grid.covariates[name]
    start, end = (f"{number(y)} at {name} = {rounded_value(covariate, x)}" for x, y in extremes)
    course = f"{'rises' if extremes[1][1] > extremes[0][1] else 'falls'} from {start} to {end}"
    course += ", in a typical group" if model.layout.groups else ""
    return f"{what}{exposure_unit(model)} follows a curve in {name} ({p}). Between its extremes, it {course}."


def _in_words(findings: Findings, main: MainEffect) -> str:
    model, (name, level, baseline), size = findings.estimate.model, main.subject, main.ends[0]
    link = model.family.link
    what = ratio_name(model, link).removesuffix(" ratio") or "mean"
    if what == "rate" and not (exposure_unit(model) or model.family.truncated):
        what = "mean"
    # A percentage adds nothing to a ratio that is far from 1.
    amount = f"{number(100 * abs(size - 1), 2)}% " if link.ratio and 0.01 < size < 3 else ""
    side = "higher" if main.effect.estimate > 0 else "lower"
    where = f"for {name} = {level} than for {baseline}" if level else f"for each unit more of {name}"
    held = {other: findings.grid.covariates[other].usual for other in main.effect.beside}
    if basis := settings_in_words(findings.grid, held):
        where += f", {basis}"
    if model.zi and set(findings.grid.columns_of(findings.terms[main.effect.parameter])) & _in_zero_part(findings):
        where += ", apart from its effect on the zeros"
    measure = "ratio" if link.ratio else measure_of(model, link).lower()
    figures = with_interval(*main.ends).replace("(", "(95% interval ")
    subject = f"The {what} of {response_name(model)}{exposure_unit(model)} {'are' if what == 'odds' else 'is'}"
    return f"{subject} {amount}{side} {where}: a {measure} of {figures}."


def _in_zero_part(findings: Findings) -> set[str]:
    return {name for term in findings.grid.terms.get("zi", ()) for name in term}


def term_table(findings: Findings) -> Exhibit | None:
    if not findings.tests:
        return None
    rows = []
    for each in findings.tests:
        test, kind = each.test, "Wald χ²" if np.isnan(each.test.den_df) else "Wald F"
        kind = "none possible" if np.isnan(test.p) else "likelihood ratio" if each.by_refit else kind
        den_df = np.round(test.den_df, 1 if test.den_df < 100 else 0)
        rows.append([term_name(each), kind, test.statistic, test.df, den_df, float(f"{test.p:.3g}")])
    notes = ["Each term is tested given all others but the interactions that contain it (type II)."]
    if refitted := [term_name(each) for each in findings.tests if each.by_refit]:
        notes.append(
            f"Some rows are predicted almost perfectly by {listed(refitted)}. Wald's test fails there, so the model "
            "was fitted again without the term."
        )
    if thin := [term_name(each) for each in findings.tests if each.test.den_df < _FEWEST_DF]:
        notes.append(
            f"The test of {listed(thin)} has so few denominator degrees of freedom that it can miss a real effect: "
            "the data say little about the variance that it rests on."
        )
    listing = table(["Term", "Test", "Statistic", "df", "Denominator df", "p"], rows)
    reading, note = terms_in_words(findings), " ".join(notes)
    return finding("interpretation", "terms", "Tests of the terms", reading, table=listing, paragraph=note)


def terms_in_words(findings: Findings) -> str:
    groups = {
        "Clear at the 5% level": [
            f"{term_name(each)} ({p_value(each.test.p)})" for each in findings.tests if each.is_clear
        ],
        "Not clear": [term_name(each) for each in findings.tests if each.test.p >= 0 and not each.is_clear],
        "Cannot be tested": [term_name(each) for each in findings.tests if np.isnan(each.test.p)],
    }
    return " ".join(f"{lead}: {listed(names, 6)}." for lead, names in groups.items() if names)


def ratio_table(findings: Findings, drawn: bool = True) -> Exhibit | None:
    estimate, grid = findings.estimate, findings.grid
    model, labels = estimate.model, parameter_labels(estimate.model)
    rows: dict[int, list[Any]] = {}
    for name, part in model.predictors.items():
        if INTERCEPT in part.terms:
            rows[model.layout.fixed[name].start] = _baseline(estimate, name)
    effects = []
    for effect in findings.effects:
        name = model.parameters[effect.parameter].predictor
        part, ends = model.predictors[name], [effect.estimate, effect.lower, effect.upper]
        if effect.kind in _NOT_SHOWN:
            rows[effect.parameter] = [_NOT_SHOWN[effect.kind]]
        elif _is_cell_mean(grid, effect.parameter):
            rows[effect.parameter] = [_level(model, name), *_on_response_scale(part, ends)]
        else:
            measure = "Ratio of dispersions" if name == "disp" else measure_of(model, part.link)
            measure += ", on average" if effect.kind == "marginal" else ""
            sizes = _reported(part.link, effect)
            rows[effect.parameter] = [measure, *sizes, *(100 * (sizes - 1) if part.link.ratio else ())]
            effects += [effect] if name == "cond" and np.isfinite(effect.estimate) else []
    link = model.family.link
    title = f"{measure_of(model, link)}s{exposure_unit(model)}" if link.ratio else "Effects"
    cells = ([labels[index], *row] for index, row in sorted(rows.items()))
    listing = table(_COLUMNS, (row + [None] * (len(_COLUMNS) - len(row)) for row in cells))
    notes = ["A number's effect is for one unit more of it, and a level's is against the baseline."]
    notes += effect_notes(findings)
    notes += shown_of(MAX_CATEGORIES, len(effects), "effects", "the clearest") if drawn else []
    panels = _panels(findings, effects) if drawn and effects else []
    content = {"panels": panels, "table": listing, "paragraph": " ".join(notes), "folded": True}
    return finding("interpretation", "ratios", title, main_finding(findings), **content)


def _level(model: Model, predictor: str) -> str:
    """What a predictor gives."""
    if predictor != "cond":
        zero = "Chance of a zero" if model.family.truncated else "Chance of a structural zero"
        return zero if predictor == "zi" else "Dispersion"
    ratio = ratio_name(model, model.family.link)
    return capitalised(ratio.split()[0]) + exposure_unit(model) if ratio else "Mean"


def _on_response_scale(part: Predictor, ends: Any, as_odds: bool = True) -> list[float]:
    values = np.exp(np.clip(ends, -700, 700)) if part.link.ratio and as_odds else part.link.inverse(np.array(ends))
    return [values[0], *sorted(values[1:])]


def _baseline(estimate: Estimate, predictor: str) -> list[Any]:
    model = estimate.model
    part, index = model.predictors[predictor], model.layout.fixed[predictor].start
    if far := _far_from_zero(part):
        return [f"Not shown: it is for {listed(far)} at 0, far from the data"]
    ends = np.full(3, np.nan) if np.isnan(estimate.se[index]) else estimate.wald[index]
    return [f"{_level(model, predictor)} at the baseline", *_on_response_scale(part, ends, predictor != "zi")]


def _panels(findings: Findings, effects: list[Effect]) -> list[Panel]:
    model = findings.estimate.model
    link, labels = model.family.link, dict(enumerate(parameter_labels(model)))
    labels |= {each.effect.parameter: subject_in_words(each.subject) for each in main_effects(findings)}
    shown = sorted(sorted(effects, key=_doubt)[:MAX_CATEGORIES])
    names, series = [labels[each.parameter] for each in shown], {"": [_reported(link, each) for each in shown]}
    return [forest(names, series, float(bool(link.ratio)), y_label=measure_of(model, link), y_log=bool(link.ratio))]


def effect_notes(findings: Findings) -> list[str]:
    estimate, notes = findings.estimate, []
    model = estimate.model
    if profiled := [parameter_labels(model)[index] for index in findings.profile_ends]:
        notes.append(f"The intervals of {listed(profiled)} come from the profile likelihood.")
    if any(each.kind == "marginal" for each in findings.effects):
        notes.append("A term within an interaction is averaged over the others, so it differs from its coefficient.")
    if _in_zero_part(findings):
        notes.append("An effect on the mean leaves out any effect on the zero part.")
    if model.layout.groups and model.family.link.ratio and model.family.response.is_share:
        notes.append("The ratios compare rows within one group; averaged over groups they are nearer 1.")
    if lost := [parameter_labels(model)[each.parameter] for each in findings.lopsided if np.isnan(each.estimate)]:
        notes.append(f"There is no finite estimate for {listed(lost, 3)}.")
        if model.factors and INTERCEPT in model.cond.terms and np.isnan(estimate.se[0]):
            notes.append("If the baseline level is the cause, choose another with --baseline.")
    return notes


def coefficient_table(estimate: Estimate) -> Exhibit:
    """As a paper's supplement lists them."""
    model = estimate.model
    rows = [
        [label, value, se, row["lower"], row["upper"], row.get("df"), row.get("p")]
        for label, value, se, row in zip(
            parameter_labels(model), estimate.finite_values, estimate.se, estimate.fit.rows(), strict=True
        )
    ]
    listing = table(["Parameter", "Estimate", "SE", "Lower 95%", "Upper 95%", "df", "p"], rows)
    reading = f"Every parameter, with Wald's intervals and tests. The mean's are on the {model.family.link} scale."
    notes = [*estimate.fit.notes, *pieces_note(parameter.term for parameter in model.parameters)]
    content = {"table": listing, "paragraph": " ".join(notes), "folded": True}
    return finding("writeup", "parameters", "All estimates", reading, **content)


def _far_from_zero(part: Predictor) -> list[str]:
    """The terms, such as a calendar year, for which 0 is no baseline."""
    low, high = part.matrix.min(axis=0), part.matrix.max(axis=0)
    return [
        term
        for term, gap, span in zip(part.terms, np.maximum(low, -high), high - low, strict=True)
        if gap > 2 * span > 0
    ]


def _is_cell_mean(grid: Grid, index: int) -> bool:
    """Without an intercept, the first factor has a column for each of its levels."""
    coding, factors = grid.codings["cond"], grid.model.factors
    if coding.terms.intercept or index >= len(coding.kept):
        return False
    first = next((term for term in coding.places if all(node.label in factors for node in term)), None)
    return first is not None and coding.kept[index] in coding.places[first]
