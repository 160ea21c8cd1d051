"""Bounds on the states, and the penalty that keeps them."""

from typing import Any

import numpy as np

from .. import checks
from ..checks import Array, Matrix
from ..errors import InputError
from ..models import Space
from .limits import Limits, could_be_ranges
from .tuning import KEPT

LEAST_UNIT = 1e-3
"""The share of a bound's size that is its unit if the state and the target both lie on it."""


def read_state_limits(limits: Any, space: Space) -> Limits | None:
    """Return (low, high), each of shape (n,), from numbers, states or dicts by the fields' names.

    None opens a side, and so does a field that a dict leaves out.
    """
    if limits is None:
        return None
    form = "pass the tuple (low, high), each None, one number, a state or a dict by name"
    if not isinstance(limits, tuple | list | np.ndarray) or getattr(limits, "ndim", 1) == 0:
        raise InputError(f"state_limits is {limits!r}; {form}.")
    pairs = isinstance(limits, list) and any(np.shape(item) == (2,) for item in limits)
    if len(limits) != 2 or pairs or (space.size == 2 and _could_be_ranges(limits)):
        raise InputError(
            f"state_limits is {limits!r}, which may be one range for each state; {form}. As a "
            "tuple of NumPy arrays it is never ambiguous."
        )
    low, high = _side(limits[0], -np.inf, space), _side(limits[1], np.inf, space)
    if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
        raise InputError(f"state_limits is {limits!r}; {form}, with low <= high.")
    return (low, high) if np.isfinite([low, high]).any() else None


def _could_be_ranges(limits: Any) -> bool:
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in limits):
        return False
    ranges = [(-np.inf if a is None else a, np.inf if b is None else b) for a, b in limits]
    return limits[0][1] is not limits[1][0] and could_be_ranges(ranges)


def _side(given: Any, free: float, space: Space) -> Array:
    """Return one side's bounds, shape (n,), with the infinity `free` where none is given."""
    bound, parts = np.full(space.size or 0, free), [(slice(None), given)]
    if hasattr(given, "keys") and space.named:
        parts = [(space.field(name).states, value) for name, value in given.items()]
    for states, values in parts:
        if isinstance(values, list | tuple):
            values = [free if value is None else value for value in values]
        values = checks.array("state_limits", free if values is None else values, finite=False)
        if values.size == 1 or values.size == len(bound[states]):
            bound[states] = values.ravel()
        else:  # the space reads other layouts, such as one with Dirichlet ends, or refuses them
            places = np.arange(values.size, dtype=float).reshape(values.shape)
            bound[states] = values.ravel()[space.state(places, "state_limits").astype(int)]
    return bound


class SoftLimits:
    """The penalty Σ_g weight_g s_g² in a unit of time, for the bounds sign·x[index] ≤ bound.

    A group g is one side of one field on a grid, or of one scalar, and s_g is its largest excess.
    It is measured in the group's `unit`: how far the `target` is from the bound or from the state
    x, whichever is more. One unit then costs `strength` times the `running` cost plus its own.
    The `margin`, shape (n,), is what an uncertain model has to keep clear as well.

    Attributes:
        index, sign, bound, margin, group: For each finite bound. The sign of a lower one is −1.
        starts, unit, weight: For each group. `starts` has the place of its first bound.
    """

    def __init__(
        self,
        limits: Limits,
        space: Space,
        x: Array,
        target: Array,
        Q: Matrix,
        running: float,
        strength: float,
        margin: Array | None = None,
    ) -> None:
        bounds, n = np.array([-limits[0], limits[1]]), len(x)
        side, self.index = np.isfinite(bounds).nonzero()  # side 0 is low, and side 1 is high
        self.sign, self.bound = 2.0 * side - 1, bounds[side, self.index]
        field = space.owner if space.axes else np.arange(n)
        label = field[self.index] + n * side
        _, self.starts, self.group = np.unique(label, return_index=True, return_inverse=True)
        half_range = bounds.sum(axis=0) / 2  # wider margins would leave no state between them
        self.margin = np.minimum(0.0 if margin is None else margin, half_range)[self.index]
        self.unit = self._units(x, target)
        self.weight = strength * (running / self.unit**2 + self._own_weights(Q))

    def _units(self, x: Array, target: Array) -> Array:
        """Return each group's unit of excess, which is 1 if nothing gives it a size."""
        to_bound = np.minimum.reduceat(np.abs(self.beyond(target)), self.starts)
        to_state = self.largest(np.abs(x - target)[self.index])
        least = LEAST_UNIT * self.largest(np.abs(self.bound))
        unit = np.maximum(np.maximum(to_bound, to_state), least)
        return np.where(unit == 0, 1.0, unit)

    def _own_weights(self, Q: Matrix) -> Array:
        """Return each group's sum of Q's diagonal, or the largest entry if that sum is zero."""
        diagonal = Q.diagonal()
        weights = np.add.reduceat(diagonal[self.index], self.starts)
        return np.where(weights == 0, diagonal.max() or 1.0, weights)

    def beyond(self, x: Array) -> Array:
        """Return by how much states, shape (..., n), pass each bound. It is negative inside."""
        return self.sign * x[..., self.index] - self.bound

    def largest(self, beyond: Array) -> Array:
        """Return each group's largest value, for values of each bound along the last axis."""
        return np.maximum.reduceat(beyond, self.starts, axis=-1)

    def excess(self, x: Array) -> Array:
        """Return s, shape (..., groups), for states of shape (..., n)."""
        return np.maximum(self.largest(self.beyond(x)), 0)

    def is_violated(self, x: Array) -> bool:
        """Say whether any of the states, shape (..., n), passes a bound by over `KEPT` units."""
        return bool((self.excess(x) > KEPT * self.unit).any())
