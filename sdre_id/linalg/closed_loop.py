"""One implicit Euler step of the closed loop x' = (A − BK) x."""

from functools import lru_cache

import numpy as np
from scipy.linalg.blas import dgemm, dnrm2
from scipy.linalg.lapack import dgesv

from ..checks import Array, Matrix
from .factors import factorize

PERTURBATION = 1e-8
"""About √eps: the relative change of dt whose own error equals the cancellation that it leaves."""


def solve_closed_loop(A: Matrix, B: Array, K: Array, x: Array, dt: float) -> Array:
    """Return x̂ = (I − dt (A − BK))⁻¹ x, for A (n, n), B (n, m), K (m, n) and x (n,).

    A − BK must not have the eigenvalue 1/dt, which holds if it is stable. A itself may.

    If A is sparse, A − BK is not. But with M = I − dt A and u = −K x̂ the solution is
    x̂ = M⁻¹x + dt M⁻¹B u, which leaves one sparse factorisation and an m × m system for u.
    """
    if isinstance(A, np.ndarray):
        closed = dgemm(dt, B, K, -dt, A)
        closed += _identity(len(x))
        return dgesv(closed, x, True)[2]
    both = np.concatenate([x[None] / dt, B.T]).T
    # If A has the eigenvalue 1/dt then M is singular, although x̂ is smooth in dt there.
    for step in (dt, dt * (1 + PERTURBATION)):
        try:
            solved = factorize(A, 1 / step).solve(both)  # −[M⁻¹x, dt M⁻¹B]
        except np.linalg.LinAlgError:
            continue
        if PERTURBATION * dnrm2(solved.ravel("K")) <= dt * dnrm2(both.ravel("K")):
            break
    effect = K.dot(solved)
    u = dgesv(_identity(len(K)) - effect[:, 1:], effect[:, 0])[2]
    return -solved[:, 0] - solved[:, 1:].dot(u)


@lru_cache(maxsize=2)
def _identity(n: int) -> Array:
    return np.eye(n, order="F")
