"""The inputs that minimise a whole run's cost, by adjoint gradients."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, minimize

from ..checks import Array
from ..errors import ConvergenceError
from ..integrators import implicit_euler
from ..linalg import factorize
from ..models import Model
from .cost import Cost
from .limits import Limits

Scheme = tuple[tuple[float, float], ...]
"""A time step as implicit Euler stages (a, γ): z ← y with y = x + a (z − x) + γ dt f(y, u)."""

IMPLICIT_EULER: Scheme = ((0.0, 1.0),)
_GAMMA = 1 - math.sqrt(0.5)
SECOND_ORDER: Scheme = ((0.0, _GAMMA), (1 / _GAMMA - 1, _GAMMA))
"""Alexander's L-stable method."""


@dataclass(frozen=True)
class Trajectory:
    """A run: `states` (T + 1, n), `inputs` (T, m), each step's `stages` (T, s, n), and its cost."""

    states: Array
    inputs: Array
    stages: Array
    cost: float


@dataclass(frozen=True)
class Shooting:
    """The cost J = Σ dt (eᵀQe + uᵀRu), with e = x_{k+1} − target, as a function of the inputs.

    An unstable model makes J far too sensitive to early inputs. So the unknowns are the v_k in

        u_k = clip(v_k − K_k (x_k − x̄_k)),

    where x̄ is a reference run and the K_k, shape (T, m, n), stabilise it. Every input sequence can
    be written this way, and with LQR gains on a linear model the Hessian in v is just 2 dt R.
    """

    model: Model
    cost: Cost
    target: Array
    limits: Limits
    dt: float
    scheme: Scheme

    def run(self, x0: Array, steps: int, law: Callable[[int, Array], Array]) -> Trajectory:
        """Return the run from x0, shape (n,), under the inputs `law(k, x)`, clipped."""
        states, inputs = np.tile(x0, (steps + 1, 1)), np.empty((steps, len(self.limits[0])))
        stages, total = np.empty((steps, len(self.scheme), len(x0))), 0.0
        for k in range(steps):
            x = z = states[k]
            u = inputs[k] = law(k, x).clip(*self.limits)
            for i, (a, gamma) in enumerate(self.scheme):
                z = implicit_euler(self.model, x + a * (z - x), u, gamma * self.dt, rtol=1e-10).x
                stages[k, i] = z
            states[k + 1] = z
            total += self.dt * self.cost(z, u, self.target)
        return Trajectory(states, inputs, stages, total)

    def gradient(self, run: Trajectory, gains: Array, clipped: Array) -> Array:
        """Return ∂J/∂u_k, shape (T, m), with the later feedback at work where it is not `clipped`.

        One sweep backwards carries the adjoint λ = ∂J/∂x, at one transposed solve for each stage.
        """
        result, adjoint = np.empty_like(run.inputs), np.zeros(run.states.shape[1])
        for k in reversed(range(len(result))):
            u = run.inputs[k]
            by_state, by_input = self.cost.gradient(run.states[k + 1], u, self.target)
            carried, adjoint, result[k] = adjoint + self.dt * by_state, 0, self.dt * by_input
            for z, (a, gamma) in zip(run.stages[k, ::-1], self.scheme[::-1], strict=True):
                reach = gamma * self.dt
                scaled = -factorize(self.model.jacobian(z, u), 1 / reach).solve(carried, True)
                result[k] += scaled @ self.model.B(z)
                carried, adjoint = a / reach * scaled, adjoint + (1 - a) / reach * scaled
            adjoint -= np.where(clipped[k], 0, result[k]) @ gains[k]
        return result

    def improve(self, run: Trajectory, gains: Array, iterations: int) -> Trajectory:
        """Return a run that costs no more, after some L-BFGS-B iterations around this one."""
        low, high = (np.broadcast_to(bound, run.inputs.shape) for bound in self.limits)
        # An input at its limit can't give feedback in both directions, so it gives none.
        gains = gains * ((low < run.inputs) & (run.inputs < high))[..., None]
        unit = np.sqrt(run.cost / (2 * self.dt * self.cost.at(run.states[0])[1].diagonal()))
        best = run

        def objective(w: Array) -> tuple[float, Array]:
            nonlocal best
            v = (run.inputs + unit * w.reshape(run.inputs.shape)).clip(low, high)

            def law(k: int, x: Array) -> Array:
                return v[k] - gains[k] @ (x - run.states[k])

            try:
                trial = self.run(run.states[0], len(v), law) if w.any() else run
                clipped = ((trial.inputs == low) | (trial.inputs == high)) & (trial.inputs != v)
                slope = np.where(clipped, 0, self.gradient(trial, gains, clipped))
            except (ConvergenceError, np.linalg.LinAlgError):
                return 3.0, 0 * w  # the model blew up, so the line search must go back
            best = min(best, trial, key=lambda candidate: candidate.cost)
            # The logarithm keeps a step too far on an unstable model from stalling the search.
            return math.log(trial.cost / run.cost), (unit * slope).ravel() / trial.cost

        bounds = Bounds(*(((bound - run.inputs) / unit).ravel() for bound in (low, high)))
        options = {"maxfun": iterations, "ftol": 1e-8, "gtol": 1e-7, "maxcor": 30}
        start = np.zeros(run.inputs.size)
        minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return best
