"""What the solvers share.

They all take R = I. With R = LLᵀ, the pair (A, BL⁻ᵀ) has the same P, and its gain is LᵀK.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from ..checks import Array

EPS = float(np.finfo(float).eps)

TOLERANCE = 3e-7
"""The estimated relative error at which a gain is accepted."""


@dataclass(slots=True)
class Gain:
    """The gain K = R⁻¹BᵀP, of shape (m, n).

    `P` supports `P @ v` for v of shape (n,) or (n, k). It is an array where the method forms it,
    and otherwise an operator that does its work on demand. `error` estimates the relative error
    of K in the Frobenius norm. `fallback` says which method failed and what replaced it.
    """

    K: Array
    P: Any
    method: str
    error: float
    fallback: str | None = None


class Failure(np.linalg.LinAlgError):
    """A fast method can't vouch for its answer. The message completes "because ..."."""


class TooSlow(Failure):
    """Sweeps would work, but they would take too long."""


def norm(X: Array) -> float:
    """Return the Frobenius norm of a real array, at a fraction of `np.linalg.norm`'s overhead."""
    flat = X.ravel("K")
    return math.sqrt(blas.ddot(flat, flat))


def inverse(M: Array) -> Array:
    """Return M⁻¹, in M's precision."""
    single = M.itemsize == 4
    lu, pivots, info = (lapack.sgetrf if single else lapack.dgetrf)(M.T)
    if info:
        raise Failure("a matrix to invert was singular")
    return (lapack.sgetri if single else lapack.dgetri)(lu, pivots, 32 * len(M), True)[0].T


def gain_scale(K: Array, bound: float) -> float:
    """Return the size against which errors in K count, given the bound ‖P‖‖B‖ on that size.

    Where the input can't lower the cost, K is rounding noise and has no relative accuracy.
    """
    return max(norm(K), 1e-8 * bound, 1e-150)


def error_by_residual(change: float, floor: float) -> float:
    """Estimate the error left after an exact Newton step that changed K by the norm `change`.

    The step leaves the residual −δKᵀδK. With `floor` a lower bound on the eigenvalues of Q, that
    is at most change²/floor times Q, so P is off by at most that fraction of itself.
    """
    return 4 * change * change / floor if floor else math.inf


def error_after(step: float, previous: float | None) -> float:
    """Estimate the error left after a Newton step, from the sizes of that step and the last.

    Newton's method contracts ever faster, so the latest ratio is a cautious guess at the next.
    """
    if previous is None or step < 1e-10:
        return step
    if step > 0.3 * previous:
        return math.inf
    return 3 * step * step / previous
