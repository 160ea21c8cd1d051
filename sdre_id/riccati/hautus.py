"""Hautus tests, which say why a Riccati equation has no stabilising solution.

The inputs reach a mode with eigenvalue λ if [A − λI, B] has full rank, and the cost sees it if
[Aᵀ − λI, Q] has. A solution needs the first where Re λ ≥ 0, and the second where Re λ = 0.
"""

from typing import Any

import numpy as np

from .. import checks
from ..checks import Array, Matrix
from ..linalg import EPS, Factors, factorize, norm, single_thread

EIGENVALUE_ROUNDING = 100 * EPS
"""The error of a computed eigenvalue, relative to the norm of its matrix."""

OUT_OF_REACH = 1e-9
"""A relative margin below this is named as the reason for a refusal."""


def stabilisability(A: Any, B: Any) -> float:
    """Return min σ_min([A − λI, B]) over the eigenvalues λ of A with Re λ ≥ 0.

    A is (n, n) and B is (n, m). The margin is zero, to rounding, if no feedback stabilises the
    pair, and infinite if A is stable. A change of that size in [A, B] puts a mode out of reach.
    The method is dense, and meant for small models.
    """
    A = checks.square("A", A)
    n = A.shape[0]
    checks.memory(f"The Hautus test for {n} states", 100 * n * n, "Use fewer states")
    with single_thread(n):
        return _weakest_mode(checks.dense(A), checks.input_matrix("B", B, n), n)[0]


