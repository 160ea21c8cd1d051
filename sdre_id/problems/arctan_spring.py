"""An unstable oscillator with a nonlinear spring, whose optimal feedback is linear."""

from ..models import Library
from .problem import Problem

EQUATIONS = "y'' = -y*(pi/2 + atan(5*y)) - 5*y^2/(2 + 50*y^2) + 4*y' + 3*u"


def arctan_spring() -> Problem:
    """y'' = −y (π/2 + atan 5y) − 5y² / (2 + 50y²) + 4y' + 3u, with Q = diag(0, 1) and R = 1.

    The states are (y, y'). The optimum is u = −3y', which costs 31.6752204 from (3, −2).
    """
    model = Library.from_equations(EQUATIONS).model({})
    return Problem(model, x0=[3, -2], Q=[0, 1], R=1, dt=0.02, t_end=20, name="arctan spring")
