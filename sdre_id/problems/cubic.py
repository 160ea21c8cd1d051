"""A scalar system, on which SDRE feedback is optimal."""

from ..checks import Array
from ..models import Library, Term
from .problem import Problem


def cubic() -> Problem:
    """x' = x − x³ + u with Q = R = 1: one state and one input.

    P = a + √(a² + 1) with a = 1 − x², and the least cost from x = 1 is 1.6477935747.
    """
    library = Library([Term("x", A=1), Term("x^3", A=_square)], states=1)
    truth = {"x": 1, "x^3": -1}
    return Problem(library, truth, B=1, x0=1, R=1, dt=0.01, t_end=6, name="cubic")


def _square(x: Array) -> Array:
    return x**2
