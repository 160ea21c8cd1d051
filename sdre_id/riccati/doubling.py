"""Dense solvers made of matrix products, which run much faster than a Schur decomposition.

The Cayley transform C = (F − pI)⁻¹(F + pI), with p > 0, maps the left half plane into the unit
disc. It turns a continuous-time equation into a discrete-time one, whose solution is a sum over
the powers of C. Each squaring of C doubles the number of terms summed. That the powers decay also
proves that F is stable.
"""

import math

import numpy as np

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
from .forecast import Forecast

MOST_SQUARINGS = 26
SINGLE_FROM = 48
"""States from which Newton's corrections are quicker in single precision."""


def first_shift(A: Array, B: Array, Q: Array) -> float:
    """Guess the geometric mean of the fastest and the slowest closed-loop pole."""
    fastest = abs(A).sum(axis=0).max() + math.sqrt(abs(np.vdot(B, Q @ B)))
    return float(fastest * math.pi / (len(A) + 1)) or 1.0


def doubling(A: Array, B: Array, Q: Array, shift: float) -> Array:
    """Return P with AᵀP + PA − PBBᵀP + Q = 0, by structure-preserving doubling.

    This is the method of Chu, Fan and Lin (2005). P is the cost over a horizon that doubles with
    each pass, E the transition over that horizon, and G its Gramian. Q must see every mode of A
    that isn't stable.
    """
    identity = np.eye(len(A))
    M = inverse(A - shift * identity)
    G = (M @ B) @ (M @ B).T
    W = 2 * shift * inverse(identity + G @ Q)
    E, G, P = identity + W @ M, W @ G, M.T @ Q @ W @ M
    for _ in range(MOST_SQUARINGS + 8):
        W = inverse(identity + G @ P)
        WE = W @ E
        P = P + E.T @ (P @ WE)
        G = G + E @ (W @ G) @ E.T
        E = E @ WE
        size = norm(E)
        if size < 1e-4:
            return (P + P.T) / 2
        if not size < 1e30:
            break
    raise Failure("doubling did not converge")


class Lyapunov:
    """Solves FᵀX + XF + W = 0 roughly, as X = 2p Σ (Cᵏ)ᵀMᵀWMCᵏ with M = (F − pI)⁻¹.

    `error` estimates the relative error of X. Raises `Failure` unless F is stable.
    """

    def __init__(self, F: Array, shift: float, single: bool) -> None:
        n = len(F)
        M = (F / shift).astype(np.float32 if single else float, order="C", copy=False)
        M.ravel()[:: n + 1] -= 1
        self.M = M = inverse(M)
        if single:
            M += 1e-15  # The inverse of a band decays into denormal numbers, which are slow.
        C = M + M
        C.ravel()[:: n + 1] += 1
        self.powers = []
        peak = 1.0
        while not (size := float((flat := C.ravel()).dot(flat))) < 1e-4:
            if not size < 1e24 or len(self.powers) == MOST_SQUARINGS:
                raise Failure("the closed loop was not stable")
            peak = max(peak, size / n)
            self.powers.append(C)
            C = C.dot(C)
        self.error = size + 2 ** len(self.powers) * peak * (1e-8 if single else 1e-16)
        self.scale, self.better_shift = 2 / shift, shift
        if len(self.powers) > 3:
            # What outlasts the powers is either too slow or too fast for the shift.
            survivor = C[0] + C[-1] + C[n // 2]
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
            residual = P.dot(A + F)
            residual = 0.5 * (residual + residual.T) + Q
            fresh = lyapunov is None
            if lyapunov is None:
                lyapunov = Lyapunov(F, self.shift, single)
                if single and lyapunov.error > 0.01:
                    lyapunov = Lyapunov(F, self.shift, single := False)
                self.shift = lyapunov.better_shift
            X = lyapunov.solve(residual)
            # No later step would correct an antisymmetric part, and forecasts would amplify it.
            P = P + X
            P = 0.5 * (P + P.T)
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
