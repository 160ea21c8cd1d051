"""A first guess at the next solution, by polynomial extrapolation of the last few."""

import numpy as np
from scipy.special import comb

from ..checks import Array

DEPTH = 6

_AGE = np.arange(DEPTH)
# Row k extrapolates with degree k, and its miss on the newest value is a difference of order k + 1.
_PREDICT = (-1.0) ** _AGE * comb(_AGE[1:, None], _AGE + 1)
_MISS = (-1.0) ** _AGE * comb(_AGE[1:, None], _AGE)
# The values sit in a ring, so the weights turn with it.
_TURNED = [(_PREDICT[:, turn - _AGE], _MISS[:, turn - _AGE]) for turn in _AGE]


class Forecast:
    """Extrapolates with the degree that would have predicted the newest value best.

    That is a high degree along a smooth trajectory, and zero after a jump or under noise. A degree
    that is chosen twice in a row is kept for `patience` more guesses.
    """

    def __init__(self, first: Array, patience: int = 0) -> None:
        self.shape = first.shape
        self.values = np.tile(first.ravel(), (DEPTH, 1))
        self.stride = 1 + 2 * (first.size // 1000)  # A sample is enough to choose the degree.
        self.newest = self.degree = self.kept = 0
        self.patience = patience

    def add(self, value: Array) -> None:
        """Take in the newest value."""
        self.newest = (self.newest + 1) % DEPTH
        self.values[self.newest] = value.ravel()

    def next(self) -> Array:
        """Return the guess, in the shape of the values."""
        predict, miss = _TURNED[self.newest]
        if self.kept:
            self.kept -= 1
        else:
            misses = miss.dot(self.values[:, :: self.stride])
            degree = int(np.vecdot(misses, misses).argmin())
            self.degree, self.kept = degree, self.patience * (degree == self.degree > 0)
        return predict[self.degree].dot(self.values).reshape(self.shape)
