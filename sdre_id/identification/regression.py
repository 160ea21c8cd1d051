"""Sequential Bayesian linear regression in square-root form."""

from functools import cache
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from .. import checks
from ..checks import Array
from ..errors import InputError

ASYMMETRY = 1e-6  # what rounding to single precision can do to a covariance


def triangle(*blocks: Array) -> Array:
    """Return the square upper triangle T with TᵀT = MᵀM, where M stacks the rows of `blocks`.

    The blocks have shapes (any, k), with at least k rows in all, and T has shape (k, k).
    """
    factors = lapack.dgeqrf(np.concatenate(blocks), overwrite_a=True)[0]
    return factors[: factors.shape[1]] * _upper(factors.shape[1])


@cache
def _upper(k: int) -> Array:
    return np.triu(np.ones((k, k)))


def precision_root(name: str, covariance: Array) -> Array:
    """Return L, of shape (p, p), with LᵀL = covariance⁻¹."""
    if not covariance.size:
        return covariance
    factor, failed = lapack.dpotrf(covariance, lower=True, clean=True)
    if failed or np.abs(covariance - covariance.T).max() > ASYMMETRY * np.abs(covariance).max():
        raise InputError(f"{name} is not symmetric and positive definite; pass one that is.")
    return lapack.dtrtri(factor, lower=True)[0]


class BayesianRegression:
    """The posterior of θ in y = Xθ + ε, with ε ~ N(0, σ²I) and the prior θ ~ N(m₀, Σ₀):

        Σ = (XᵀX/σ² + Σ₀⁻¹)⁻¹,    m = Σ (Xᵀy/σ² + Σ₀⁻¹m₀).

    Only the triangular factor of [X y] is kept, so an update costs the same at any time, and XᵀX,
    which would square the condition number, is never formed.

    `mean` has shape (p,). `covariance` is a number, p variances or a (p, p) matrix. With
    `sigma=None`, σ is estimated from the residual. With `forgetting` λ < 1, each update first
    widens the posterior, Σ⁻¹ ← λΣ⁻¹ + (1 − λ)Σ₀⁻¹, and leaves its mean. So without new information
    the estimate stays, and the covariance never passes the prior's.
    """

    def __init__(
        self, mean: Any, covariance: Any, *, sigma: float | None = None, forgetting: float = 1.0
    ) -> None:
        self._centre = checks.vector("The prior mean", mean)
        p = len(self._centre)
        name = "The prior covariance"
        spread = checks.array(name, covariance)
        if spread.ndim < 2:
            spread = np.diag(checks.vector(name, spread, p)) if spread.ndim else spread * np.eye(p)
        self._root = precision_root(name, checks.square(name, spread, p))
        self._sigma = None if sigma is None else checks.positive("sigma", sigma)
        self._forgetting = checks.positive("forgetting", forgetting)
        if self._forgetting > 1:
            raise InputError(f"forgetting is {forgetting}; pass a factor of at most 1.")
        self._data = np.zeros((p + 1, p + 1))
        self._count = 0.0
        self._factor: Array | None = None

    @classmethod
    def from_rows(cls, mean: Array | float, std: Array, *rows: Array) -> Self:
        """Return the posterior for an independent prior, and blocks of rows [X y] with σ = 1.

        `std` has shape (p,), and is infinite where there is no prior. Nothing is checked.
        """
        self = cls.__new__(cls)
        self._centre, self._root = np.full(len(std), mean), np.diag(1 / std)
        self._data, self._sigma, self._forgetting = np.concatenate(rows), 1.0, 1.0
        self._count, self._factor = float(len(self._data)), None
        return self

    def update(self, X: Any, y: Any) -> None:
        """Learn from the rows X, of shape (d, p), and their outputs y, of shape (d,)."""
        X = checks.array("X", np.atleast_2d(checks.array("X", X)), (None, len(self._centre)))
        rows = np.column_stack([X, checks.vector("y", y, len(X))])
        rows = rows[rows.any(axis=1)]  # 0 = 0 says nothing, not even that σ is small
        if not len(rows):
            return
        if (keep := self._forgetting) < 1:
            # Weaker data would let the estimate slide back, so the prior's centre comes to meet it.
            self._centre = keep * self._centre + (1 - keep) * self.mean
        self._data = triangle(keep**0.5 * self._data, rows)
        self._count = keep * self._count + len(rows)
        self._factor = None

    @property
    def sigma(self) -> float:
        """The noise level σ, as given or as estimated."""
        if self._sigma is not None:
            return self._sigma
        X, y = self._data[:, :-1], self._data[:, -1]
        scaled = X / np.maximum(np.linalg.norm(X, axis=0), np.finfo(float).tiny)
        fit, _, rank, _ = np.linalg.lstsq(scaled, y)
        size = float(np.linalg.norm(y) + np.linalg.norm(X @ self._centre)) or 1.0
        if self._count <= rank:  # any σ fits, so take all that is seen for noise
            return size
        residual = float(np.linalg.norm(y - scaled @ fit)) / (self._count - rank) ** 0.5
        return max(residual, float(np.finfo(float).epsneg) * size)

    @property
    def factor(self) -> Array:
        """The triangle [[R, z], [0, ρ]], shape (p + 1, p + 1), with Σ⁻¹ = RᵀR and Rm = z.

        ρ² is the χ² of the mean, and `factor[k:, k:]` describes the marginal posterior of θ[k:].
        """
        if self._factor is None:
            prior = np.column_stack([self._root, self._root @ self._centre])
            self._factor = triangle(self._data / self.sigma, prior)
        return self._factor

    @property
    def mean(self) -> Array:
        """The posterior mean m, of shape (p,)."""
        return lapack.dtrtrs(self.factor[:-1, :-1], self.factor[:-1, -1])[0]

    @property
    def root(self) -> Array:
        """R⁻¹, of shape (p, p). With ξ ~ N(0, I), m + R⁻¹ξ is a draw from the posterior."""
        return lapack.dtrtri(self.factor[:-1, :-1])[0]

    @property
    def covariance(self) -> Array:
        """The posterior covariance Σ, of shape (p, p)."""
        root = self.root
        return root @ root.T

    @property
    def std(self) -> Array:
        """The posterior standard deviations, of shape (p,)."""
        return np.linalg.norm(self.root, axis=1)

    def state(self) -> dict[str, Any]:
        """Return all that was learnt, for `restore`."""
        return {"centre": self._centre.copy(), "data": self._data.copy(), "count": self._count}

    def restore(self, state: dict[str, Any]) -> None:
        """Continue from the `state` of a regression with the same settings."""
        centre = checks.array("The saved centre", state["centre"], self._centre.shape)
        self._data = checks.array("The saved data", state["data"], self._data.shape)
        self._centre, self._count, self._factor = centre, float(state["count"]), None
