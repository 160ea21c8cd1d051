"""The optimiser's Gauss-Newton step: a quadratic programme in the inputs of a few blocks.

Along a guess, every state in a window of blocks is linear in

    w = (1, ξ, δu_0, δu_1, …),

where δu changes the inputs and Wξ the window's first state. So the cost is a quadratic form wᵀHw,
and forming it takes a few sparse solves for each block, which is linear in the grid. A short
look-ahead is one window (`receding`). A whole run is a chain of them (`shooting`), each of which
hands the one before its cost as a quadratic function of ξ. That is linear in the horizon.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from ..checks import Array
from .limits import narrowed
from .quadratic import minimise_quadratic
from .state_limits import SoftLimits
from .task import Block, Task
from .tuning import MARGIN_STEPS, NEAR_LIMIT, NO_FEEDBACK, ROUNDS

NEGLIGIBLE = 1e-6
"""The relative eigenvalue of a Gram matrix below which its direction is left out."""

ROUNDING = 1e-6
"""The excess, in a state limit's unit, that doesn't count as breaking it."""


@dataclass(frozen=True)
class Remainder:
    """The cost after a window changes by λᵀδ + δᵀWSWᵀδ if its last state changes by δ."""

    costate: Array
    S: Array
    W: Array


@dataclass(frozen=True)
class _Constraints:
    """The state limits in a programme: `rows`[i]·w ≤ s[`slack`[i]], at the cost Σ `weights` s².

    Row i is the bound `bounds`[i] of the `SoftLimits`, at the window's point `points`[i].
    """

    rows: Array
    slack: Array
    weights: Array
    points: Array
    bounds: Array

    @classmethod
    def none(cls, size: int) -> "_Constraints":
        """Return no constraints on a w of this size."""
        empty = np.zeros(0, int)
        return cls(np.zeros((0, size)), empty, np.zeros(0), empty, empty)


@dataclass(frozen=True)
class Solution:
    """A window's best step for ξ = 0.

    Attributes:
        inputs: The changed inputs, shape (blocks, m).
        w, slacks, cost: The minimiser, the excesses s that it allows, and its cost with penalty.
        H, C, constraints: The programme in (w, s). C has a row for each δu, then for each limit.
        multipliers: One for each row of C, which is zero where it is not active.
        guess_cost: The cost with penalty of the guess, δu = 0.
        excess: The largest excess over the state limits, in their units.
    """

    inputs: Array
    w: Array
    slacks: Array
    cost: float
    H: Array
    C: Array
    constraints: _Constraints
    multipliers: Array
    guess_cost: float
    excess: float = 0.0


class Window:
    """The `blocks` of a task, linearised at their mean `states` (N, n) and `inputs` (N, m).

    `start`, shape (n, 1 + r), is the first state and the basis W. If the guess is a plant's run,
    `reached`, shape (N, n), holds the state after each step. Otherwise the states needn't fit the
    inputs: the step mends that too. Without a `remainder`, the task's terminal cost follows.

    Attributes:
        first: The place in w of the first δu, which is 1 + r.
        means, samples, ends: Each block's mean state, the `Task`'s y and its last state, each as a
            matrix that multiplies the leading entries of w. Column 0 is the constant part.
        H: The cost without the penalty. `final` is the part of it that follows the window.
    """

    def __init__(
        self,
        task: Task,
        blocks: range,
        start: Array,
        states: Array,
        inputs: Array,
        reached: Array | None = None,
        remainder: Remainder | None = None,
    ) -> None:
        self.task, self.blocks, self.remainder = task, blocks, remainder
        self.inputs = inputs[blocks]
        n, self.first = start.shape
        size = self.first + self.inputs.size
        self.H = np.zeros((size, size))
        self.steps: list[Block] = []
        self.means: list[Array] = []
        self.samples: list[Array] = []
        self.ends: list[Array] = []
        x = np.zeros((n, size), order="F")  # the state between blocks is x @ w
        x[:, : self.first] = start
        m, width = inputs.shape[1], self.first
        for k in blocks:
            width += m  # later inputs have had no effect yet
            z, u, length = states[k], inputs[k], task.lengths[k]
            # Around z, the model is (x − z)' = J (x − z) + g w, with g w = f(z, u) + B δu.
            block, g = Block(task, k, z, u), np.zeros((n, width), order="F")
            g[:, 0] = block.model.f(z, u) if reached is None else 0
            g[:, -m:] = block.model.B(z)
            x[:, 0] -= z
            mean, end = block.step(x[:, :width], g)
            mean[:, 0], end[:, 0] = mean[:, 0] + z, end[:, 0] + z  # for Euler they are one array
            if reached is not None:
                end[:, 0] = reached[k]
            x[:, :width] = end
            y = end if length == 1 else mean + (end - mean) / length
            self.steps.append(block)
            self.means.append(mean)
            self.samples.append(y)
            self.ends.append(end)
            self._add_running_cost(k, y, u)
        self.final = self._final_cost(x)
        self.H += self.final

    def _add_running_cost(self, k: int, y: Array, u: Array) -> None:
        """Add h (eᵀQe + vᵀRv) of block k to H, with e = y − r and v = u + δu − ū."""
        task, width, m = self.task, y.shape[1], len(u)
        h, H = task.dt * task.lengths[k], self.H[:width, :width]
        Q, R = task.cost.at(y[:, 0])
        e = y.copy("F")
        e[:, 0] -= task.targets[k]
        v = np.eye(m, width, width - m)  # picks this block's δu from w
        v[:, 0] = u - task.feedforward[k]
        H += h * (e.T @ (Q @ e) + v.T @ R @ v)
        if task.cost.varies:
            _add_slope(H, h * task.cost.weights_slope(y[:, 0], e[:, 0], v[:, 0]) @ y[:, 1:])

    def _final_cost(self, x: Array) -> Array:
        """Return the cost after the last state x @ w, as a quadratic form. It overwrites x."""
        if (rest := self.remainder) is None:
            x[:, 0] -= self.task.targets[-1]
            return _quadratic_form(self.task.terminal, x)
        x[:, 0] = 0
        H = _quadratic_form(rest.S, rest.W.T @ x)
        _add_slope(H, rest.costate @ x[:, 1:])
        return H

    def solve(self, damping: Array | None = None) -> Solution:
        """Return the best step for ξ = 0. A `damping`, (m, m), is added to H for each δu."""
        if damping is not None:
            self.H[self.first :, self.first :] += np.kron(np.eye(len(self.blocks)), damping)
        if self.task.soft is None:
            return self._minimise(_Constraints.none(len(self.H)))
        return self._solve_within(self.task.soft)

    def _limit_rows(self, soft: SoftLimits) -> tuple[Array, Array, Array]:
        """Return the state limits at the points where they are checked.

        These are the rows, (points, bounds, len(w)), whose product with w is the excess over a
        bound with its margin; those margins, (points, bounds); and the weights, (points, groups).
        """
        lengths = self.task.lengths[self.blocks]
        ends = self.task.lengths.cumsum()[self.blocks]
        points, steps = self.samples, ends - (lengths - 1) / 2
        if (lengths != 1).any():  # a peak may lie between the ends of a long block
            points, steps = points + self.ends, np.r_[steps, ends]
            lengths = np.r_[lengths, lengths] / 2
        rows = np.zeros((len(points), len(soft.index), len(self.H)))
        for at_point, y in zip(rows, points, strict=True):
            at_point[:, : y.shape[1]] = soft.sign[:, None] * y[soft.index]
        margins = np.minimum(steps / MARGIN_STEPS, 1)[:, None] * soft.margin
        rows[..., 0] += margins - soft.bound
        return rows, margins, self.task.dt * lengths[:, None] * soft.weight

    def _solve_within(self, soft: SoftLimits) -> Solution:
        """Return the best step under state limits, by constraint generation.

        Each group has one slack at each point. A bound enters the programme only once it is the
        worst of its group and passes that slack, so a field's many bounds cost only a few rows.
        """
        rows, margins, weights = self._limit_rows(soft)
        slack_of = np.arange(weights.size).reshape(weights.shape)[:, soft.group]
        chosen = np.zeros(slack_of.shape, bool)
        allowed = np.tile(-NEAR_LIMIT * soft.unit, (len(rows), 1))
        beyond = rows[..., 0]  # at the guess
        guess_penalty = (weights * soft.largest(beyond).clip(0) ** 2).sum()
        for attempt in range(ROUNDS):
            threshold = np.maximum(soft.largest(beyond), allowed)[:, soft.group]
            new = np.flatnonzero((beyond >= threshold) & ~chosen)
            if attempt > 0 and not len(new):
                break
            _, one_for_each_slack = np.unique(slack_of.flat[new], return_index=True)
            chosen.flat[new[one_for_each_slack]] = True
            used, slack = np.unique(slack_of[chosen], return_inverse=True)
            points, bounds = chosen.nonzero()
            constraints = _Constraints(rows[chosen], slack, weights.flat[used], points, bounds)
            solution = self._minimise(constraints)
            beyond = rows @ solution.w
            allowed[:] = ROUNDING * soft.unit
            allowed.flat[used] += solution.slacks
        excess = float((soft.largest(beyond - margins) / soft.unit).max())
        return replace(solution, guess_cost=solution.guess_cost + guess_penalty, excess=excess)

    def _minimise(self, constraints: _Constraints) -> Solution:
        """Minimise over δu and the slacks, within the input limits and these constraints."""
        first, count, size = self.first, self.inputs.size, len(self.H)
        rows, weights = constraints.rows, constraints.weights
        total = size + len(weights)
        H, C = np.zeros((total, total)), np.eye(count + len(rows), total, first)
        H[:size, :size] = self.H
        u_low, u_high = self.task.limits
        low, high = (u_low - self.inputs).ravel(), (u_high - self.inputs).ravel()
        if len(rows):
            H[size:, size:] = np.diag(weights)
            C[count:] = np.hstack([rows, -np.eye(len(weights))[constraints.slack]])
            low, high = np.r_[low, np.full(len(rows), -np.inf)], np.r_[high, -rows[:, 0]]
        best = np.zeros(total)
        best[0] = 1
        best[first:], multipliers = minimise_quadratic(
            H[first:, first:], H[first:, 0], C[:, first:], low, high
        )
        w, slacks, cost = best[:size], best[size:], float(best @ H @ best)
        inputs = (self.inputs + w[first:].reshape(self.inputs.shape)).clip(u_low, u_high)
        # An input at a limit gets exactly that value, since other parts test for equality.
        side = multipliers[:count].reshape(inputs.shape)
        inputs = np.where(side > 0, u_high, np.where(side < 0, u_low, inputs))
        return Solution(inputs, w, slacks, cost, H, C, constraints, multipliers, self.H[0, 0])

    def feedback(self, solution: Solution, W: Array) -> tuple[Array, Remainder]:
        """Return ∂δu/∂ξ at a solution, shape (blocks, m, r), and the cost from this window on.

        The constraints that are active stay so, which makes the optimality (KKT) conditions linear
        in ξ. The costate comes from an adjoint pass on the whole grid, so a poor basis W slows the
        iteration and doesn't move its end.
        """
        H, first, count, r = solution.H, self.first, self.inputs.size, self.first - 1
        active = solution.multipliers != 0
        low, high = narrowed(self.task.limits, NO_FEEDBACK)
        fixed = active[:count] | ((self.inputs < low) | (self.inputs > high)).ravel()
        free = np.r_[first + np.flatnonzero(~fixed), np.arange(first + count, len(H))]
        C = solution.C[count:][active[count:]]
        kkt = np.zeros((len(free) + len(C), len(free) + len(C)))
        kkt[: len(free), : len(free)] = H[free][:, free]
        kkt[len(free) :, : len(free)] = C[:, free]
        kkt[: len(free), len(free) :] = C[:, free].T
        coupling = np.vstack([H[free, 1:first], C[:, 1:first]])
        sensitivity = -np.linalg.solve(kkt, coupling)
        S = H[1:first, 1:first] + coupling.T @ sensitivity
        gains = np.zeros((len(H), r))
        gains[free] = sensitivity[: len(free)]
        gains = gains[first : first + count].reshape(*self.inputs.shape, r)
        return gains, Remainder(self._costate(solution), (S + S.T) / 2, W)

    def _costate(self, solution: Solution) -> Array:
        """Return λ_k = (∂x_{k+1}/∂x_k)ᵀ (λ_{k+1} + ∂cost/∂x_{k+1}) at the start. All s_k are 1."""
        task, rest, w, last = self.task, self.remainder, solution.w, self.ends[-1]
        if rest is not None:
            costate = rest.costate + 2 * rest.W @ (rest.S @ (last[:, 1:] @ w[1:] @ rest.W))
        elif task.terminal is not None:
            costate = 2 * (task.terminal @ (last @ w - task.targets[-1]))
        else:
            costate = np.zeros(len(last))
        penalty_slopes = np.zeros((len(self.blocks), len(last)))
        if (soft := task.soft) is not None:
            points, bounds = solution.constraints.points, solution.constraints.bounds
            slopes = 2 * soft.sign[bounds] * solution.multipliers[self.inputs.size :]
            np.add.at(penalty_slopes, (points, soft.index[bounds]), slopes)
        for j, k in reversed(list(enumerate(self.blocks))):
            y = self.ends[j]
            Q, _ = task.cost.at(y[:, 0])
            slope = 2 * (Q @ (y @ w[: y.shape[1]] - task.targets[k]))
            if task.cost.varies:
                v = self.inputs[j] - task.feedforward[k]
                slope += task.cost.weights_slope(y[:, 0], y[:, 0] - task.targets[k], v)
            after = costate + task.dt * slope + penalty_slopes[j]
            _, costate = self.steps[j].step(after, transpose=True)
        return costate


def _add_slope(H: Array, slope: Array) -> None:
    """Add slope·w[1:] to the quadratic form wᵀHw, where w[0] = 1."""
    H[0, 1:] += slope / 2
    H[1:, 0] += slope / 2


def _quadratic_form(P: Any, X: Array) -> Array:
    """Return XᵀPX, shape (k, k), for X of shape (n, k)."""
    if P is None:
        return np.zeros((X.shape[1],) * 2)
    if not isinstance(P, LinearOperator):
        return X.T @ (P @ X)
    # Each product with an operator costs a gain, and little of X outlasts a stiff horizon.
    gram = X.T @ X
    sizes = np.sqrt(gram.diagonal()) + np.finfo(float).tiny
    values, vectors = np.linalg.eigh(gram / sizes / sizes[:, None])
    vectors = vectors[:, values >= NEGLIGIBLE * values[-1]]
    basis, mixing = X @ (vectors / sizes[:, None]), vectors.T * sizes
    return mixing.T @ (basis.T @ (P @ basis)) @ mixing
