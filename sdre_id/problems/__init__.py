"""`Problem`, and the built-in benchmarks."""

from .allen_cahn import allen_cahn
from .allen_cahn_2d import allen_cahn_2d
from .burgers import burgers
from .kdv import kdv
from .problem import Problem
from .published import SEVEN_TERMS

__all__ = [
    "SEVEN_TERMS",
    "Problem",
    "allen_cahn",
    "allen_cahn_2d",
    "burgers",
    "kdv",
]
