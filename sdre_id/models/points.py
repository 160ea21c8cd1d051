"""The output matrix of sensors at points of a grid."""

from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array
from ..errors import InputError
from .grid import Axis, Grid


def point_sensors(grid: Grid, positions: ArrayLike) -> Array:
    """Return C, shape (q, n), for which C x is the profile x at q positions, linearly interpolated.

    `positions` has shape (q,) in 1-D and (q, 2) in 2-D.
    """
    if not isinstance(grid, Grid):
        raise InputError(f"grid is {grid!r}; pass a Grid. For an ODE, take rows of np.eye(n).")
    if len(grid.axes) == 1:
        points = checks.vector("positions", positions)[:, None]
    else:
        points = np.atleast_2d(checks.array("positions", positions))
        points = checks.array("positions", points, (None, 2))
    if not len(points):
        raise InputError("positions is empty; pass at least one.")
    checks.memory(f"C for {len(points)} sensors", 16 * len(points) * grid.size, "Use fewer sensors")
    return np.array([reduce(np.kron, map(_weights, grid.axes, point)) for point in points])


def _weights(axis: Axis, position: float) -> Array:
    nodes = axis.nodes
    low, high = axis.domain if axis.periodic else (nodes[0], nodes[-1])
    if not low - 1e-9 * axis.spacing <= position <= high + 1e-9 * axis.spacing:
        raise InputError(
            f"A sensor is at {position:g}; place it among the unknowns, from {low:g} to {high:g}."
        )
    distance = np.abs(nodes - position)
    if axis.periodic:
        distance = np.minimum(distance, high - low - distance)
    return np.maximum(1 - distance / axis.spacing, 0)
