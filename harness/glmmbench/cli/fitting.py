"""The command `fit`: one model, one method, in this process."""

import json
import math
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from glmmbench.cli import data_options as given
from glmmbench.cli import options
from glmmbench.errors import InputError

if TYPE_CHECKING:
    from glmmbench.contract import Fit

_ONE = "`fit` takes one {}. Use `glmmbench compare` for several."


def fit(
    data: given.Data,
    formula: Annotated[str, Argument(metavar="FORMULA", help='As in lme4: "y ~ x + offset(log(area)) + (1|site)".')],
    family: Annotated[list[str] | None, Option("--family", metavar="FAMILY", help="[default: poisson]")] = None,
    zi: Annotated[list[str] | None, Option(metavar="FORMULA", help='Zero inflation: "~1" or "~ x + (1|site)".')] = None,
    priors: given.Priors = None,
    sampling_priors: given.SamplingPriors = None,
    methods: options.Methods = None,
    as_json: Annotated[bool, Option("--json", help="Print the fit as one JSON object.")] = False,
    sheet: given.Sheet = None,
    decimal: given.Decimal = None,
    missing: given.Missing = None,
    encoding: given.Encoding = None,
    baselines: given.Baselines = None,
    levels: given.Levels = None,
    drop_rows: given.DropRows = None,
    seed: options.Seed = 1,
    threads: options.Threads = None,
    timeout: Annotated[float, Option(metavar="SECONDS", help="The time that a sampler may take.")] = 300.0,
) -> None:
    """Fit one model to your file, by laplace or the method given, and print it."""
    from glmmbench.run.discovery import DEFAULT_METHOD, load_method, method_label
    from glmmbench.run.progress import say, show

    method = _only("method", methods) or DEFAULT_METHOD
    load_method(method)  # a misspelt name is refused before a large file is read
    arguments = given.model_options(priors, sampling_priors, baselines, levels, drop_rows)
    arguments |= {"family": _only("family", family) or "poisson", "zi": _only("--zi", zi)}

    from glmmbench import api
    from glmmbench.jit import on_compile
    from glmmbench.model.model import Model
    from glmmbench.model.table import read_table

    model = Model(formula, read_table(data, **given.reading_options(sheet, decimal, missing, encoding)), **arguments)
    with on_compile(lambda: say("Compiling for this kind of model. This is done once, and may take half a minute.")):
        result = api.fit(model, method, seed=seed, threads=threads, timeout=timeout)
    if as_json:
        for note in model.notes:
            say(note)
        print(json.dumps(result.as_dict()))
    if result.status in ("unsupported", "unavailable"):
        raise InputError(f"{method_label(method)} cannot fit this model. {' '.join(result.notes)}")
    if not as_json:
        show("\n".join(_fit_lines(result, method_label(method))))
    if result.status not in ("ok", "boundary"):
        raise Exit(1)


def _only(kind: str, values: list[str] | None) -> str | None:
    if values and len(set(values)) > 1:
        raise InputError(_ONE.format(kind))
    return values[0] if values else None


def _fit_lines(fit: "Fit", method: str) -> list[str]:
    from glmmbench.run.columns import in_columns

    model, rows = fit.model, fit.rows()
    zero_part = f", zero part {model.zi_formula}" if model.zi else ""
    scores = "" if fit.loglik is None else f", log-likelihood {fit.loglik:.3f}, AIC {fit.aic:.2f}"
    lines = [model.formula, f"{model.family.name}{zero_part}, {model.nobs:,} rows", *model.notes]
    lines += [f"Prior: {prior}" for prior in model.describe_priors(sampling=bool(fit.posterior))]
    lines += ["", f"{method}: {fit.status}{scores}"]
    if rows:
        columns = ["estimate", "se", "lower", "upper", *(("p", "ess", "rhat") if fit.posterior else ("z", "p"))]
        cells = [[row["component"], row["term"], *(_cell(name, row.get(name)) for name in columns)] for row in rows]
        lines += in_columns([["component", "term", *columns], *cells], "<<" + ">" * len(columns))
    return [*lines, *fit.notes]


def _cell(column: str, value: Any) -> str:
    if value is None or math.isnan(value):
        return ""
    return format(value, {"z": ".2f", "p": ".2g", "ess": ".0f", "rhat": ".3f"}.get(column, "#.5g")).rstrip(".")
