"""The dynamics around a steady state (x_s, u_s)."""

import numpy as np

from ..checks import Array, Matrix
from ..linalg import factorize
from ..models import Model

ONE_POINT = 1e-4
"""The relative distance from x_s within which the second Gauss point adds less than 1e-8."""

KRYLOV_BLOCKS = 8
SLOW, NEUTRAL = 1e-3, 1e-6
"""Growth rates per step: where the Krylov space is most accurate, and what counts as no growth."""


def error_matrix(model: Model, x: Array, x_s: Array, u_s: Array) -> Matrix:
    """Return Ã, shape (n, n), with e' = Ã e + B(x) (u − u_s) for the error e = x − x_s.

    It is the mean of the Jacobian between x_s and x. Two Gauss points make that exact for
    polynomials up to the fourth degree; close to x_s one point is as good.
    """
    middle, half = (x + x_s) / 2, (x - x_s) / (2 * np.sqrt(3))
    if np.abs(half).max() <= ONE_POINT * np.abs(x_s).max():
        return model.jacobian(middle, u_s)
    return (model.jacobian(middle - half, u_s) + model.jacobian(middle + half, u_s)) / 2


def growth_rate(J: Matrix, B: Array, dt: float) -> float:
    """Return the fastest growth of x' = Jx + Bu in a step dt, or 0; J is (n, n) and B (n, m).

    That is the largest Re λ dt on a small rational Krylov space of B, which holds the slowest of
    the modes that the inputs reach.
    """
    factors, basis = factorize(J, SLOW / dt), np.linalg.qr(B)[0]
    for _ in range(KRYLOV_BLOCKS):
        if basis.shape[1] < len(B):
            basis = np.linalg.qr(np.hstack([basis, factors.solve(basis[:, -B.shape[1] :])]))[0]
    growth = dt * float(np.linalg.eigvals(basis.T @ (J @ basis)).real.max())
    return growth if growth > NEUTRAL else 0.0
