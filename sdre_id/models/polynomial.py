"""String terms, which are all evaluated at once as a table of powers and derivatives."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from ..checks import Array, Matrix
from .assembly import Block, Derivatives, Pattern
from .grid import Grid
from .stencils import Stencil, derivative
from .system import System
from .terms import StencilTerm

PATTERNS = 4  # sparsity patterns that are kept, since an estimate may visit many subsets of terms


class Polynomial(System):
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
        self._all = Derivatives(self._stencils, grid)
        self._patterns: dict[bytes, Pattern] = {}
        self.terms, self.inputs = terms, self._all.inputs
        self.B_varies = self.inputs > 0
        self._g = None if self._all.g is None else self._all.g.reshape(-1, grid.size)

    def columns(self, table: Any, x: Array, u: Array | None) -> Array:
        powers, derivatives = self._powers(x), self._derivatives(x, u)
        factors = derivatives.take(self._which, axis=-2)
        if self._upwind.size:
            factors[..., self._upwind, :] += derivatives.take(self._diffusion, axis=-2)
        return powers.take(self._power, axis=-2) * factors

    def prepare(self, coefficients: Array, t: Any) -> Array:
        """Arrange the terms' coefficients by derivative (rows) and power (columns)."""
        table = np.zeros((len(self._stencils), self._degree + 1))
        table[self._which, self._power] = coefficients
        if self._upwind.size:
            table[self._diffusion, self._power[self._upwind]] = coefficients[self._upwind]
        return table

    def rate(self, table: Array, x: Array, u: Array | None) -> Array:
        return np.einsum("...dn,...dn->...n", table @ self._powers(x), self._derivatives(x, u))

    def matrix(self, table: Array, x: Array) -> Matrix:
        powers = self._powers(x)
        weights = self._sided(table @ powers, x)
        if self._g is not None:  # xᵖ g = (xᵖ⁻¹ g) x belongs on the diagonal
            weights[0] += self._sided(table[:, 1:] @ powers[:-1] * self._g, x).sum(axis=0)
        return self._combine(table, weights)

    def jacobian(self, table: Array, x: Array, u: Array | None) -> Matrix:
        powers = self._powers(x)
        weights = self._sided(table @ powers, x)
        slopes = (table[:, 1:] * self._exponents) @ powers[:-1]
        weights[0] += np.einsum("dn,dn->n", slopes, self._derivatives(x, u))
        return self._combine(table, weights)

    def input_matrix(self, table: Array, x: Array) -> Array:
        assert self._all.G is not None
        G = self._all.G.reshape(-1, len(x), self.inputs)
        return np.einsum("dn,dnm->nm", self._sided(table @ self._powers(x), x), G)

    def constant(self, table: Array) -> Array | None:
        return None if self._g is None or not self._g.any() else table[:, 0] @ self._g

    def _powers(self, x: Array) -> Array:
        powers = np.empty((*x.shape[:-1], self._degree + 1, x.shape[-1]))
        powers[..., 0, :] = 1
        for p in range(self._degree):
            np.multiply(powers[..., p, :], x, out=powers[..., p + 1, :])
        return powers

    def _derivatives(self, x: Array, u: Array | None) -> Array:
        rows = self._all(x, u).reshape(*x.shape[:-1], len(self._stencils), x.shape[-1])
        return self._sided(rows, x)

    def _sided(self, rows: Array, x: Array) -> Array:
        """Turn xᵖ into |xᵖ| in the rows, shape (..., stencils, n), of numerical diffusion."""
        for d in self._signed:
            rows[..., d, :] *= np.sign(x)
        return rows

    def _combine(self, table: Array, weights: Array) -> Matrix:
        """Return Σ_d diag(weights[d]) D_d, with no wider a band than the terms in use need."""
        used: Any = table.any(axis=1)
        used[0] = True
        if (key := used.tobytes()) not in self._patterns:
            if len(self._patterns) == PATTERNS:
                self._patterns.clear()
            blocks = [Block(self._stencils[d].matrix) for d in np.flatnonzero(used)]
            self._patterns[key] = Pattern(blocks, weights.shape[1])
        return self._patterns[key](weights[used])


def _stencil(term: StencilTerm, grid: Grid, order: int | str) -> Any:
    accuracy = order if term.order and term.central else 2
    return reduce(add, (derivative(grid, orders, accuracy) for orders in term.derivative))


def _numerical_diffusion(term: StencilTerm, grid: Grid) -> Stencil:
    (orders,) = term.derivative
    half = term.upwind * grid.axes[orders.index(1)].spacing / 2
    second = derivative(grid, tuple(2 * k for k in orders))
    return Stencil(half * second.matrix, half * second.ends)
