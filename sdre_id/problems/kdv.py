"""Test 3 of the slides."""

import numpy as np

from ..checks import Array
from ..models import Grid, Library
from .problem import Problem, implicit_euler_plant
from .published import SEVEN_TERMS, indicator


def kdv(points: int = 171) -> Problem:
    """y_t = ½ y_xx + 6 y y_x − y_xxx + B u on (−10, 7), zero ends: `points` − 2 states, 1 input."""
    grid = Grid((-10, 7), points=points)
    return Problem(
        Library(SEVEN_TERMS, grid=grid),
        {"y_xx": 0.5, "y*y_x": 6, "y_xxx": -1},
        B=indicator(grid.nodes, 1, 4),
        x0=_start,
        R=0.01,
        dt=0.025,
        t_end=2,
        ranges={"y*y_x": (4, 8)},
        make_plant=implicit_euler_plant,
        name="KdV",
    )


def _start(x: Array) -> Array:
    return (np.cos(np.pi / 3 * (x - 3)) + 1) * indicator(x, 0, 6)
