"""Incompressible flow in the unit square, driven by its sliding top wall."""

from typing import Any

import numpy as np

from .. import checks
from ..checks import Array
from ..errors import ConvergenceError, InputError

BYTES_PER_NODE = 200

_INSIDE = np.s_[..., 1:-1, 1:-1]
_EAST, _WEST = np.s_[..., 1:-1, 2:], np.s_[..., 1:-1, :-2]
_NORTH, _SOUTH = np.s_[..., 2:, 1:-1], np.s_[..., :-2, 1:-1]


class CavityPlant:
    """y_t + y·∇y = −∇p + ν Δy and ∇·y = 0, by Chorin's projection on collocated nodes.

    A step is an explicit Euler predictor with central differences, then a pressure correction.
    This is the scheme of PDEControlGym (Bhan, Bian, Krstic and Shi), with a direct pressure solve.

    A state has shape (..., points, points, 2). `y[i, j]` is the velocity at x₁ = jh, x₂ = ih, walls
    included. The input, of shape (..., 1), is the speed of the wall x₂ = 1 between its corners.
    `viscosity` is one number, or one for each state of a batch.
    """

    def __init__(self, viscosity: Any, *, dt: float = 0.001, points: int = 21) -> None:
        self.dt = checks.duration("dt", dt)
        self.points = checks.count("points", points, 4)
        size = BYTES_PER_NODE * self.points**2
        checks.memory(f"A flow on {points}² points", size, "Use fewer points")
        self.spacing = 1 / (self.points - 1)
        self.viscosity = checks.array("viscosity", viscosity)
        stable = self.spacing**2 / (4 * self.dt)
        if not np.all((self.viscosity > 0) & (self.viscosity <= stable)):
            raise InputError(
                f"viscosity is {self.viscosity}; pass values above 0 and up to {stable:.3g}, "
                "where the explicit step turns unstable, or a smaller dt."
            )
        # Cosines diagonalise the Laplacian with zero normal derivative.
        inside = self.points - 2
        angles = np.pi * np.arange(inside) / inside
        cosines = np.cos(np.outer(angles, np.arange(inside) + 0.5))
        self._cosines = cosines / np.linalg.norm(cosines, axis=1, keepdims=True)
        line = (2 * np.cos(angles) - 2) / self.spacing**2
        self._eigenvalues = np.add.outer(line, line)
        self._eigenvalues[0, 0] = np.inf  # the mean pressure is arbitrary: take 0

    def __call__(self, x: Any, u: Any) -> Array:
        """Return the state one step later."""
        batch = self.viscosity.shape or np.shape(x)[:-3]
        x = checks.array("x", x, (*batch, self.points, self.points, 2))
        speed = checks.array("u", np.atleast_1d(u), (*batch, 1))
        y, h = np.ascontiguousarray(np.moveaxis(x, -1, 0)), self.spacing
        centre, east, west, north, south = (y[s] for s in (_INSIDE, _EAST, _WEST, _NORTH, _SOUTH))
        new = np.zeros_like(y)
        new[0, ..., -1, 1:-1] = speed
        with np.errstate(over="ignore", invalid="ignore"):
            transport = (centre[0] * (east - west) + centre[1] * (north - south)) / (2 * h)
            laplacian = (east + west + north + south - 4 * centre) / h**2
            friction = self.viscosity[..., None, None] * laplacian
            new[_INSIDE] = centre + self.dt * (friction - transport)

            divergence = (new[0][_EAST] - new[0][_WEST] + new[1][_NORTH] - new[1][_SOUTH]) / (2 * h)
            p = self.pressure(divergence / self.dt)
            new[0][_INSIDE] -= self.dt * (p[_EAST] - p[_WEST]) / (2 * h)
            new[1][_INSIDE] -= self.dt * (p[_NORTH] - p[_SOUTH]) / (2 * h)
        if not np.isfinite(new).all():
            raise ConvergenceError(
                f"The flow blew up from speeds of {np.abs(x).max():.3g}. Pass a smaller dt."
            )
        return np.moveaxis(new, 0, -1)

    def pressure(self, source: Array) -> Array:
        """Solve Δp = source − mean(source), with zero normal derivative at the walls.

        `source` has shape (..., points − 2, points − 2), and p has (..., points, points).
        """
        C = self._cosines
        inside = C.T @ (C @ source @ C.T / self._eigenvalues) @ C
        nearest = np.clip(np.arange(-1, self.points - 1), 0, self.points - 3)
        return inside[..., nearest, :][..., nearest]
