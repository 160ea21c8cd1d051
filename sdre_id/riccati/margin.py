"""Hautus tests: can the inputs reach a mode, and can the cost see it?"""

from typing import Any

import numpy as np

from .. import checks
from ..checks import Array, Matrix
from ..linalg import factorize, single_thread
from .common import EPS, norm


def stabilisability(A: Any, B: Any) -> float:
    """Return min σ_min([A − λI, B]) over the eigenvalues λ of A with Re λ ≥ 0.

    A is (n, n) and B is (n, m). The margin is zero, to rounding, if no feedback stabilises the
    pair, and infinite if A is stable. A change of that size in [A, B] puts a mode out of reach.
    The method is dense, and meant for small models.
    """
    A = checks.square("A", A)
    n = A.shape[0]
    checks.memory(f"The Hautus test for {n} states", 100 * n * n, "Use a coarser model")
    with single_thread(n):
        return weakest_mode(checks.dense(A), checks.input_matrix("B", B, n))[0]


def weakest_mode(A: Array, B: Array, most: int | None = None) -> tuple[float, complex]:
    """Return the Hautus margin and its eigenvalue. `most` limits how many are tried."""
    poles, left = np.linalg.eig(A.T)
    doubtful = (poles.real >= -100 * EPS * norm(A)) & (poles.imag >= 0)
    reach = np.linalg.norm(B.T @ left[:, doubtful], axis=0)
    poles = poles[doubtful][reach.argsort()][:most]
    margins = [(_hautus(A, B, pole), complex(pole)) for pole in poles]
    return min(margins, key=lambda pair: pair[0], default=(np.inf, 0j))


def _hautus(A: Array, B: Array, pole: complex) -> float:
    pencil = np.hstack([A - (pole if pole.imag else pole.real) * np.eye(len(A)), B])
    return float(np.linalg.svd(pencil, compute_uv=False)[-1])


def hidden_on_axis(A: Array, Q: Array, near: Array) -> complex | None:
    """Return an imaginary eigenvalue of A whose mode Q doesn't see, if one is next to `near`."""
    weights = abs(np.linalg.eigvalsh(Q))
    if weights.min() > 100 * EPS * weights.max():
        return None
    poles, size = np.linalg.eigvals(A), norm(A) or 1.0
    near = near[near.imag >= 0]
    nearest = [poles[abs(poles - pole).argmin()] for pole in near[abs(near.real).argsort()[:3]]]
    for pole in {0j, *(1j * pole.imag for pole in nearest)}:
        if _hautus(A.T, Q * (size / (norm(Q) or 1)), pole) < 8 * EPS * size:
            return complex(pole)
    return None


def unreachable_near(A: Matrix, B: Array, pole: complex, noise: float) -> complex | None:
    """Return an eigenvalue of the sparse A near `pole` that is neither stable nor reached by B.

    Inverse iteration finds m + 1 left eigenvectors, so it also notices an eigenvalue that is
    repeated more often than there are inputs. `noise` is the rounding error of A's eigenvalues.
    """
    n, m = B.shape
    W = np.random.default_rng(0).standard_normal((n, m + 1))
    for _ in range(3):
        factors = factorize(A, pole + 10 * noise + 1e-7 * abs(pole))
        for _ in range(2):
            W = np.linalg.qr(factors.solve(W, transpose=True))[0]
        AW = A.T @ W
        poles = np.linalg.eigvals(W.conj().T @ AW)
        pole = poles[abs(poles - pole).argmin()]
    # Rounding turns an eigenvector by about noise / gap.
    turn = min(1e-4, 10 * noise / (abs(poles - pole).max() + noise))
    pencil = np.vstack([(AW - pole * W) / (10 * noise), B.T @ W / (turn * norm(B) or 1)])
    _, sizes, directions = np.linalg.svd(pencil, full_matrices=False)
    if sizes[-1] >= 1 or pole.real <= -noise:
        return None
    # A product Bᵀw that is tiny without cancelling is no rounding error: B is merely weak there.
    w = W @ directions[-1].conj()
    for _ in range(8):
        w = factors.solve(w / np.linalg.norm(w), transpose=True)
    weak = abs(B.T @ w) > 0.1 * abs(B.T) @ abs(w) + 1e-30 * norm(B) * np.linalg.norm(w)
    return None if weak.any() else complex(pole * (abs(pole) > noise))


def relative_margin(A: Array, B: Array) -> tuple[float, complex]:
    """Return the Hautus margin relative to ‖A‖, whatever the units of B, and its eigenvalue."""
    size = norm(A) or 1.0
    margin, pole = weakest_mode(A, B * (size / (norm(B) or 1)), most=max(2, 500 // len(A)))
    return margin / size, pole


def unreachable(pole: complex) -> str:
    """Return the message for a mode out of reach."""
    return (
        f"The model can't be stabilised: the inputs don't reach the mode of A with eigenvalue "
        f"{_number(pole)}. Add or move an input (a column of B), or check A."
    )


def explain(A: Array, B: Array, Q: Array) -> str:
    """Return the likeliest reason why the Riccati equation has no stabilising solution."""
    margin, pole = relative_margin(A, B)
    if margin < 1e-9:
        return unreachable(pole)
    if (hidden := hidden_on_axis(A, Q, np.linalg.eigvals(A))) is not None:
        return (
            f"The Riccati equation has no stabilising solution: Q puts no weight on the mode of "
            f"A with eigenvalue {_number(hidden)}, which neither grows nor decays. Give Q some "
            "weight on every state."
        )
    return (
        "The Riccati equation has no stabilising solution that double precision can find. The "
        "inputs may barely reach the unstable modes of A, or the closed loop may have poles on the "
        "imaginary axis. Add an input, rescale the states, or check A and Q."
    )


def _number(pole: complex) -> str:
    real = pole.real if abs(pole.real) > 1e-9 * abs(pole) else 0
    return f"{real:.4g} ± {abs(pole.imag):.4g}i" if abs(pole.imag) > 1e-6 * real else f"{real:.4g}"
