"""A convection-diffusion-reaction problem on the unit square."""

from collections.abc import Sequence

import numpy as np

from ..checks import Array
from ..models import Grid, Library
from .problem import Problem
from .published import indicator


def allen_cahn_2d(points: int | Sequence[int] = 41) -> Problem:
    """y_t = 0.2 Δy + y_x1 + 8 (y − y³) + B u, with zero sides: (`points` − 2)² states.

    Two square patches carry the inputs. Without them the state grows away from zero.
    """
    grid = Grid((0, 1), (0, 1), points=points)
    x1, x2 = grid.nodes.T
    patches = [indicator(x1, 0.3, 0.6) * indicator(x2, low, low + 0.3) for low in (0.15, 0.55)]
    return Problem(
        Library(["laplacian", "y_x1", "y_x2", "y", "y^2", "y^3", "y*y_x1"], grid=grid),
        {"laplacian": 0.2, "y_x1": 1, "y": 8, "y^3": -8},
        B=np.column_stack(patches),
        x0=_start,
        R=1e-3,
        dt=0.02,
        t_end=1,
        name="Allen-Cahn in 2-D",
    )


def _start(nodes: Array) -> Array:
    x1, x2 = np.pi * nodes.T
    return np.sin(x1) * (0.6 * np.sin(x2) + 0.3 * np.sin(2 * x2))
