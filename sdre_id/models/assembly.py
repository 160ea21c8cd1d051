"""Fast evaluation of all the string terms of a library at once."""

import copy
from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from scipy import sparse

from ..checks import Array, Matrix, dense
from .grid import Grid
from .stencils import FourierStencil, Stencil, derivative, symbol
from .terms import StencilTerm

DENSE_FOURIER = 128  # unknowns up to which one matrix product is quicker than the transforms
PATTERNS = 4  # sparsity patterns that are kept, since an estimate may visit many subsets of terms


class Assembly:
    """The terms F_j = x^p_j ∘ (D_j x + g_j + G_j u), where g and G come from the boundaries.

    Terms that share a derivative share its stencil. Every sum over the terms is then a sum over
    the few distinct derivatives, Σ_d diag(w_d) D_d, with polynomials w_d of x.

    An upwind difference is the central one plus or minus (h/2) y_xx, by the sign of μ yᵖ. So an
    upwind term has a second stencil, that numerical diffusion, whose weight is |xᵖ|. The sign of μ
    is declared, which keeps the equation linear in μ.
    """

    def __init__(self, terms: Sequence[StencilTerm], grid: Grid, order: int | str) -> None:
        identity = StencilTerm("y", 0, ((0,) * len(grid.axes),))
        distinct = {(term.derivative, term.upwind): term for term in [identity, *terms]}
        self._stencils: list[Any] = [_stencil(t, grid, order) for t in distinct.values()]
        self._which = np.array([list(distinct).index((t.derivative, t.upwind)) for t in terms])
        self._power = np.array([term.power for term in terms])
        self._upwind = np.flatnonzero([term.upwind for term in terms])
        self._diffusion = len(distinct) + np.arange(len(self._upwind))
        self._stencils += [_numerical_diffusion(term, grid) for term in terms if term.upwind]
        self._signed = self._diffusion[self._power[self._upwind] % 2 == 1].tolist()
        self._degree = int(self._power.max())
        self._exponents = np.arange(1.0, self._degree + 1)
        self._spectral = order == "spectral"
        self._stacked: Matrix = None
        if not self._spectral:
            self._stacked = sparse.vstack([s.matrix for s in self._stencils], format="csr")
        elif grid.size <= DENSE_FOURIER:
            self._stacked = np.vstack([dense(stencil.matrix) for stencil in self._stencils])
        else:
            modes = (*grid.shape[:-1], grid.shape[-1] // 2 + 1)
            symbols = [symbol(stencil, grid.shape) for stencil in self._stencils[1:]]
            self._fourier = FourierStencil(np.reshape(symbols, (-1, *modes)), grid.shape)
        self._patterns: dict[bytes, tuple[Matrix, Array, Array]] = {}

        values, acts = grid.end_values()
        self.inputs = acts.shape[1]
        self._g = self._G = None
        if values.any() or self.inputs:
            sides = np.array([stencil.ends for stencil in self._stencils])
            self._g = sides @ values
            self._G = sides @ acts if self.inputs else None

    def columns(self, x: Array, u: Array | None) -> Array:
        """Return every F_j, shape (..., terms, n), for x of shape (..., n)."""
        powers, derivatives = self._powers(x), self._derivatives(x, u)
        factors = derivatives.take(self._which, axis=-2)
        if self._upwind.size:
            factors[..., self._upwind, :] += derivatives.take(self._diffusion, axis=-2)
        return powers.take(self._power, axis=-2) * factors

    def table(self, coefficients: Array) -> Array:
        """Arrange the terms' coefficients by derivative (rows) and power (columns)."""
        table = np.zeros((len(self._stencils), self._degree + 1))
        table[self._which, self._power] = coefficients
        if self._upwind.size:
            table[self._diffusion, self._power[self._upwind]] = coefficients[self._upwind]
        return table

    def rate(self, table: Array, x: Array, u: Array | None) -> Array:
        """Return Σ μ_j F_j, shape (..., n)."""
        return np.einsum("...dn,...dn->...n", table @ self._powers(x), self._derivatives(x, u))

    def matrix(self, table: Array, x: Array) -> Matrix:
        """Return A(x)."""
        powers = self._powers(x)
        weights = self._sided(table @ powers, x)
        if self._g is not None:  # xᵖ g = (xᵖ⁻¹ g) x belongs on the diagonal
            weights[0] += self._sided(table[:, 1:] @ powers[:-1] * self._g, x).sum(axis=0)
        return self._combine(table, weights)

    def jacobian(self, table: Array, x: Array, u: Array | None) -> Matrix:
        """Return ∂(Σ μ_j F_j)/∂x."""
        powers = self._powers(x)
        weights = self._sided(table @ powers, x)
        slopes = (table[:, 1:] * self._exponents) @ powers[:-1]
        weights[0] += np.einsum("dn,dn->n", slopes, self._derivatives(x, u))
        return self._combine(table, weights)

    def input_matrix(self, table: Array, x: Array) -> Array:
        """Return the (n, inputs) part of B(x) that acts through the boundaries."""
        assert self._G is not None
        return np.einsum("dn,dnm->nm", self._sided(table @ self._powers(x), x), self._G)

    def constant(self, table: Array) -> Array | None:
        """Return the part of c that the boundary values give, if there is one."""
        return None if self._g is None or not self._g.any() else table[:, 0] @ self._g

    def _powers(self, x: Array) -> Array:
        powers = np.empty((*x.shape[:-1], self._degree + 1, x.shape[-1]))
        powers[..., 0, :] = 1
        for p in range(self._degree):
            np.multiply(powers[..., p, :], x, out=powers[..., p + 1, :])
        return powers

    def _derivatives(self, x: Array, u: Array | None) -> Array:
        n = x.shape[-1]
        if self._stacked is None:
            rows = x[..., None, :]
            return self._sided(np.concatenate([rows, self._fourier(rows)], axis=-2), x)
        flat = self._stacked @ x if x.ndim == 1 else (self._stacked @ x.reshape(-1, n).T).T
        result = flat.reshape(*x.shape[:-1], len(self._stencils), n)
        if self._g is not None:
            result = result + self._g
        if self._G is not None and u is not None:
            result = result + np.einsum("dnm,...m->...dn", self._G, u[..., : self.inputs])
        return self._sided(result, x)

    def _sided(self, rows: Array, x: Array) -> Array:
        """Turn xᵖ into |xᵖ| in the rows, shape (..., stencils, n), of numerical diffusion."""
        for d in self._signed:
            rows[..., d, :] *= np.sign(x)
        return rows

    def _combine(self, table: Array, weights: Array) -> Matrix:
        """Return Σ_d diag(weights[d]) D_d, with no wider a band than the terms in use need."""
        used: Any = table.any(axis=1)
        used[0] = True
        if self._spectral:
            result = np.diag(weights[0])
            for d in np.flatnonzero(used)[1:]:
                result += weights[d, :, None] * dense(self._stencils[d].matrix)
            return result
        if used.tobytes() not in self._patterns:
            if len(self._patterns) == PATTERNS:
                self._patterns.clear()
            self._patterns[used.tobytes()] = self._pattern(used)
        template, bands, to_columns = self._patterns[used.tobytes()]
        by_row = np.einsum("dn,dkn->kn", weights[used], bands)
        result = copy.copy(template)  # the constructor's checks take ten times as long
        result.data = by_row.take(to_columns)
        return result

    def _pattern(self, used: Array) -> tuple[Matrix, Array, Array]:
        """Return a zero matrix, bands[d, k, i] = D_d[i, i + offsets[k]], and their DIA order."""
        entries = [self._stencils[d].matrix.tocoo() for d in np.flatnonzero(used)]
        offsets = np.unique(np.concatenate([np.unique(D.col - D.row) for D in entries]))
        n = entries[0].shape[0]
        bands = np.zeros((len(entries), len(offsets), n))
        for band, D in zip(bands, entries, strict=True):
            band[np.searchsorted(offsets, D.col - D.row), D.row] = D.data
        # DIA stores an entry under its column. Rows that wrap round hold zeros, as DIA wants.
        rows = (np.arange(n) - offsets[:, None]) % n
        template = sparse.dia_array((np.zeros((len(offsets), n)), offsets), shape=(n, n))
        return template, bands, rows + n * np.arange(len(offsets))[:, None]


def _stencil(term: StencilTerm, grid: Grid, order: int | str) -> Any:
    accuracy = order if term.order and term.central else 2
    return reduce(add, (derivative(grid, orders, accuracy) for orders in term.derivative))


def _numerical_diffusion(term: StencilTerm, grid: Grid) -> Stencil:
    (orders,) = term.derivative
    half = term.upwind * grid.axes[orders.index(1)].spacing / 2
    second = derivative(grid, tuple(2 * k for k in orders))
    return Stencil(half * second.matrix, half * second.ends)
