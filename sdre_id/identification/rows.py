"""The regression that one stretch gives: one row for each window in time and in space."""

from functools import cached_property

import numpy as np

from ..checks import Array
from . import windows
from .equation import Equation
from .evidence import prior_rows, solve, widths
from .regression import triangle
from .stretch import Stretch

EXACT = 1e-7
"""The relative residual below which a plant is taken for the library's own implicit Euler step."""

ROUNDING = 1e-9
"""No row is trusted beyond this part of the state's size."""

EXPLAINED = 5.0
"""How many times the variance of the motion must exceed that of its unexplained part."""


class Rows:
    """The weak form of a stretch of T transitions, with R windows in time and K in space.

    Attributes:
        sums: Each of the `Stretch.rules` of each quantity in each window, shape (4, Q, R, K).
        finest: The part of `sums` for the narrowest windows.
        by_frame: The weight of each frame in each rule and transition, shape (4, T, frames).
        broad: Where the rows are that are short in time but wide in space.
        sizes: The sizes of the terms, as `Evidence` holds them.
        centre, deviations: The default prior of θ, both of shape (P,).
        floor: The least variance of a row, which broadcasts to (K,).
        doubt: What a residual's variance must be multiplied by, since the fit has shrunk it.
    """

    def __init__(self, equation: Equation, stretch: Stretch, start: Array | None) -> None:
        self.equation, self.stretch = equation, stretch
        self.in_space = equation.windows
        # Narrow windows in time are many, and only a small system can afford all of them.
        self.in_time = windows.in_time(len(stretch), 4 if self.in_space.matrix.shape[0] > 32 else 8)
        self.on_grid = equation.library.grid is not None
        self._values, self._rules, self.by_frame = equation.sample(stretch, start)
        self.sums = (self.in_time.matrix @ self._rules)[:, None] @ self._values
        self.finest = self.sums[:, :, self.in_time.groups[-1], self.in_space.groups[-1]]
        self.broad = self.in_time.groups[-1], slice(self.in_space.groups[:2][-1].stop)

        # The widest windows give sizes that noise hardly affects.
        terms = (
            self._rules[1] @ self._values[1 : len(equation.known) + 2, :, self.in_space.groups[0]]
        )
        parts = np.sqrt((terms**2).mean(axis=(1, 2))) / self.in_space.area
        level = np.atleast_1d(np.sqrt((stretch.frames**2).mean(axis=None if self.on_grid else 0)))
        whole = level.max() + parts[-1] + np.abs(equation.known) @ parts[:-1]
        self.level = np.maximum(level, 1e-6 * whole)
        self.sizes = np.append(parts[equation.free], whole) / stretch.steps.mean()

        # A plant is most likely accurate (b = 1) and finer (c near 1), with our B (e = 0).
        self.centre = np.zeros(equation.size)
        self.centre[:2] = 1, 0.9
        # Where the data leave diffusion open, expect it to be as large as all terms together. With
        # none, the fit would expect too little noise in its rows.
        drift = (self.sums[0, 0] - self.sums[1, len(equation.known) + 1])[self.broad]
        duration = self.in_time.matrix[-1] @ stretch.steps
        rate = np.sqrt((drift**2).mean()) / (self.in_space.area * duration)
        where = equation.diffusion & (self.sizes[:-1] > 0)
        self.centre[equation.tilt + 1 :][where] = rate / self.sizes[:-1][where]
        self.deviations = np.concatenate([np.full(equation.tilt, 0.5), widths(self.sizes)])

        count, used = self._equations()
        spare = count - used
        self.doubt = count / np.maximum(spare - 1, 0.25)
        # With no equation to spare, any model fits, and the residual says nothing.
        self.floor = (self.level * np.where(spare > 0.4, ROUNDING, 1)) ** 2

    def at(self, theta: Array, sums: Array | None = None) -> Array:
        """Return −∂r/∂θ and r, shape (P + 1, R, K), for these `sums` or some of them."""
        mixing = self.equation.mixing(theta, 0)
        return self.equation.regression(self.sums if sums is None else sums, *mixing)

    def exact(self) -> Array | None:
        """Return θ if implicit Euler on the library's grid explains the stretch to rounding."""
        theta = np.eye(1, self.equation.size, self.equation.tilt)[0]
        theta, before, after = self._least_squares(theta, self.finest)
        return theta if after <= EXACT * before else None

    def guess(self, start: Array | None) -> tuple[Array, float]:
        """Return the θ that fits the `wide` rows, and how many times worse `start` fits them.

        Narrow windows can't be trusted with this: their noise favours a model without derivatives.
        """
        wide = self.sums[:, :, None, self.wide]
        theta, _, best = self._least_squares(self.centre, wide)
        if start is None:
            return theta, np.inf
        return theta, float(np.linalg.norm(self.at(start, wide)[-1])) / (best + 1e-300)

    @cached_property
    def wide(self) -> Array:
        """Which rows are the widest, shape (R, K): about four for each coefficient."""
        depth = self.in_time.members.argmax(axis=0)[:, None] + self.in_space.members.argmax(axis=0)
        return depth <= np.sort(depth, axis=None)[: 4 * len(self.sizes)][-1]

    def explained(self, theta: Array) -> bool:
        """Whether θ explains most of the motion, in some width of windows or some state.

        If it doesn't, then noise is what moves the plant. The terms then follow from the very
        errors of the equation, and a fit would be biased however long it ran.
        """
        change, pushes = self._rules[:2] @ self._values[[0, len(self.equation.known) + 1]]
        motion = _path(change).var(axis=0) + pushes.var(axis=0)
        left = _path(self.residual(*self.equation.mixing(theta, 0))).var(axis=0)
        if self.on_grid:
            return bool((self.in_space.members @ (motion - EXPLAINED * left) > 0).any())
        learnt = self._values[1 + self.equation.free].any(axis=(0, 1))
        return bool((motion > EXPLAINED * left)[learnt].any())

    def offset(self, theta: Array) -> bool:
        """Whether the residual of θ keeps its sign, in a way that noise can't."""
        r = self.residual(*self.equation.mixing(theta, 0))
        steady, erratic = len(r) * r.mean(axis=0) ** 2, r.var(axis=0)
        if self.on_grid:
            steady, erratic = self.in_space.members @ steady, self.in_space.members @ erratic
        return bool((steady > 25 * erratic).any())

    def residual(self, time: Array, space: Array, where: slice = slice(None)) -> Array:
        """Return r, (T, K), for each transition and the windows `where`, from a `mixing`."""
        rules = (time[-2:] @ self._rules.reshape(4, -1)).reshape(2, *self._rules.shape[1:])
        values = space[-2:] @ self._values[..., where].transpose(1, 0, 2)
        return rules[0] @ values[:, 0] + rules[1] @ values[:, 1]

    def broad_residual(self, theta: Array) -> Array:
        """Return r for each transition and the `broad` windows in space."""
        return self.residual(*self.equation.mixing(theta, 0), self.broad[1])

    def _least_squares(self, theta: Array, sums: Array) -> tuple[Array, float, float]:
        """Return θ with the μ that fits best, and the residual's norm before and after."""
        first = self.equation.tilt + 1
        X = self.at(theta, sums)[first:].reshape(len(self.sizes), -1)
        ridge = ROUNDING * self.level.max() * prior_rows(self.deviations[first:], 0)
        factor = triangle(X.T, ridge)
        theta = np.concatenate([theta[:first], theta[first:] + solve(factor)[0]])
        return theta, float(np.linalg.norm(X[-1])), abs(factor[-1, -1])

    def _equations(self) -> tuple[int, Array]:
        """Return how many equations there are, and how many the fit uses up (by state, if ODE)."""
        if self.on_grid:
            return len(self.stretch) * self.finest.shape[-1], np.array([len(self.sizes)])
        energy = (self.finest[1, 1 + self.equation.free] ** 2).sum(axis=1)
        shares = energy / (energy.sum(axis=1, keepdims=True) + np.finfo(float).tiny)
        return len(self.stretch), shares.sum(axis=0) + 1 / energy.shape[1]


def _path(steps: Array) -> Array:
    """Return the T + 1 positions that these T steps pass, from zero."""
    return np.concatenate([np.zeros_like(steps[:1]), steps]).cumsum(axis=0)
