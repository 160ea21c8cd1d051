"""What a controller reports about one step."""

from dataclasses import dataclass, field, fields
from typing import Any

from ..checks import Array
from ..identification import Posterior


@dataclass(slots=True)
class StepRecord:
    """Every part of a step writes here, and a `Result` keeps it.

    Attributes:
        events: Sentences, such as one for each fallback.
        diagnostics: Numbers by name, such as `gain_error`.
        posterior: The belief about the coefficients, if they are being learnt.
        estimate: The estimate of the state, shape (n,), if it isn't measured.
        target: The target in force, shape (n,), or None for the origin.
    """

    events: list[str] = field(default_factory=list)
    diagnostics: dict[str, float] = field(default_factory=dict)
    posterior: Posterior | None = None
    estimate: Array | None = None
    target: Array | None = None

    @classmethod
    def of(cls, controller: Any) -> "StepRecord":
        """Return a controller's record. A user's own may have these fields as its attributes."""
        if isinstance(record := getattr(controller, "record", None), cls):
            return record
        names = (item.name for item in fields(cls) if hasattr(controller, item.name))
        return cls(**{name: getattr(controller, name) for name in names})
