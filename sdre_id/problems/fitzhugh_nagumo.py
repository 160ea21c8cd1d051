"""An oscillating medium of two fields, of which the inputs reach only one."""

import numpy as np

from ..checks import Array
from ..models import Grid, Library
from .problem import Problem

EQUATIONS = """
    v_t = Dv*v_xx + v - v^3 - w
    w_t = Dw*w_xx + e*v - g*w
"""


def fitzhugh_nagumo(points: int = 41) -> Problem:
    """v_t = 0.015 v_xx + v − v³ − w + B u and w_t = 0.004 w_xx + 0.4 v − 0.2 w on (0, 1).

    The ends are insulated, and four inputs act on v. The rest state is unstable. The four
    coefficients `"Dv"`, `"Dw"`, `"e"` and `"g"` are unknown to a controller that learns.
    """
    grid = Grid((0, 1), points=points, boundary="neumann")
    return Problem(
        Library.from_equations(EQUATIONS, grid=grid),
        {"Dv": 0.015, "Dw": 0.004, "e": 0.4, "g": 0.2},
        B={"v": np.exp(-((np.subtract.outer(grid.nodes, [0.1, 0.35, 0.65, 0.9]) / 0.1) ** 2))},
        x0={"v": _pulse, "w": _slope},
        R=0.05,
        dt=0.05,
        t_end=10,
        ranges={"e": (0.3, 0.5)},
        name="FitzHugh-Nagumo",
    )


def _pulse(x: Array) -> Array:
    return 1.5 * np.exp(-(((x - 0.4) / 0.15) ** 2)) - 0.5


def _slope(x: Array) -> Array:
    return 0.3 * np.cos(np.pi * x)
