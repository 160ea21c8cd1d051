"""Finite-horizon gains of a large sparse system, at a cost that is linear in its size."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import cho_solve, cholesky

from ..checks import Array, Matrix
from .rosenbrock import Rosenbrock


def condensed_gains(
    A: Matrix, B: Array, Q: Matrix, R: Array, h: float, horizons: Sequence[int]
) -> Iterator[Array]:
    """Yield the gains, shape (m, n), of x' = Ax + Bu for so many inputs, each held for h.

    Each minimises Σ (x_{k+1}ᵀQx_{k+1} + u_kᵀRu_k), with the states eliminated. If A_d and B_d are
    one `Rosenbrock` step and G_k = A_dᵏB_d, the Hessian in the N inputs has the blocks

        H_ij = Σ_k G_{k−i}ᵀ Q G_{k−j} + R δ_ij.

    With Y the first m columns of H⁻¹, the gain is Kᵀ = Σ_k (A_dᵀ)ᵏ⁺¹ Q Σ_i G_{k−i} Y_i. We number
    the inputs from the last, so that the H of each horizon is a leading block of the longest.
    """
    step, m, longest = Rosenbrock(A, h), len(R), max(horizons)
    responses = [step.change(B)]
    while len(responses) < longest:
        responses.append(step.transition(responses[-1]))
    G = np.hstack(responses)
    QG = Q @ G
    H = (G.T @ QG).reshape(longest, m, longest, m)
    for i in range(1, longest):
        H[i, :, 1:] += H[i - 1, :, :-1]
    root = cholesky(H.reshape(longest * m, -1) + np.kron(np.eye(longest), R))
    for N in horizons:
        Y = cho_solve((root[: N * m, : N * m], False), np.eye(N * m, m, m - N * m))
        adjoint = np.zeros(B.shape)
        for later in range(N):
            adjoint = step.transition(adjoint + QG[:, : (N - later) * m] @ Y[later * m :], True)
        yield adjoint.T
