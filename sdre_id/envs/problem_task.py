"""Any problem with parameter ranges, as a task."""

from typing import Any

import numpy as np

from ..checks import Array
from ..errors import InputError
from ..optimal import input_limits
from ..problems import Problem
from .task import Plant, Task


class ProblemTask(Task):
    """Reward −dt (xᵀQx + uᵀRu), on the state after the step. So the return is −J.

    μ holds the coefficients in `problem.ranges`, drawn uniformly. Each episode starts at
    `problem.x0`, on the problem's own kind of plant. `limits=(low, high)` bounds the actions, and
    defaults to the problem's.
    """

    def __init__(self, problem: Problem, *, limits: Any = None, name: str | None = None) -> None:
        if not problem.ranges:
            raise InputError(
                "The problem has no ranges; pass one made from a Library, with "
                "ranges={term: (low, high)}."
            )
        if problem.sensor is not None:
            raise InputError("An agent sees the whole state; pass problem.replace(sensor=None).")
        if problem.delay:
            raise InputError(
                "An agent doesn't see inputs under way; pass problem.replace(delay=0)."
            )
        if problem.plant_is_given or problem.replace().plant is problem.plant:
            raise InputError(
                "The problem's plant is fixed, so it would ignore mu; pass problem.replace("
                "plant=None, make_plant=f), where f(problem) builds it from problem.coefficients."
            )
        bounds = problem.limits if limits is None else input_limits(limits, problem.model.inputs)
        if bounds is None or not np.isfinite(bounds).all() or (bounds[0] >= bounds[1]).any():
            raise InputError(f"limits is {bounds}; pass finite limits=(low, high), low < high.")
        self.problem, self.name = problem, name or problem.name
        self.shape, self.steps, self.dt = problem.x0.shape, problem.steps, problem.dt
        self.limits, self.ranges = np.array(bounds), dict(problem.ranges)

    def start(self, rng: np.random.Generator, mu: Array) -> Array:
        return np.tile(self.problem.x0, (len(mu), 1))

    def read_start(self, start: Any) -> Array:
        return self.problem.model.space.trajectory(start, "start")

    def plant(self, mu: Array) -> Plant:
        true = self.problem.coefficients
        varied = (true | dict(zip(self.ranges, row, strict=True)) for row in mu)
        plants = [self.problem.replace(coefficients=values).plant for values in varied]
        read = self.problem.model.space.state
        return lambda xs, us: np.array(
            [read(f(x.copy(), u.copy())) for f, x, u in zip(plants, xs, us, strict=True)]
        )

    def costs(self, k: int, x: Array, u: Array, x_next: Array) -> tuple[Array, Array]:
        errors = x_next - self.problem.target_at((k + 1) * self.dt)
        rows = zip(map(self.problem.cost.at, x_next), errors, u, strict=True)
        state, action = np.transpose([(e @ (Q @ e), a @ R @ a) for (Q, R), e, a in rows])
        if (terminal := self.problem.terminal) is not None and k + 1 == self.problem.steps:
            state += (errors.T * (terminal @ errors.T)).sum(axis=0) / self.dt
        return self.dt * state, self.dt * action
