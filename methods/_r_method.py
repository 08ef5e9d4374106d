"""What the methods that run in R have in common."""

from __future__ import annotations

import shutil
import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from glmmbench.contract import Fit, Method, Settings

if TYPE_CHECKING:
    from glmmbench.model.model import Model


class RMethod(Method):
    script: ClassVar[str]
    """The file in r/, without its suffix."""
    r_packages: ClassVar[tuple[str, ...]]

    def unavailable(self) -> str | None:
        needed = (*self.r_packages, "jsonlite")
        install = f"conda install -c conda-forge {' '.join(f'r-{package.lower()}' for package in needed)}"
        rscript = shutil.which("Rscript")
        if rscript is None:
            return f"Rscript is not on PATH. Run: {install}"
        missing = [name for name in needed if not any((folder / name).is_dir() for folder in _libraries(rscript))]
        return f"R lacks {', '.join(missing)}. Run: {install}" if missing else None

    def prepare(self, model: Model) -> None:
        from glmmbench.methods._r_session import session

        session(self.script)

    def call(self, model: Model, settings: Settings, request: dict[str, Any]) -> tuple[dict[str, Any], Fit]:
        """The script's reply, and a Fit that so far holds only R's warnings, times and versions."""
        from glmmbench.methods._r_session import session

        r = session(self.script)
        reply = r.call(request | {"threads": settings.threads})
        notes = tuple(dict.fromkeys(" ".join(warning.split()) for warning in reply["warnings"]))
        details = {"versions": r.versions, "cpu_seconds": reply["cpu_seconds"].item()}
        return reply, Fit(model, notes=notes, details=details, seconds=reply["seconds"].item())

    def optimise(self, model: Model, settings: Settings, **arguments: Any) -> Fit:
        """Call a script that returns an optimum. Columns are standardised unless a prior is stated on them."""
        from glmmbench.methods._optimum import Answer, Call
        from glmmbench.methods._r_session import describe_model
        from glmmbench.methods._scaling import standardise, unscale

        free = not any(prior.applies_to.startswith("fixef") for prior in model.priors)
        predictors = model.predictors
        parts = [standardise(predictor, free) for predictor in predictors]
        scaled = [replace(predictor, matrix=part.matrix) for predictor, part in zip(predictors, parts, strict=True)]
        reply, call = self.call(model, settings, describe_model(model, *scaled) | arguments)
        coefficients, errors = unscale(parts, reply["coefficients"], reply["covariance"])
        answer = Answer(
            coefficients=coefficients,
            errors=errors,
            loglik=reply["loglik"].item() if len(reply["loglik"]) else None,
            converged=reply["converged"],
            covariances=reply["random"],
            dispersion=reply["dispersion"].item(),
            other_errors=reply.get("other_errors"),
            singular=reply.get("singular", False),
        )
        return answer.to_fit(model, Call(list(call.notes), call.seconds, dict(call.details)))


@cache
def _libraries(rscript: str) -> list[Path]:
    """R's package folders. Without its default packages R answers in under a tenth of a second."""
    command = [rscript, "--default-packages=NULL", "-e", "writeLines(.libPaths())"]
    answer = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    return [Path(line) for line in answer.stdout.splitlines()]
