"""A rod whose conductivity varies along it."""

import numpy as np

from ..checks import Array
from ..linalg import factorize
from ..models import Grid, Library
from .problem import Problem

LENGTH = 0.3  # m
CAPACITY = 3.5e6  # J/(m³ K)
AREA = 1e-4  # m²


def uneven_rod(points: int = 41) -> Problem:
    """C T_t = (k(x) T_x)_x − h (T − 293) + heaters on 0.3 m with insulated ends, in SI units.

    The conductivity k falls from 70 to 35 W/(m K) at a third of the length. It is a spline with
    8 coefficients, which are unknown to a controller that learns, as is h = 10⁴ W/(m³ K). Three
    heaters of 0 to 15 W are to take the rod from 293 K to the profile that 5, 1 and 3 W hold.
    """
    grid = Grid((0, LENGTH), points=points, boundary="neumann")
    text = "T_t = ((k*T_x)_x - h*(T - 293))/C"
    shapes = np.exp(-((np.subtract.outer(grid.nodes, [0.04, 0.16, 0.26]) / 0.025) ** 2))
    library = Library.from_equations(text, grid=grid, varying={"k": 8}, known={"C": CAPACITY})
    truth, B = {"k": _conductivity, "h": 1e4}, shapes / (grid.weights @ shapes) / (CAPACITY * AREA)
    model, cold = library.model(truth, B), np.full(grid.size, 293.0)
    return Problem(
        library,
        truth,
        B=B,
        x0=cold,
        target=cold - factorize(model.A(cold)).solve(model.f(cold, [5, 1, 3])),
        R=1e-4,
        limits=(0, 15),
        dt=5,
        t_end=600,
        ranges={"h": (8e3, 12e3)},
        name="uneven rod",
    )


def _conductivity(x: Array) -> Array:
    return 70 - 35 * np.exp(-(((x - LENGTH / 3) / 0.07) ** 2))
