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
        axis = grid.axes[orders.index(1)]
        if not all(end.homogeneous for end in axis.ends):
            raise InputError(
                f"upwind has {term.name!r}, along an axis with a boundary value or input; "
                "use central differences there."
            )
        self.term, self.sign = term, sign
        self._central = derivative(grid, orders).matrix
        second = derivative(grid, tuple(2 * order for order in orders)).matrix
        self._damping = sign * axis.spacing / 2 * second
        self._define(term.name, A=self._matrix, jacobian=self._jacobian)

    def _matrix(self, x: Array) -> Matrix:
        speed = x[:, None] ** self.term.power
        return self._central * speed + self._damping * np.abs(speed)

    def _jacobian(self, x: Array) -> Matrix:
        power = self.term.power
        slope = self._central @ x + np.sign(x) ** power * (self._damping @ x)
        return self._matrix(x) + sparse.diags_array(power * x ** max(power - 1, 0) * slope)
