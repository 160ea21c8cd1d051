"""Newton's method for a handful of states, with each Lyapunov equation as one linear system."""

from functools import cache

import numpy as np
from scipy.linalg import lapack

from ..checks import Array
from .common import EPS, TOLERANCE, Failure, Gain, gain_scale, norm


@cache
def _tables(n: int) -> tuple[Array, Array, Array, Array]:
    """Return what turns FᵀX + XF = W into a system for the upper triangle of X.

    These are the places of that triangle in a matrix, the place of each entry in the triangle,
    the linear map from F to the system's transposed matrix, and right-hand sides for W = I.
    """
    rows, columns = np.triu_indices(n)
    unpack = np.empty((n, n), int)
    unpack[rows, columns] = unpack[columns, rows] = np.arange(len(rows))
    X = np.eye(len(rows))[:, None, unpack]
    F = np.eye(n * n).reshape(-1, n, n)
    images = (F.mT @ X + X @ F)[:, :, rows, columns]
    system = images.swapaxes(1, 2).reshape(-1, n * n)
    return rows * n + columns, unpack, system, np.tile(1.0 * (rows == columns), (2, 1))


def by_kronecker(A: Array, B: Array, Q: Array, K: Array) -> Gain:
    """Return the gain for R = I, from a good guess K, by Kleinman's iteration.

    With F = A − BK, each step solves FᵀP + PF + Q + KᵀK = 0, and also FᵀY + YF + I = 0. F is
    stable if Y is positive definite, and the step leaves an error of at most ‖δK‖²Y in P.
    """
    pack, unpack, system, loads = _tables(len(A))
    loads, reach = loads.copy(), norm(B)
    for _ in range(4):
        entries = system.dot((B.dot(K) - A).ravel())
        loads[0] = (K.T.dot(K) + Q).take(pack)
        solved, singular = lapack.dgesv(entries.reshape(len(pack), -1).T, loads.T)[2:]
        both = solved.T.take(unpack, 1)
        P, Y, last = both[0], both[1], K
        K = B.T.dot(P)
        if singular or lapack.dpotrf(Y)[1]:
            break
        size, change = norm(P), norm(K - last)
        drift = norm(Y) * (change * change + EPS * norm(entries) * size)
        error = drift * max(1 / (size or 1), reach / gain_scale(K, size * reach))
        if error < TOLERANCE:
            return Gain(K, P, "kronecker", error)
    raise Failure("Newton's method did not converge")
