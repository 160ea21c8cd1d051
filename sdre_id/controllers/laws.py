"""From a gain to an input."""

from functools import lru_cache

import numpy as np
from scipy.linalg.blas import dgemm, dgemv
from scipy.linalg.lapack import dgesv

from ..checks import Array, Matrix
from ..linalg import factorize


@lru_cache(maxsize=1)
def _identity(n: int) -> Array:
    return np.eye(n, order="F")


def predicted_input(A: Matrix, B: Array, K: Array, x: Array, dt: float) -> Array:
    """Return u = −K x̂, shape (m,), where x̂ = (I − dt (A − BK))⁻¹ x predicts the next state.

    Holding −Kx over a step overshoots when control is cheap; this law doesn't. If A is
    sparse, A − BK is not. But with M = I − dt A the prediction is M⁻¹x + dt M⁻¹B u, so one
    banded solve gives u.
    """
    if isinstance(A, np.ndarray):
        closed = dgemm(dt, B, K, -dt, A)
        closed += _identity(len(x))
        return dgemv(-1.0, K, dgesv(closed, x, True)[2])
    both = np.concatenate([x[None], B.T]).T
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
    return dgesv(np.eye(len(K)) - effect[:, 1:], effect[:, 0] / step)[2]
