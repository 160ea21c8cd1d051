"""An unstable oscillator with a nonlinear spring, whose optimal feedback is linear."""

import numpy as np

from ..checks import Array
from ..models import Model
from .problem import Problem


def arctan_spring() -> Problem:
    """y'' = −y (π/2 + atan 5y) − 5y² / (2 + 50y²) + 4y' + 3u, with Q = diag(0, 1) and R = 1.

    The states are (y, y'). The optimum is u = −3y', which costs 31.6752204 from (3, −2).
    """
    model = Model(_A, [0, 3])
    return Problem(model, x0=[3, -2], Q=[0, 1], R=1, dt=0.02, t_end=20, name="arctan spring")


def _A(x: Array) -> Array:
    stiffness = np.pi / 2 + np.arctan(5 * x[0]) + 5 * x[0] / (2 + 50 * x[0] ** 2)
    return np.array([[0, 1], [-stiffness, 4]])
