"""What every check returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from glmmbench.analysis.remedies import Remedy


@dataclass(frozen=True)
class Check:
    passed: bool | None
    """None where it only describes."""
    proposed: Sequence[Remedy] = field(default=(), kw_only=True)
    """What may mend it, not yet tried."""
    remedy: Remedy | None = field(default=None, kw_only=True)
    """A model that was fitted, and passes it."""
    is_symptom: ClassVar[bool] = True
    """Almost any fault can fail it, so the other checks' remedies are tried for it too."""

    @property
    def failed(self) -> bool:
        return self.passed is not None and not self.passed
