"""The course that a moving target will take, without its jumps."""

from collections.abc import Callable

import numpy as np

from ..checks import Array
from .tuning import JUMP_HALVINGS, JUMP_SHARE

ENDED = (LookupError, ValueError)
"""What a target from a table or an interpolant raises beyond its last time. It then stays."""


def preview(target: Callable[[float], Array], now: Array, times: Array) -> Array | None:
    """Return the target at the rising `times`, shape (k, n), given that it is `now` at the first.

    A jump is a change of set point, which counts only once it has happened, so it is taken out.
    Returns None if the target stays until its next jump or the last time.
    """
    course, last, moved = np.tile(now, (len(times), 1)), now, False
    for k in range(1, len(times)):
        try:
            value = target(times[k])
            change = value - last - (jump := _jump(target, times[k - 1], last, times[k], value))
        except ENDED:
            break
        moved = moved or bool(change.any() and not jump.any())
        if jump.any() and not moved:
            break
        course[k:], last = course[k - 1] + change, value
    return course if moved else None


def _jump(target: Callable[[float], Array], a: float, left: Array, b: float, right: Array) -> Array:
    """Return the change from time a to b that bisection can't split up, or zeros if it can."""
    least = JUMP_SHARE * np.abs(right - left).max()
    for _ in range(JUMP_HALVINGS):
        if np.abs(right - left).max() <= least:
            return 0 * left
        middle = target((a + b) / 2)
        if np.abs(middle - left).max() > np.abs(right - middle).max():
            b, right = (a + b) / 2, middle
        else:
            a, left = (a + b) / 2, middle
    return right - left
