"""A handful of states, where the number of calls matters more than the arithmetic.

The direct methods take R = I, and work on the Hamiltonian matrix H = [[A, −BBᵀ], [−Q, −Aᵀ]]. If the
columns of [X; Y] span its stable invariant subspace, then P = YX⁻¹. They are not accurate on
every input, so an answer whose `error` is not tiny gets refined.
"""

import math

import numpy as np
from scipy.linalg import lapack

from ..checks import Array
from .common import EPS, Failure, Gain, gain_scale, norm
from .dense import DenseNewton
from .forecast import Forecast
from .kronecker import by_kronecker


class TinyNewton(DenseNewton):
    """Tries the shortcuts for a few states before the general dense method."""

    def __init__(self) -> None:
        super().__init__()
        self.gains: Forecast | None = None

    def solve(self, A: Array, B: Array, Q: Array, floor: float) -> Gain:
        if len(A) <= 2:
            return self._direct(A, B, Q, floor)
        if self.gains is not None:
            try:
                gain = by_kronecker(A, B, Q, self.gains.next())
                self.gains.add(gain.K)
                return gain
            except Failure:
                self.gains = None
        gain = self._direct(A, B, Q, floor)
        self.gains = Forecast(gain.K, patience=7)  # Here a choice costs more than a poor guess.
        return gain

    def _direct(self, A: Array, B: Array, Q: Array, floor: float) -> Gain:
        try:
            gain = ({1: by_root, 2: by_formula}.get(len(A), by_eigenvectors))(A, B, Q)
            return gain if gain.error < 1e-9 else self.restart(A, B, Q, floor, gain.P)
        except Failure:  # The shortcuts don't apply where poles meet.
            return super().solve(A, B, Q, floor)


def by_eigenvectors(A: Array, B: Array, Q: Array) -> Gain:
    """Return the gain from the stable eigenvectors of H."""
    n = len(A)
    H = np.empty((2 * n, 2 * n))
    # Turning the sign of Y turns those of the off-diagonal blocks.
    H[:n, :n], H[:n, n:], H[n:, :n], H[n:, n:] = A, B.dot(B.T), Q, -A.T
    rates, frequencies, _, vectors, failed = lapack.dgeev(H, 0, 1)
    stable = vectors.T.compress(rates < 0, 0)
    rates = rates.tolist()
    slowest = min(map(abs, rates))
    if failed or len(stable) != n or not slowest > 1e-6 * max(rates + frequencies.tolist()):
        raise Failure("the closed loop has poles close to the imaginary axis")
    P, failed = lapack.dgesv(stable[:, :n], -stable[:, n:])[2:]
    if failed:
        raise Failure("the eigenvectors were dependent")
    K = B.T.dot(P)
    residual = norm(A.T.dot(P) + P.dot(A - B.dot(K)) + Q)
    return Gain(K, P, "eigenvectors", _error(residual / slowest, K, norm(P), norm(B)))


def by_root(A: Array, B: Array, Q: Array) -> Gain:
    """Return the gain for one state, from the larger root of 2ap − gp² + q = 0."""
    a, q, g = A.item(), Q.item(), B.dot(B.T).item()
    rate = math.hypot(a, math.sqrt(g * abs(q)))
    if not 0 < rate < math.inf or (a >= 0 and not g):
        raise Failure("the closed loop was not stable")
    P = np.array([[(rate + a) / g if a > 0 else q / (rate - a)]])  # Neither form cancels.
    return Gain(B.T.dot(P), P, "formula", EPS)


def by_formula(A: Array, B: Array, Q: Array) -> Gain:
    """Return the gain for two states, in closed form.

    The closed loop has the polynomial s² + αs + β, with β² = det H and α² = 2β + tr(H²)/2. The
    matrix H² − αH + βI removes the unstable subspace, so its first two columns are [X; Y].
    """
    (a, b), (c, d) = A.tolist()
    (g, h), (_, i) = B.dot(B.T).tolist()
    (q, r), (_, s) = Q.tolist()
    # The first columns of H² are [[e, f], [j, k], [0, t], [−t, 0]].
    e, f = a * a + b * c + g * q + h * r, b * (a + d) + g * r + h * s
    j, k = c * (a + d) + h * q + i * r, d * d + b * c + h * r + i * s
    t = (a - d) * r + c * s - b * q
    try:
        beta = math.sqrt(e * k - f * j + t * (c * g + (d - a) * h - b * i))
        alpha = math.sqrt(2 * beta + e + k)
        e, f, j, k = e - alpha * a + beta, f - alpha * b, j - alpha * c, k - alpha * d + beta
        det = e * k - f * j
        x = (alpha * q * k - (t + alpha * r) * j) / det
        y = ((t + alpha * r) * e - alpha * q * f) / det
        z = (alpha * s * e - (alpha * r - t) * f) / det
    except (ValueError, ZeroDivisionError):
        return by_eigenvectors(A, B, Q)
    # F = A − BBᵀP is checked for itself, so that no cancellation above goes unnoticed.
    e, f, j, k = a - g * x - h * y, b - g * y - h * z, c - h * x - i * y, d - h * y - i * z
    residual = math.hypot(
        (a + e) * x + (c + j) * y + q,
        (a + k) * y + c * z + f * x + r,
        (b + f) * y + (d + k) * z + s,
    )
    damping, stiffness = -(e + k), e * k - f * j
    if not 1e-6 * damping * damping < stiffness < 1e12 * damping * abs(damping):
        return by_eigenvectors(A, B, Q)
    P = np.array((x, y, y, z)).reshape(2, 2)
    K, drift = B.T.dot(P), residual * (1 / damping + damping / stiffness)
    return Gain(K, P, "formula", _error(drift, K, math.hypot(x, y, y, z), math.sqrt(g + i)))


def _error(drift: float, K: Array, size: float, reach: float) -> float:
    """Return the larger relative error of P and K, if P has the norm `size` and errs by `drift`."""
    return drift * max(1 / (size or 1), reach / gain_scale(K, size * reach))
