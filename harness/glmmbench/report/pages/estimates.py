"""Coefficient plots and tables of estimates."""

from statistics import median
from typing import Any, NamedTuple

from glmmbench.report.pages.blocks import (
    Block,
    Cell,
    Grid,
    Row,
    decimal_cell,
    method_cell,
    number_cell,
    probability_cell,
    text_cell,
)
from glmmbench.report.plot.parts import Plot, Series
from glmmbench.report.results import ModelResults, Result
from glmmbench.report.text import table_number
from glmmbench.results.exhibit import Layer, Panel, Table
from glmmbench.wording import is_piece_of_smooth, listed, parameter_name, part_of, pieces_note

_MANY_DF = 30
MOST_PANELS = 72
_PANELS_IN_VIEW, _MOST_DISPUTED = 9, 3
_PARAMETERS_PER_TABLE = 6
_EXPORTED = ("component", "term", "estimate", "se", "lower", "upper")


class _Interval(NamedTuple):
    position: int
    label: str
    row: dict[str, Any]
    trusted: bool


def coefficient_plot(model: ModelResults, only_disputed: bool = False) -> Block:
    results = model.by_kind()
    parameters = _disputed(model) if only_disputed else _drawable(model.info.parameters)
    names, rows = [result.name for result in results], [result.rows() for result in results]
    panels = []
    for parameter in parameters:
        intervals = [
            _Interval(place, result.name, rows[place][parameter], not result.doubted)
            for place, result in enumerate(results)
            if parameter in rows[place]
        ]
        panels.append(_forest(parameter, model.info.link, names, intervals))
    doubts = [f"{result.name}: {result.warning}" for result in results if result.doubted]
    if doubts and panels:
        label = doubts[0] if len(doubts) == 1 else "wrong, unfinished or another model"
        panels[0].layers.append(Series(kind="intervals", y=[None], label=label, muted=True, hollow=True, dashed=True))
    footnote = ["Each method's estimate and 95% interval. For a sampler, the estimate is the posterior mean."]
    if any(row.get("lower") is None for each in rows for row in each.values()):
        footnote.append("A lone point has no standard error.")
    if any((row.get("df") or _MANY_DF) < _MANY_DF for each in rows for row in each.values()):
        footnote.append("An interval that allows for there being few groups or rows, as auto's does, is wider.")
    footnote += ["An arrow points to a value off the scale.", *_left_out(parameters, model.info.parameters)]
    if only_disputed:
        footnote.append("They are those on which the methods differ most.")
    footnote += pieces_note(term for _, term in parameters)
    return Block("coefficients", "Coefficients by method", panels=panels, footnote=" ".join(footnote))


def coefficients_by_model(models: list[ModelResults]) -> Block | None:
    """Each model's reference fit. Coefficients on different link scales don't belong on one axis."""
    fitted = [(model.info, model.reference) for model in models if model.reference]
    links = [info.link for info, _ in fitted]
    link = max(links, key=links.count, default="")
    fits = {info.name: fit for info, fit in fitted if info.link == link and fit}
    if len(fits) < 2:
        return None
    rows = [fit.rows() for fit in fits.values()]
    everything = list(dict.fromkeys(parameter for row in rows for parameter in row if parameter[0] != "derived"))
    parameters = everything[:MOST_PANELS]
    panels = [
        _forest(
            parameter,
            link,
            list(fits),
            [_Interval(place, "", row[parameter], True) for place, row in enumerate(rows) if parameter in row],
        )
        for parameter in parameters
    ]
    footnote = ["Estimates and 95% intervals. A blank row is a model without that parameter."]
    footnote += [*_left_out(parameters, everything), *pieces_note(term for _, term in parameters)]
    if apart := [info.name for info, _ in fitted if info.link != link]:
        footnote.append(f"Left out, for having another link: {listed(apart, len(apart))}.")
    if unfitted := [model.info.name for model in models if not model.reference]:
        footnote.append(f"Left out, for having no right fit: {listed(unfitted, len(unfitted))}.")
    by_method: dict[str, list[str]] = {}
    for name, fit in fits.items():
        by_method.setdefault(fit.name, []).append(name)
    source = "; ".join(f"{listed(names, len(names))} by {method}" for method, names in by_method.items())
    return Block(
        "coefficients-by-model",
        "Coefficients by model",
        panels=panels,
        footnote=" ".join(footnote),
        folded=True,
        source=f"Models {source}",
    )


def reference_table(result: Result) -> Block:
    """The familiar summary of one fit."""
    has_df = any(row.get("df") for row in result.rows().values())  # an infinite one is stored as None
    tests = {"z": "t", "df": "df"} if has_df else {"z": "z"}
    rows = [
        Row(
            [
                text_cell(parameter_name(parameter)),
                *(number_cell(row.get(column)) for column in ("estimate", "se", "lower", "upper")),
                *(decimal_cell(row.get(column), 2 if column == "z" else 1) for column in tests),
                probability_cell(row.get("p")),
            ]
        )
        for parameter, row in result.rows().items()
    ]
    centre, spread = ("Mean", "SD") if result.record.sampled else ("Estimate", "SE")
    grid = Grid(["Parameter", centre, spread, "Lower 95%", "Upper 95%", *tests.values(), "p"], rows)
    title = f"The fit by {result.name}"
    footnote = " ".join(filter(None, [limit_note(result), *pieces_note(term for _, term in result.rows())]))
    return Block("fit", title, grids=[grid], footnote=footnote, folded=True, method=result.name)


