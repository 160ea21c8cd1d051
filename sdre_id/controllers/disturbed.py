"""A model with a constant disturbance."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..checks import Array
from ..models import Model

TIMES = 128
"""The points over which a term in t is averaged."""


@dataclass
class Anchor:
    """The plant's `rate` x' at the state `x` and the input `u`, as a mean over a `span` of time."""

    x: Array
    u: Array
    rate: Array
    span: Any = (0.0, 0.0)


def mean_rate(model: Model, x: Array, u: Array, span: Any) -> Array:
    """Return f(x, u, t), shape (n,), averaged over the `span` (first, last) as a `Window` is."""
    if not model.depends_on_time:
        return model.f(x, u)
    s = (np.arange(TIMES) + 0.5) / TIMES
    times = span[0] + s * (span[1] - span[0])
    rates = model.at(times).f(np.tile(x, (TIMES, 1)), np.tile(u, (TIMES, 1)))
    return np.average(rates, axis=0, weights=s * (1 - s))


class Disturbed:
    """Stands for the `Model` x' = f(x, u) + d, whose constant d gives it the rate of an `anchor`.

    A model that has learnt a load has that rate already, so the load is never counted twice.
    """

    def __init__(self, nominal: Model, anchor: Anchor) -> None:
        self.nominal, self.anchor = nominal, anchor
        self.d = anchor.rate - mean_rate(nominal, anchor.x, anchor.u, anchor.span)

    @property
    def c(self) -> Array:
        """The constant term, shape (n,)."""
        return self.d if self.nominal.c is None else self.nominal.c + self.d

    def f(self, x: ArrayLike, u: ArrayLike | None = None) -> Array:
        """Return x', shape (..., n)."""
        return self.nominal.f(x, u) + self.d

    def with_coefficients(self, coefficients: Array) -> "Disturbed":
        """Return the model at other coefficients, with the same rate at the anchor."""
        return Disturbed(self.nominal.with_coefficients(coefficients), self.anchor)

    def at(self, t: ArrayLike) -> "Disturbed":
        """Return the model at the time t, with the same d."""
        nominal = self.nominal.at(t)
        if nominal is self.nominal:
            return self
        other = copy.copy(self)
        other.nominal = nominal
        return other

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "nominal"), name)  # d changes nothing else
