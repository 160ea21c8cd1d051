"""An oscillator whose input has no effect on a line through the origin."""

from ..models import Library
from .problem import Problem

EQUATIONS = "y'' = -4*y - y' + y*u"


def vanishing_input() -> Problem:
    """y'' = −4y − y' + y u with Q = R = 1: the states (y, y') and one input.

    At y = 0, B(x) vanishes. A is stable, so the gain there is zero.
    """
    model = Library.from_equations(EQUATIONS).model({})
    return Problem(model, x0=[2, 0], R=1, dt=0.02, t_end=10, name="vanishing input")
