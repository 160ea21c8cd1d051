"""How white sensor noise travels into the weak form."""

from functools import lru_cache

import numpy as np

from ..checks import Array
from .rows import Rows

PROBES, FRAMES = 24, 6
"""Random disturbances, and the frames that they are spread over."""


class Noise:
    """The covariances that noise of unit variance gives the regression's columns.

    Each column is a rule in time applied to a quantity in space, so a covariance is a product of
    two factors. The one in time is exact. The one in space comes from disturbing a few frames at
    random, which works for any term. `shape` is the noise's relative size in each state, (n,).
    In every method, `time` and `space` are an `Equation.mixing`.

    Attributes:
        damping: Whether each of the P parameters belongs to a term that answers a disturbance in
            kind, as y and y_xx do, and not by moving it along, as y_x does.
    """

    def __init__(self, rows: Rows, shape: Array) -> None:
        stretch = rows.stretch
        self._members = rows.in_time.members, rows.in_space.members
        single = rows.by_frame
        self._single = single.reshape(4, -1) @ single.reshape(4, -1).T / len(stretch)
        self._weights = rows.in_time.matrix @ single  # of each frame: (4, R, frames)
        self._time = self._weights.transpose(1, 0, 2) @ self._weights.transpose(1, 2, 0)

        chosen = np.tile(np.arange(FRAMES) * len(stretch) // FRAMES, PROBES // FRAMES + 1)
        x, u = stretch.frames[stretch.starts[chosen]], stretch.inputs[chosen]
        size = 1e-5 * (rows.level / shape).min()
        x[FRAMES:] += size * shape * _signs(x.shape[1])
        values = rows.equation.quantities(x, u)
        undisturbed = np.tile(values[:, :FRAMES], (1, PROBES // FRAMES, 1))
        self._response = (values[:, FRAMES:] - undisturbed) / (size * PROBES**0.5)
        by_window = self._response.transpose(2, 0, 1).copy()
        space = by_window @ by_window.mT
        self._space = space.reshape(len(space), -1)

        terms, sizes = 1 + rows.equation.free, np.sqrt(space.diagonal(axis1=1, axis2=2)) + 1e-150
        likeness = (space[:, 0, terms] / sizes[:, terms] / sizes[:, :1]).mean(axis=0)
        self.damping = np.append(np.zeros(rows.equation.tilt + 1, bool), np.abs(likeness) > 0.15)

    def of_residual(self, time: Array, space: Array) -> tuple[Array, Array]:
        """Return the variance of r in one transition, shape (K,), and in each row, (R, K)."""
        time, space = time[-2:], space[-2:]
        in_space = (space[:, None, :, None] * space[:, None]).reshape(4, -1) @ self._space.T
        single = (time @ self._single @ time.T).ravel()
        return single @ in_space, (time @ self._time @ time.T).reshape(-1, 4) @ in_space

    def gram(self, time: Array, space: Array, weights: Array) -> Array:
        """Return the noise's part of Σ w [X r]ᵀ[X r] in each band, (bands, P + 1, P + 1).

        `weights` holds w times the noise's variance for each row, shape (R, K).
        """
        by_time, by_space = self._members
        totals = ((by_time @ weights)[:, None] * by_space).reshape(-1, weights.shape[1])
        in_space = (totals @ self._space).reshape(len(by_time), -1, *2 * space.shape[1:])
        in_time = by_time @ self._time.reshape(-1, 16) / by_time.sum(axis=1, keepdims=True)
        gram = (time @ in_time.reshape(-1, 1, 4, 4) @ time.T) * (space @ in_space @ space.T)
        gram[..., -2, :] += gram[..., -1, :]  # r is the sum of the last two parts
        gram[..., -2] += gram[..., -1]
        return gram.reshape(-1, *gram.shape[2:])[:, :-1, :-1]

    def of_sums(self, time: Array, space: Array, factors: Array) -> Array:
        """Return the covariance, (k, k), of the k sums Σ `factors`·r, with factors (k, R, K).

        Rows that overlap share their noise, and this accounts for it.
        """
        response = np.tensordot(space[-2:], self._response, 1)
        weights = np.tensordot(time[-2:], self._weights, 1)
        sums = weights[0].T @ (factors @ response[0].T) + weights[1].T @ (factors @ response[1].T)
        return sums.reshape(len(sums), -1) @ sums.reshape(len(sums), -1).T


@lru_cache(maxsize=4)
def _signs(n: int) -> Array:
    """Return the same random ±1 each time, shape (PROBES, n), so that a fit can be repeated."""
    return 2 * np.random.default_rng(0).integers(2, size=(PROBES, n), dtype=np.int8) - 1
