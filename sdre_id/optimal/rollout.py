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

Schedule = Array | Callable[[Array], Array]
"""A gain K of shape (m, n), or a function of x that returns one."""


@dataclass(frozen=True)
class Rollout:
    """The cost Σ dt (eᵀQe + vᵀRv) of the law v = −K e, for e = x − x_s and v = u − u_s.

    A step of the rollout spans s samples, or the time h = s dt. It is the `Rosenbrock` step

        Δ = h φ(hJ) (f + B v),    v = −K (e + Δ (s − 1)/2s),

    with J the Jacobian. So v is the mean of the s inputs, and for s = 1 it is the one held.
    Unless `exact` is set, A(x) stands in for a Jacobian that would take differences.
    """

    model: Model
    steady: SteadyState
    Q: Matrix
    R: Array
    dt: float
    steps: int
    exact: bool

    @np.errstate(all="ignore")
    def cost(self, K: Schedule, x: Array, stages: Sequence[int], bound: float = math.inf) -> float:
        """Return the cost from x, over `steps` steps of each length in `stages`, in samples.

        It is infinite if it passes `bound`, or if the model blows up.
        """
        total = 0.0
        for samples in np.repeat(stages, self.steps).tolist():
            try:
                change, v = self._step(K(x) if callable(K) else K, x, samples)
            except FAILED_TRIAL:
                return math.inf
            e = x - self.steady.x + change * ((samples + 1) / (2 * samples))
            total += samples * self.dt * (e.dot(self.Q @ e) + v.dot(self.R).dot(v))
            if not total < bound:
                return math.inf
            x = x + change
        return total

    def _step(self, K: Array, x: Array, samples: int) -> tuple[Array, Array]:
        """Return Δ, shape (n,), and v, shape (m,)."""
        model, u, v = self.model, self.steady.u, -K.dot(x - self.steady.x)
        step = Rosenbrock(model.jacobian(x, u, exact=self.exact), samples * self.dt)
        if samples == 1:
            return step.change(model.f(x, u + v)), v
        both = step.change(np.column_stack([model.f(x, u), model.B(x)]))
        feedback = K.dot(both) * ((samples - 1) / (2 * samples))
        v = np.linalg.solve(np.eye(len(v)) + feedback[:, 1:], v - feedback[:, 0])
        return both[:, 0] + both[:, 1:].dot(v), v
