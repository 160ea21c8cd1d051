"""From a gain to an input."""

import numpy as np

from ..checks import Array, Matrix
from ..linalg import factorize


def predicted_input(A: Matrix, B: Array, K: Array, x: Array, dt: float) -> Array:
    """Return u = −K x̂, shape (m,), where x̂ = (I − dt (A − BK))⁻¹ x predicts the next state.

    Holding −Kx over a step overshoots when control is cheap; this law doesn't. With
    M = I − dt A the prediction is M⁻¹x + dt M⁻¹B u, so one banded solve gives u.
    """
    both = np.column_stack([x, B])
    # M is singular if A has the eigenvalue 1/dt, although the law is smooth there. A nudge of dt
    # steps past it, at an error of that relative size.
    for step in (dt, dt * (1 + 1e-8)):
        try:
            solved = factorize(A, 1 / step).solve(both)  # −dt M⁻¹ [x, B]
        except np.linalg.LinAlgError:
            continue
        if np.abs(solved).max() <= 1e9 * step * np.abs(both).max():
            break
    effect = K @ solved
    return np.linalg.solve(np.eye(len(K)) - effect[:, 1:], effect[:, 0] / step)


def integrator_gain(B: Array, Q: Matrix, R: Array) -> Array:
    """Return the LQR gain, shape (m, n), of x' = Bu on the range of B. It needs no A.

    With R = LLᵀ and S = L⁻¹BᵀQB L⁻ᵀ, it is K = L⁻ᵀ S^(−1/2) L⁻¹BᵀQ.
    """
    scale = np.linalg.inv(np.linalg.cholesky(R))
    weighted = scale @ (Q @ B).T
    values, vectors = np.linalg.eigh(weighted @ B @ scale.T)
    acting = values > 1e-12 * values[-1]  # inputs may repeat each other, or do nothing
    inverse_root = vectors[:, acting] / np.sqrt(values[acting]) @ vectors[:, acting].T
    return scale.T @ inverse_root @ weighted
