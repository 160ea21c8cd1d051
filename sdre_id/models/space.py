"""The state space that libraries and models share, and the reading of arrays that live on it."""

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array
from ..errors import InputError
from .grid import Grid


class Space:
    """n states, which may be the unknowns of a grid.

    Attributes:
        states: n, or None for a model that is made of functions alone.
        grid: The `Grid`, or None for an ODE.
    """

    def __init__(self, states: int | None, grid: Grid | None) -> None:
        if grid is not None and not isinstance(grid, Grid):
            raise InputError(f"grid is {grid!r}; pass a Grid, such as Grid((0, 1), points=101).")
        if states is not None:
            states = checks.count("states", states)
        if grid is not None and states not in (None, grid.size):
            raise InputError(f"states is {states}, but the grid has {grid.size}; leave it out.")
        self.grid = grid
        self.states = states if grid is None else grid.size

    def state(self, x: ArrayLike, name: str = "x") -> Array:
        """Return a checked copy of one state, shape (n,). It may come with its Dirichlet ends."""
        x = checks.array(name, x)
        if x.shape == (self.states,):
            return x
        if self.grid is not None:
            x = self.grid.unknowns(name, x[:, 0] if x.ndim == 2 and x.shape[1] == 1 else x)
        return checks.vector(name, x, self.states)

    def trajectory(self, states: ArrayLike, name: str) -> Array:
        """Return a checked copy of one state or of k, as shape (k, n)."""
        x = checks.array(name, states) if self.grid is None else self.grid.unknowns(name, states)
        if x.ndim < 2:
            x = x.reshape((-1, 1) if self.states == 1 else (1, -1))
        if x.ndim != 2 or not x.size or self.states not in (None, x.shape[1]):
            raise InputError(
                f"{name} has shape {x.shape}; pass time along the first axis and the "
                f"{self.states or 'n'} states along the second."
            )
        return x

    def profile(self, values: ArrayLike, name: str) -> Array:
        """Return a checked state, shape (n,), where one number stands for a constant profile."""
        values = checks.array(name, values)
        return self.state(np.full(self.states or 1, values) if values.ndim == 0 else values, name)

    def field(self, values: ArrayLike, name: str) -> Array:
        """Return a checked state, shape (n,). Only on a grid may it be given as one number."""
        return self.state(values, name) if self.grid is None else self.profile(values, name)

    def input_matrix(self, B: ArrayLike, name: str = "B", states: int | None = None) -> Array:
        """Return a checked copy of B, shape (n, m). Its columns may have their Dirichlet ends."""
        if self.grid is not None and (B := checks.array(name, B)).ndim and len(B) != self.states:
            for columns in (B[None], np.moveaxis(B, -1, 0)):  # one profile, or one for each input
                try:
                    profiles = self.grid.unknowns(name, columns)
                except InputError:
                    continue
                if profiles.ndim == 2:
                    return profiles.T.copy()
        return checks.input_matrix(name, B, states or self.states)
