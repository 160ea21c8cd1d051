"""How white sensor noise travels into the weak form."""

import numpy as np

from ..checks import Array
from .equation import Equation
from .stretch import Stretch
from .windows import Windows

PROBES = 16
MEDIAN_OF_SQUARES = 0.455  # of a standard normal variable


class Noise:
    """The covariance that noise of unit variance gives the regression's columns.

    Each column is a rule in time applied to a quantity in space, so its covariance with another is
    a product of two factors. The one in time is exact. The one in space comes from disturbing a few
    frames at random, which works for any term. `shape`, (n,), is the noise's size in each state.
    """

    def __init__(
        self, equation: Equation, stretch: Stretch, in_time: Windows, shape: Array
    ) -> None:
        self._groups = in_time.members, equation.windows.members
        frames = np.eye(len(stretch.frames))
        single = stretch.rules(frames[stretch.starts], frames[stretch.starts + 1])
        self._single = np.einsum("atf,btf->ab", single, single) / len(stretch)
        weights = (in_time.matrix @ single).transpose(1, 0, 2)
        self._time = weights @ weights.mT

        chosen = np.arange(PROBES) * len(stretch) // PROBES
        x, u = stretch.frames[stretch.starts[chosen]], stretch.inputs[chosen]
        signs = np.random.default_rng(0).integers(2, size=x.shape) * 2 - 1
        size = 1e-5 * np.abs(stretch.frames).max() / shape.max()
        both = equation.quantities(
            np.concatenate([x, x + size * shape * signs]), np.tile(u, (2, 1))
        )
        response = ((both[:, PROBES:] - both[:, :PROBES]) / size).transpose(2, 0, 1).copy()
        self._space = response @ response.mT / PROBES

    def of_residual(self, time: Array, space: Array) -> tuple[Array, Array]:
        """Return the variance of r in one transition, shape (K,), and in each window, (R, K)."""
        time, space = time[-2:], space[-2:]
        pairs = (space[:, None, :, None] * space[:, None]).reshape(4, -1)
        in_space = pairs @ self._space.reshape(len(self._space), -1).T
        single = (time @ self._single @ time.T).ravel()
        return single @ in_space, (time @ self._time @ time.T).reshape(-1, 4) @ in_space

    def gram(self, time: Array, space: Array, weights: Array) -> Array:
        """Return the noise's share of Σ w [X r]ᵀ[X r] for each pair of widths, (·, P + 1, P + 1).

        `weights` holds w times the noise's variance for each window, shape (R, K).
        """
        by_time, by_space = self._groups
        totals = (by_time @ weights)[:, None] * by_space
        in_space = np.tensordot(totals, self._space, 1)
        in_time = np.tensordot(by_time / by_time.sum(axis=1, keepdims=True), self._time, 1)
        gram = (time @ in_time @ time.T)[:, None] * (space @ in_space @ space.T)
        gram[..., -2, :] += gram[..., -1, :]  # r is the sum of the last two parts
        gram[..., -2] += gram[..., -1]
        return gram.reshape(-1, *gram.shape[2:])[:, :-1, :-1]
