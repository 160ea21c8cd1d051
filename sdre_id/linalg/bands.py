"""Sparse matrices in LAPACK's band storage."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ..checks import Array, Matrix

WIDEST = 48
"""Diagonals beyond which a general sparse factorisation is the faster one."""


@dataclass
class Band:
    """A matrix M with M[i, j] = data[j, upper + i − j], so `data` has shape (n, diagonals).

    If `order` is given, M = A[order][:, order] for the matrix A that was converted, and
    `place` is the inverse permutation.
    """

    data: Array
    lower: int
    upper: int
    order: Array | None = None
    place: Array | None = None


def as_band(A: Matrix) -> Band | None:
    """Return the sparse (n, n) matrix A as a narrow band, or None if it isn't one."""
    n = A.shape[0]
    if A.format == "dia" and A.data.shape[1] == n:
        stored = zip(A.offsets.tolist(), A.data, A.data.any(axis=1).tolist(), strict=True)
        diagonals = {offset: values for offset, values, used in stored if used and abs(offset) < n}
        lower, upper = -min([0, *diagonals]), max([0, *diagonals])
        if lower + upper < min(WIDEST, n):
            data = np.zeros((n, lower + upper + 1))
            for offset, values in diagonals.items():
                inside = slice(max(offset, 0), n + min(offset, 0))
                data[inside, upper - offset] = values[inside]
            return Band(data, lower, upper)
        rows = np.arange(n) - A.offsets[:, None]
        used = (rows >= 0) & (rows < n) & (A.data != 0)
        return _gather(n, rows[used], used.nonzero()[1], A.data[used])
    entries = sparse.coo_array(A)
    used = entries.data != 0
    return _gather(n, entries.row[used], entries.col[used], entries.data[used])


def _gather(n: int, rows: Array, columns: Array, values: Array) -> Band | None:
    # Numbering a ring 0, n − 1, 1, n − 2, ... turns a periodic band into a plain one.
    index = np.arange(n)
    place = np.minimum(2 * index, 2 * (n - index) - 1)
    plain, width = _width(rows, columns), _width(place[rows], place[columns])
    if min(plain, width) > WIDEST:
        place, width = _interleaved(n, np.array([rows, columns], dtype=np.int32).tobytes())
    if min(plain, width) > WIDEST:
        return None
    if renumbered := width < plain:
        rows, columns = place[rows], place[columns]
    width, upper = min(plain, width), int((columns - rows).max(initial=0))
    data = np.bincount(columns * np.intp(width) + upper + rows - columns, values, n * width)
    band = Band(data.astype(float, copy=False).reshape(n, width), width - upper - 1, upper)
    if renumbered:
        band.order, band.place = np.empty_like(place), place
        band.order[place] = index
    return band


@lru_cache(maxsize=4)
def _interleaved(n: int, pattern: bytes) -> tuple[Array, int]:
    """Return each state's place in the reverse Cuthill-McKee order, and the band's width there.

    For several fields on one line, that order takes them node by node.
    """
    rows, columns = np.frombuffer(pattern, dtype=np.int32).reshape(2, -1)
    graph = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(n, n))
    place = reverse_cuthill_mckee(graph).argsort()
    return place, _width(place[rows], place[columns])


def _width(rows: Array, columns: Array) -> int:
    offsets = columns - rows
    return int(offsets.max(initial=0) - offsets.min(initial=0)) + 1
