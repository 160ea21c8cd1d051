"""Newton's method for a sequence of dense models, by matrix products.

The Cayley transform C = (F − pI)⁻¹(F + pI), with p > 0, maps the left half plane into the unit
disc. It turns a Lyapunov equation into a sum over the powers of C, and each squaring of C doubles
the number of terms summed (Smith, 1968). That the powers decay also proves that F is stable.
"""

import numpy as np
from scipy.linalg import blas

from ..checks import Array
from .common import (
    TOLERANCE,
    Failure,
    Gain,
    error_after,
    error_by_residual,
    gain_scale,
    inverse,
    norm,
)
from .doubling import doubling, first_shift
from .forecast import Forecast

MOST_SQUARINGS = 26
SINGLE_FROM = 48
"""States from which Newton's corrections are quicker in single precision."""


class Lyapunov:
    """Solves FᵀX + XF + W = 0 roughly, as X = 2p Σ (Cᵏ)ᵀMᵀWMCᵏ with M = (F − pI)⁻¹.

    `error` estimates the relative error of X. Raises `Failure` unless F is stable.
    """

    def __init__(self, F: Array, shift: float, single: bool) -> None:
        n = len(F)
        # One block, which the allocator reuses. Separate arrays cost page faults at every step.
        block = np.empty((MOST_SQUARINGS + 1, n, n), np.float32 if single else float)
        np.divide(F, shift, out=block[0]).ravel()[:: n + 1] -= 1
        self.M = M = inverse(block[0])
        if single:
            M += 1e-15  # The inverse of a band decays into denormal numbers, which are slow.
        C = np.add(M, M, out=block[0])
        C.ravel()[:: n + 1] += 1
        self.powers = [C]
        peak = 1.0
        dot = blas.sdot if single else blas.ddot
        while not (size := dot(flat := C.ravel(), flat)) < 0.01:
            if not size < 1e24 or len(self.powers) > MOST_SQUARINGS:
                raise Failure("the closed loop was not stable")
            peak = max(peak, size / n)
            self.powers.append(C := C.dot(C, block[len(self.powers)]))
        self.error = size * size + 2 ** len(self.powers) * peak * (1e-8 if single else 1e-16)
        self.scale, self.better_shift = 2 / shift, shift
        if len(self.powers) > 3:
            # What outlasts the powers is either too slow or too fast for the shift.
            survivor = (C[0] + C[-1] + C[n // 2]).dot(C)
            self.better_shift *= 1.3 if norm(survivor.dot(F)) > shift * norm(survivor) else 1 / 1.3

    def solve(self, W: Array) -> Array:
        """Return X, in double precision."""
        scale = self.scale
        if self.M.dtype != W.dtype:
            size = norm(W) or 1.0  # Single precision has a narrow range.
            W, scale = (W / size).astype(self.M.dtype), scale * size
        X = self.M.T.dot(W).dot(self.M)
        for C in self.powers:
            X += C.T.dot(X).dot(C)
        return np.multiply(X, scale, dtype=float)


class DenseNewton:
    """Newton's method from a forecast of P, with doubling for the first P and after a jump."""

    def __init__(self) -> None:
        self.forecast: Forecast | None = None
        self.shift = 1.0

    def solve(self, A: Array, B: Array, Q: Array, floor: float) -> Gain:
        """Return the gain for R = I. `floor` is a lower bound on the eigenvalues of Q."""
        if self.forecast is not None:
            try:
                gain = self.refine(A, B, Q, floor, self.forecast.next())
                self.forecast.add(gain.P)
                return gain
            except Failure:
                self.forecast = None
        gain = self.restart(A, B, Q, floor, doubling(A, B, Q, first_shift(A, B, Q)))
        gain.method = "doubling"
        return gain

    def restart(self, A: Array, B: Array, Q: Array, floor: float, P: Array) -> Gain:
        """Refine and verify a P from another method, and forecast from it."""
        self.shift = first_shift(A, B, Q)
        gain = self.refine(A, B, Q, floor, (P + P.T) / 2)
        self.forecast = Forecast(gain.P)
        return gain

    def refine(self, A: Array, B: Array, Q: Array, floor: float, P: Array) -> Gain:
        """Repeat P ← P + X, where FᵀX + XF + residual(P) = 0 and F = A − BBᵀP."""
        single = len(A) >= SINGLE_FROM
        K, reach = B.T.dot(P), norm(B)
        lyapunov, previous = None, None
        for _ in range(8):
            F = A - B.dot(K)
            # The residual is the symmetric part of this, and the rest would swamp single precision.
            residual = P.dot(A + F) + Q
            if single:
                residual = 0.5 * (residual + residual.T)
            fresh = lyapunov is None
            if lyapunov is None:
                lyapunov = Lyapunov(F, self.shift, single)
                if single and lyapunov.error > 0.01:
                    lyapunov = Lyapunov(F, self.shift, single := False)
                self.shift = lyapunov.better_shift
            X = lyapunov.solve(residual)
            X += P  # No step corrects an antisymmetric part of P, so it is dropped here.
            last, P = P, 0.5 * (X + X.T)
            X = P - last
            K, change = B.T.dot(P), norm(B.T.dot(X))
            size, moved = norm(P), norm(X)
            scale = gain_scale(K, size * reach)
            step = max(change / scale, moved / (size or 1))
            error = min(error_after(step, previous), error_by_residual(change, floor * fresh))
            error += min(lyapunov.error * moved * reach / scale, 100 * step)
            if error < TOLERANCE:
                return Gain(K, P, "newton", error)
            if not step < 1.5 * (previous or 1):
                break
            if step > (0.05 * previous if previous else 0.02):
                lyapunov = None
            previous = step
        raise Failure("Newton's method did not converge")
