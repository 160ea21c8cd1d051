"""The weights of the cost ∫ (xᵀQx + uᵀRu) dt, as users give them and as the solvers take them."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from .. import checks
from ..checks import Array, Matrix
from ..errors import InputError
from . import tuning

DOUBLE_ROUNDING = 1e-10
"""A negative eigenvalue of this size, relative to the whole weight, is ignored."""

SINGLE_EPS = float(np.finfo(np.float32).eps)
SINGLE_ROUNDING = 16 * SINGLE_EPS
"""The relative error of an entry that was computed, by a few products, in single precision."""


def symmetric(name: str, value: Any, size: int) -> Matrix:
    """Return a symmetric (size, size) matrix from a number, a diagonal or a matrix."""
    if not sparse.issparse(value) or value.shape != (size, size):
        value = checks.array(name, value)
        if value.size == 1 or value.shape in ((size,), (size, 1), (1, size)):
            diagonal = np.broadcast_to(value.ravel(), size)
            if size <= tuning.DENSE_WEIGHT_UP_TO:
                return np.diag(diagonal)
            return sparse.dia_array((diagonal[None].copy(), [0]), shape=(size, size))
    matrix = checks.square(name, value, size)
    asymmetry = (matrix - matrix.T).max()
    if asymmetry and asymmetry > SINGLE_ROUNDING * abs(matrix).max():
        raise InputError(
            f"{name} differs from its transpose by up to {asymmetry:.3g}; pass a symmetric "
            f"matrix, such as ({name} + {name}.T) / 2."
        )
    if asymmetry:
        matrix = (matrix + matrix.T) / 2
    return checks.dense(matrix) if size <= tuning.DENSE_WEIGHT_UP_TO else matrix


def diagonal_of(Q: Matrix) -> Array | None:
    """Return the diagonal of Q, of shape (n,), or None if Q has entries off it."""
    diagonal = Q.diagonal()
    entries = np.count_nonzero(Q) if isinstance(Q, np.ndarray) else Q.count_nonzero()
    return diagonal if entries == np.count_nonzero(diagonal) else None


def low_rank(Q: Matrix) -> Array | None:
    """Return C, of shape (rank, n), with Q = CᵀC, or None unless Q is of low rank and semidefinite.

    This is Cholesky's method with pivoting, which reads only `rank` rows of Q.
    """
    left = Q.diagonal().copy()
    C, largest = np.empty((0, len(left))), left.max()
    if sparse.issparse(Q) and Q.nnz < 2 * len(left):
        return None  # Already quick to apply.
    # The pivots of an exact factorisation end at some eps; a product may be off by n times that.
    while left[pivot := left.argmax()] > 1e-14 * largest:
        if len(C) == tuning.LOW_RANK:
            return None
        row = (checks.dense(Q[pivot : pivot + 1])[0] - C[:, pivot] @ C) / np.sqrt(left[pivot])
        C, left = np.vstack([C, row]), left - row * row
    probe = np.random.default_rng(0).standard_normal(len(left))
    exact = Q @ probe
    return C if np.linalg.norm(exact - C @ probe @ C) <= 1e-12 * np.linalg.norm(exact) else None


def state_weight(Q: Any, n: int, *, name: str = "Q") -> Matrix:
    """Return a positive semidefinite (n, n) copy of Q, which is sparse if Q is large and sparse.

    Q may be a number (that multiple of the identity), the n diagonal entries, or a matrix.
    """
    Q = symmetric(name, Q, n)
    lowest, largest = Q.diagonal().min(), abs(Q.diagonal()).max()
    if lowest < -DOUBLE_ROUNDING * largest:
        raise InputError(f"{name} has the diagonal entry {lowest:g}; pass weights of zero or more.")
    if diagonal_of(Q) is not None or (n > tuning.DENSE_WEIGHT_UP_TO and low_rank(Q) is not None):
        return Q
    slack = np.full(n, DOUBLE_ROUNDING * abs(Q).sum(axis=0).max())
    if _is_definite(_plus_diagonal(Q, slack)):
        return Q
    # By Gershgorin's theorem, this diagonal times δ makes up for a relative error δ in each entry,
    # whatever the states' units. Adding it keeps cheap control from exploiting a negative cost.
    sizes = np.sqrt(abs(Q.diagonal()))
    margins = sizes * (abs(Q) @ np.divide(1, sizes, out=np.zeros(n), where=sizes > 0))
    for rounding in SINGLE_EPS, SINGLE_ROUNDING:
        if _is_definite(_plus_diagonal(Q, rounding * margins + slack)):
            return _plus_diagonal(Q, rounding * margins)
    raise InputError(
        f"{name} has a negative eigenvalue, so some states would lower the cost; pass a "
        "positive semidefinite matrix, such as C.T @ C."
    )


def _plus_diagonal(Q: Matrix, diagonal: Array) -> Matrix:
    return Q + (np.diag if isinstance(Q, np.ndarray) else sparse.diags_array)(diagonal)


def _is_definite(Q: Matrix) -> bool:
    """Say whether Q is positive definite, that is, has only positive pivots."""
    if isinstance(Q, np.ndarray):
        return not lapack.dpotrf(Q)[1]
    try:
        lu = splu(sparse.csc_array(Q), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    except RuntimeError:
        return False
    return bool((lu.perm_r == lu.perm_c).all() and (lu.U.diagonal() > 0).all())


def input_weight(R: Any, m: int, *, name: str = "R") -> Array:
    """Return a dense, positive definite (m, m) copy of R, given in any form that Q may have."""
    R = checks.dense(symmetric(name, R, m))
    if not _is_definite(R):
        lowest = np.linalg.eigvalsh(R)[0]
        found = f"is {lowest:g}" if m == 1 else f"has the eigenvalue {lowest:.3g}"
        raise InputError(f"{name} {found}; pass a positive number or a positive definite matrix.")
    return R


class StateWeight:
    """A validated Q, with the forms of it that the solvers need, each made on first use."""

    def __init__(self, Q: Matrix) -> None:
        self.matrix = Q

    @cached_property
    def dense(self) -> Array:
        return checks.dense(self.matrix)

    @cached_property
    def diagonal(self) -> Array | None:
        return diagonal_of(self.matrix)

    @cached_property
    def factor(self) -> Array | None:
        return low_rank(self.matrix)

    @cached_property
    def floor(self) -> float:
        """A lower bound on the eigenvalues of Q, by Gershgorin's theorem."""
        if self.diagonal is not None:
            return max(0.0, float(self.diagonal.min()))
        if self.matrix.shape[0] > tuning.DENSE_WEIGHT_UP_TO and self.factor is not None:
            return 0.0
        return max(0.0, float((2 * self.matrix.diagonal() - abs(self.matrix).sum(axis=0)).min()))

    def times(self, X: Array) -> Array:
        """Return Qx for each x along the last axis of X."""
        if self.diagonal is not None:
            return X * self.diagonal
        if self.factor is not None:
            return (X @ self.factor.T) @ self.factor
        return (self.matrix @ X.reshape(-1, X.shape[-1]).T).T.reshape(X.shape)
