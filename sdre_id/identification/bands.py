"""Choosing the widths of the windows from the data.

A band is all the rows of one width in time and one in space. Narrow windows resolve more, and wide
ones average more noise away. Each band gives its own estimate, and the best few are blended.
"""

from itertools import product

import numpy as np
from scipy.linalg import lapack

from ..checks import Array
from .evidence import Evidence
from .noise import PROBES
from .rows import Rows

MOST_NOISE = 0.3
"""A combination of columns is left out where noise makes up more of it than this."""

NOISE_ERROR = 0.1
"""The relative error of the noise's estimated variance."""

RESOLUTION = 1e-12
"""What a Gram matrix resolves, relative to its diagonal."""

ROUNDS = 5


class Bands:
    """The bands of a regression that have enough rows to show their own errors.

    Attributes:
        residual: The weighted norm of the residual in the latest `equations`.
    """

    def __init__(self, rows: Rows, memory: Evidence) -> None:
        pairs = list(product(rows.in_time.groups, rows.in_space.groups))
        shapes = np.array([(t.stop - t.start, s.stop - s.start) for t, s in pairs])
        counts = shapes.prod(axis=1)
        self._used = used = np.flatnonzero(counts >= min(len(rows.sizes) + 2, counts[-1]))
        self._places, self._counts = [pairs[b] for b in used], counts[used, None, None]
        self._sampling = 1 / (PROBES * shapes[used, 1, None, None])
        self._prior = rows.deviations**-2.0
        self._terms = slice(rows.equation.tilt + 1, None)
        self._memory = [memory.rows[:, 1:-1].T @ memory.rows[:, 1:-1]] if memory.from_data else []

    def equations(self, X: Array, spurious: Array, damping: Array) -> Array:
        """Return the equations [A s] of A·δθ = s, shape (P, P + 1), with errors near unit size.

        X holds the weighted rows, (P + 1, R, K), `spurious` is `Noise.gram`, and `damping` is
        `Noise.damping`. Noise in X would pull least squares towards zero, so its part is taken out
        of each band's normal equations. Where little else is left, as of y_xx in narrow windows,
        the band says nothing.
        """
        gram = np.array([(Y := X[:, t, s].reshape(len(X), -1)) @ Y.T for t, s in self._places])
        spurious, counts = spurious[self._used], self._counts
        fractions, combine = self._split(gram[:, :-1, :-1], spurious[:, :-1, :-1], self._prior)
        kept = fractions[..., None] < MOST_NOISE

        # Trust an equation less if its band fits badly, or if it leans on the noise's estimate.
        misfit = np.maximum(gram[:, -1:, -1:] / counts, 1)
        variance = misfit + (NOISE_ERROR * combine @ spurious[:, :-1, -1:]) ** 2
        variance += self._sampling * np.abs(fractions[..., None] * spurious[:, -1:, -1:])
        combine *= kept / np.sqrt(variance)
        equations = combine @ (gram - spurious)[:, :-1]
        # A and s hold the same noise, which would bias their product. Take that part out of A.
        equations[..., :-1] -= equations[..., -1:] * (spurious[:, -1:, :-1] / (counts * misfit))

        shares = self._shares(equations[..., :-1])
        self._chosen = chosen = np.flatnonzero(shares > 1e-2)
        roots = np.sqrt(shares[chosen, None, None])
        blend = (roots * equations[chosen]).reshape(-1, len(X))
        # Each equation keeps about one row's worth of noise.
        left = (shares * (kept / counts).sum(axis=(1, 2))) @ spurious[:, :-1, :-1].transpose(
            1, 0, 2
        )
        self._mixture = self._mix(blend[:, :-1], left * np.outer(damping, damping))
        self._combine, self._extra = roots * combine[chosen], 1 - 1 / variance[chosen].ravel()
        self.residual = np.sqrt(shares @ gram[:, -1, -1])
        return self._mixture @ blend

    def errors(self, X: Array) -> tuple[Array, Array]:
        """Return how the errors of the latest `equations` come about.

        The first array, (P, R, K), holds the factor of each weighted residual in them. The second,
        (P, P), is the covariance of the errors that the rows' weights didn't foresee.
        """
        factors = np.zeros_like(X[:-1])
        parts = self._mixture.reshape(len(factors), len(self._chosen), -1).transpose(1, 0, 2)
        for band, combine in zip(self._chosen, parts @ self._combine, strict=True):
            t, s = self._places[band]
            factors[:, t, s] = (combine @ X[:-1, t, s].transpose(1, 0, 2)).transpose(1, 0, 2)
        return factors, self._mixture * self._extra @ self._mixture.T

    def _shares(self, A: Array) -> Array:
        """Return weights α ≥ 0 with sum 1 that maximise det(Σ α AᵀA + prior), one for each band.

        The bands share their data, so their information can't be added, only averaged. The weights
        come from the multiplicative algorithm for D-optimal designs.
        """
        information = A.mT @ A
        base = np.diag(self._prior + RESOLUTION * information.sum(axis=0).diagonal())
        flat = information.reshape(len(A), -1)
        shares = np.full(len(A), 1 / len(A))
        for _ in range(ROUNDS):
            covariance = np.linalg.inv(base + (shares @ flat).reshape(base.shape))
            shares *= np.maximum(flat @ covariance.ravel(), 1e-12) ** 1.5
            shares /= shares.sum()
        return shares

    def _mix(self, A: Array, noise: Array) -> Array:
        """Return P mixtures of the equations A that hold all they say, but for what `noise` says.

        Damping erases the very modes that would show it, so often only noise tells y_xx from y.
        Set side by side, the equations of different bands would take that for information, and so
        would those of different stretches. So they must say nothing along the direction in which
        they, or the memory, know least, unless they know much more there than noise would.
        """
        mixture, factor = np.linalg.qr(A)
        mixture, terms, noise = mixture.T, factor[:, self._terms], noise[self._terms, self._terms]
        grams = np.array([terms.T @ terms, *self._memory])
        fractions, directions = self._split(grams, noise, self._prior[self._terms])
        for direction in directions[fractions > MOST_NOISE]:
            said = terms @ direction
            chance = direction @ noise @ direction
            if 1e-4 * chance < said @ said < 2 / MOST_NOISE * chance:
                silence = np.eye(len(said)) - np.outer(said, said / (said @ said))
                mixture, terms = silence @ mixture, silence @ terms
        return mixture

    def _split(self, whole: Array, noise: Array, prior: Array) -> tuple[Array, Array]:
        """Return ρ and V with V `whole` Vᵀ = I and V `noise` Vᵀ = diag(ρ), for a stack of each."""
        scale = (whole.diagonal(axis1=1, axis2=2)[:, None] + 1e-6 * prior) ** -0.5
        both, rounding = scale * scale.mT, RESOLUTION * np.eye(len(prior))
        solutions = map(lapack.dsygv, noise * both + rounding, whole * both + rounding)
        fractions, directions, failures = map(np.array, zip(*solutions, strict=True))
        if failures.any():
            raise np.linalg.LinAlgError("a Gram matrix is not positive definite")
        return fractions, directions.mT * scale
