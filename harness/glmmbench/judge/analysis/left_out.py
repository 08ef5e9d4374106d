"""The rows that a case leaves out, and what putting them back would do."""

import numpy as np

from glmmbench.data.rows import name_rows
from glmmbench.errors import InputError
from glmmbench.judge.analysis.estimate import Estimate, parameter_labels, refit
from glmmbench.judge.analysis.layers import MAX_CATEGORIES, table
from glmmbench.judge.analysis.prose import number
from glmmbench.judge.exhibit import Exhibit
from glmmbench.model.cases.case import Case
from glmmbench.model.model import Model


def left_out_rows(case: Case, estimate: Estimate | None) -> Exhibit | None:
    sentences = [
        f"Left out: {f'{len(rows):,} of the rows' if case.restricted or len(rows) > 5 else name_rows(np.array(rows))}. "
        + reason
        for rows, reason in case.left_out
        if rows
    ]
    if not sentences:
        return None
    if estimate is not None:
        total, used = len(case.whole_table), estimate.model.nobs
        lacking = f"After {len(case.table) - used:,} more with a missing value, " * (len(case.table) > used)
        sentences.append(f"{lacking}{used:,} of the {total:,} rows are fitted.")
    exhibit = Exhibit(key="left-out", section="data", title="Rows left out", reading=" ".join(sentences))
    chosen = {row for entry in case.file.leave_out for row in entry.rows}
    whole = None if estimate is None or case.restricted or not chosen else _with_rows(case, estimate.model, chosen)
    if estimate is None or whole is None or not (back := np.flatnonzero(np.isin(whole.model.rows, list(chosen)))).size:
        return exhibit
    worst = back[np.argmax(np.abs(whole.pearson[back]))]
    exhibit.reading += (
        f" Put back, row {whole.model.rows[worst]} has a Pearson residual of {number(whole.pearson[worst])}; the "
        f"largest among the rows kept is {number(np.abs(np.delete(whole.pearson, back)).max())} in size."
    )
    columns = (parameter_labels(whole.model), estimate.finite_values, estimate.se, whole.finite_values, whole.se)
    rows = list(zip(*columns, strict=True))[:MAX_CATEGORIES]
    exhibit.table = table(["Parameter", "Estimate", "SE", "With the rows put back", "Its SE"], rows)
    return exhibit


def _with_rows(case: Case, model: Model, rows: set[int]) -> Estimate | None:
    """None where the rows can't be fitted, which may be why they were left out."""
    kept = case.whole_table.index.isin([*model.rows, *rows])
    try:
        whole = Model(
            model.formula,
            case.whole_table,
            model.family,
            model.zi_formula,
            levels=case.file.levels,
            drop_rows=case.whole_table.index[~kept],
            keep_rows=case.file.read.keep_rows,
        )
    except InputError:
        return None
    return refit(whole.replace(priors=model.priors)) if whole.parameters == model.parameters else None
