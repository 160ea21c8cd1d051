"""Boundary control: a rod that is heated at one end and loses heat at the other."""

import numpy as np

from .. import checks
from ..models import Boundary, Grid, Library
from .problem import Problem

TRANSFER = 2.0


def heated_rod(points: int = 101, *, diffusivity: float = 0.5, loss: float = 0.8) -> Problem:
    """y_t = `diffusivity` y_xx − `loss` y on (0, 1), where y is the temperature above the air's.

    The one input is the heater at the left end, −y_x(0) = u, between 0 and 4. The right end loses
    heat to the air, y_x(1) = −2 y(1). There are `points` states, and the rod starts cold. The
    target is the steady profile whose heated end has the temperature 1.
    """
    diffusivity, loss = checks.positive("diffusivity", diffusivity), checks.positive("loss", loss)
    ends = Boundary("neumann", input=0), Boundary("robin", transfer=TRANSFER)
    grid = Grid((0, 1), points=points, boundary=ends)
    k, distance = np.sqrt(loss / diffusivity), 1 - grid.nodes
    profile = k * np.cosh(k * distance) + TRANSFER * np.sinh(k * distance)
    return Problem(
        Library(["y_xx", "y_x", "y", "y^2"], grid=grid),
        {"y_xx": diffusivity, "y": -loss},
        x0=np.zeros(grid.size),
        R=0.001,
        dt=0.01,
        t_end=3,
        target=profile / profile[0],
        limits=(0, 4),
        ranges={"y_xx": (0.8 * diffusivity, 1.2 * diffusivity)},
        name="heated rod",
    )
