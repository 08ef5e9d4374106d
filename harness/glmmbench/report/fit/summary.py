"""One fit as it is printed, in a terminal or a notebook."""

from dataclasses import dataclass

import pandas as pd

from glmmbench.contract import Fit
from glmmbench.contract.fit import CONVERGED
from glmmbench.inference.levels import coefficients_at
from glmmbench.report.fit.frames import in_notebook, table_text
from glmmbench.wording import is_piece_of_smooth, pieces_note


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    model: str
    headline: str
    table: pd.DataFrame
    """Unrounded."""
    notes: tuple[str, ...]
    smooths: pd.DataFrame | None = None

    @classmethod
    def of(cls, fit: Fit, level: float = 0.95) -> "Summary":
        priors = fit.model.describe_priors(sampling=bool(fit.posterior))
        notes = [*fit.notes, *(f"Prior: {prior}" for prior in priors), *fit.model.notes]
        if level != 0.95:
            notes.insert(0, f"The intervals are at {100 * level:g}%.")
        table, smooths = _table(fit, level), tested_smooths(fit)
        if smooths is not None:  # each curve's own row stands for its pieces
            table = table[~table.term.map(is_piece_of_smooth)]
        notes += pieces_note(table.get("term", ()))
        return cls(repr(fit.model), _headline(fit), table, tuple(dict.fromkeys(notes)), smooths)

    def __repr__(self) -> str:
        smooths = "" if self.smooths is None else repr(self.smooths)
        return "\n".join(filter(None, [self.model, self.headline, table_text(self.table), smooths, *self.notes]))

    def _repr_html_(self) -> str:
        from html import escape

        head = f"<p><code>{escape(self.model)}</code><br>{escape(self.headline)}</p>"
        table = "" if self.table.empty else self.table.to_html(index=False, float_format="{:.4g}".format, na_rep="")
        table += "" if self.smooths is None else self.smooths._repr_html_()
        return in_notebook(head + table + "".join(f"<p>{escape(line)}</p>" for line in self.notes))


def tested_smooths(fit: Fit) -> pd.DataFrame | None:
    """None unless the model has some, and an optimiser converged."""
    if not fit.model.layout.smooths or fit.status not in CONVERGED or fit.draws is not None:
        return None
    from glmmbench.report.fit.smooths import smooth_table

    return smooth_table(fit)


def _headline(fit: Fit) -> str:
    if fit.loglik is None:
        return f"Status {fit.status}"
    kind = "restricted log-likelihood" if fit.model.reml else "log-likelihood"
    scores = f"{kind} {fit.loglik:.3f}, AIC {fit.aic:.2f}, AICc {fit.aicc:.2f}, BIC {fit.bic:.2f}"
    return f"Status {fit.status}, {scores}"


def _table(fit: Fit, level: float) -> pd.DataFrame:
    if (table := coefficients_at(fit, level)).empty:
        return table
    tests = ["ess", "rhat"] if fit.posterior else ["z", "p"]
    if fit.freedom is not None:
        table, tests = table.assign(t=table.z, df=table.df.where(table.z.notna())), ["t", "df", "p"]
    return table[["component", "term", "estimate", "se", "lower", "upper", *tests]]
