"""Windows over the latest samples, on every time scale, and whether the state rests in one."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..checks import Array
from .tuning import BLOCK, SIGNIFICANT, SLOWING

ROWS, LATE = 6 * BLOCK, 3 * BLOCK
"""A window has six blocks. Its mean is that of the last three, which a transient has left."""

ROUNDING = 1e-12
MEDIAN_STEP = 0.954  # of |a − b|, for two independent standard normal numbers

# A least-squares slope is a mean of the rate with parabolic weights, so the mean gets them too.
_TIMES = np.linspace(-1, 1, 2 * LATE + 1)[1::2]
MEAN_AND_SLOPE = np.array([(1 - _TIMES**2) / (1 - _TIMES**2).sum(), _TIMES / (_TIMES @ _TIMES)])


def extend(levels: list[Array], count: int, rows: Array) -> Iterator[int]:
    """Add the `count`-th block of samples, shape (BLOCK, k), and yield each full level it changes.

    `levels[j]` holds the latest ROWS means of 2ʲ samples each. So a slow plant meets the same
    tests as a quick one, and the memory grows only as the logarithm of the time.
    """
    for j in range((count & -count).bit_length()):  # while 2ʲ divides the count
        if j:
            rows = (rows[-2 * BLOCK :: 2] + rows[1 - 2 * BLOCK :: 2]) / 2
        if j == len(levels):
            levels.append(rows)
        else:
            levels[j] = rows = np.concatenate([levels[j][BLOCK - ROWS :], rows])
        if len(rows) == ROWS:
            yield j


class Window:
    """The `rows` (x, u, t) of one level, shape (ROWS, n + m + 1). `weights` (n,) make the norm.

    Attributes:
        x, u: The means.
        change, time: How far x and t move in half of the late rows. Their ratio is the mean of x'.
        span: The first and the last time of the late rows.
    """

    def __init__(self, rows: Array, weights: Array) -> None:
        n, (mean, slope) = len(weights), MEAN_AND_SLOPE.dot(rows[-LATE:])
        self.states, self.inputs, self.weights = rows[:, :n], rows[-LATE:, n:-1], weights
        self.x, self.u, self.change, self.time = mean[:n], mean[n:-1], slope[:n], slope[-1]
        self.span = mean[-1] + np.array([-self.time, self.time])

    def norm(self, x: Array) -> float:
        """Return the weighted norm of x, shape (n,)."""
        return math.sqrt((x * x).dot(self.weights))

    @property
    def duration(self) -> float:
        """The time that the whole window spans."""
        return 2 * self.time * ROWS / LATE

    @property
    def frozen(self) -> Array:
        """Which states, shape (n,), keep one value all through the last block."""
        return np.ptp(self.states[-BLOCK:], axis=0) <= ROUNDING * np.abs(self.x)

    @cached_property
    def noise(self) -> Array:
        """The deviation of a row's noise, shape (n,). A jump or a glitch doesn't raise it."""
        steps = np.sort(np.abs(self.states[1:] - self.states[:-1]), axis=0)
        return steps[len(steps) // 2] / MEDIAN_STEP

    @cached_property
    def drift(self) -> float:
        """How far x moves in the late rows beyond its noise, or ∞ unless it is slowing down.

        Each move from one block's mean to the next must be a fraction of the one before. So a
        sweep at a constant speed, however slow, is no rest.
        """
        moves = np.abs(np.diff(self.states.reshape(ROWS // BLOCK, BLOCK, -1).mean(axis=1), axis=0))
        beyond = np.maximum(moves - SIGNIFICANT * math.sqrt(2 / BLOCK) * self.noise, 0)
        sizes = np.sqrt(beyond**2 @ self.weights)
        return sizes[-2:].sum() if (sizes[1:] <= SLOWING * sizes[:-1]).all() else math.inf

    def chance(self, memory: float) -> float:
        """Return a bound on what noise adds to the norm of x + x' · `memory` · `duration`.

        The bound is on a χ² variable, and is tighter the more states share the noise.
        """
        shares = self.weights * self.noise**2
        if not (total := shares.sum()):
            return 0.0
        spread = np.linalg.norm([1, 2 * memory * ROWS / LATE] @ MEAN_AND_SLOPE)
        return spread * math.sqrt(total) * (1 + (SIGNIFICANT - 1) * np.linalg.norm(shares / total))
