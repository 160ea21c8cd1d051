"""Test 2 of the slides."""

import numpy as np

from ..checks import Array
from ..models import Grid, Library
from .problem import Problem, implicit_euler_plant
from .published import SEVEN_TERMS, indicator


def burgers(points: int = 121) -> Problem:
    """y_t = 0.01 y_xx + y y_x + B u on (−1.5, 1.5), zero ends: `points` − 2 states, two inputs."""
    grid = Grid((-1.5, 1.5), points=points)
    return Problem(
        Library(SEVEN_TERMS, grid=grid),
        {"y_xx": 0.01, "y*y_x": 1},
        B=np.column_stack([indicator(grid.nodes, 0.25, 0.5), indicator(grid.nodes, 0.75, 1)]),
        x0=_start,
        R=0.01,
        dt=0.025,
        t_end=1,
        ranges={"y*y_x": (0.5, 1.5)},
        make_plant=implicit_euler_plant,
        name="Burgers",
    )


def _start(x: Array) -> Array:
    return np.sin(np.pi * x) * indicator(x, 0, 1)
