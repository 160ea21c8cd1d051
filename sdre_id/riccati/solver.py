"""Choosing the method: the quickest that can vouch for its answer, and a slower one if it can't."""

import math
import warnings
from typing import Any

import numpy as np
from scipy import sparse

from .. import checks
from ..checks import Array, Matrix
from ..errors import RiccatiError
from ..linalg import single_thread, to_dense
from .care import USELESS, by_control, by_schur, by_scipy, check_dense_size, checked
from .common import Gain, TooSlow
from .dense import DenseNewton
from .sparse import SparseNewton
from .tiny import TinyNewton
from .weights import StateCost, input_scaling, input_weight, state_weight

TINY_UP_TO = 8
SPARSE_FROM = 64
DENSE_UP_TO = 2500
"""States beyond which a sparse model is never solved densely unless the caller asks for it."""

PROMISED = 1e-6


class GainSolver:
    """Solves one Riccati equation after another, each started from the ones before.

    `method` is "auto", or "dense" for `solve_care`'s method on every call.
    """

    def __init__(self, method: str = "auto") -> None:
        self.method = checks.choice("solver", method, ("auto", "dense"))
        self.reset()

    def reset(self) -> None:
        """Forget the earlier equations."""
        self._shape: tuple[int, ...] = ()
        self._R: Array | None = None
        self._cost = StateCost(None)
        self._dense: DenseNewton = DenseNewton()
        self._sparse = SparseNewton()
        self._calls = self._retry_sparse = 0

    def solve(self, A: Matrix, B: Array, Q: Matrix, R: Array) -> Gain:
        """Return the gain for A (n, n) and a dense B (n, m), or raise `RiccatiError`.

        Q and R come from `state_weight` and `input_weight`. Nothing is validated again, and a
        weight that is the same object as last time is taken to be unchanged.
        """
        if B.shape != self._shape:
            self.reset()
            self._shape = B.shape
            if len(B) <= TINY_UP_TO:
                self._dense = TinyNewton()
        if Q is not self._cost.Q:
            self._cost = StateCost(Q)
        if R is not self._R:
            self._R, self._scaling = R, input_scaling(R)
        with single_thread(len(B)):
            gain = self._solve(A, B.dot(self._scaling))
        gain.K = self._scaling.dot(gain.K)
        if gain.error > PROMISED:
            remark = f"Rounding limits the gain to a relative error of about {gain.error:.1g}."
            if gain.error > USELESS:
                raise RiccatiError(f"{remark} Use a coarser grid, or rescale the states.")
            gain.fallback = f"{gain.fallback or ''} {remark}".lstrip()
        return gain

    @np.errstate(all="ignore")  # An attempt that overflows fails its own checks.
    def _solve(self, A: Matrix, B: Array) -> Gain:
        n, fallback = len(B), None
        self._calls += 1
        if self.method == "dense":
            check_dense_size(n, 'Pass solver="auto"')
            return checked(to_dense(A), B, self._cost.dense, (by_control, by_scipy))
        if n >= SPARSE_FROM and self._calls >= self._retry_sparse and _is_sparse(A):
            try:
                return self._solve_sparse(A, B)
            except np.linalg.LinAlgError as error:
                # An estimated model may soon look different, which matters most if it is large.
                self._retry_sparse = 2 * self._calls + (700 // n) ** 3
                if not isinstance(error, TooSlow):
                    fallback = f"Sweeps failed because {error}, so a dense method took over."
        if n >= SPARSE_FROM:
            check_dense_size(n, "Pass A as a sparse matrix")
        A, Q = to_dense(A), self._cost.dense
        try:
            gain = self._dense.solve(A, B, Q, self._cost.floor)
        except np.linalg.LinAlgError as error:
            # SciPy's method is the more robust one, but many times slower on a large model.
            gain = checked(A, B, Q, (by_scipy if n < SPARSE_FROM else by_schur,))
            fallback = f"The fast methods failed because {error}, so a Schur method took over."
        gain.fallback = fallback
        return gain

    def _solve_sparse(self, A: Matrix, B: Array) -> Gain:
        n = len(B)
        A = sparse.csr_array(A) if isinstance(A, np.ndarray) else A
        if n <= DENSE_UP_TO:
            return self._sparse.solve(A, B, self._cost, budget=200 + 5e-4 * n**3)
        try:
            return self._sparse.solve(A, B, self._cost, budget=math.inf)
        except np.linalg.LinAlgError as error:
            raise RiccatiError(
                f"No stabilising gain was found for {n} states, because {error}. The inputs may "
                "barely reach an unstable mode. Check A and B, add an input, or use a grid of at "
                f"most {DENSE_UP_TO} unknowns, where a dense method can take over."
            ) from None


def _is_sparse(A: Matrix) -> bool:
    if isinstance(A, np.ndarray):
        return np.count_nonzero(A) < 0.2 * A.size
    return (A.data.size if A.format == "dia" else A.nnz) < 0.2 * A.shape[0] ** 2


def lqr_gain(A: Any, B: Any, Q: Any, R: Any) -> Array:
    """Return the K, of shape (m, n), for which u = −Kx minimises ∫ (xᵀQx + uᵀRu) dt.

    The system is x' = Ax + Bu, with A (n, n) dense or sparse and B (n, m). A weight may be a
    number, a diagonal or a matrix. For a banded A the cost is about linear in n. Raises
    `RiccatiError` if there is no stabilising solution, and warns if rounding keeps the relative
    error above 1e-6.
    """
    A = checks.square("A", A)
    B = checks.input_matrix("B", B, A.shape[0])
    gain = GainSolver().solve(A, B, state_weight(Q, len(B)), input_weight(R, B.shape[1]))
    if gain.error > PROMISED:
        warnings.warn(str(gain.fallback), RuntimeWarning, stacklevel=2)
    return gain.K
