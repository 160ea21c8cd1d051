"""The optimiser's Gauss-Newton step: a quadratic programme in the inputs of a few blocks.

Along a guess, every state in a window of blocks is linear in

    w = (1, ξ, δu_0, δu_1, …),

where δu changes the inputs and Wξ the window's first state. So the cost is a quadratic form wᵀHw,
and forming it takes a few sparse solves for each block, which is linear in the grid. A short
look-ahead is one window (`receding`). A whole run is a chain of them (`shooting`), each of which
hands the one before its cost as a quadratic function of ξ. That is linear in the horizon.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from ..checks import Array
from .limits import narrowed
from .quadratic import minimise_quadratic
from .task import Block, Task
from .tuning import MARGIN_STEPS, NEAR_LIMIT, NO_FEEDBACK, ROUNDS

NEGLIGIBLE = 1e-6
"""The relative eigenvalue of a Gram matrix below which its direction is left out."""

ROUNDING = 1e-6  # of a state limit's unit


@dataclass(frozen=True)
class Remainder:
    """The cost after a window changes by λᵀδ + δᵀWSWᵀδ if its last state changes by δ."""

    costate: Array
    S: Array
    W: Array


class Window:
    """The `blocks` of a task, linearised at their mean `states` (N, n) and `inputs` (N, m).

    `start`, shape (n, 1 + r), is the first state and the basis W. If the guess is a plant's run,
    `reached`, shape (N, n), holds the state after each step. Otherwise the states needn't fit the
    inputs: the step mends that too. Without a `remainder`, the task's terminal cost follows.

    Attributes:
        means, samples, ends: Each block's mean state, its y and its last state, as matrices on the
            leading entries of w.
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
        self.inputs, (n, self.first), m = inputs[blocks], start.shape, inputs.shape[1]
        size = self.first + self.inputs.size
        self.H, x = np.zeros((size, size)), np.zeros((n, size), order="F")
        x[:, : self.first] = start
        self.steps: list[Block] = []
        self.means, self.samples, self.ends = [], [], []
        for k, width in zip(blocks, range(self.first + m, size + 1, m), strict=True):
            z, u, s = states[k], inputs[k], task.lengths[k]
            block, g = Block(task, k, z, u), np.zeros((n, width), order="F")
            g[:, -m:] = block.model.B(z)
            g[:, 0] = block.model.f(z, u) if reached is None else 0
            x[:, 0] -= z
            mean, end = block.step(x[:, :width], g)  # later inputs have had no effect yet
            mean[:, 0], end[:, 0] = mean[:, 0] + z, end[:, 0] + z
            if reached is not None:
                end[:, 0] = reached[k]
            x[:, :width] = end
            self.steps.append(block)
            self.means.append(mean)
            self.ends.append(end)
            self.samples.append(y := end if s == 1 else mean + (end - mean) / s)
            self._add_running_cost(k, y, u)
        self.final = self._final_cost(x)
        self.H += self.final

    def _add_running_cost(self, k: int, y: Array, u: Array) -> None:
        task, width, m = self.task, y.shape[1], len(u)
        h, H = task.dt * task.lengths[k], self.H[:width, :width]
        (Q, R), e, v = task.cost.at(y[:, 0]), y.copy("F"), np.eye(m, width, width - m)
        e[:, 0] -= task.targets[k]
        v[:, 0] = u - task.feedforward[k]
        H += h * (e.T @ (Q @ e) + v.T @ R @ v)
        if task.cost.varies:
            _add_slope(H, h * task.cost.weights_slope(y[:, 0], e[:, 0], v[:, 0]) @ y[:, 1:])

    def _final_cost(self, x: Array) -> Array:
        if (rest := self.remainder) is None:
            x[:, 0] -= self.task.targets[-1]
            return _quadratic_form(self.task.terminal, x)
        x[:, 0] = 0
        H = _quadratic_form(rest.S, rest.W.T @ x)
        _add_slope(H, rest.costate @ x[:, 1:])
        return H

    def solve(self, damping: Array | None = None) -> Array:
        """Return the best inputs for ξ = 0, shape (blocks, m). `damping`, (m, m), weighs each δu.

        Afterwards `w` is the answer, `cost` its cost, and `excess` its largest one in units of the
        state limits. A limit enters the programme only once it is the worst of its group.
        """
        if damping is not None:
            self.H[self.first :, self.first :] += np.kron(np.eye(len(self.blocks)), damping)
        self._rows, self._slacks = np.zeros((0, len(self.H))), np.zeros(0, int)
        self._weights, self.excess, self.penalty_before = np.zeros(0), 0.0, 0.0
        if self.task.soft is None:
            self._solve()
        else:
            self._solve_within_state_limits()
        (low, high), shape = self.task.limits, self.inputs.shape
        inputs = (self.inputs + self.w[self.first :].reshape(shape)).clip(low, high)
        side = self._multipliers[: inputs.size].reshape(shape)  # others test for a limit exactly
        return np.where(side > 0, high, np.where(side < 0, low, inputs))

    def _solve_within_state_limits(self) -> None:
        task, soft = self.task, self.task.soft
        assert soft is not None
        s, after = task.lengths[self.blocks], task.lengths.cumsum()[self.blocks]
        points, steps = self.samples, after - (s - 1) / 2
        if (s != 1).any():  # a peak may lie between the ends of a long block
            points, steps, s = points + self.ends, np.r_[steps, after], np.r_[s, s] / 2
        beyond = np.zeros((len(points), len(soft.index), len(self.H)))
        for rows, y in zip(beyond, points, strict=True):
            rows[:, : y.shape[1]] = soft.sign[:, None] * y[soft.index]
        margins = np.minimum(steps / MARGIN_STEPS, 1)[:, None] * soft.margin
        beyond[..., 0] += margins - soft.bound
        weights = task.dt * s[:, None] * soft.weight
        self.penalty_before = (weights * soft.largest(beyond[..., 0]).clip(0) ** 2).sum()

        slot = np.arange(weights.size).reshape(weights.shape)[:, soft.group]
        chosen, self.w = np.zeros(slot.shape, bool), np.eye(1, len(self.H))[0]
        allowed = -NEAR_LIMIT * soft.unit + 0 * weights
        for rounds in range(ROUNDS):
            values = beyond @ self.w
            worst = soft.largest(values)
            new = (
                ((values >= np.maximum(worst, allowed)[:, soft.group]) & ~chosen)
                .ravel()
                .nonzero()[0]
            )
            if rounds and not len(new):
                break
            chosen.flat[new[np.unique(slot.flat[new], return_index=True)[1]]] = True
            used, self._slacks = np.unique(slot[chosen], return_inverse=True)
            self._rows, self._weights = beyond[chosen], weights.flat[used]
            allowed = ROUNDING * soft.unit + 0 * weights
            allowed.flat[used] += self._solve()
        self._chosen = chosen.nonzero()
        self.excess = float((soft.largest(beyond @ self.w - margins) / soft.unit).max())

    def _solve(self) -> Array:
        """Solve for δu and one slack s for each group that has rows, with row·w ≤ s. Return s."""
        first, count, rows = self.first, self.inputs.size, self._rows
        size = len(self.H) + len(self._weights)
        H, C = np.zeros((size, size)), np.eye(count + len(rows), size, first)
        H[: len(self.H), : len(self.H)] = self.H
        low, high = ((bound - self.inputs).ravel() for bound in self.task.limits)
        if len(rows):
            H[len(self.H) :, len(self.H) :] = np.diag(self._weights)
            C[count:] = np.hstack([rows, -np.eye(len(self._weights))[self._slacks]])
            low, high = np.r_[low, np.full(len(rows), -np.inf)], np.r_[high, -rows[:, 0]]
        w = np.eye(1, size)[0]
        w[first:], self._multipliers = minimise_quadratic(
            H[first:, first:], H[first:, 0], C[:, first:], low, high
        )
        self._programme, self.w, self.cost = (H, C), w[: len(self.H)], float(w @ H @ w)
        return w[len(self.H) :]

    def feedback(self, W: Array) -> tuple[Array, Remainder]:
        """Return ∂δu/∂ξ, shape (blocks, m, r), and the cost from this window on, after `solve`.

        The constraints that are active stay so. The costate comes from an adjoint pass on the whole
        grid, so a poor basis W slows the iteration and doesn't move its end.
        """
        (H, C), first, count = self._programme, self.first, self.inputs.size
        active, r = self._multipliers != 0, first - 1
        low, high = narrowed(self.task.limits, NO_FEEDBACK)
        active[:count] |= ((self.inputs < low) | (self.inputs > high)).ravel()
        free = np.flatnonzero(np.r_[[False] * first, ~active[:count], [True] * len(self._weights)])
        C = C[count:][active[count:]]
        system = np.zeros((len(free) + len(C),) * 2)
        system[: len(free), : len(free)] = H[free][:, free]
        system[len(free) :, : len(free)] = C[:, free]
        system[: len(free), len(free) :] = C[:, free].T
        coupling = np.vstack([H[free, 1:first], C[:, 1:first]])
        solved, gains = -np.linalg.solve(system, coupling), np.zeros((len(H), r))
        gains[free] = solved[: len(free)]
        S = H[1:first, 1:first] + coupling.T @ solved
        gains = gains[first : first + count].reshape(*self.inputs.shape, r)
        return gains, Remainder(self._costate(), (S + S.T) / 2, W)

    def _costate(self) -> Array:
        """Return λ_k = (∂x_{k+1}/∂x_k)ᵀ (λ_{k+1} + ∂cost/∂x_{k+1}) at the start. All s_k are 1."""
        task, rest, w, last = self.task, self.remainder, self.w, self.ends[-1]
        if rest is not None:
            costate = rest.costate + 2 * rest.W @ (rest.S @ (last[:, 1:] @ w[1:] @ rest.W))
        elif task.terminal is not None:
            costate = 2 * (task.terminal @ (last @ w - task.targets[-1]))
        else:
            costate = np.zeros(len(last))
        forces = np.zeros((len(self.blocks), len(last)))
        if soft := task.soft:
            (block, row), multipliers = self._chosen, self._multipliers[self.inputs.size :]
            np.add.at(forces, (block, soft.index[row]), 2 * soft.sign[row] * multipliers)
        for j, k in reversed(list(enumerate(self.blocks))):
            y = self.ends[j]
            slope = 2 * (task.cost.at(y[:, 0])[0] @ (y @ w[: y.shape[1]] - task.targets[k]))
            if task.cost.varies:
                v = self.inputs[j] - task.feedforward[k]
                slope += task.cost.weights_slope(y[:, 0], y[:, 0] - task.targets[k], v)
            costate = self.steps[j].step(costate + task.dt * slope + forces[j], transpose=True)[1]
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
