"""Shifted solves with banded, periodic, sparse and dense matrices, and BLAS thread control."""

from .bands import Band, as_band, to_dense
from .closed_loop import solve_closed_loop
from .factors import Factors, Resolvents, Scattered, factorize
from .threads import single_thread

__all__ = [
    "Band",
    "Factors",
    "Resolvents",
    "Scattered",
    "as_band",
    "factorize",
    "single_thread",
    "solve_closed_loop",
    "to_dense",
]