def relative_margin(A: Array, B: Array) -> tuple[float, complex]:
    """Return the Hautus margin relative to ‖A‖, whatever the units of B, and its eigenvalue."""
    size = norm(A) or 1.0
    # Each mode takes an SVD, so on a large model only the likeliest are tested.
    margin, pole = _weakest_mode(A, B * (size / (norm(B) or 1)), max(2, 500 // len(A)))
    return margin / size, pole


def least_reached(A: Array, B: Array, lowest_real_part: float) -> Array:
    """Return the eigenvalues right of a line, in the order of ‖Bᵀw‖ for their left vectors w."""
    poles, left = np.linalg.eig(A.T)
    chosen = (poles.real >= lowest_real_part) & (poles.imag >= 0)
    return poles[chosen][np.linalg.norm(B.T @ left[:, chosen], axis=0).argsort()]


def _weakest_mode(A: Array, B: Array, most: int) -> tuple[float, complex]:
    poles = least_reached(A, B, -EIGENVALUE_ROUNDING * norm(A))[:most]
    margins = [(_margin(A, B, pole), complex(pole)) for pole in poles]
    return min(margins, key=lambda pair: pair[0], default=(np.inf, 0j))


def _margin(A: Array, B: Array, pole: complex) -> float:
    pencil = np.hstack([A - (pole if pole.imag else pole.real) * np.eye(len(A)), B])
    return float(np.linalg.svd(pencil, compute_uv=False)[-1])


def unweighted_on_axis(A: Array, Q: Array, poles: Array) -> complex | None:
    """Return an imaginary eigenvalue of A whose mode Q doesn't see, or None.

    It is sought at zero, and next to the three `poles` that are closest to the imaginary axis.
    """
    weights = abs(np.linalg.eigvalsh(Q))
    if weights.min() > EIGENVALUE_ROUNDING * weights.max():
        return None
    own, size, poles = np.linalg.eigvals(A), norm(A) or 1.0, poles[poles.imag >= 0]
    nearest = [own[abs(own - pole).argmin()] for pole in poles[abs(poles.real).argsort()[:3]]]
    for pole in {0j, *(1j * pole.imag for pole in nearest)}:
        if _margin(A.T, Q * (size / (norm(Q) or 1)), pole) < 8 * EPS * size:  # an SVD's rounding
            return complex(pole)
    return None


def nearest_poles(
    A: Matrix, pole: complex, count: int, rounding: float
) -> tuple[complex, Array, Array, Factors]:
    """Return the eigenvalue of the sparse A that is nearest to `pole`, by inverse iteration.

    Then come the `count` nearest, a basis W of their left eigenvectors, and the last factors.
    """
    W = np.random.default_rng(0).standard_normal((A.shape[0], count))
    for _ in range(3):  # Rayleigh quotient iteration converges at least quadratically.
        factors = factorize(A, pole + rounding + 1e-7 * abs(pole))  # not quite singular
        for _ in range(2):
            W = np.linalg.qr(factors.solve(W, transpose=True))[0]
        poles = np.linalg.eigvals(W.conj().T @ (A.T @ W))
        pole = poles[abs(poles - pole).argmin()]
    return pole, poles, W, factors


def unreachable_near(A: Matrix, B: Array, pole: complex, noise: float) -> complex | None:
    """Return an eigenvalue of the sparse A near `pole` that is neither stable nor reached by B.

    Inverse iteration finds m + 1 left eigenvectors W, so it also notices an eigenvalue that is
    repeated more often than there are inputs. The mode is out of reach if some w = Wc has both
    (Aᵀ − λI)w and Bᵀw at the level of rounding. `noise` is the rounding error of A's eigenvalues.
    """
    rounding = 10 * noise
    pole, poles, W, factors = nearest_poles(A, pole, B.shape[1] + 1, rounding)
    AW = A.T @ W
    # Rounding turns an eigenvector by rounding / gap. Equal eigenvalues have no gap, hence a cap.
    angle = min(1e-4, rounding / (abs(poles - pole).max() + noise))
    pencil = np.vstack([(AW - pole * W) / rounding, B.T @ W / (angle * norm(B) or 1)])
    _, sizes, directions = np.linalg.svd(pencil, full_matrices=False)
    if sizes[-1] >= 1 or pole.real <= -noise:
        return None
    # A product Bᵀw that is tiny without cancelling is no rounding error: B is merely weak there.
    # More inverse iteration makes the small entries of w accurate, down to eps².
    w = W @ directions[-1].conj()
    for _ in range(8):
        w = factors.solve(w / np.linalg.norm(w), transpose=True)
    weak = abs(B.T @ w) > abs(B.T) @ abs(w) / 10 + 20 * EPS**2 * norm(B) * np.linalg.norm(w)
    return None if weak.any() else complex(pole * (abs(pole) > noise))


def explain_unreachable(pole: complex) -> str:
    """Return the message for a mode out of reach."""
    return (
        f"The model can't be stabilised: the inputs don't reach the mode of A with eigenvalue "
        f"{_format(pole)}. Add or move inputs (columns of B) until they reach every mode that "
        "doesn't decay."
    )


def explain_refusal(A: Array, B: Array, Q: Array) -> str:
    """Return the likeliest reason why the Riccati equation has no stabilising solution."""
    margin, pole = relative_margin(A, B)
    if margin < OUT_OF_REACH:
        return explain_unreachable(pole)
    start = "The Riccati equation has no stabilising solution"
    if (lowest := np.linalg.eigvalsh(Q)[0]) < -np.sqrt(EPS) * norm(Q):
        return f"{start}: with this Q the cost has no lower bound. Pass a positive definite Q."
    singular = lowest <= EIGENVALUE_ROUNDING * norm(Q)
    if singular and (pole_on_axis := unweighted_on_axis(A, Q, np.linalg.eigvals(A))) is not None:
        return (
            f"{start}: Q puts no weight on the mode of A with eigenvalue {_format(pole_on_axis)}, "
            "which neither grows nor decays. Pass a positive definite Q."
        )
    return (
        f"{start} that double precision can find. Either the inputs barely reach the modes of A "
        "that don't decay, or the best feedback leaves one of them almost undamped. Add inputs "
        "(columns of B) for the first, or raise Q for the second."
    )


def _format(pole: complex) -> str:
    """Return a pole to four digits, without a part that is rounding error."""
    real = pole.real if abs(pole.real) > 1e-9 * abs(pole) else 0
    return f"{real:.4g} ± {abs(pole.imag):.4g}i" if abs(pole.imag) > 1e-6 * real else f"{real:.4g}"
