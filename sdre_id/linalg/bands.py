"""Sparse matrices in LAPACK's band storage."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..checks import Array, Matrix

WIDEST = 48
"""Diagonals beyond which a general sparse factorisation is the faster one."""


@dataclass
class Band:
    """A matrix M with M[i, j] = data[j, upper + i − j], so `data` has shape (n, diagonals).

    If `order` is given, M = A[order][:, order] for the matrix A that was converted.
    """

    data: Array
    lower: int
    upper: int
    order: Array | None = None


def as_band(A: Matrix) -> Band | None:
    """Return the sparse (n, n) matrix A as a narrow band, or None if it isn't one."""
    n = A.shape[0]
    if A.format == "dia" and A.data.shape[1] == n:
        stored = zip(A.offsets.tolist(), A.data, A.data.any(axis=1).tolist(), strict=True)
        diagonals = {offset: values for offset, values, used in stored if used}
        lower, upper = -min([0, *diagonals]), max([0, *diagonals])
        if lower + upper < min(WIDEST, n):
            data = np.zeros((n, lower + upper + 1))
            for offset, values in diagonals.items():
                inside = slice(max(offset, 0), n + min(offset, 0))
                data[inside, upper - offset] = values[inside]
            return Band(data, lower, upper)
    entries = sparse.coo_array(A)
    used = entries.data != 0
    rows, columns, values = entries.row[used], entries.col[used], entries.data[used]
    # Numbering a ring 0, n − 1, 1, n − 2, ... turns a periodic band into a plain one.
    index = np.arange(n)
    folded = np.minimum(2 * index, 2 * (n - index) - 1)
    order = None
    if _width(folded[rows], folded[columns]) < _width(rows, columns):
        rows, columns, order = folded[rows], folded[columns], np.argsort(folded)
    width = _width(rows, columns)
    if width > WIDEST:
        return None
    upper = int((columns - rows).max(initial=0))
    data = np.bincount(columns * np.intp(width) + upper + rows - columns, values, n * width)
    return Band(data.astype(float, copy=False).reshape(n, width), width - upper - 1, upper, order)


def _width(rows: Array, columns: Array) -> int:
    offsets = columns - rows
    return int(offsets.max(initial=0) - offsets.min(initial=0)) + 1
