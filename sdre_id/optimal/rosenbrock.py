"""A linearly implicit step of second order, which stays stable on stiff systems."""

import math

from ..checks import Array, Matrix
from ..linalg import factorize

GAMMA = 1 - math.sqrt(0.5)


class Rosenbrock:
    """The step Δ = h φ(hJ) f of x' = f(x), where J (n, n) is the Jacobian and

        φ(z) = γ/(1 − γz) + (1 − γ)/(1 − γz)²,    γ = 1 − 1/√2.

    That is (eᶻ − 1)/z to second order, and 1 + z φ(z) vanishes as z → −∞.
    """

    def __init__(self, J: Matrix, h: float) -> None:
        self.J, self.h, self._rate = J, h, 1 / (GAMMA * h)
        self._factors = factorize(J, self._rate)

    def change(self, f: Array) -> Array:
        """Return h φ(hJ) f, for rates f of shape (n,) or (n, k)."""
        once = self._factors.solve(f)
        return (1 / GAMMA - 1) * self._rate * self._factors.solve(once) - once

    def transition(self, x: Array, transpose: bool = False) -> Array:
        """Return (I + hJ φ(hJ)) x, the step of x' = Jx, or that of its adjoint."""
        once = self._rate * self._factors.solve(x, transpose)
        twice = self._rate * self._factors.solve(once, transpose)
        return (1 / GAMMA - 2) * once + (1 / GAMMA - 1) * twice
