"""The dynamics around a steady state (x_s, u_s)."""

import numpy as np

from ..checks import Array, Matrix
from ..linalg import factorize
from ..models import Model


def error_matrix(model: Model, x: Array, x_s: Array, u_s: Array) -> Matrix:
    """Return Ã, shape (n, n), with e' = Ã e + B(x) (u − u_s) for the error e = x − x_s.

    It is the mean of the Jacobian between x_s and x. Two Gauss points make that exact for
    polynomials up to the fourth degree; close to x_s one point is as good.
    """
    middle, half = (x + x_s) / 2, (x - x_s) / (2 * np.sqrt(3))
    if np.abs(half).max() <= 1e-4 * np.abs(x_s).max():
        return model.jacobian(middle, u_s)
    return (model.jacobian(middle - half, u_s) + model.jacobian(middle + half, u_s)) / 2


def is_unstable(J: Matrix, B: Array, dt: float) -> bool:
    """Say whether x' = Jx + Bu has a growing mode that the inputs reach; J (n, n), B (n, m).

    It looks at J on a small rational Krylov space of B, which holds the slowest of these modes.
    """
    slow = 1e-3 / dt
    factors, basis = factorize(J, slow), np.linalg.qr(B)[0]
    for _ in range(8):
        basis = np.linalg.qr(np.hstack([basis, factors.solve(basis[:, -B.shape[1] :])]))[0]
    return bool(np.linalg.eigvals(basis.T @ (J @ basis)).real.max() > 1e-3 * slow)
