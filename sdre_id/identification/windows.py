"""Families of smooth bumps, from wide to narrow, against which the equation is averaged."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy import sparse

from ..checks import Array, Matrix
from ..models import Library

STRIDE = 1.6
"""The distance between neighbouring bumps, in standard deviations of a bump."""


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
        return _collect([sparse.eye_array(library.states)])
    most = 7 if len(grid.axes) == 1 else 3
    # Narrower windows than these would add time, and no accuracy.
    count = int(np.clip(np.log2(max(grid.shape) / 4.5) + 1e-9, 1, most))
    groups = []
    for level in range(count):
        group = sparse.eye_array(1)
        for axis, n in zip(grid.axes, grid.shape, strict=True):
            radius = max((n + 1) / 3 / 2**level, 1)
            # Stencils are poor at the ends, but a user's own term may have all its effect there.
            margin = 0 if level == count - 1 and library.parts else radius - 1
            group = sparse.kron(group, bumps(n, radius, 5, margin, periodic=axis.periodic))
        groups.append(group)
    return _collect(groups)


@lru_cache(maxsize=128)
def in_time(steps: int) -> Windows:
    """Return the windows on `steps` successive transitions."""
    radii = [(steps + 1) / 2]
    while len(radii) < 4 and radii[-1] > 1:
        radii.append(radii[-1] / 2.5 if radii[-1] > 3.5 else 1)
    windows = _collect([bumps(steps, radius, 2, radius - 1) for radius in radii])
    return replace(
        windows, matrix=windows.matrix.toarray(), neighbours=windows.neighbours.toarray()
    )


def bumps(n: int, radius: float, power: int, margin: float, *, periodic: bool = False) -> Matrix:
    """Return evenly spaced rows (1 − (d/radius)²)^power, where d is the distance to the centre.

    The centres stay `margin` points away from both ends, and the result has shape (any, n).
    """
    stride = max(STRIDE * radius / (2 * power + 3) ** 0.5, 1)
    if periodic:
        centres = np.linspace(0, n, max(round(n / stride), 1), endpoint=False)
    else:
        span = max(n - 1 - 2 * margin, 0)
        centres = np.linspace(margin, margin + span, round(span / stride) + 1)
    points = np.ceil(centres[:, None] - radius).astype(int) + np.arange(int(2 * radius) + 1)
    values = np.maximum(1 - ((points - centres[:, None]) / radius) ** 2, 0) ** power
    used = (values > 0) & (periodic | (points >= 0) & (points < n))
    rows = np.nonzero(used)[0]
    return sparse.csr_array((values[used], (rows, points[used] % n)), shape=(len(centres), n))


def _collect(groups: list[Matrix]) -> Windows:
    scaled, neighbours = [], []
    for group in map(sparse.csr_array, groups):
        group = sparse.diags_array(group.power(2).sum(axis=1) ** -0.5) @ group
        overlap: Array = group @ group.T
        scaled.append(group)
        neighbours.append(sparse.diags_array(1 / overlap.sum(axis=1)) @ overlap)
    ends = np.cumsum([0] + [group.shape[0] for group in groups]).tolist()
    return Windows(
        sparse.vstack(scaled, format="csr"),
        sparse.block_diag(neighbours, format="csr"),
        tuple(slice(*pair) for pair in pairwise(ends)),
        np.eye(len(groups)).repeat(np.diff(ends), axis=1),
        scaled[0].sum() / scaled[0].shape[0],
    )
