"""The closed loop, its results, comparisons and plots."""

from .loop import simulate
from .result import Result

__all__ = ["Result", "simulate"]
