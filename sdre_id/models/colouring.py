"""Sparse Jacobians by differences, at a cost that is linear in n."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from ..checks import Array, Matrix

SPARSE_FROM = 33


def banded_differences(
    function: Callable[[Array], Array], x: Array, steps: Array, like: Matrix
) -> Matrix | None:
    """Return the Jacobian of `function` at x, shape (n, n), or None if it isn't sparse.

    The guess is that it has the diagonals of `like`, and the three central ones. Columns that share
    no row are then nudged by their `steps`, shape (n,), all at once (Curtis, Powell and Reid). One
    more difference, in a random direction, checks the guess.
    """
    n = len(x)
    if n < SPARSE_FROM:
        return None
    offsets = np.union1d(-np.subtract(*like.nonzero()), [-1, 0, 1])
    counts = range(len(offsets), min(n // 3, 10 * len(offsets)))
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
    wrong = np.abs(J @ probe - change(probe)).max() > 1e-7 * np.abs(changes).max()
    return None if wrong else J
