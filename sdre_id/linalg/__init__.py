"""Shifted solves with banded, periodic, sparse and dense matrices, and BLAS thread control."""

from .factors import Factors, factorize
from .threads import single_thread

__all__ = ["Factors", "factorize", "single_thread"]
