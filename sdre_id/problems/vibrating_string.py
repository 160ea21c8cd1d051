"""A lightly damped wave equation."""

import numpy as np

from ..checks import Array
from ..models import Grid, Library
from .problem import Problem


def vibrating_string(points: int = 41, *, c2: float = 2.0, d: float = 0.1) -> Problem:
    """y_tt = `c2` y_xx − `d` y_t + B u on (0, 1), with pinned ends and two inputs.

    The states are the fields y and y_t. The string starts at rest, in the shape of a smooth pluck.
    """
    grid = Grid((0, 1), points=points)
    return Problem(
        Library.from_equations("y_tt = c2*y_xx - d*y_t", grid=grid),
        {"c2": c2, "d": d},
        B={"y_t": np.exp(-((np.subtract.outer(grid.nodes, [0.28, 0.57]) / 0.08) ** 2))},
        x0={"y": _pluck, "y_t": 0},
        R=0.002,
        dt=0.01,
        t_end=3,
        ranges={"c2": (0.8 * c2, 1.2 * c2)},
        name="string",
    )


def _pluck(x: Array) -> Array:
    return np.sin(np.pi * x) / (1.4 - np.cos(np.pi * x))
