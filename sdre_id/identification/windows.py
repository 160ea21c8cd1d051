"""Families of smooth bumps, from wide to narrow, against which the equation is averaged."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np
from scipy import ndimage, sparse

from ..checks import Array, Matrix
from ..models import Library

STRIDE = 1.6
"""The distance between neighbouring bumps, in standard deviations of a bump."""

DENSE_UP_TO = 256
"""Points up to which dense matrices are the quicker ones."""


@dataclass(frozen=True)
class Windows:
    """K windows on n points, in groups of equal width, the widest first.

    Attributes:
        matrix: One window of unit norm in each row, shape (K, n).
        neighbours: Averages a value over each window and those that overlap it, shape (K, K).
        groups: The slice of the windows of each width.
        members: Whether each window is in each group, as 0 or 1, shape (groups, K).
        area: The sum of the values of one of the widest windows.
    """

    matrix: Matrix
    neighbours: Matrix
    groups: tuple[slice, ...]
    members: Array
    area: float

    def average(self, values: Array) -> Array:
        """Return `values`, shape (K, any), with each row replaced by the mean of its group."""
        return self.members.T @ (self.members @ values / self.members.sum(axis=1, keepdims=True))


def in_space(library: Library) -> Windows:
    """Return the windows on a library's grid. In an ODE, each state is a window of its own."""
    if (grid := library.grid) is None:
        return _collect([bumps(library.states, 1, 1, 0)])
    octaves = np.log2(max(grid.shape))
    # Narrower windows than these would add time, and no accuracy.
    count = max(int(min(octaves - 2.17, octaves / 3 + 3.01 if len(grid.axes) == 1 else 3)), 1)
    groups = []
    for level in range(count):
        factors = []
        for axis, n in zip(grid.axes, grid.shape, strict=True):
            radius = max((n + 1) / 3 / 2**level, 1)
            # Stencils are poor at the ends, but a user's own term may have all its effect there.
            margin = 0 if level == count - 1 and library.parts else radius - 1
            factors.append(bumps(n, radius, 5, margin, periodic=axis.periodic))
        groups.append(factors[0] if len(factors) == 1 else sparse.csr_array(sparse.kron(*factors)))
    return _collect(groups)


@lru_cache(maxsize=128)
def in_time(steps: int, widths: int) -> Windows:
    """Return the windows on `steps` successive transitions, of at most so many `widths`."""
    radii = [(steps + 1) / 2]
    while len(radii) < widths and radii[-1] > 1:
        radii.append(radii[-1] / 2.5 if radii[-1] > 3.5 else 1)
    return _collect([bumps(steps, radius, 2, radius - 1) for radius in radii])


def bumps(n: int, radius: float, power: int, margin: float, *, periodic: bool = False) -> Matrix:
    """Return evenly spaced rows (1 − (d/radius)²)^power of unit norm, shape (any, n).

    d is the distance to a row's centre, and the centres stay `margin` points from both ends.
    """
    stride = max(STRIDE * radius / (2 * power + 3) ** 0.5, 1)
    if periodic:
        centres = np.linspace(0, n, max(round(n / stride), 1), endpoint=False)
    else:
        span = max(n - 1 - 2 * margin, 0)
        centres = np.linspace(margin, margin + span, round(span / stride) + 1)
    points = np.floor(centres[:, None] - radius).astype(int) + np.arange(int(2 * radius) + 3)
    values = np.maximum(1 - ((points - centres[:, None]) / radius) ** 2, 0) ** power
    if periodic:  # be blind to the sawtooth, which every spectral code treats in its own way
        values = ndimage.convolve1d(values, [1, 2, 1], axis=1, mode="constant")
    values *= periodic | (points >= 0) & (points < n)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    where = np.nonzero(values)[0], points[values > 0] % n
    if n > DENSE_UP_TO:
        return sparse.csr_array((values[values > 0], where), shape=(len(centres), n))
    result = np.zeros((len(centres), n))
    np.add.at(result, where, values[values > 0])
    return result


def _collect(groups: list[Matrix]) -> Windows:
    overlaps = [group @ group.T for group in groups]
    averages = [overlap * (1 / overlap.sum(axis=1))[:, None] for overlap in overlaps]
    counts = [group.shape[0] for group in groups]
    places = tuple(slice(*pair) for pair in pairwise(accumulate(counts, initial=0)))
    if sparse.issparse(groups[0]):
        matrix, neighbours = sparse.vstack(groups, "csr"), sparse.block_diag(averages, "csr")
    else:
        matrix, neighbours = np.vstack(groups), np.zeros((sum(counts), sum(counts)))
        for place, average in zip(places, averages, strict=True):
            neighbours[place, place] = average
    members = np.eye(len(groups)).repeat(counts, axis=1)
    return Windows(matrix, neighbours, places, members, groups[0].sum() / counts[0])
