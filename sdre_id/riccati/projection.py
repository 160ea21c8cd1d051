"""A small model of a large system, which gives a first stabilising gain and the poles to expect."""

import numpy as np
from scipy.linalg import lapack

from ..checks import Array, Matrix
from .common import Failure, norm
from .doubling import doubling, first_shift
from .sweeps import Sweeps


class Projection:
    """The system (VᵀAV, VᵀB, VᵀQV), where V has about `size` orthonormal columns.

    V spans two rational Krylov spaces. The states that the inputs reach lie near the space of
    (A − sI)⁻¹B. A gain must see the unstable modes, whose left eigenvectors lie near the space of
    (Aᵀ − sI)⁻¹g for a random g.
    """

    def __init__(self, A: Matrix, sweeps: Sweeps, size: int) -> None:
        n = len(sweeps.B)
        right, left = sweeps.B.T, sweeps.plan.probe
        spanning, index = [right, left], 0
        while sum(map(len, spanning)) < size or index < len(sweeps.plan.groups) <= 20:
            stage = sweeps.stage(index)
            reached = stage.spread(right) if index else stage.response
            seen = stage.spread(left, transpose=True)
            both = np.concatenate([reached, seen]).reshape(-1, n)
            spanning += [both.real, both.imag] if np.iscomplexobj(both) else [both]
            right = right + 2 * (stage.group.a @ reached).real
            left = left + 2 * (stage.group.a @ seen).real
            index += 1
        rows = np.concatenate(spanning)[:n]
        spanning.clear()  # On a fine grid, these are the largest arrays of the whole step.
        self.V = V = _orthonormal(rows.T)
        rows = V.T
        self.A, self.B, self.Q = rows @ (A @ V), rows @ sweeps.B, sweeps.cost.times(rows) @ V

    def control(self) -> tuple[Array, Array]:
        """Return a nearly optimal gain, of shape (m, n), and the poles of its small closed loop."""
        A, B, Q = self.A, self.B, self.Q
        # Doubling needs a cost that sees every mode.
        weight = norm(Q) or 1e-6 * (norm(A) / (norm(B) or 1)) ** 2
        Q = Q + 1e-6 * weight / len(Q) * np.eye(len(Q))
        try:
            K = B.T @ doubling(A, B, Q, first_shift(A, B, Q))
        except Failure:
            # Projection can invent unstable modes. The open loop's poles still improve the shifts.
            K = 0 * B.T
        return K @ self.V.T, np.linalg.eigvals(A - B @ K)

    def suspects(self) -> Array:
        """Return up to three poles of the small model that may be unstable, least reached first."""
        poles, left = np.linalg.eig(self.A.T)
        doubtful = (poles.real > -1e-3 * np.sort(abs(poles))[:4].max()) & (poles.imag >= 0)
        reach = np.linalg.norm(self.B.T @ left[:, doubtful], axis=0)
        return poles[doubtful][reach.argsort()[:3]]


def _orthonormal(X: Array) -> Array:
    """Return the Q of X = QR, and overwrite X. On a tall X this is much quicker than `qr`."""
    reflectors, blocks, _ = lapack.dgeqrt(min(16, X.shape[1]), X, overwrite_a=True)
    return lapack.dgemqrt(reflectors, blocks, np.eye(X.shape[1], len(X)).T, overwrite_c=True)[0]
