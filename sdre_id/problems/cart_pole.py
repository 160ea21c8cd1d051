"""A pole that is to be balanced on a cart."""

from .. import checks
from ..models import Library
from .problem import Problem

EQUATIONS = """
    force = u + pole_mass*sin(theta)*(length*theta'^2 - 9.81*cos(theta))
    p'' = force/(cart_mass + pole_mass*sin(theta)^2)
    theta'' = (9.81*sin(theta) - p''*cos(theta))/length
"""


def cart_pole(*, cart_mass: float = 1.0, pole_mass: float = 0.3, length: float = 0.5) -> Problem:
    """A point mass m on a rod of length l, hinged on a cart of mass M that a force u pushes.

        p'' = (u + m sin θ (l θ'² − g cos θ)) / (M + m sin²θ)
        θ'' = (g sin θ − p'' cos θ) / l

    The states are (p, p', θ, θ'), with θ = 0 upright. At θ = ±90° the force can't turn the pole.
    The three parameters enter nonlinearly, so a controller that learns them needs a `prior`.
    """
    given = {"cart_mass": cart_mass, "pole_mass": pole_mass, "length": length}
    truth = {name: checks.positive(name, value) for name, value in given.items()}
    library = Library.from_equations(EQUATIONS)
    return Problem(library, truth, x0=[0, 0, 0.6, 0], R=1, dt=0.02, t_end=10, name="cart-pole")
