"""The inputs that minimise a whole run's cost, by adjoint sweeps.

A sweep backwards through a run carries the adjoint λ = ∂J/∂x, which gives the exact gradient. It
also carries the Gauss-Newton curvature S ≈ ∂²J/∂x², which turns that gradient into a step and a
feedback for each input (iterative LQR, with limits as in Tassa, Mansard and Todorov). The feedback
keeps an unstable model near the run while the step is tried. S lives on a small basis, so a sweep
is linear in n; a poor basis slows the iteration and doesn't move its end.
"""

import contextlib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..checks import Array
from ..errors import ConvergenceError
from ..linalg import factorize
from ..models import Model
from .cost import Cost
from .limits import Limits
from .quadratic import FAILED_TRIAL, minimise_quadratic
from .tuning import ACCEPTED, BASIS, FAIR_STEP, REGULARISATION_FACTOR, SLIGHT, STEP_LENGTHS

Scheme = tuple[tuple[float, float, float], ...]
"""A time step from x as implicit Euler stages (a, γ, c), each at the fraction c of the step.

A stage replaces z by the y with y = x + a (z − x) + γ dt f(y, u).
"""

IMPLICIT_EULER: Scheme = ((0.0, 1.0, 1.0),)
_GAMMA = 1 - math.sqrt(0.5)
SECOND_ORDER: Scheme = ((0.0, _GAMMA, _GAMMA), (1 / _GAMMA - 1, _GAMMA, 1.0))
"""Alexander's L-stable method."""

BLOWN_UP = 1e100
"""A cost beyond which a run is given up, well before its squares overflow."""

ON_LIMIT = 1e-9
"""The relative distance within which an input rests on a limit."""


@dataclass(frozen=True)
class Trajectory:
    """A run: `states` (T + 1, n), `inputs` (T, m), and its `cost`."""

    states: Array
    inputs: Array
    cost: float


@dataclass(frozen=True)
class Policy:
    """The law u_k = ū_k + α d_k − K_k Wᵀ (x − x̄_k) around the run (x̄, ū).

    The `changes` d have shape (T, m), the `gains` K (T, m, r) and the `basis` W (n, r). With α = 1
    the cost is expected to fall by `promise`.
    """

    run: Trajectory
    changes: Array
    gains: Array
    basis: Array
    promise: float

    def __call__(self, k: int, x: Array, alpha: float = 0.0) -> Array:
        """Return the input of step k, shape (m,), at the state x, shape (n,)."""
        feedback = self.gains[k] @ ((x - self.run.states[k]) @ self.basis)
        return self.run.inputs[k] + alpha * self.changes[k] - feedback


