"""Noticing that the model's predictions have started to miss."""

import numpy as np

from ..checks import Array
from .equation import Equation
from .stretch import Stretch

MISS = 3.5
"""How many times larger than the recent ones a residual must be to count as a miss."""

NEGLIGIBLE = 3e-4
"""The part of a step's change that a residual may always reach."""


def usual(equation: Equation, stretch: Stretch, coefficients: Array, theta: Array) -> Array:
    """Return the largest residual and change of the last transitions, for each width, (2, ·)."""
    recent = max(5, 16 // equation.library.states)  # few states make a residual's size erratic
    return _sizes(equation, stretch[-recent:], coefficients, theta).max(axis=1)


def first_miss(
    equation: Equation, stretch: Stretch, coefficients: Array, theta: Array, reference: Array
) -> int | None:
    """Return the first transition whose residual is far above the `usual` one, if there is one."""
    residual, change = _sizes(equation, stretch, coefficients, theta)
    # Noise stays the same as the motion grows, and discretisation error grows with it.
    allowed = reference[0] * np.maximum(change / reference[1], 1)
    misses = (residual > MISS * allowed + NEGLIGIBLE * change).any(axis=1)
    return int(misses.argmax()) if misses.any() else None


def _sizes(equation: Equation, stretch: Stretch, coefficients: Array, theta: Array) -> Array:
    parts = np.array(equation.misfit(stretch, coefficients, theta))
    return np.sqrt(parts**2 @ equation.windows.members.T + np.finfo(float).tiny)