def limit_note(result: Result) -> str:
    """A coefficient of -25.6 under separation looks like an estimate, and would be quoted as one."""
    lost = any(row.get("se") is None for (component, _), row in result.rows().items() if "ranef" not in component)
    note = "An estimate with no SE is at a limit. If that is infinite, the number is only where the search stopped."
    return note if lost and result.record.status == "boundary" else ""


def estimates_table(model: ModelResults) -> Block:
    """Methods run down the page, so that their digits line up. Many parameters make several tables."""
    results, parameters = model.by_kind(), model.parameters
    rows = [result.rows() for result in results]
    tables = -(-len(parameters) // _PARAMETERS_PER_TABLE)
    step = -(-len(parameters) // tables)
    grids = []
    for start in range(0, len(parameters), step):
        some = parameters[start : start + step]
        lines = [
            Row([method_cell(result.name, result.warning), *(_estimate_cell(row.get(name, {})) for name in some)])
            for result, row in zip(results, rows, strict=True)
            if any(name in row for name in some)
        ]
        grids.append(Grid(["Method", *map(parameter_name, some)], lines))
    exported = [
        [result.name, result.outcome, *map(row.get, _EXPORTED)]
        for result in results
        for row in result.record.coefficients
    ]
    return Block(
        "estimates",
        "Estimates by method",
        grids=grids,
        data=Table(columns=["method", "outcome", *_EXPORTED], rows=exported),
        footnote="In brackets: the standard error, or for a sampler the posterior SD.",
        folded=True,
    )


def _estimate_cell(row: dict[str, Any]) -> Cell:
    spread = table_number(row.get("se"), 3)
    return Cell(table_number(row.get("estimate")) + (f" ({spread})" if spread else ""), style="n")


def _is_coefficient(parameter: tuple[str, str]) -> bool:
    return parameter[0] in ("cond", "zi") or part_of(parameter) == "dispersion"


def _drawable(parameters: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Where a page folds some, the variances and the dispersion come first: methods differ most on them."""
    return sorted(parameters, key=_is_coefficient)[:MOST_PANELS] if len(parameters) > _PANELS_IN_VIEW else parameters


def _disputed(model: ModelResults) -> list[tuple[str, str]]:
    """If any fit is off, the few parameters whose estimates lie furthest apart, in the reference's errors."""
    if not model.reference or not any(result.wrong or result.rough for result in model.answered):
        return []
    rows, spreads = [result.rows() for result in model.answered if not result.record.sampled or result.wrong], {}
    for parameter, own in model.reference.rows().items():
        estimates = [each for row in rows if (each := row.get(parameter, {}).get("estimate")) is not None]
        if estimates and own.get("se") and parameter in model.info.parameters:
            spreads[parameter] = max(abs(each - own["estimate"]) for each in estimates) / own["se"]
    return sorted(spreads, key=spreads.__getitem__, reverse=True)[:_MOST_DISPUTED]


def _left_out(drawn: list[tuple[str, str]], parameters: list[tuple[str, str]]) -> list[str]:
    if len(drawn) == len(parameters):
        return []
    return [f"{len(drawn)} of the {len(parameters):,} parameters are drawn."]


def _axis_label(parameter: tuple[str, str], link: str) -> str:
    """What the number is, and on which scale."""
    component, term = parameter
    link = "logit" if component.startswith("zi") else "log" if part_of(parameter) == "dispersion" else link
    scale = "the response's scale" if link in ("identity", "") else f"the {link} scale"
    if is_piece_of_smooth(term):
        return "A piece of a smooth, not an effect"
    if _is_coefficient(parameter):
        return f"Coefficient, on {scale}"
    return (
        f"SD of effects on {scale}"
        if term.startswith("sd(")
        else "Correlation"
        if term.startswith("cor(")
        else "Estimate"
    )


def _forest(parameter: tuple[str, str], link: str, names: list[str], intervals: list[_Interval]) -> Panel:
    intervals = [interval for interval in intervals if interval.row.get("estimate") is not None]
    window = _window(intervals)
    is_tested = _is_coefficient(parameter) and not is_piece_of_smooth(parameter[1])
    layers = [Layer(kind="hline", y=[0.0])] if window and is_tested else []
    layers += [
        Series(
            kind="intervals",
            x=[position],
            y=[row["estimate"]],
            lower=[row.get("lower")],
            upper=[row.get("upper")],
            label=label,
            hollow=not trusted,
            dashed=not trusted,
            in_legend=False,
        )
        for position, label, row, trusted in intervals
    ]
    title, label = parameter_name(parameter), _axis_label(parameter, link)
    return Plot(layers=layers, title=title, y_label=label, categories=names, flip=True, window=window)


def _window(intervals: list[_Interval]) -> tuple[float, float] | None:
    """Wide enough to show who is off, but not so wide that one runaway fit squeezes the others into a dot."""
    bounded = [each for each in intervals if None not in (each.row.get("lower"), each.row.get("upper"))]
    usual = [each.row for each in bounded if each.trusted] or [each.row for each in bounded]
    if not usual:
        return None
    low, high = median(row["lower"] for row in usual), median(row["upper"] for row in usual)
    width = high - low
    near = [
        row for _, _, row, trusted in intervals if trusted or low - 20 * width <= row["estimate"] <= high + 20 * width
    ]
    centres = [low, high, *(row["estimate"] for row in near)]
    ends = [
        low,
        high,
        *(row[end] for row in near for end in ("estimate", "lower", "upper") if row.get(end) is not None),
    ]
    reach = 2 * (max(centres) - min(centres))
    return max(min(ends), min(centres) - reach), min(max(ends), max(centres) + reach)
