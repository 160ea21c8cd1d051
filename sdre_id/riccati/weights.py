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

ROUNDING = 1e-10
"""Asymmetry or a negative eigenvalue of this relative size is put down to rounding."""

MOST_RANK = 16

DENSE_UP_TO = 40
"""States up to which a dense weight is quicker to apply than a sparse one."""


def symmetric(name: str, value: Any, size: int) -> Matrix:
    """Return a symmetric (size, size) matrix from a number, a diagonal or a matrix."""
    if not sparse.issparse(value) or value.shape != (size, size):
        value = checks.array(name, value)
        if value.size == 1 or value.shape in ((size,), (size, 1), (1, size)):
            diagonal = np.broadcast_to(value.ravel(), size)
            if size <= DENSE_UP_TO:
                return np.diag(diagonal)
            return sparse.dia_array((diagonal[None].copy(), [0]), shape=(size, size))
    matrix = checks.square(name, value, size)
    asymmetry = (matrix - matrix.T).max()
    if asymmetry and asymmetry > ROUNDING * abs(matrix).max():
        raise InputError(
            f"{name} differs from its transpose by up to {asymmetry:.3g}; pass a symmetric "
            f"matrix, such as ({name} + {name}.T) / 2."
        )
    if asymmetry:
        matrix = (matrix + matrix.T) / 2
    return checks.dense(matrix) if size <= DENSE_UP_TO else matrix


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
    while left[pivot := left.argmax()] > 1e-14 * largest:
        if len(C) == MOST_RANK:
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
    lowest, slack = Q.diagonal().min(), ROUNDING * abs(Q.diagonal()).max()
    if lowest < -slack:
        raise InputError(f"{name} has the diagonal entry {lowest:g}; pass weights of zero or more.")
    if diagonal_of(Q) is not None or (n > DENSE_UP_TO and low_rank(Q) is not None):
        return Q
    if not _definite(Q, ROUNDING * abs(Q).sum(axis=0).max()):
        raise InputError(
            f"{name} has a negative eigenvalue, so some states would lower the cost; pass a "
            "positive semidefinite matrix, such as C.T @ C."
        )
    return Q


def _definite(Q: Matrix, slack: float) -> bool:
    """Say whether Q + slack·I is positive definite, that is, has only positive pivots."""
    try:
        if isinstance(Q, np.ndarray):
            np.linalg.cholesky(Q + slack * np.eye(len(Q)))
            return True
        shifted = sparse.csc_array(Q + slack * sparse.eye_array(Q.shape[0]))
        lu = splu(shifted, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    except (np.linalg.LinAlgError, RuntimeError):
        return False
    return bool((lu.perm_r == lu.perm_c).all() and (lu.U.diagonal() > 0).all())


def input_weight(R: Any, m: int, *, name: str = "R") -> Array:
    """Return a dense, positive definite (m, m) copy of R, given in any form that Q may have."""
    R = checks.dense(symmetric(name, R, m))
    if not _definite(R, 0):
        lowest = np.linalg.eigvalsh(R)[0]
        found = f"is {lowest:g}" if m == 1 else f"has the eigenvalue {lowest:.3g}"
        raise InputError(f"{name} {found}; pass a positive number or a positive definite matrix.")
    return R


def input_scaling(R: Array) -> Array:
    """Return S = L⁻ᵀ for R = LLᵀ. Then (A, BS, Q, I) has the same P, and its gain is S⁻¹K."""
    return lapack.dtrtri(lapack.dpotrf(R)[0])[0]


class StateCost:
    """A validated Q, with the forms of it that the solvers need, each made on first use."""

    def __init__(self, Q: Matrix) -> None:
        self.Q = Q

    @cached_property
    def dense(self) -> Array:
        return checks.dense(self.Q)

    @cached_property
    def diagonal(self) -> Array | None:
        return diagonal_of(self.Q)

    @cached_property
    def factor(self) -> Array | None:
        return low_rank(self.Q)

    @cached_property
    def floor(self) -> float:
        """A lower bound on the eigenvalues of Q, by Gershgorin's theorem."""
        if self.diagonal is not None:
            return max(0.0, float(self.diagonal.min()))
        if self.Q.shape[0] > DENSE_UP_TO and self.factor is not None:
            return 0.0
        return max(0.0, float((2 * self.Q.diagonal() - abs(self.Q).sum(axis=0)).min()))

    def times(self, X: Array) -> Array:
        """Return Qx for each x along the last axis of X."""
        if self.diagonal is not None:
            return X * self.diagonal
        if self.factor is not None:
            return (X @ self.factor.T) @ self.factor
        return (self.Q @ X.reshape(-1, X.shape[-1]).T).T.reshape(X.shape)
