"""Uniform grids on an interval or a rectangle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array
from ..errors import InputError
from .boundary import Boundary, ends, pair

BYTES_PER_POINT = 2000  # stencils, factorisations and Riccati bases together


@dataclass(frozen=True)
class Axis:
    """One direction of a grid: `points` equally spaced points on `domain`."""

    domain: tuple[float, float]
    points: int
    ends: tuple[Boundary, Boundary]

    @property
    def periodic(self) -> bool:
        """Whether the two ends are joined."""
        return self.ends[0].kind == "periodic"

    @property
    def spacing(self) -> float:
        """The distance between neighbouring points."""
        return (self.domain[1] - self.domain[0]) / (self.points - (not self.periodic))

    @property
    def free(self) -> slice:
        """The points that carry an unknown: all but the Dirichlet ends."""
        low, high = (end.kind == "dirichlet" for end in self.ends)
        return slice(int(low), self.points - high)

    @property
    def nodes(self) -> Array:
        """The positions of the unknowns."""
        return np.linspace(*self.domain, self.points, endpoint=not self.periodic)[self.free]

    @property
    def weights(self) -> Array:
        """The trapezoid rule's weights at the unknowns."""
        weights = np.full(self.points, self.spacing)
        if not self.periodic:
            weights[[0, -1]] /= 2
        return weights[self.free]


class Grid:
    """A uniform grid: `Grid((0, 1), points=101)` or `Grid((0, 1), (0, 2), points=(41, 81))`.

    `points` counts both ends, so 101 Dirichlet points give 99 unknowns and 101 Neumann points
    give 101. A periodic axis has `points` unknowns and leaves out the right end.

    `boundary` is `"dirichlet"`, `"neumann"`, `"periodic"` or a `Boundary`. In 1-D a pair gives one
    for each end. In 2-D a pair gives one for each axis, and each of those may be a pair of ends.

    Attributes:
        nodes: Where the n unknowns sit, shape (n,) in 1-D and (n, 2) in 2-D.
        weights: Their quadrature weights, shape (n,).
        shape: The unknowns along each axis. A state x is a picture as `x.reshape(grid.shape)`.
        size: The number of unknowns n.
        axes: One `Axis` for each direction.
    """

    def __init__(
        self, *domains: Sequence[float], points: int | Sequence[int], boundary: Any = "dirichlet"
    ) -> None:
        if len(domains) not in (1, 2):
            raise InputError(f"The grid has {len(domains)} intervals; pass one (a, b), or two.")
        counts = checks.vector("points", points)
        if len(counts) not in (1, len(domains)):
            raise InputError(f"points is {points!r}; pass one number for each interval.")
        boundaries = pair("boundary", boundary) if len(domains) == 2 else (boundary,)
        self.axes = tuple(map(_axis, domains, np.resize(counts, 2).tolist(), boundaries))
        total = math.prod(axis.points for axis in self.axes)
        checks.memory(f"A grid of {total} points", BYTES_PER_POINT * total, "Use fewer points")

        nodes = [axis.nodes for axis in self.axes]
        self.shape = tuple(map(len, nodes))
        self.size = math.prod(self.shape)
        mesh = np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1)
        self.nodes = nodes[0] if len(nodes) == 1 else mesh.reshape(-1, 2)
        self.weights = reduce(np.kron, [axis.weights for axis in self.axes])
        self.nodes.flags.writeable = self.weights.flags.writeable = False

    def unknowns(self, name: str, values: ArrayLike, *, finite: bool = True) -> Array:
        """Return the n unknowns, shape (..., n), of frames that fill the last axes of `values`.

        A frame may include the Dirichlet ends, and in 2-D it may be flat or rectangular.
        """
        values = checks.array(name, values, finite=finite)
        full = tuple(axis.points for axis in self.axes)
        free: Any = (..., *(axis.free for axis in self.axes))
        for frame in ((self.size,), self.shape, (math.prod(full),), full):
            if values.shape[-len(frame) :] == frame:
                leading = values.shape[: -len(frame)]
                if math.prod(frame) != self.size:
                    values = values.reshape(*leading, *full)[free]
                return values.reshape(*leading, self.size)
        wanted = " × ".join(map(str, self.shape)) + " values"
        if full != self.shape:
            wanted += f", or {' × '.join(map(str, full))} with the Dirichlet ends,"
        raise InputError(f"{name} has shape {values.shape}; pass {wanted} for each frame.")

    def end_values(self) -> tuple[Array, Array]:
        """Return v₀ (sides,) and V (sides, inputs), with the boundary values v = v₀ + V u.

        There are two sides for each axis, and `inputs` is 0 if no input acts at any of them.
        """
        sides = [end for axis in self.axes for end in axis.ends]
        inputs = max((end.input + 1 for end in sides if end.input is not None), default=0)
        acts = [[end.input == k for k in range(inputs)] for end in sides]
        return np.array([end.value for end in sides]), np.array(acts, dtype=float)

    def refined(self, factor: int) -> "Grid":
        """Return the grid with `factor` times as many cells. It contains every point of this."""
        points = [factor * (a.points - (not a.periodic)) + (not a.periodic) for a in self.axes]
        conditions = [axis.ends for axis in self.axes]
        boundary = conditions if len(conditions) == 2 else conditions[0]
        return Grid(*(axis.domain for axis in self.axes), points=points, boundary=boundary)

    def __repr__(self) -> str:
        axes = (
            f"{a.points} points on [{a.domain[0]:g}, {a.domain[1]:g}], "
            + "/".join(dict.fromkeys(end.kind for end in a.ends))
            for a in self.axes
        )
        return f"Grid({' × '.join(axes)})"


def _axis(domain: Sequence[float], points: float, boundary: Any) -> Axis:
    low, high = checks.array("The grid's interval", domain, (2,)).tolist()
    if low >= high:
        raise InputError(f"The grid's interval is ({low:g}, {high:g}); pass (a, b) with a < b.")
    return Axis((low, high), checks.count("points", points, 3), ends(boundary))
