"""One stage of a sweep: solves with the closed loop F = A − BK for one group of shifts s."""

from collections.abc import Callable

import numpy as np

from ..checks import Array
from ..linalg import Band, Resolvents, Scattered
from .shifts import Group

Weigh = Callable[[Array], Array]
"""Applies the weight W along the last axis."""


class Stage:
    """Vectors are rows, so states have shape (k, n) and their solves (k, shifts, n).

    Only A − sI is factorised. The feedback enters by the Sherman-Morrison-Woodbury formula.
    """

    def __init__(self, A: Band | Scattered, B: Array, group: Group) -> None:
        self.group = group
        self.open_loop = Resolvents(A, group.shifts)
        self.response = self.spread(B.T)
        self.K = np.empty(0)

    def spread(self, x: Array, transpose: bool = False) -> Array:
        """Return (A − sI)⁻¹x for each shift and each row of x."""
        copies = np.empty((len(x), len(self.group.shifts), x.shape[1]), self.group.shifts.dtype)
        copies[:] = x[:, None]
        return self.open_loop.solve(copies, transpose)

    def forward(self, y: Array, K: Array, weigh: Weigh) -> tuple[Array, Array, Array]:
        """Turn y = (A − sI)⁻¹x into (F − sI)⁻¹x. Also return W·amplitudes, and r(F)x − x.

        K stays in force for `backward`.
        """
        if K is not self.K:
            # (F − sI)⁻¹B = G(I − KG)⁻¹, with the response G = (A − sI)⁻¹B.
            self.K, loop = K, np.matvec(K, self.response.swapaxes(0, 1))
            self.inverse = 1 / (1 - loop) if len(K) == 1 else np.linalg.inv(np.eye(len(K)) - loop)
        inputs = np.matvec(self.inverse.mT, np.matvec(K, y))
        y = y + np.matvec(self.response.transpose(1, 2, 0), inputs)
        amplitudes, change = self.group.fit(y)
        return y, weigh(amplitudes), change

    def backward(self, load: Array, later: Array | None) -> Array:
        """Return Σ (Fᵀ − sI)⁻¹load + r(F)ᵀlater."""
        if later is not None:
            load = load + self.group.a[:, None] * later[:, None]
        inputs = np.matvec(self.inverse, np.matvec(self.response.swapaxes(0, 1), load))
        solved = self.open_loop.solve(load + np.matvec(self.K.T, inputs), transpose=True)
        total = 2 * solved.real.sum(axis=1)
        return total if later is None else total + later
