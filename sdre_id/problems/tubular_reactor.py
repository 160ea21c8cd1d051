"""Heinemann and Poore's tubular reactor, to be held at a steady state that is unstable."""

import numpy as np

from ..integrators import implicit_euler
from ..models import Boundary, Grid, Library
from .problem import Problem

EQUATIONS = """
    r = Da*c*exp(g*(1 - 400/T))
    c_t = c_xx/5 - c_x - r
    T_t = T_xx/5 - T_x + 200*r - 2.5*(T - 400 - u)
"""
STEPS_TO_REST = np.geomspace(0.02, 1e6, 40)  # long implicit steps settle on an unstable state too


def tubular_reactor(points: int = 31, *, Da: float = 0.17, g: float = 25.0) -> Problem:
    """An exothermic reaction in a cooled tube (0, 1), with the concentration c and T in kelvin.

        c_t = c_xx/5 − c_x − r,      r = `Da` c exp(`g` (1 − 400/T))
        T_t = T_xx/5 − T_x + 200 r − 2.5 (T − 400 − u)

    The feed has c = 1 and T = 400, and the outlet is insulated. The input moves the jacket's
    temperature by up to 15 K. The target is the steady state of u = 0, around which the reactor
    oscillates, and the start is 10 K below it. g enters nonlinearly, so learning needs a `prior`.
    """
    grid = Grid((0, 1), points=points, boundary="neumann")
    feed = {"c": 1, "T": 400}
    ends = {name: (Boundary("robin", transfer=5, value=v), "neumann") for name, v in feed.items()}
    library, truth = Library.from_equations(EQUATIONS, grid=grid, boundary=ends), {"Da": Da, "g": g}
    model, steady = library.model(truth), library.space.initial({"c": 0.3, "T": 450}, "x")
    for dt in STEPS_TO_REST:
        steady = implicit_euler(model, steady, None, dt).x
    return Problem(
        library,
        truth,
        x0=steady - library.space.initial({"c": 0, "T": 10}, "x"),
        target=steady,
        Q={"c": grid.weights / 0.05**2, "T": grid.weights / 5**2},
        R=0.01,
        limits=(-15, 15),
        dt=0.02,
        t_end=5,
        name="tubular reactor",
    )
