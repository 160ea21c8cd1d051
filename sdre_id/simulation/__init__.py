"""The closed loop, its results, comparisons and plots."""

from .analysis import Margins, stabilisability_along
from .loop import simulate
from .recovery import Region, recovers, recovery_region
from .result import Result

__all__ = [
    "Margins",
    "Region",
    "Result",
    "recovers",
    "recovery_region",
    "simulate",
    "stabilisability_along",
]
