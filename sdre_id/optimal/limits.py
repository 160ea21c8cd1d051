"""Bounds on the inputs."""

from typing import Any, TypeAlias

import numpy as np

from .. import checks
from ..checks import Array
from ..errors import InputError

Limits: TypeAlias = tuple[Array, Array]
"""The lower and the upper bounds, each of shape (m,)."""


def input_limits(limits: Any, inputs: int) -> Limits | None:
    """Return (low, high), each of shape (m,), from numbers or vectors. None opens a side."""
    if limits is None:
        return None
    form = f"pass the tuple (low, high), each one number or {inputs}, one for each input"
    if not isinstance(limits, tuple | list | np.ndarray) or getattr(limits, "ndim", 1) == 0:
        raise InputError(f"limits is {limits!r}; {form}.")
    if not isinstance(limits, tuple) and any(np.shape(item) == (2,) for item in limits):
        raise InputError(f"limits is {limits!r}, and a list of pairs is ambiguous; {form}.")
    if len(limits) == 2:
        limits = tuple(
            side * np.inf if b is None else b for side, b in zip((-1, 1), limits, strict=True)
        )
    bounds = [checks.array("limits", bound, finite=False).ravel() for bound in limits]
    if len(bounds) != 2 or any(bound.size not in (1, inputs) for bound in bounds):
        raise InputError(f"limits is {limits!r}; {form}.")
    low, high = (np.broadcast_to(bound, inputs).copy() for bound in bounds)
    if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
        raise InputError(f"limits is {limits!r}; {form}, with low <= high.")
    if inputs == 2 and could_be_ranges(limits):
        raise InputError(
            f"limits is {limits!r}, which may also be one range for each input; {form}, as NumPy "
            "arrays if you meant it that way."
        )
    return low, high


def could_be_ranges(limits: Any) -> bool:
    """Say whether two pairs are likelier a range for each of two values than (low, high)."""
    if not all(isinstance(pair, tuple | list) and np.shape(pair) == (2,) for pair in limits):
        return False
    (a, b), (c, d) = limits
    around_zero = a <= 0 <= b and c <= 0 <= d
    return a < b and c < d and b != c and (around_zero or (a, b) == (c, d))


def open_limits(inputs: int) -> Limits:
    """Return bounds, each of shape (m,), that no input reaches."""
    return np.full(inputs, -np.inf), np.full(inputs, np.inf)


def narrowed(limits: Limits, share: float) -> Limits:
    """Return limits moved inwards by a share of their range, or of their size if a side is open."""
    low, high = limits
    sizes = np.abs(np.nan_to_num(limits, posinf=0, neginf=0)).sum(axis=0)
    margin = share * np.where(np.isfinite(high - low), high - low, sizes)
    return low + margin, high - margin


def idle_input(limits: Limits | None, inputs: int) -> Array:
    """Return the input nearest to zero that the limits allow, shape (m,)."""
    return np.zeros(inputs) if limits is None else np.zeros(inputs).clip(*limits)
