"""The checked dense solver: a library's answer, refined by Newton's method and then verified."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from .. import checks
from ..checks import Array
from ..errors import RiccatiError
from ..linalg import single_thread
from .common import EPS, Failure, Gain, gain_scale, norm
from .doubling import doubling, first_shift
from .margin import explain, hidden_on_axis, relative_margin
from .weights import input_scaling, input_weight, symmetric

DENSE_BYTES = 320

QZ_UP_TO = 500
"""States up to which a refusal waits for SciPy's method, which then takes seconds."""

USELESS = 1e-3
"""The estimated relative error above which an answer is refused."""


@dataclass(frozen=True)
class CareSolution:
    """The stabilising solution P, of shape (n, n), and K = R⁻¹BᵀP, of shape (m, n).

    `residual` is ‖AᵀP + PA − PBK + Q‖ / (2‖AᵀP‖ + ‖PBK‖ + ‖Q‖) in Frobenius norms, and `error`
    estimates the relative error of K.
    """

    P: Array
    K: Array
    residual: float
    error: float


def solve_care(A: Any, B: Any, Q: Any, R: Any) -> CareSolution:
    """Solve AᵀP + PA − PBR⁻¹BᵀP + Q = 0 for the P that makes A − BR⁻¹BᵀP stable.

    A is (n, n) and B is (n, m). Q is symmetric, and may be indefinite. R is positive definite.
    A weight may be a number, a diagonal or a matrix. Raises `RiccatiError` if there is no such P.
    """
    A = checks.square("A", A)
    n = A.shape[0]
    check_dense_size(n, "Call lqr_gain with a sparse A if K is enough")
    B = checks.input_matrix("B", B, n)
    A, Q = checks.dense(A), checks.dense(symmetric("Q", Q, n))
    scaling = input_scaling(input_weight(R, B.shape[1]))
    B = B @ scaling
    with single_thread(n):
        gain = checked(A, B, Q, FULL)
        residual = _residual(A, B, Q, gain.P)[1]
    return CareSolution(gain.P, scaling @ gain.K, residual, gain.error)


def fits_dense(n: int) -> bool:
    """Say whether the 2n × 2n work arrays of a dense solution stay within the memory limit."""
    return DENSE_BYTES * n * n <= checks.MEMORY_LIMIT


def check_dense_size(n: int, remedy: str) -> None:
    """Refuse a dense solution that would pass the memory limit."""
    checks.memory(f"A dense Riccati solution for {n} states", DENSE_BYTES * n * n, remedy)


def by_control(A: Array, B: Array, Q: Array) -> Array:
    """Return P from python-control, which takes slycot's Schur method if that is installed."""
    import control  # Slow to import, and it brings pyplot.

    return control.care(A, B, Q, np.eye(B.shape[1]))[0]


def by_doubling(A: Array, B: Array, Q: Array) -> Array:
    """Return P by doubling, which copes best with a mode that the inputs barely reach."""
    return doubling(A, B, Q, first_shift(A, B, Q))


def by_schur(A: Array, B: Array, Q: Array) -> Array:
    """Return P by Laub's method, from the ordered Schur form of the balanced Hamiltonian matrix."""
    H = np.block([[A, -B @ B.T], [-Q, -A.T]])
    H, (scales, _) = linalg.matrix_balance(H, permute=False, separate=True)
    X, Y = np.split(scales[:, None] * linalg.schur(H, sort="lhp")[1][:, : len(A)], 2)
    return np.linalg.solve(X.T, Y.T)


def by_scipy(A: Array, B: Array, Q: Array) -> Array:
    """Return P from SciPy's balanced QZ method, which is slower and survives worse scaling."""
    return linalg.solve_continuous_are(A, B, Q, np.eye(B.shape[1]))


FULL = by_control, by_scipy, by_doubling
"""The methods of `solve_care`, in the order in which it tries them."""


def last_resorts(A: Array, B: Array) -> Iterator[Callable[..., Array]]:
    """Yield the methods for a gain that the fast ones didn't find, the quickest first.

    They include all of `FULL`, unless a mode is out of reach to rounding. That is how a bad
    estimate fails, and a control loop should hear of it soon.
    """
    # SciPy's method is the more robust one, but many times slower on a large model.
    small = len(A) < 64
    yield from (by_scipy if small else by_schur, by_doubling)
    if relative_margin(A, B)[0] > 10 * EPS:
        yield by_control
        if not small and len(A) <= QZ_UP_TO:
            yield by_scipy


def checked(A: Array, B: Array, Q: Array, methods: Iterable[Callable[..., Array]]) -> Gain:
    """Return the first answer of `methods` that can be refined and verified, for R = I."""
    for method in methods:
        try:
            # The libraries' warnings about accuracy are settled by the checks that follow.
            with warnings.catch_warnings(action="ignore"):
                return _refine(A, B, Q, method(A, B, Q))
        except (ArithmeticError, ValueError):
            continue
    raise RiccatiError(explain(A, B, Q))


def _residual(A: Array, B: Array, Q: Array, P: Array) -> tuple[Array, float]:
    drift, K = A.T @ P, B.T @ P
    saving = K.T @ K
    residual = drift + drift.T - saving + Q
    return residual, norm(residual) / (2 * norm(drift) + norm(saving) + norm(Q) or 1)


def _refine(A: Array, B: Array, Q: Array, P: Array) -> Gain:
    """Take Newton steps, each from the Schur form of the closed loop, until they stop helping."""
    P = (P + P.T) / 2
    previous = np.inf
    for _ in range(30):
        F, (scales, _) = linalg.matrix_balance(A - B @ (B.T @ P), permute=False, separate=True)
        T, U = linalg.schur(F)
        if T.diagonal().max() >= -8 * EPS * norm(F):
            raise Failure("the closed loop was not stable")
        into, back = U * scales[:, None], U / scales[:, None]
        X, factor, _ = linalg.lapack.dtrsyl(T, T, into.T @ _residual(A, B, Q, P)[0] @ into, "T")
        X = back @ X @ back.T / -factor
        P = P + (X + X.T) / 2
        K = B.T @ P
        step = max(norm(B.T @ X) / gain_scale(K, norm(P) * norm(B)), norm(X) / (norm(P) or 1))
        if step < 1e-9 or previous * 0.9 < step < USELESS:
            # Rounding moves poles off the axis, by √eps or more, so they can look stable.
            poles = np.linalg.eigvals(T)
            if (-poles.real < 2e-7 * abs(poles)).any() or hidden_on_axis(A, Q, poles) is not None:
                break
            return Gain(K, P, "schur", max(step, EPS))
        previous = step
    raise Failure("Newton's method did not converge")
