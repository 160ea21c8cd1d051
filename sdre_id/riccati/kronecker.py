"""Newton's method for a handful of states, with its Lyapunov equation as one linear system."""

from functools import cache

import numpy as np
from scipy.linalg import blas, lapack

from ..checks import Array
from .common import EPS, TOLERANCE, Failure, Gain, gain_scale, norm


@cache
def _tables(n: int) -> tuple[Array, ...]:
    """Return what turns FᵀX + XF = W into a system for the upper triangle of X.

    These are the places of that triangle in a matrix, the place of each entry in the triangle,
    the places of each term's factor in Fᵀ and in the system's transposed matrix, and right-hand
    sides for W = I.
    """
    rows, columns = np.triu_indices(n)
    equations, unpack = np.arange(len(rows)), np.empty((n, n), np.intp)
    unpack[rows, columns] = unpack[columns, rows] = equations
    # Equation (i, j) adds up F[k, i] X[k, j] and F[k, j] X[k, i] over k.
    sources = n * np.array([rows, columns]) + np.arange(n)[:, None, None]
    targets = len(rows) * unpack[:, [columns, rows]] + equations
    loads = np.tile(1.0 * (rows == columns), (2, 1))
    return rows * n + columns, unpack, sources.ravel(), targets.ravel(), loads


def by_kronecker(A: Array, B: Array, Q: Array, guess: Array, retries: int = 3) -> Gain:
    """Return the gain for R = I, from a good guess G.

    With F = A − BG and δ = BᵀP − G, the Riccati equation reads FᵀP + PF + Q + GᵀG − δᵀδ = 0.
    Taking δ = 0 is Newton's step. Later steps take δ from the one before, and reuse the factors.
    F is stable if FᵀY + YF + I = 0 gives a positive definite Y, and a residual of norm ρ leaves an
    error of at most ρY in P.
    """
    pack, unpack, sources, targets, loads = _tables(len(A))
    closed = blas.dgemm(1.0, B, guess, -1.0, A).T  # −Fᵀ
    system = np.bincount(targets, closed.take(sources), len(pack) ** 2)
    rounding, loads = EPS * norm(system), loads.copy()
    W = blas.dgemm(1.0, guess.T, guess, 1.0, Q).T
    loads[0] = W.take(pack)
    lu, pivots, solved, singular = lapack.dgesv(system.reshape(len(pack), -1).T, loads.T, True)
    both = solved.T.take(unpack, 1)
    P, Y = both[0], both[1]
    if singular or lapack.dpotrf(Y)[1]:
        raise Failure("the closed loop was not stable")
    K, size, reach = B.T.dot(P), norm(P), norm(B)
    sensitivity = norm(Y) * max(1 / (size or 1), reach / gain_scale(K, size * reach))
    change, last = K - guess, 10.0
    residual = norm(change) ** 2
    while not (error := sensitivity * (residual + rounding * size)) < TOLERANCE:
        # Steps that contract this fast can't carry a pole across the imaginary axis.
        if not error < 0.1 * last:
            if not retries:
                raise Failure("Newton's method did not converge")
            return by_kronecker(A, B, Q, K, retries - 1)
        taken, last = change.T.dot(change), error
        P = lapack.dgetrs(lu, pivots, (W - taken).take(pack))[0].take(unpack)
        K = B.T.dot(P)
        residual = norm((change := K - guess).T.dot(change) - taken)
    return Gain(K, P, "kronecker", error)
