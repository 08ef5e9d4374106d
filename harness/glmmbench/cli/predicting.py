"""The command `predict`: a saved fit's predictions for the rows of a file."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from glmmbench.cli import data_options as given
from glmmbench.cli import options
from glmmbench.errors import InputError, unknown_name

if TYPE_CHECKING:
    import pandas as pd

_GROUPS: dict[str, Any] = {"own": True, "typical": False, "average": "average"}


def predict(
    file: Annotated[Path, Argument(metavar="FILE", help="A fit that `glmmbench fit --save` wrote.")],
    new_data: Annotated[
        Path, Argument(metavar="NEW_DATA", help="The rows to predict for, in any file that fit reads.")
    ],
    *,
    scale: Annotated[str, Option("--scale", metavar="SCALE", help="response, conditional, link or zero.")] = "response",
    groups: Annotated[
        str, Option(metavar="WHICH", help="Each row's own group, the typical one, or the average over groups.")
    ] = "own",
    interval: Annotated[
        str, Option(metavar="KIND", help="confidence for the mean, or prediction for a new observation.")
    ] = "confidence",
    level: options.Level = 0.95,
    total: Annotated[bool, Option("--total", help="Give the sum over the rows, with its error.")] = False,
    by: Annotated[list[str] | None, Option(metavar="COLUMN", help="Give a total for each of its levels.")] = None,
    weights: Annotated[
        str | None,
        Option(
            metavar="COLUMN", help="What multiplies each row of a total, or a new observation's trials or precision."
        ),
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="The CSV file to write.  [default: print it]")] = None,
    reading: given.Reading,
) -> None:
    """Predict from a saved fit for the rows of a file, as CSV."""
    if groups not in _GROUPS:
        raise unknown_name("choice of --groups", groups, _GROUPS)
    if by and not total:
        raise InputError("--by goes with --total.")
    if total and (scale, interval) != ("response", "confidence"):
        raise InputError("A total is the sum of the rows' mean responses, and takes neither --scale nor --interval.")
    if out:
        options.check_output(out, file, new_data)

    from glmmbench.console import say
    from glmmbench.fitted import load

    fit = load(file)
    rows = fit.model.recipe.new_table(fit.model.predictors, new_data, **reading.arguments())
    shared: dict[str, Any] = {"random_effects": _GROUPS[groups], "weights": weights, "level": level}
    with warnings.catch_warnings(record=True) as cautions:
        warnings.simplefilter("always", UserWarning)
        if total:
            table = fit.total(rows, by=by or (), **shared)
        else:
            shared |= {"scale": scale, "interval": interval}
            table = beside(rows, fit.predict(rows, **shared))
    for caution in (*rows.attrs.get("notes", ()), *(each.message for each in cautions)):
        say(str(caution))
    write_table(table, out)


def beside(rows: "pd.DataFrame", results: "pd.DataFrame") -> "pd.DataFrame":
    """The results after the user's columns, which keep their names."""
    import pandas as pd

    while not rows.columns.intersection(results.columns).empty:
        results = results.add_prefix("fit_")
    return pd.concat([rows, results.set_axis(rows.index)], axis=1)


def write_table(table: "pd.DataFrame", path: Path | None) -> None:
    """Unrounded, with an empty cell for a missing value."""
    from glmmbench.console import show
    from glmmbench.data.paths import user_path
    from glmmbench.results.files import csv_text, write_whole

    text = csv_text(table.columns.tolist(), table.astype(object).where(table.notna(), None).to_numpy().tolist())
    if path:
        write_whole(user_path(path), text)
    else:
        show(text.removeprefix("\ufeff").replace("\r\n", "\n").removesuffix("\n"))
