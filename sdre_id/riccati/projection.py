"""A small model of a large system, which gives a first stabilising gain and the poles to expect."""

import numpy as np
from scipy import linalg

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
        V, new, index = np.empty((n, 0)), [right, left], 0
        while (size > 0 or index < len(sweeps.plan.groups) <= 20) and V.shape[1] < n:
            stage = sweeps.stage(index)
            reached = stage.spread(right) if index else stage.response
            seen = stage.spread(left, transpose=True)
            new += [y.reshape(-1, n) for y in (reached.real, reached.imag, seen.real, seen.imag)]
            V = _extend(V, np.concatenate(new).T[:, : n - V.shape[1]])
            right = right + 2 * (stage.group.a @ reached).real
            left = left + 2 * (stage.group.a @ seen).real
            size, new, index = size - sum(map(len, new)), [], index + 1
        self.V = V
        self.A, self.B, self.Q = V.T @ (A @ V), V.T @ sweeps.B, sweeps.cost.times(V.T) @ V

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


def _extend(V: Array, new: Array) -> Array:
    for _ in range(2 if V.size else 1):
        new = linalg.qr(new - V @ (V.T @ new), mode="economic", check_finite=False)[0]
    # A column that adds nothing, as when two inputs are alike, comes out arbitrary.
    return np.hstack([V, new[:, abs(V.T @ new).max(axis=0, initial=0) < 1e-10]])
