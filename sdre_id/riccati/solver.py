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
from .care import FULL, USELESS, check_dense_size, checked, fits_dense, last_resorts
from .common import Gain, TooSlow
from .dense import DenseNewton
from .sparse import SparseNewton
from .tiny import TinyNewton
from .weights import StateCost, input_scaling, input_weight, state_weight

TINY_UP_TO = 11
SPARSE_FROM = 64
SECOND_OPINION_UP_TO = 2000
"""States up to which a dense method tries where sweeps found no stabilising gain."""

PROMISED = 1e-6
"""A gain whose estimated relative error is larger says so in its `fallback`."""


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
        self._tiny = False
        self._R: Array | None = None
        self._cost = StateCost(None)
        self._dense: DenseNewton = DenseNewton()
        self._sparse = SparseNewton()
        self._wait = self._pause = 0  # calls until sweeps are tried again, now and last time

    def solve(self, A: Matrix, B: Array, Q: Matrix, R: Array) -> Gain:
        """Return the gain for A (n, n) and a dense B (n, m), or raise `RiccatiError`.

        Q and R come from `state_weight` and `input_weight`. Nothing is validated again, and a
        weight that is the same object as last time is taken to be unchanged.
        """
        if B.shape != self._shape:
            self.reset()
            self._shape = B.shape
            self._tiny = len(B) <= TINY_UP_TO and self.method == "auto"
            if self._tiny:
                self._dense = TinyNewton()
        if Q is not self._cost.Q:
            self._cost = StateCost(Q)
        if R is not self._R:
            self._R, self._scaling = R, input_scaling(R)
        B = B.dot(self._scaling)
        if self._tiny:
            gain = self._solve_dense(A, B)
        else:
            with single_thread(len(B)):
                gain = self._solve(A, B)
        gain.K = self._scaling.dot(gain.K)
        if gain.error > PROMISED:
            remark = f"Rounding limits the gain to a relative error of about {gain.error:.1g}."
            if gain.error > USELESS:
                raise RiccatiError(f"{remark} Use a coarser grid, or rescale the states.")
            gain.fallback = f"{gain.fallback or ''} {remark}".lstrip()
        return gain

    @np.errstate(all="ignore")  # An attempt that overflows fails its own checks.
    def _solve(self, A: Matrix, B: Array) -> Gain:
        n = len(B)
        if self.method == "dense":
            check_dense_size(n, 'Pass solver="auto"')
            return checked(to_dense(A), B, self._cost.dense, FULL)
        self._wait -= 1
        if n < SPARSE_FROM or self._wait > 0 or not _is_sparse(A):
            return self._solve_dense(A, B)
        budget = 200 + 5e-4 * n**3 if fits_dense(n) else math.inf  # µs for a dense gain
        try:
            A_sparse = sparse.csr_array(A) if isinstance(A, np.ndarray) else A
            gain, self._pause = self._sparse.solve(A_sparse, B, self._cost, budget), 0
            return gain
        except np.linalg.LinAlgError as error:
            reason, slow = str(error), isinstance(error, TooSlow)
        if not fits_dense(n) or (n > SECOND_OPINION_UP_TO and not slow):
            raise RiccatiError(
                f"No stabilising gain was found for {n} states, because {reason}. Check A and B, "
                "add an input, or use a coarser grid, where a dense method can take over."
            )
        gain = self._solve_dense(A, B)
        # An estimated model may soon look different, which matters most if it is large.
        self._wait = self._pause = 2 * self._pause + 1 + (700 // n) ** 3
        if not slow:
            gain.fallback = f"Sweeps failed because {reason}, so a dense method took over."
        return gain

    @np.errstate(all="ignore")
    def _solve_dense(self, A: Matrix, B: Array) -> Gain:
        if len(B) >= SPARSE_FROM:
            check_dense_size(len(B), "Pass A as a sparse matrix")
        A, Q = to_dense(A), self._cost.dense
        try:
            return self._dense.solve(A, B, Q, self._cost.floor)
        except np.linalg.LinAlgError as error:
            reason = str(error)
        gain = checked(A, B, Q, last_resorts(A, B))
        gain.fallback = f"The fast methods failed because {reason}, so a Schur method took over."
        return gain


def _is_sparse(A: Matrix) -> bool:
    if isinstance(A, np.ndarray):
        return bool(np.count_nonzero(A) < 0.2 * A.size)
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
