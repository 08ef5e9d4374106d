"""What `fit` gives after the coefficients: tests, marginal means, measures, checks and files."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from typer import Option

from glmmbench.cli import options
from glmmbench.cli.predicting import beside, write_table
from glmmbench.console import say
from glmmbench.data.paths import user_path
from glmmbench.errors import InputError

if TYPE_CHECKING:
    from glmmbench.fitted import FittedModel

_Texts = list[str] | None


@dataclass(frozen=True)
class AfterFit:
    level: options.Level = 0.95
    anova: Annotated[bool, Option("--anova", help="Test each term: Wald's tests of type II.")] = False
    means: Annotated[_Texts, Option(metavar="PREDICTOR", help="Give its marginal means, and all their pairs.")] = None
    by: Annotated[_Texts, Option(metavar="PREDICTOR", help="Give those means within each of its levels.")] = None
    at: Annotated[
        _Texts, Option(metavar="NAME=VALUE", help="Give those means at this value. Repeat it for several.")
    ] = None
    r2: Annotated[bool, Option("--r2", help="Give Nakagawa's R², and the ICC.")] = False
    vif: Annotated[bool, Option("--vif", help="Give each term's variance inflation factor.")] = False
    check: Annotated[bool, Option("--check", help="Check the model, as a report does.")] = False
    residuals: Annotated[
        Path | None, Option(metavar="FILE", help="Write the fitted rows as CSV, with fitted values and residuals.")
    ] = None
    save: Annotated[Path | None, Option(metavar="FILE", help="Keep the fit, for `glmmbench predict`.")] = None

    def refuse_slips(self, data: Path) -> None:
        """Before the work begins."""
        from glmmbench.inference.levels import tails

        tails(self.level)
        if (self.by or self.at) and not self.means:
            raise InputError(f"{'--by' if self.by else '--at'} goes with --means.")
        self._settings()
        for path in filter(None, (self.residuals, self.save)):
            options.check_output(path, data)
        if self.save:
            from glmmbench.results.saved_fit import check_target

            check_target(user_path(self.save))
            if self.residuals and user_path(self.residuals).resolve() == user_path(self.save).resolve():
                raise InputError("--save and --residuals name the same file.")

    def write(self, fit: "FittedModel") -> None:
        if self.save:
            say(f"Saved the fit, with its table, in {fit.save(self.save)}.")
        if self.residuals:
            import pandas as pd

            from glmmbench.analysis.row_residuals import Kind

            found = [fit.fitted, *(fit.residuals(kind).rename(f"{kind}_residual") for kind in get_args(Kind))]
            write_table(beside(fit.model.frame, pd.concat(found, axis=1)), self.residuals)

    def findings(self, fit: "FittedModel") -> dict[str, Any]:
        """Each prints itself, and is a frame or has one as its `table`."""
        found: dict[str, Any] = {"anova": fit.anova()} if self.anova else {}
        if self.means:
            found["means"] = means = fit.means(self.means, by=self.by, at=self._settings(), level=self.level)
            if means.marginals.has_pairs:
                found["pairs"] = means.pairs()
        if self.r2:
            from glmmbench.report.fit.frames import NotedFrame

            shares = {f"R² {name}": share for name, share in fit.r2.items()}
            if any(len(term.levels) < fit.nobs for term in fit.model.cond.random):
                shares |= {f"ICC {name}": share for name, share in fit.icc.items()}
            notes = ["These describe the count part alone."] if fit.model.zi else []
            columns = {"measure": list(shares), "estimate": list(shares.values())}
            found["r2"] = NotedFrame.of(columns, "Shares of the variance, on the link's scale", notes)
        if self.vif:
            found["vif"] = fit.vif()
        if self.check:
            found["checks"] = fit.check()
        return found

    def _settings(self) -> dict[str, list[str]]:
        """The values of `--at`, by predictor."""
        found: dict[str, list[str]] = {}
        for text in self.at or ():
            name, equals, value = text.partition("=")
            if not equals:
                raise InputError(f"--at takes NAME=VALUE, and not '{text}'.")
            found.setdefault(name.strip(), []).append(value.strip())
        return found
