"""A pole that is to be balanced on a cart."""

import math
from functools import partial

import numpy as np

from .. import checks
from ..checks import Array
from ..models import Model
from .problem import Problem

GRAVITY = 9.81


def cart_pole(*, cart_mass: float = 1.0, pole_mass: float = 0.3, length: float = 0.5) -> Problem:
    """A point mass m on a rod of length l, hinged on a cart of mass M that a force u pushes.

        p'' = (u + m sin θ (l θ'² − g cos θ)) / (M + m sin²θ)
        θ'' = (g sin θ − p'' cos θ) / l

    The states are (p, p', θ, θ'), with θ = 0 upright. At θ = ±90° the force can't turn the pole.
    """
    M, m = checks.positive("cart_mass", cart_mass), checks.positive("pole_mass", pole_mass)
    sizes = M, m, checks.positive("length", length)
    model = Model(partial(_A, *sizes), partial(_B, *sizes), states=4)
    return Problem(model, x0=[0, 0, 0.6, 0], R=1, dt=0.02, t_end=10, name="cart-pole")


def _A(M: float, m: float, length: float, x: Array) -> Array:
    angle, rate = x[2:].tolist()
    sin, cos = math.sin(angle), math.cos(angle)
    gravity = GRAVITY * (sin / angle if angle else 1)
    share = m / (M + m * sin**2)
    by_angle, by_rate = -share * gravity * cos, share * length * rate * sin  # the parts of p''
    return np.array(
        [
            [0, 1, 0, 0],
            [0, 0, by_angle, by_rate],
            [0, 0, 0, 1],
            [0, 0, (gravity - by_angle * cos) / length, -by_rate * cos / length],
        ]
    )


def _B(M: float, m: float, length: float, x: Array) -> Array:
    return np.array([0, 1, 0, -math.cos(x[2]) / length]) / (M + m * math.sin(x[2]) ** 2)
