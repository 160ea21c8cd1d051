"""Searching for the few parameters that a Gaussian posterior needs."""

import numpy as np
from scipy.linalg import lapack

from ..checks import Array
from .regression import triangle


class Subset:
    """The fit with only the `chosen` of k parameters, from the posterior's triangle `rows`.

    Attributes:
        misfit: Its χ².
        mean, std: The estimate of each chosen parameter, and that of any other if it alone were
            added, both of shape (k,).
        root: L, where LLᵀ is the covariance of the chosen parameters.
    """

    def __init__(self, rows: Array, chosen: Array) -> None:
        self.rows, self.chosen, k = rows, chosen, np.count_nonzero(chosen)
        order = np.argsort(~chosen, kind="stable")
        factor = triangle(rows[:, [*order.tolist(), -1]])
        self.root = lapack.dtrtri(factor[:k, :k])[0] if k else factor[:0, :0]
        others, residual = factor[k:, k:-1], factor[k:, -1]
        variance = 1 / (others**2).sum(axis=0)
        self.misfit = residual @ residual
        self.mean, self.std = np.empty((2, len(chosen)))
        self.mean[order[:k]] = self.root @ factor[:k, -1]
        self.mean[order[k:]] = residual @ others * variance
        self.std[order] = np.sqrt(np.concatenate([(self.root**2).sum(axis=1), variance]))


def search(subset: Subset, price: Array, signs: Array, favoured: Array) -> Subset:
    """Drop, or else add, one parameter at a time, while that lowers χ² plus the `price` of each.

    A parameter whose estimate is against its `signs` is dropped for good. Between near equals,
    a `favoured` one is dropped last and added first.
    """
    barred = np.zeros_like(subset.chosen)
    for _ in range(4 * len(price)):
        wrong = subset.mean * signs < 0
        worth = np.where(wrong | barred, -np.inf, (subset.mean / subset.std) ** 2 - price)
        gains = np.where(subset.chosen, -worth, 0) * np.where(favoured, 0.5, 1)
        if gains.max() <= 0:
            gains = np.where(subset.chosen, 0, worth) * np.where(favoured, 1.1, 1)
        j = gains.argmax()
        if gains[j] <= 0:
            break
        barred[j] = wrong[j]
        subset = Subset(subset.rows, subset.chosen ^ (np.arange(len(price)) == j))
    return subset
