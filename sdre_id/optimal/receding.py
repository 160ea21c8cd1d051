"""A short look ahead: one `Window` of a few blocks, each longer than the last."""

from dataclasses import dataclass

import numpy as np

from ..checks import Array
from ..linalg import solve_closed_loop
from .task import Block, Task
from .tuning import CONTRACTION, PLAN_ITERATIONS, PLAN_TOLERANCE
from .window import Window

ROUNDING = 1e-8  # of the states, below which a plan can't be told to move


@dataclass(frozen=True)
class Plan:
    """The `lengths` of N blocks in steps, their mean `states` (N, n) and their `inputs` (N, m).

    It expects the `cost`, of which `value` is the terminal part, and to pass the state limits by
    `excess` of their units.
    """

    lengths: Array
    states: Array
    inputs: Array
    value: float = np.inf
    cost: float = np.inf
    excess: float = 0.0

    def shifted(self, lengths: Array) -> "Plan":
        """Return this plan as seen one step later, on blocks of other `lengths`."""
        old, new = ((s.cumsum() - s / 2) for s in (self.lengths, lengths))
        places = np.interp(new + 1, old, np.arange(len(old)))
        weights = np.maximum(0, 1 - np.abs(places[:, None] - np.arange(len(old))))
        return Plan(lengths, weights @ self.states, weights @ self.inputs)


def block_lengths(steps: float, most: int) -> Array:
    """Return up to `most` lengths that start at one step, grow by a factor and sum to `steps`."""
    count = int(min(most, max(steps, 1)))
    powers, factor = np.arange(count), 1.0
    for _ in range(4):  # a fixed-point iteration, whose error the last line takes out
        factor *= (steps / (factor**powers).sum()) ** (1 / count)
    extra = factor**powers - 1
    return 1 + extra * (steps - count) / (extra.sum() or 1)


def clipped_plan(task: Task, x: Array, K: Array) -> Plan:
    """Return a first guess: where the clipped law v = −Ke, with K (m, n), leads from x (n,)."""
    states, inputs = [], []
    for k, (s, u) in enumerate(zip(task.lengths, task.feedforward, strict=True)):
        block, e, h = Block(task, k, x, u), x - task.targets[k], (s + 1) / 2 * task.dt
        J, B, f = block.model.jacobian(x, u), block.model.B(x), block.model.f(x, u)
        e = e + solve_closed_loop(J, B, K, h * (f - B @ (K @ e)), h)
        inputs.append((u - K @ e).clip(*task.limits))
        mean, change = block.step(0 * x, f + B @ (inputs[-1] - u))
        states.append(x + mean)
        x = x + change
    return Plan(task.lengths, np.array(states), np.array(inputs))


def best_plan(task: Task, x: Array, plan: Plan) -> Plan:
    """Return the best plan from x, shape (n,), by Gauss-Newton steps from `plan`.

    The states are unknowns beside the inputs, so an unstable model can't run away from a guess.
    Raises `numpy.linalg.LinAlgError` if the steps don't settle.
    """
    fraction, last = 1.0, np.inf
    for _ in range(PLAN_ITERATIONS):
        window = Window(task, range(len(task.lengths)), x[:, None], plan.states, plan.inputs)
        inputs, w = window.solve(), window.w
        states = np.array([mean @ w[: mean.shape[1]] for mean in window.means])
        moved = np.abs(states - plan.states).max()
        error = max(
            np.abs(x - task.targets[-1]).max(), np.abs(plan.states - task.targets[-1]).max()
        )
        if moved <= PLAN_TOLERANCE * error + ROUNDING * np.abs(x).max():
            value = float(w @ window.final @ w)
            return Plan(task.lengths, states, inputs, value, window.cost, window.excess)
        if not moved < np.inf:
            break
        fraction = min(1.0, error / moved, 1.0 if moved < CONTRACTION * last else fraction / 2)
        fraction = fraction or 1.0
        states = plan.states + fraction * (states - plan.states)
        inputs = plan.inputs + fraction * (inputs - plan.inputs)
        plan, last = Plan(task.lengths, states, inputs), moved
    raise np.linalg.LinAlgError("The plan did not settle.")
