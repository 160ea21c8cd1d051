"""Small quadratic programmes with two-sided linear constraints."""

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import nnls

from ..checks import Array

FAILED_TRIAL = (np.linalg.LinAlgError, ArithmeticError, ValueError)
"""What a search may meet on its way. A user's model is entitled to fail at a wild trial state."""

EMPTY_ROW, INFEASIBLE, OFF_CONSTRAINT = 1e-14, 1e-13, 1e-10
"""Relative sizes that rounding can't tell from zero: of a constraint's normal, of the residual that
proves feasibility, and of the answer's distance from an active constraint."""

PASSES = 30
"""The most iterations of non-negative least squares, for each constraint."""


def minimise_quadratic(H: Array, g: Array, C: Array, low: Array, high: Array) -> Array:
    """Return the w, shape (k,), that minimises ½ wᵀHw + gᵀw subject to low ≤ Cw ≤ high.

    H (k, k) is positive definite, C has shape (m, k), and the bounds, shape (m,), may be infinite.
    With H = LLᵀ, the answer is the unconstrained one plus L⁻ᵀy for the shortest y that meets the
    constraints, which non-negative least squares finds (Lawson and Hanson). Raises
    `numpy.linalg.LinAlgError` if H is not positive definite, or if no w meets the constraints.
    """
    L, info = lapack.dpotrf(H, lower=True)
    free = lapack.dpotrs(L, -g, lower=True)[0]
    if info or not np.isfinite(free).all():
        raise np.linalg.LinAlgError("The Hessian is not positive definite.")
    value = C @ free
    shortfall = np.concatenate([low - value, value - high])
    if shortfall.max() <= 0:
        return free

    normals = lapack.dtrtrs(L, C.T, lower=True)[0]
    bounded = np.isfinite(shortfall)
    system = np.vstack([np.hstack([normals, -normals]), shortfall])[:, bounded]
    # Unit normals and a largest distance of 1 keep y near 1, whatever the problem's units.
    lengths = np.linalg.norm(system[:-1], axis=0)
    system /= np.maximum(lengths, EMPTY_ROW * lengths.max() + np.finfo(float).tiny)
    distance = system[-1].max()
    system[-1] /= distance
    last = np.zeros(len(system))
    last[-1] = 1
    try:
        multipliers = nnls(system, last, maxiter=PASSES * len(system.T))[0]
    except (RuntimeError, ValueError) as error:
        raise np.linalg.LinAlgError("The constraints are degenerate.") from error
    residual = system @ multipliers - last
    if not -residual[-1] > INFEASIBLE:
        raise np.linalg.LinAlgError("The constraints contradict each other.")
    y = -distance * residual[:-1] / residual[-1]
    w = free + lapack.dtrtrs(L, y, lower=True, trans=1)[0]
    # If the unconstrained answer is far away, that sum cancels. Put w back on its constraints.
    active = np.flatnonzero(bounded)[multipliers > 0]
    rows, bounds = C[active % len(C)], np.concatenate([low, high])[active]
    gap = bounds - rows @ w
    if np.abs(gap).max() > OFF_CONSTRAINT * (np.abs(w).max() + np.abs(bounds).max()):
        w += np.linalg.lstsq(rows, gap)[0]
    return w
