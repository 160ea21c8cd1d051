"""Garrard and Jordan's model of the F-8 aircraft near stall."""

import numpy as np

from ..checks import Array
from ..models import Model
from .problem import Problem


def f8() -> Problem:
    """The angle of attack x₁, the pitch x₂ and its rate x₃, in radians; u deflects the tail.

        x₁' = −0.877x₁ + x₃ + 0.47x₁² − 0.088x₁x₃ − 0.019x₂² + 3.846x₁³ − x₁²x₃
              + (−0.215 + 0.28x₁²) u
        x₂' = x₃
        x₃' = −4.208x₁ − 0.396x₃ − 0.47x₁² − 3.564x₁³ + (−20.967 + 6.265x₁²) u

    With Q = 0.25 and R = 1, LQR recovers from the start x₁ = 25° and diverges from 27°.
    """
    model = Model(_A, _B, states=3)
    return Problem(model, x0=[np.radians(25), 0, 0], Q=0.25, R=1, dt=0.02, t_end=12, name="F-8")


def _A(x: Array) -> Array:
    attack, pitch, _ = x.tolist()
    return np.array(
        [
            [
                -0.877 + 0.47 * attack + 3.846 * attack**2,
                -0.019 * pitch,
                1 - 0.088 * attack - attack**2,
            ],
            [0, 0, 1],
            [-4.208 - 0.47 * attack - 3.564 * attack**2, 0, -0.396],
        ]
    )


def _B(x: Array) -> Array:
    return np.array([-0.215 + 0.28 * x[0] ** 2, 0, -20.967 + 6.265 * x[0] ** 2])
