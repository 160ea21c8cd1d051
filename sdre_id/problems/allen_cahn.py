"""Test 1 of the slides."""

import numpy as np

from ..checks import Array
from ..models import Grid, Library
from .problem import Problem, implicit_euler_plant
from .published import SEVEN_TERMS


def allen_cahn(points: int = 101) -> Problem:
    """y_t = y_xx + 11 (y − y³) + u on (0, 1), with zero ends: `points` − 2 states, one input."""
    grid = Grid((0, 1), points=points)
    return Problem(
        Library(SEVEN_TERMS, grid=grid),
        {"y_xx": 1, "y": 11, "y^3": -11},
        B=np.ones(grid.size),
        x0=_start,
        R=0.01,
        dt=0.01,
        t_end=0.5,
        ranges={"y": (9, 13)},
        make_plant=implicit_euler_plant,
        name="Allen-Cahn",
    )


def _start(x: Array) -> Array:
    return 0.2 * np.sin(np.pi * x)
