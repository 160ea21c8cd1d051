"""First-order upwinding of a transport term."""

import numpy as np
from scipy import sparse

from ..checks import Array, Matrix
from ..errors import InputError
from .grid import Grid
from .stencils import derivative
from .terms import StencilTerm, Term


class UpwindTerm(Term):
    """The term μ yᵖ y_x, differenced towards where the flow comes from.

    A one-sided difference is the central one plus or minus (h/2) y_xx. The side depends on the
    sign of μ yᵖ, and `sign` is that of μ. Fixing it keeps the equation linear in μ.
    """

    def __init__(self, term: StencilTerm, grid: Grid, sign: float) -> None:
        orders = term.derivative[0]
        if sum(orders) != 1 or sign not in (-1, 1):
            raise InputError(
                f"upwind has {term.name!r}: {sign:g}; name terms with a first derivative, each "
                "with the sign of its coefficient, as in upwind={'y*y_x': -1}."
            )
        self.term, self.sign = term, sign
        axis = grid.axes[orders.index(1)]
        first, second = (derivative(grid, tuple(k * order for order in orders)) for k in (1, 2))
        self._central, self._damping = first.matrix, sign * axis.spacing / 2 * second.matrix
        # What the ends' values add to the two differences is g, and what their inputs add is G u.
        sides = np.array([first.ends, sign * axis.spacing / 2 * second.ends])
        self._g, self._G = (sides @ part for part in grid.end_values())
        if term.power:
            B = self._input_matrix if self._G.any() else None
            self._define(term.name, A=self._matrix, B=B, jacobian=self._jacobian)
        else:  # the speed is constant, so plain arrays do
            B, c = (part.sum(axis=0) if part.any() else None for part in (self._G, self._g))
            self._define(term.name, A=self._central + self._damping, B=B, c=c)

    def _transport(self, x: Array) -> Matrix:
        speed = x[:, None] ** self.term.power
        return self._central * speed + self._damping * np.abs(speed)

    def _matrix(self, x: Array) -> Matrix:
        power = self.term.power
        if not self._g.any():
            return self._transport(x)
        g = self._g[0] + np.sign(x) ** power * self._g[1]
        return self._transport(x) + sparse.diags_array(x ** (power - 1) * g)

    def _input_matrix(self, x: Array) -> Array:
        speed = x[:, None] ** self.term.power
        return self._G[0] * speed + self._G[1] * np.abs(speed)

    def _jacobian(self, x: Array) -> Matrix:
        power, g = self.term.power, self._g
        slope = self._central @ x + g[0] + np.sign(x) ** power * (self._damping @ x + g[1])
        return self._transport(x) + sparse.diags_array(power * x ** (power - 1) * slope)
