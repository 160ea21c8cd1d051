"""A short look ahead: the inputs within the limits that cost least over a horizon.

The horizon is cut into a few blocks, each longer than the last, with one input for each. Over a
block of s steps and length h = s dt, the mean state z and the last state x⁺ follow from

    z = x + θh f(z, u),    x⁺ = x + (z − x) / θ,    θ = (s + 1) / 2s.

That is an implicit Euler step for s = 1 and tends to the midpoint rule. The plan minimises

    Σ h (eᵀQe + vᵀRv) + e⁺ᵀPe⁺,    e = z − x_s,    v = u − u_s,

around the steady state (x_s, u_s), with the Riccati value of the last state at the end.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..checks import Array, Matrix
from ..linalg import factorize, solve_closed_loop
from ..models import Model
from .limits import Limits
from .quadratic import minimise_quadratic
from .steady import SteadyState
from .tuning import BLOCKS, CONTRACTION, PLAN_ITERATIONS, PLAN_TOLERANCE

NEGLIGIBLE = 1e-6
"""The relative eigenvalue of a Gram matrix below which its direction is left out."""


@dataclass(frozen=True)
class Plan:
    """The `lengths` of N blocks in steps, their mean `states` (N, n) and their `inputs` (N, m).

    `value` is the Riccati value eᵀPe that the plan expects at its end.
    """

    lengths: Array
    states: Array
    inputs: Array
    value: float = np.inf

    def shifted(self, steps: float) -> "Plan":
        """Return this plan as seen one step later, over a horizon of `steps` steps."""
        lengths = _lengths(steps)
        old, new = ((s.cumsum() - (s - 1) / 2) for s in (self.lengths, lengths))
        places = np.interp(new + 1, old, np.arange(len(old)))
        weights = np.maximum(0, 1 - np.abs(places[:, None] - np.arange(len(old))))
        return Plan(lengths, weights @ self.states, weights @ self.inputs)


def _lengths(steps: float) -> Array:
    """Return blocks that start with one step, and grow by a fixed factor to about `steps`."""
    count = int(min(BLOCKS, max(steps, 1)))
    powers, factor = np.arange(count), 1.0
    for _ in range(4):  # a fixed-point iteration, which needn't be accurate
        factor *= (steps / (factor**powers).sum()) ** (1 / count)
    return factor**powers


@dataclass(frozen=True)
class Horizon:
    """The problem that a plan solves.

    K (m, n) and P are the Riccati gain and value. P needs only `P @ v`; None means no final cost.
    """

    model: Model
    steady: SteadyState
    Q: Matrix
    R: Array
    K: Array
    P: Any
    limits: Limits
    dt: float

    def clipped(self, x: Array, steps: float) -> Plan:
        """Return a first guess over `steps` steps: where the clipped Riccati law leads from x."""
        model, steady, lengths = self.model, self.steady, _lengths(steps)
        states, inputs = [], []
        for s in lengths:
            J, B, h, e = (
                model.jacobian(x, steady.u),
                model.B(x),
                (s + 1) / 2 * self.dt,
                x - steady.x,
            )
            f = model.f(x, steady.u)
            mean = e + solve_closed_loop(J, B, self.K, h * (f - B @ (self.K @ e)), h)
            inputs.append((steady.u - self.K @ mean).clip(*self.limits))
            states.append(x - factorize(J, 1 / h).solve(f + B @ (inputs[-1] - steady.u)))
            x = x + (states[-1] - x) * 2 * s / (s + 1)
        return Plan(lengths, np.array(states), np.array(inputs))

    def solve(self, x: Array, plan: Plan) -> Plan:
        """Return the best plan from x, shape (n,), by Gauss-Newton steps from `plan`.

        The states are unknowns beside the inputs, so an unstable model can't run away from a
        guess. Raises `numpy.linalg.LinAlgError` if the steps don't settle.
        """
        fraction, last = 1.0, np.inf
        for _ in range(PLAN_ITERATIONS):
            better = self._step(x, plan)
            moved = np.abs(better.states - plan.states).max()
            error = max(np.abs(x - self.steady.x).max(), np.abs(plan.states - self.steady.x).max())
            if moved <= PLAN_TOLERANCE * error:
                return better
            if not moved < np.inf:
                break
            fraction = (
                min(1.0, error / moved, 1.0 if moved < CONTRACTION * last else fraction / 2) or 1.0
            )
            states = plan.states + fraction * (better.states - plan.states)
            inputs = plan.inputs + fraction * (better.inputs - plan.inputs)
            plan, last = Plan(plan.lengths, states, inputs), moved
        raise np.linalg.LinAlgError("The plan did not settle.")

    def _step(self, x: Array, plan: Plan) -> Plan:
        """Return the best plan for the model as linearised along `plan`."""
        (count, m), durations = plan.inputs.shape, self.dt * plan.lengths
        means, end = self._responses(x, plan)
        value = _quadratic_form(self.P, end)
        cost = value.copy()
        for h, mean in zip(durations, means, strict=True):
            cost[: len(mean.T), : len(mean.T)] += h * (mean.T @ (self.Q @ mean))
        effort = np.kron(np.diag(durations), self.R)
        low, high = ((bound - plan.inputs).ravel() for bound in self.limits)
        gradient = cost[1:, 0] + effort @ (plan.inputs - self.steady.u).ravel()
        change = minimise_quadratic(cost[1:, 1:] + effort, gradient, np.eye(count * m), low, high)
        ones = np.concatenate([[1.0], change])
        states = self.steady.x + np.array([mean @ ones[: len(mean.T)] for mean in means])
        inputs = (plan.inputs + change.reshape(count, m)).clip(*self.limits)
        return Plan(plan.lengths, states, inputs, float(ones @ value @ ones))

    def _responses(self, x: Array, plan: Plan) -> tuple[list[Array], Array]:
        """Return each block's mean error and the last error, as matrices on (1, δu_0, δu_1, …)."""
        (count, m), model = plan.inputs.shape, self.model
        error = np.zeros((len(x), 1 + count * m), order="F")
        error[:, 0] = x - self.steady.x
        means = []
        for k, (s, z, u) in enumerate(zip(plan.lengths, plan.states, plan.inputs, strict=True)):
            theta, reach = (s + 1) / (2 * s), (s + 1) / 2 * self.dt
            known = error[:, : 1 + (k + 1) * m]  # later inputs have had no effect yet
            offset, sides = z - self.steady.x, known / -reach
            sides[:, 0] += offset / reach - model.f(z, u)
            sides[:, -m:] = -model.B(z)
            mean = factorize(model.jacobian(z, u), 1 / reach).solve(sides)
            mean[:, 0] += offset
            known += (mean - known) / theta
            means.append(mean)
        return means, error


def _quadratic_form(P: Any, X: Array) -> Array:
    """Return XᵀPX, shape (k, k), for X of shape (n, k)."""
    if P is None:
        return np.zeros((X.shape[1],) * 2)
    if isinstance(P, np.ndarray):
        return X.T @ (P @ X)
    # Each product with an operator costs a gain, and little of X outlasts a stiff horizon.
    gram = X.T @ X
    sizes = np.sqrt(gram.diagonal()) + np.finfo(float).tiny
    values, vectors = np.linalg.eigh(gram / sizes / sizes[:, None])
    vectors = vectors[:, values >= NEGLIGIBLE * values[-1]]
    basis, mixing = X @ (vectors / sizes[:, None]), vectors.T * sizes
    return mixing.T @ (basis.T @ (P @ basis)) @ mixing
