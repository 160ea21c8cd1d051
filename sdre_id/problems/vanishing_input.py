"""An oscillator whose input has no effect on a line through the origin."""

import numpy as np

from ..checks import Array
from ..models import Model
from .problem import Problem


def vanishing_input() -> Problem:
    """y'' = −4y − y' + y u with Q = R = 1: the states (y, y') and one input.

    At y = 0, B(x) vanishes. A is stable, so the gain there is zero.
    """
    model = Model([[0, 1], [-4, -1]], _B)
    return Problem(model, x0=[2, 0], R=1, dt=0.02, t_end=10, name="vanishing input")


def _B(x: Array) -> Array:
    return np.array([0, x[0]])
