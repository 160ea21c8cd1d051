"""How far each row of the regression is to be trusted."""

import numpy as np

from ..checks import Array
from .noise import Noise
from .rows import ROUNDING, Rows

MEDIAN_OF_SQUARES = 0.455  # of a standard normal variable

NEXT_ORDER = 0.1
"""The error that is left in a row after a correction (b or c), as a part of that correction."""

CHANCE = 3.0
"""How many times the noise's variance a local mean square may reach by chance."""


class Weights:
    """The variance of each row's error: that of sensor noise, plus a local excess.

    The noise's level comes from the median residual. The excess is whatever else the residuals
    near a row show: a shock that the grid doesn't resolve, a boundary layer, a disturbance.

    Attributes:
        noise: The `Noise` of the stretch.
        unexplained: The sum of squares of the latest residual, beyond noise, in the `broad` rows.
    """

    def __init__(self, rows: Rows, theta: Array) -> None:
        self._rows = rows
        shape = np.ones(rows.stretch.frames.shape[1])
        if rows.pooled is not None:  # the states of an ODE have units and sensors of their own
            shape = _median(np.abs(rows.at(theta, rows.single)[-1]), 0) + ROUNDING * rows.level
        self.noise, self._variance = Noise(rows, shape), np.zeros(1)

    def rows_at(self, theta: Array) -> Array:
        """Return −∂r/∂θ and r, shape (P + 1, R, K), each row divided by its deviation at θ."""
        rows, in_time, in_space = self._rows, self._rows.in_time, self._rows.in_space
        on_grid = rows.pooled is None
        self._mixing = time, space = rows.equation.mixing(theta, self._variance[0] * on_grid)
        X = rows.equation.regression(rows.sums, time, space)
        single, expected = self.noise.of_residual(time, space)
        residuals = rows.single[0, 0] + np.tensordot(time[-2, :, None] * space[-2], rows.single)
        ratios = residuals**2 / single[in_space.groups[-1]]
        self._variance = _median(ratios, rows.pooled) / MEDIAN_OF_SQUARES
        expected *= self._variance
        self.unexplained = max((X[-1][rows.broad] ** 2 - CHANCE * expected[rows.broad]).sum(), 0.0)

        # The fit can hide a smooth error in the coefficients, so the corrections count as well.
        local = X[-1] ** 2 + NEXT_ORDER**2 * ((theta[0] * X[0]) ** 2 + (theta[1] * X[1]) ** 2)
        local = (in_space.neighbours @ (in_time.neighbours @ local).T).T
        excess = np.maximum(local - CHANCE * expected, 0)
        # No row is more than ten times as accurate as its band's average.
        average = in_time.average(excess)
        excess += 1e-2 * (in_space.average(average.T).T if on_grid else average)
        inverse = 1 / ((expected + excess) * rows.doubt + rows.floor)
        self._noisy = inverse * self._variance
        self._other = (excess * rows.doubt + rows.floor) * inverse
        X *= np.sqrt(inverse)
        return X

    def only_noise(self, theta: Array) -> bool:
        """Whether sensor noise accounts for the residual of θ in the widest rows."""
        self.rows_at(theta)
        return bool(self._other[self._rows.wide].mean() < 0.3)

    def spurious(self) -> Array:
        """Return the noise's part of each band's Gram matrix, for the latest `rows_at`."""
        return self.noise.gram(*self._mixing, self._noisy)

    def covariances(self, factors: Array) -> tuple[Array, Array]:
        """Return the covariances, (k, k), that noise and the excess give k sums of weighted r.

        `factors` has shape (k, R, K). The second result takes the rows to be independent.
        """
        noisy = factors * np.sqrt(self._noisy * self._rows.doubt)
        other = (factors * np.sqrt(self._other)).reshape(len(factors), -1)
        return self.noise.of_sums(*self._mixing, noisy), other @ other.T


def _median(values: Array, axis: int | None) -> Array:
    """Return the upper median, which is ten times quicker than `np.median` on small arrays."""
    values = values.reshape(-1, 1) if axis is None else values
    return np.partition(values, len(values) // 2, axis=0)[len(values) // 2]
