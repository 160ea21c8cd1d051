"""A short look ahead: one `Window` of a few blocks, each longer than the last."""

from dataclasses import dataclass

import numpy as np

from ..checks import Array
from ..linalg import solve_closed_loop
from .task import Block, Task
from .tuning import CONTRACTION, PLAN_ITERATIONS, PLAN_TOLERANCE
from .window import Window

ROUNDING = 1e-8
"""The share of the states' size below which a plan can't be told to move."""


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
        old_middles = self.lengths.cumsum() - self.lengths / 2
        new_middles = lengths.cumsum() - lengths / 2 + 1
        blocks = np.arange(len(old_middles))
        places = np.interp(new_middles, old_middles, blocks)
        weights = np.maximum(0, 1 - np.abs(places[:, None] - blocks))  # linear interpolation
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
    """Return a first guess: where the clipped law v = −Ke, with K (m, n), leads from x (n,).

    Like the predicted law, it acts on the error that it leads to, here in the middle of a block.
    """
    states, inputs = [], []
    for k, (length, u) in enumerate(zip(task.lengths, task.feedforward, strict=True)):
        block = Block(task, k, x, u)
        J, B, f = block.model.jacobian(x, u), block.model.B(x), block.model.f(x, u)
        e, h = x - task.targets[k], (length + 1) / 2 * task.dt
        e = e + solve_closed_loop(J, B, K, h * (f - B @ (K @ e)), h)
        inputs.append((u - K @ e).clip(*task.limits))
        mean, change = block.step(np.zeros_like(x), f + B @ (inputs[-1] - u))
        states.append(x + mean)
        x = x + change
    return Plan(task.lengths, np.array(states), np.array(inputs))


def best_plan(task: Task, x: Array, plan: Plan) -> Plan:
    """Return the best plan from x, shape (n,), by Gauss-Newton steps from `plan`.

    The states are unknowns beside the inputs, so an unstable model can't run away from a guess.
    Raises `numpy.linalg.LinAlgError` if the steps don't settle.
    """
    target, fraction, last_move = task.targets[-1], 1.0, np.inf
    for _ in range(PLAN_ITERATIONS):
        window = Window(task, range(len(task.lengths)), x[:, None], plan.states, plan.inputs)
        solution = window.solve()
        w = solution.w
        states = np.array([mean @ w[: mean.shape[1]] for mean in window.means])
        move = np.abs(states - plan.states).max()
        error = max(np.abs(x - target).max(), np.abs(plan.states - target).max())
        if move <= PLAN_TOLERANCE * error + ROUNDING * np.abs(x).max():
            value, inputs = float(w @ window.final @ w), solution.inputs
            return Plan(task.lengths, states, inputs, value, solution.cost, solution.excess)
        if not np.isfinite(move):
            break
        # Take less of a step that fails to contract, and move no farther than the error.
        fraction = 1.0 if move < CONTRACTION * last_move else fraction / 2
        fraction = min(fraction, error / move) if error else 1.0
        states = plan.states + fraction * (states - plan.states)
        inputs = plan.inputs + fraction * (solution.inputs - plan.inputs)
        plan, last_move = Plan(task.lengths, states, inputs), move
    raise np.linalg.LinAlgError("The plan did not settle.")
