"""A model with a constant disturbance."""

import copy
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from ..checks import Array
from ..models import Model


@dataclass
class Anchor:
    """The plant's `rate` x' at the state `x` and the input `u`."""

    x: Array
    u: Array
    rate: Array


class Disturbed:
    """Stands for the `Model` x' = f(x, u) + d, whose constant d gives it the rate of an `anchor`.

    A model that has learnt a load has that rate already, so the load is never counted twice.
    """

    def __init__(self, nominal: Model, anchor: Anchor) -> None:
        self.nominal, self.anchor = nominal, anchor
        self.d = anchor.rate - nominal.f(anchor.x, anchor.u)
        self.c = self.d if nominal.c is None else nominal.c + self.d

    def f(self, x: ArrayLike, u: ArrayLike | None = None) -> Array:
        """Return x', shape (..., n)."""
        return self.nominal.f(x, u) + self.d

    def with_coefficients(self, coefficients: Array) -> "Disturbed":
        """Return the model at other coefficients, with the same rate at the anchor."""
        return Disturbed(self.nominal.with_coefficients(coefficients), self.anchor)

    def at(self, t: ArrayLike) -> "Disturbed":
        """Return the model at the time t, with the same d."""
        if (nominal := self.nominal.at(t)) is self.nominal:
            return self
        other = copy.copy(self)
        other.nominal = nominal
        return other

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "nominal"), name)  # d changes nothing else
