"""Nevistić and Primbs's system, built so that its value function is known."""

from ..models import Library
from .problem import Problem

EQUATIONS = "g = cos(2*x1) + 2; x1' = -x1 + x2; x2' = -x1/2 - (1 - g^2)*x2/2 + g*u"


def nevistic_primbs() -> Problem:
    """x₁' = −x₁ + x₂, x₂' = −x₁/2 − (1 − g²) x₂/2 + g u, with g = cos 2x₁ + 2 and Q = R = 1.

    P = diag(½, 1) at every state, so u = −g x₂ is optimal and costs x₁²/2 + x₂².
    """
    model = Library.from_equations(EQUATIONS).model({})
    return Problem(model, x0=[1, -1], R=1, dt=0.01, t_end=6, name="Nevistic-Primbs")
