"""Nevistić and Primbs's system, built so that its value function is known."""

import numpy as np

from ..checks import Array
from ..models import Model
from .problem import Problem


def nevistic_primbs() -> Problem:
    """x₁' = −x₁ + x₂, x₂' = −x₁/2 − (1 − g²) x₂/2 + g u, with g = cos 2x₁ + 2 and Q = R = 1.

    P = diag(½, 1) at every state, so u = −g x₂ is optimal and costs x₁²/2 + x₂².
    """
    model = Model(_A, _B, states=2)
    return Problem(model, x0=[1, -1], R=1, dt=0.01, t_end=6, name="Nevistic-Primbs")


def _A(x: Array) -> Array:
    g = np.cos(2 * x[0]) + 2
    return np.array([[-1, 1], [-0.5, -0.5 * (1 - g**2)]])


def _B(x: Array) -> Array:
    return np.array([0, np.cos(2 * x[0]) + 2])
