"""What a gain would cost on the nonlinear model, with each input held between samples."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..checks import Array, Matrix
from ..models import Model
from .quadratic import FAILED_TRIAL
from .rosenbrock import Rosenbrock
from .steady import SteadyState
from .tuning import ROLLOUT_HALVINGS, ROLLOUT_TOLERANCE

ROUNDING = 1e-10  # relative, with room for the cancellation in a stiff f

Schedule = Array | Callable[[Array], Array]
"""A gain K of shape (m, n), or a function of x that returns one."""


@dataclass(frozen=True)
class Rollout:
    """The cost Σ dt (eᵀQe + vᵀRv) of the law v = −K e, for e = x − x_s and v = u − u_s.

    A step of the rollout spans s samples, in which the state changes by Δ. It holds

        v = −K (e + Δ (s − 1)/2s).

    That is the mean of the s inputs if e moves evenly, and for s = 1 it is the very input.
    Unless `exact` is set, A(x) stands in for a Jacobian that would take differences.
    """

    model: Model
    start: Array
    steady: SteadyState
    Q: Matrix
    R: Array
    dt: float
    exact: bool

    def cost(self, K: Schedule, steps: Sequence[int], bound: float = math.inf) -> float:
        """Return the cost from `start`, over steps of these numbers of samples.

        It is infinite if it reaches `bound`, or if the model blows up.
        """
        return self.costs(K, steps, bound)[0]

    @np.errstate(all="ignore")
    def costs(self, K: Schedule, steps: Sequence[int], bound: float) -> tuple[float, float]:
        """Return the `cost`, and the last step's share of it."""
        x, total, last = self.start, 0.0, 0.0
        for samples in steps:
            try:
                change, v = self._step(K(x) if callable(K) else K, x, samples)
            except FAILED_TRIAL:
                return math.inf, last
            e = x - self.steady.x + change * ((samples + 1) / (2 * samples))
            last = samples * self.dt * (e.dot(self.Q @ e) + v.dot(self.R).dot(v))
            if not (total := total + last) < bound:
                return math.inf, last
            x = x + change
        return total, last

    def _step(self, K: Array, x: Array, samples: int) -> tuple[Array, Array]:
        """Return Δ, shape (n,), and v, shape (m,)."""
        model, u, v = self.model, self.steady.u, -K.dot(x - self.steady.x)
        step = Rosenbrock(model.jacobian(x, u, exact=self.exact), samples * self.dt)
        if samples > 1:
            both = step.change(np.column_stack([model.f(x, u), model.B(x)]))
            feedback = K.dot(both) * ((samples - 1) / (2 * samples))
            v = np.linalg.solve(np.eye(len(v)) + feedback[:, 1:], v - feedback[:, 0])
        return self._change(x, u + v, step, ROLLOUT_HALVINGS), v

    def _change(self, x: Array, u: Array, step: Rosenbrock, halvings: int) -> Array:
        """Return Δ under the input u, in halves of the step if f is far from linear over it.

        What f at the end of the linear step has beyond J Δ gives a correction, and its size.
        """
        rate = self.model.f(x, u)
        change = step.change(rate)
        correction = step.change(self.model.f(x + change, u) - rate - step.J @ change) / 2
        e = x - self.steady.x
        if correction.dot(correction) <= ROLLOUT_TOLERANCE**2 * (e.dot(e) + change.dot(change)):
            return change + correction
        # At a set point e falls to the rounding of x and of Bu, which no halving makes smaller.
        size = np.linalg.norm(x) + np.linalg.norm(step.change(self.model.B(x) @ self.steady.u))
        if np.linalg.norm(correction) < ROUNDING * size:
            return change + correction
        if not halvings:
            raise ArithmeticError("The model blew up.")
        first = self._change(x, u, Rosenbrock(step.J, step.h / 2), halvings - 1)
        second = Rosenbrock(self.model.jacobian(x + first, u, exact=self.exact), step.h / 2)
        return first + self._change(x + first, u, second, halvings - 1)
