"""Gains for a sequence of models."""

from dataclasses import dataclass
from typing import Any

from .. import checks
from ..checks import Array, Matrix
from ..linalg import single_thread
from .care import dense_solution
from .weights import input_weight, state_weight


@dataclass
class Gain:
    """K of shape (m, n), the method behind it, its estimated error, and any fallback taken."""

    K: Array
    method: str
    error: float
    fallback: str | None = None


class GainSolver:
    """Solves one Riccati equation after another."""

    def __init__(self, method: str = "auto") -> None:
        self.method = checks.choice("solver", method, ("auto", "dense"))

    def reset(self) -> None:
        """Forget the earlier equations."""

    def solve(self, A: Matrix, B: Array, Q: Matrix, R: Array) -> Gain:
        """Return the gain for A (n, n), B (n, m), Q (n, n) and R (m, m), all validated."""
        checks.memory("A dense Riccati solution", 200 * len(B) ** 2, "Use fewer states")
        with single_thread():
            solution = dense_solution(checks.dense(A), B, checks.dense(Q), R)
        return Gain(solution.K, "schur", solution.residual)


def lqr_gain(A: Any, B: Any, Q: Any, R: Any) -> Array:
    """Return K = R⁻¹BᵀP of shape (m, n)."""
    A = checks.square("A", A)
    B = checks.input_matrix("B", B, A.shape[0])
    return GainSolver().solve(A, B, state_weight(Q, len(B)), input_weight(R, B.shape[1])).K
