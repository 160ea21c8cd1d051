"""What data or a prior say about the coefficients, in a form that can be added up."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from ..checks import Array
from .regression import triangle

CONFLICT = 30.0
"""The χ², beyond two for each coefficient, at which two estimates contradict each other."""

TILT_STD = 0.7
UNSEEN_STD = 1e3
"""The prior deviation of a coefficient whose term has been zero in all the data."""


@dataclass(frozen=True)
class Evidence:
    """The Gaussian likelihood exp(−½‖Xθ − y‖²) of θ = (a, μ): the tilt and q free coefficients.

    Attributes:
        rows: The triangular factor of [X y], shape (q + 2, q + 2).
        sizes: The typical size of each term, and last that of x/Δt, shape (q + 1,).
        squares: Over the broad windows, the number of rows and the sums of squares of the change in
            x, of the residual, and of the residual beyond noise, shape (4,).
    """

    rows: Array
    sizes: Array
    squares: Array

    @classmethod
    def none(cls, q: int) -> "Evidence":
        """Return the evidence of no data."""
        return cls(np.zeros((q + 2, q + 2)), np.zeros(q + 1), np.zeros(4))

    @classmethod
    def prior(cls, q: int, where: Array, mean: Array, root: Array) -> "Evidence":
        """Return a prior on the k coefficients `where`, with precision `root`ᵀ`root`, (k, k)."""
        rows = np.zeros((q + 2, q + 2))
        rows[: len(where), where + 1], rows[: len(where), -1] = root, root @ mean
        return replace(cls.none(q), rows=triangle(rows))

    @property
    def residual(self) -> float:
        """The mean square of the residual."""
        return self.squares[2] / (self.squares[0] or 1)

    @property
    def unexplained(self) -> float:
        """The size of the residual beyond noise, relative to that of the change in x."""
        return float(np.sqrt(self.squares[3] / (self.squares[1] or 1)))

    @property
    def from_data(self) -> bool:
        """Whether data are part of it, and not only a prior."""
        return bool(self.sizes.any())

    def __add__(self, other: "Evidence") -> "Evidence":
        rows, sizes = triangle(self.rows, other.rows), np.maximum(self.sizes, other.sizes)
        return Evidence(rows, sizes, self.squares + other.squares)

    def with_prior(self, sizes: Array | float = 0.0) -> Array:
        """Return the posterior's triangle, (q + 2, q + 2), under the default prior.

        That prior follows the sizes of the terms, here or in `sizes`, whichever is larger.
        """
        return triangle(self.rows, prior_rows(widths(np.maximum(self.sizes, sizes)), 0))

    def contradicts(self, other: "Evidence") -> bool:
        """Whether the two estimates of μ differ far beyond chance. Each keeps its own tilt."""
        if not (self.rows.any() and other.rows.any()):
            return False
        first = self.with_prior(other.sizes)[1:-1, 1:]
        second = other.with_prior(self.sizes)[1:-1, 1:]
        return bool(triangle(first, second)[-1, -1] ** 2 > CONFLICT + 2 * len(first))


def widths(sizes: Array) -> Array:
    """Return the default prior's deviations of (a, μ), shape (q + 1,), which are free of units.

    They let each term alone change the state by ten times its size in one step.
    """
    result = np.full(len(sizes), UNSEEN_STD)
    result[0] = TILT_STD
    np.divide(10 * sizes[-1], sizes[:-1], out=result[1:], where=sizes[:-1] * sizes[-1] > 0)
    return result


def prior_rows(deviations: Array, centre: Array | float) -> Array:
    """Return the rows [X y], shape (k, k + 1), that stand for k independent Gaussian priors."""
    rows = np.eye(len(deviations), len(deviations) + 1)
    rows[:, -1] = centre
    return rows / deviations[:, None]


def solve(rows: Array) -> tuple[Array, Array]:
    """Return the mean, and L with covariance LLᵀ, from the triangular factor of [X y]."""
    root = lapack.dtrtri(rows[:-1, :-1])[0]
    return lapack.dtrtrs(rows[:-1, :-1], rows[:-1, -1])[0], root
