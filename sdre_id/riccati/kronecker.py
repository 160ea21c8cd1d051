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
    error of at most ρY in P. If the steps contract slowly, G is replaced, up to `retries` times.
    """
    pack, unpack, sources, targets, loads = _tables(len(A))
    terms = blas.dgemm(1.0, B, guess, -1.0, A).ravel("F")[sources]
    system, loads = np.bincount(targets, terms), loads.copy()
    loads[0] = W = blas.dgemm(1.0, guess.T, guess, 1.0, Q).ravel("F")[pack]
    lu, pivots, solved, singular = lapack.dgesv(system.reshape(len(pack), -1).T, loads.T, True)
    P, Y = solved[:, 0][unpack], solved[:, 1][unpack]
    if singular or lapack.dpotrf(Y.T)[1]:
        raise Failure("the closed loop was not stable")
    K, size, reach = B.T.dot(P), norm(P), norm(B)
    sensitivity = norm(Y) * (reach / gain_scale(K, size * reach) or 1 / (size or 1))
    change, last = K - guess, 10.0
    residual, rounding = norm(change) ** 2, EPS * norm(terms) * size
    while not (error := sensitivity * (residual + rounding)) < TOLERANCE:
        # Steps that contract this fast can't carry a pole across the imaginary axis.
        if not error < 0.1 * last:
            if not retries:
                raise Failure("Newton's method did not converge")
            return by_kronecker(A, B, Q, K, retries - 1)
        taken, last = change.T.dot(change), error
        P = lapack.dgetrs(lu, pivots, W - taken.take(pack))[0][unpack]
        K = B.T.dot(P)
        residual = norm((change := K - guess).T.dot(change) - taken)
    return Gain(K, P, "kronecker", error)