@dataclass(frozen=True)
class Shooting:
    """The cost J = Σ dt (eᵀQe + uᵀRu), with e = x_{k+1} − target, as a function of the inputs.

    `advance(x, u)` gives the runs. Their derivatives are those of `scheme` on the `model`.
    """

    advance: Callable[[Array, Array, float], Array]
    model: Model
    scheme: Scheme
    cost: Cost
    target: Array
    limits: Limits
    dt: float
    start: float = 0.0

    def run(self, x0: Array, steps: int, law: Callable[[int, Array], Array]) -> Trajectory:
        """Return the run from x0, shape (n,), under the inputs `law(k, x)`, clipped."""
        states, inputs = np.tile(x0, (steps + 1, 1)), np.empty((steps, len(self.limits[0])))
        total = 0.0
        for k in range(steps):
            inputs[k] = law(k, states[k]).clip(*self.limits)
            states[k + 1] = self.advance(states[k], inputs[k], self.start + k * self.dt)
            total += self.dt * self.cost(states[k + 1], inputs[k], self.target)
            if not total < BLOWN_UP:
                raise ConvergenceError("The model blew up.")
        return Trajectory(states, inputs, total)

    def adjoint_step(
        self, x: Array, u: Array, x_next: Array, Y: Array, k: int = 0
    ) -> tuple[Array, Array]:
        """Return (∂x_next/∂x)ᵀY, shape (n, k), and (∂x_next/∂u)ᵀY, shape (m, k), for Y (n, k)."""
        by_state, by_input = np.zeros_like(Y), np.zeros((len(u), Y.shape[1]))
        for a, gamma, c in reversed(self.scheme):
            z, rate = x + c * (x_next - x), 1 / (gamma * self.dt)
            model = self.model.at(self.start + (k + c) * self.dt)
            solved = -factorize(model.jacobian(z, u), rate).solve(Y, transpose=True)
            by_input += model.B(z).T @ solved
            by_state += (1 - a) * rate * solved
            Y = a * rate * solved
        return by_state, by_input

    def sweep(self, run: Trajectory, regularisation: float = 0.0) -> Policy:
        """Return the best law around a run, with R·`regularisation` added to its curvature."""
        W, (T, m), (low, high) = self._basis(run), run.inputs.shape, self.limits
        r = W.shape[1]
        changes, gains, promise = np.zeros((T, m)), np.zeros((T, m, r)), 0.0
        adjoint, S, weight = np.zeros(len(W)), np.zeros((r, r)), None
        for k in reversed(range(T)):
            x, u, x_next = run.states[k], run.inputs[k], run.states[k + 1]
            Q, R = self.cost.at(x_next)
            if Q is not weight:
                weight, projected = Q, 2 * self.dt * W.T @ (Q @ W)
            from_state, from_input = self.cost.gradient(x_next, u, self.target)
            both = np.column_stack([adjoint + self.dt * from_state, W])
            by_state, by_input = self.adjoint_step(x, u, x_next, both, k)
            A, B, S = by_state[:, 1:].T @ W, by_input[:, 1:].T, S + projected
            g, G = by_input[:, 0] + self.dt * from_input, B.T @ S @ A
            H = 2 * self.dt * (1 + regularisation) * R + B.T @ S @ B
            d = changes[k] = minimise_quadratic(H, g, np.eye(m), low - u, high - u)
            # An input that rests on a limit can't give feedback.
            free = np.minimum(u + d - low, high - u - d) > ON_LIMIT * (np.abs(u) + np.abs(d))
            K = gains[k]
            K[free] = np.linalg.solve(H[free][:, free], G[free])
            adjoint = by_state[:, 0] + W @ (d @ G)
            S = A.T @ S @ A - G.T @ K
            S = (S + S.T) / 2
            promise -= d @ (g + H @ d / 2)
        return Policy(run, changes, gains, W, promise)

    def descend(self, run: Trajectory, rtol: float, iterations: Iterable[int]) -> Policy:
        """Improve a run until a sweep promises under `rtol` of its cost, or `iterations` end."""
        try:
            policy, regularisation = self.sweep(run), 0.0
            for _ in iterations:
                if policy.promise <= rtol * run.cost:
                    break
                run, alpha = self._line_search(policy)
                if alpha == 1:
                    regularisation /= REGULARISATION_FACTOR
                elif alpha < FAIR_STEP:
                    regularisation = 1 + REGULARISATION_FACTOR * regularisation
                policy = self.sweep(run, regularisation)
            # Regularisation shrinks a promise, so the last one comes from a sweep without it.
            return self.sweep(run) if regularisation > SLIGHT else policy
        except np.linalg.LinAlgError:  # S overflows on a long run that the inputs can't stabilise
            (T, m), n = run.inputs.shape, run.states.shape[1]
            return Policy(run, np.zeros((T, m)), np.zeros((T, m, 0)), np.zeros((n, 0)), np.inf)

    def _line_search(self, policy: Policy) -> tuple[Trajectory, float]:
        """Return a cheaper run and the α that gave it, or the policy's own run and 0."""
        run = policy.run
        for alpha in STEP_LENGTHS:
            with contextlib.suppress(ConvergenceError, *FAILED_TRIAL):
                trial = self.run(run.states[0], len(run.inputs), partial(policy, alpha=alpha))
                if run.cost - trial.cost > ACCEPTED * alpha * policy.promise:
                    return trial, alpha
        return run, 0.0

    def _basis(self, run: Trajectory) -> Array:
        """Return orthonormal directions, shape (n, r), in which inputs and the run go."""
        (T, m), n = run.inputs.shape, run.states.shape[1]
        if n <= BASIS:
            return np.eye(n)
        W, block = np.empty((n, 0)), self.model.B(run.states[0])
        for k in np.linspace(0, T - 1, 1 + BASIS // 2 // m).astype(int):
            J = self.model.jacobian(run.states[k + 1], run.inputs[k])
            W = np.linalg.qr(np.hstack([W, factorize(J, 1 / self.dt).solve(block)]))[0]
            block = W[:, -m:]
        visited = run.states[np.unique(np.geomspace(1, T, BASIS // 2).astype(int))]
        return np.linalg.qr(np.hstack([W, visited.T]))[0]
