"""Jacobians by central differences, at a cost that is linear in n where they are sparse."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from .. import checks
from ..checks import Array, Matrix

DENSE_UP_TO = 32  # states up to which a dense matrix is the quicker one
STEP = 6e-6  # relative; the cube root of the machine's precision balances rounding and truncation
LINEAR = 1e-7  # the relative error within which differences count as exact
ROUNDING = 1e-14  # of a function's value
SMALL_STATE = 1e-2  # the part of the largest state below which steps stop shrinking with a state
SCALES = (1e-3, 1e-5, 1e-7, 1e-9, 1e-11, 1e-13)  # sizes to try for a state that is nearly zero
FAR_BELOW = 1e-3  # how much smaller than a scale a state must be before that scale is tested
COLOURS_PER_DIAGONAL = 10  # the most that are tried


def zeros(n: int) -> Matrix:
    """Return the n × n zero matrix: dense while that is the faster form, and sparse beyond."""
    return np.zeros((n, n)) if n <= DENSE_UP_TO else sparse.dia_array((n, n))


def differences(function: Callable[[Array], Array], x: Array, *, like: Matrix = None) -> Matrix:
    """Return J with columns (g(x + hⱼeⱼ) − g(x − hⱼeⱼ)) / 2hⱼ, where g is `function`.

    If J turns out to have the sparse pattern of the matrix `like`, a few differences give it.
    """
    n = len(x)
    steps = STEP * np.maximum(np.abs(x), _least_scale(function, x))
    banded = like is not None and n > DENSE_UP_TO
    if banded and (J := _coloured(function, x, steps, like)) is not None:
        return J
    remedy = "Pass jacobian= beside a function A, and let B(x) couple only neighbouring states"
    checks.memory(f"A Jacobian of {n} states by differences", 24 * n**2, remedy)
    changes = [function(x + step) - function(x - step) for step in np.diag(steps)]
    return np.array(changes).T / (2 * steps)


def _least_scale(function: Callable[[Array], Array], x: Array) -> float:
    """Return the size below which a state's steps stop shrinking with it.

    Near the origin, rounding in a constant part would swamp steps that follow the state. But a
    state may also be small in its units alone. So we take the largest of the `SCALES` over whose
    step `function` is linear.
    """
    own = SMALL_STATE * np.abs(x).max()
    for scale in SCALES:
        if not 0 < own < FAR_BELOW * scale:
            break
        step = STEP * scale * np.linspace(0.5, 1, len(x))
        far, near = function(x + step), function(x + step / 2)
        change = far - function(x - step)
        curvature = np.abs(change - 2 * (near - function(x - step / 2))).max()
        if curvature <= LINEAR * np.abs(change).max() + ROUNDING * np.abs(far).max():
            break
    return max(own, scale)


def _coloured(function: Callable[[Array], Array], x: Array, steps: Array, like: Matrix) -> Matrix:
    """Return the Jacobian if it has the diagonals of `like` and the three central ones, or None.

    Columns that share no row have one colour, and take their `steps` all at once (Curtis, Powell
    and Reid). One more difference, in a random direction, checks the pattern.
    """
    n = len(x)
    offsets = np.union1d(-np.subtract(*like.nonzero()), [-1, 0, 1])
    counts = range(len(offsets), min(n // 3, COLOURS_PER_DIAGONAL * len(offsets)))
    colours = next((c for c in counts if len(np.unique(offsets % c)) == len(offsets)), None)
    if colours is None:
        return None

    def change(direction: Array) -> Array:
        return (function(x + direction) - function(x - direction)) / 2

    columns = np.arange(n)
    changes = np.array([change(steps * (columns % colours == c)) for c in range(colours)])
    data = changes[columns % colours, (columns - offsets[:, None]) % n] / steps
    J = sparse.dia_array((data, offsets), shape=(n, n))
    probe = steps * np.random.default_rng(0).uniform(-1, 1, n)
    wrong = np.abs(J @ probe - change(probe)).max() > LINEAR * np.abs(changes).max()
    return None if wrong else J
