"""What `fit` prints after the coefficients: tests of the terms, and marginal means with their pairs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, TypeAlias

from typer import Option

from glmmbench.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from glmmbench.fitted import FittedModel

Anova: TypeAlias = Annotated[bool, Option("--anova", help="Test each term: Wald's tests of type II.")]
Means: TypeAlias = Annotated[
    list[str] | None, Option("--means", metavar="PREDICTOR", help="Give its marginal means, and all their pairs.")
]
By: TypeAlias = Annotated[
    list[str] | None, Option("--by", metavar="PREDICTOR", help="Give those means within each of its levels.")
]
At: TypeAlias = Annotated[
    list[str] | None,
    Option("--at", metavar="NAME=VALUE", help="Give those means at this value. Repeat it for several."),
]


def settings(means: list[str] | None, by: list[str] | None, at: list[str] | None) -> dict[str, list[str]]:
    """The values of `--at`, by predictor."""
    if (by or at) and not means:
        raise InputError(f"{'--by' if by else '--at'} goes with --means.")
    found: dict[str, list[str]] = {}
    for text in at or ():
        name, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"--at takes NAME=VALUE, and not '{text}'.")
        found.setdefault(name.strip(), []).append(value.strip())
    return found


def tables(
    fit: FittedModel, anova: bool, means: list[str] | None, by: list[str] | None, at: dict[str, list[str]]
) -> dict[str, pd.DataFrame]:
    found: dict[str, pd.DataFrame] = {"anova": fit.anova()} if anova else {}
    if means:
        result = fit.means(means, by=by, at=at)
        found["means"] = result.table
        if result.marginals.has_pairs:
            found["pairs"] = result.pairs()
    return found
