"""A handful of states, where the number of calls matters more than the arithmetic."""

import numpy as np
from scipy.linalg import lapack

from ..checks import Array
from .common import Failure, Gain, gain_scale, norm


def by_eigenvectors(A: Array, B: Array, Q: Array) -> Gain:
    """Return the gain for R = I, from the Hamiltonian matrix H = [[A, −BBᵀ], [−Q, −Aᵀ]].

    If the columns of [X; Y] span its stable invariant subspace, then P = YX⁻¹.
    """
    n = len(A)
    H = np.empty((2 * n, 2 * n))
    # Turning the sign of Y turns those of the off-diagonal blocks.
    H[:n, :n], H[:n, n:], H[n:, :n], H[n:, n:] = A, B.dot(B.T), Q, -A.T
    rates, frequencies, _, vectors, failed = lapack.dgeev(H, 0, 1)
    stable = vectors.T[rates < 0]
    rates = rates.tolist()
    slowest = min(map(abs, rates))
    if failed or len(stable) != n or not slowest > 1e-6 * max(rates + frequencies.tolist()):
        raise Failure("the closed loop has poles close to the imaginary axis")
    P, failed = lapack.dgesv(stable[:, :n], -stable[:, n:])[2:]
    K = B.T.dot(P)
    residual = A.T.dot(P) + P.dot(A - B.dot(K)) + Q
    reach = norm(B)
    error = norm(residual) / slowest * reach / gain_scale(K, norm(P) * reach)
    if failed:
        raise Failure("the eigenvectors were dependent")
    return Gain(K, P, "eigenvectors", error)
