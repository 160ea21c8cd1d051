"""Lorenz's system, to be brought from its attractor to the origin."""

import numpy as np

from ..checks import Array
from ..models import Library, Term
from .problem import Problem


def lorenz(*, sigma: float = 10.0, rho: float = 28.0, beta: float = 8 / 3) -> Problem:
    """x₁' = σ (x₂ − x₁), x₂' = ρ x₁ − x₂ − x₁x₃ + u, x₃' = x₁x₂ − β x₃: 3 states, one input.

    The coefficients `"sigma"`, `"rho"` and `"beta"` are unknown to a controller that learns.
    """
    terms = [
        Term("sigma", A=[[-1, 1, 0], [0, 0, 0], [0, 0, 0]]),
        Term("rho", A=[[0, 0, 0], [1, 0, 0], [0, 0, 0]]),
        Term("beta", A=[[0, 0, 0], [0, 0, 0], [0, 0, -1]]),
        Term("rest", A=_rest),
    ]
    library = Library(terms, states=3, known={"rest": 1})
    truth = {"sigma": sigma, "rho": rho, "beta": beta}
    return Problem(
        library, truth, B=[0, 1, 0], x0=[-8, 7, 27], R=1, dt=0.01, t_end=5, name="Lorenz"
    )


def _rest(x: Array) -> Array:
    # Of the four ways to split x₁x₃ and x₁x₂, this one gives the least cost.
    return np.array([[0, 0, 0], [-x[2], -1, 0], [x[1], 0, 0]])
