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

OVERLAP = 2.3
"""The most by which the overlap of windows raises the variance of a sum over white errors."""


class Weights:
    """The variance of each row's error: that of the noise, plus a local excess.

    The noise's level comes from the median residual. The excess is whatever else the residuals
    near a row show: a shock that the grid doesn't resolve, a boundary layer, a disturbance.

    Attributes:
        noise: The `Noise` of the stretch.
        excess: The mean share of the latest variances that is not noise.
        unexplained: The sum of squares of the latest residual, beyond noise, in the `broad` rows.
    """

    def __init__(self, rows: Rows, theta: Array) -> None:
        self._rows = rows
        shape = np.ones(rows.stretch.frames.shape[1])
        if not rows.on_grid:  # the states of an ODE have units and sensors of their own
            residual = rows.residual(*rows.equation.mixing(theta, 0))
            shape = _median(np.abs(residual)) + ROUNDING * rows.level
        self.noise, self._sensor = Noise(rows, shape), np.zeros(1)

    def rows_at(self, theta: Array) -> Array:
        """Return −∂r/∂θ and r, shape (P + 1, R, K), each row divided by its deviation at θ."""
        rows, in_time, in_space = self._rows, self._rows.in_time, self._rows.in_space
        self._mixing = time, space = rows.equation.mixing(theta, self._sensor[0] * rows.on_grid)
        X = rows.equation.regression(rows.sums, time, space)

        self._sensor, residual, single, expected = self._level(time, space)
        process = np.zeros(1)
        if not rows.on_grid:
            share = _process_share(residual)
            process, self._sensor = share * self._sensor * single, (1 - share) * self._sensor
        expected = expected * self._sensor + process
        self.unexplained = max((X[-1][rows.broad] ** 2 - CHANCE * expected[rows.broad]).sum(), 0.0)

        # The fit can hide a smooth error in the coefficients, so the corrections count as well.
        local = X[-1] ** 2 + NEXT_ORDER**2 * ((theta[0] * X[0]) ** 2 + (theta[1] * X[1]) ** 2)
        local = (in_space.neighbours @ (in_time.neighbours @ local).T).T
        excess = np.maximum(local - CHANCE * expected, 0)
        # No row is more than ten times as accurate as its band's average.
        average = in_time.average(excess)
        excess += 1e-2 * (in_space.average(average.T).T if rows.on_grid else average)

        other = excess * rows.doubt + rows.floor
        inverse = 1 / (expected * rows.doubt + other)
        self._shares = inverse * self._sensor, inverse * process, inverse * other
        self.excess = self._shares[2].mean()
        X *= np.sqrt(inverse)
        return X

    def level(self, theta: Array) -> Array:
        """Return the variance of sensor noise that would explain the residual of θ."""
        return self._level(*self._rows.equation.mixing(theta, 0))[0]

    def only_noise(self, theta: Array) -> bool:
        """Whether noise accounts for the residual of θ in the widest rows."""
        self.rows_at(theta)
        return bool(self._shares[2][self._rows.wide].mean() < 0.3)

    def spurious(self) -> Array:
        """Return the sensor noise's part of each band's Gram matrix, for the latest `rows_at`."""
        return self.noise.gram(*self._mixing, self._shares[0])

    def covariances(self, factors: Array) -> tuple[Array, Array]:
        """Return the covariances, (k, k), that noise and the excess give k sums of weighted r.

        `factors` has shape (k, R, K). The second result takes the rows to be independent.
        """
        sensor, process, other = self._shares
        noise = self.noise.of_sums(*self._mixing, factors * np.sqrt(sensor * self._rows.doubt))
        if process.any():
            noise += OVERLAP * _gram(factors * np.sqrt(process * self._rows.doubt))
        return noise, _gram(factors * np.sqrt(other))

    def _level(self, time: Array, space: Array) -> tuple[Array, Array, Array, Array]:
        """Return that variance, the residuals that gave it, and `Noise.of_residual`."""
        narrow = self._rows.in_space.groups[-1]
        single, expected = self.noise.of_residual(time, space)
        residual = self._rows.residual(time, space, narrow)
        ratios = residual**2 / single[narrow]
        ratios = ratios.reshape(-1, 1) if self._rows.on_grid else ratios
        return _median(ratios) / MEDIAN_OF_SQUARES, residual, single, expected


def _process_share(residual: Array) -> Array:
    """Return the part of each state's residual that is a disturbance, and not the sensor's error.

    A sensor's error enters two successive residuals with opposite signs, so they have correlation
    −½. Those of a white disturbance have none.
    """
    correlation = (residual[1:] * residual[:-1]).sum(axis=0) / ((residual**2).sum(axis=0) + 1e-300)
    share = np.minimum(1 + 2 * correlation, 1)
    return share * (share > 3 / len(residual) ** 0.5)


def _gram(values: Array) -> Array:
    flat = values.reshape(len(values), -1)
    return flat @ flat.T


def _median(values: Array) -> Array:
    """Return each column's upper median, which is much quicker than `np.median` on small arrays."""
    return np.partition(values, len(values) // 2, axis=0)[len(values) // 2]
