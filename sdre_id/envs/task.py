"""A task: a family of control problems with a parameter μ, run many episodes at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import checks
from ..checks import Array
from ..errors import InputError

Plant: TypeAlias = Callable[[Array, Array], Array]


class Episodes(NamedTuple):
    """Episodes that ran side by side. Time is the first axis, and the episode the second."""

    mu: Array
    """Shape (count, p)."""
    states: Array
    """Shape (steps + 1, count, *shape)."""
    inputs: Array
    """Shape (steps, count, m)."""
    state_costs: Array
    """Shape (steps, count). A step's reward is minus its state cost and its action cost."""
    action_costs: Array

    @property
    def returns(self) -> Array:
        """The plain sum of each episode's rewards, shape (count,)."""
        return -(self.state_costs + self.action_costs).sum(axis=0)


class Task(ABC):
    """What the environments and the training need to know. Arrays have one row an episode."""

    name: str
    shape: tuple[int, ...]
    """The shape of one state."""
    limits: Array
    """The lowest and the highest inputs, shape (2, m)."""
    ranges: dict[str, tuple[float, float]]
    """The name and the range of each of the p entries of μ."""
    training_mu: Array | None = None
    """The values that training draws from, shape (values, p). None stands for the whole range."""
    steps: int
    dt: float
    baseline_name = "no control"

    @abstractmethod
    def start(self, rng: np.random.Generator, mu: Array) -> Array:
        """Return the first states, shape (count, *shape), for μ of shape (count, p)."""

    @abstractmethod
    def plant(self, mu: Array) -> Plant:
        """Return the map from states (count, *shape) and inputs (count, m) to the next states."""

    @abstractmethod
    def costs(self, k: int, x: Array, u: Array, x_next: Array) -> tuple[Array, Array]:
        """Return the state cost and the action cost of step k, each of shape (count,)."""

    def baseline(self, k: int, x: Array) -> Array:
        """The law that agents are compared with, for `run`. Shape (count, m)."""
        return np.zeros((len(x), self.limits.shape[1]))

    def draw(self, rng: np.random.Generator, count: int, *, evaluation: bool = False) -> Array:
        """Return μ, shape (count, p): from the training values, or uniformly from the ranges."""
        if self.training_mu is not None and not evaluation:
            return rng.choice(self.training_mu, count)
        low, high = np.transpose(list(self.ranges.values()))
        return rng.uniform(low, high, (count, len(low)))

    def read_mu(self, mu: Any) -> Array:
        """Return a caller's μ for one episode or for several, as shape (count, p)."""
        names = list(self.ranges)
        values = checks.array("mu", _in_order(mu, names))
        if values.ndim < 2 and len(names) == 1:
            values = values.reshape(-1, 1)
        return np.array([parameter_vector(row, names) for row in np.atleast_2d(values)])

    def read_start(self, start: Any) -> Array:
        """Return a caller's first state for one episode or for several, as (count, *shape)."""
        x = checks.array("start", start)
        return checks.array("start", x[None] if x.shape == self.shape else x, (None, *self.shape))

    def run(self, law: Callable[[int, Array], Array], mu: Any, *, seed: Any = 0) -> Episodes:
        """Run an episode for each μ, with the inputs `law(k, x)`, clipped to the limits.

        The same `seed` and μ give the same starts, whatever the law.
        """
        mu = self.read_mu(mu)
        count = len(mu)
        size = 8 * count * (self.steps + 1) * math.prod(self.shape)
        checks.memory(f"Running {count} episodes", size, "Run fewer at a time")
        plant = self.plant(mu)
        x = np.empty((self.steps + 1, count, *self.shape))
        u = np.empty((self.steps, count, self.limits.shape[1]))
        costs = np.empty((2, self.steps, count))
        x[0] = self.start(np.random.default_rng(seed), mu)
        for k in range(self.steps):
            u[k] = np.clip(law(k, x[k]), *self.limits)
            x[k + 1] = plant(x[k], u[k])
            costs[:, k] = self.costs(k, x[k], u[k], x[k + 1])
        return Episodes(mu, x, u, *costs)


def parameter_vector(mu: Any, names: Sequence[str]) -> Array:
    """Return shape (p,) from p numbers, or from labelled values that have at least these names."""
    return checks.vector(f"mu (for {', '.join(names)})", _in_order(mu, names), len(names))


def _in_order(mu: Any, names: Sequence[str]) -> Any:
    """Return values that have labels with `names` along the last axis, and others as they are."""
    if (by_name := checks.labelled("mu", mu)) is None:
        return mu
    if not by_name.keys() >= set(names):
        raise InputError(f"mu names {list(by_name)}; pass a value for each of {list(names)}.")
    return checks.array("mu", [by_name[name] for name in names]).T
