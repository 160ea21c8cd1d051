"""The regression that one stretch gives: one row for each window in time and in space."""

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


class Rows:
    """The weak form of a stretch of T transitions, with R windows in time and K in space.

    Attributes:
        sums: The sums of `Equation.sums` in each window, shape (4, Q, R, K).
        single: The same for each transition and the narrowest windows in space, (4, Q, T, ·).
        sizes: The sizes of the terms, as `Evidence` holds them.
        centre, deviations: The default prior of θ, both of shape (P,).
        floor: The least variance of a row, which broadcasts to (K,).
        doubt: What a residual's variance must be multiplied by, since the fit has shrunk it.
    """

    def __init__(self, equation: Equation, stretch: Stretch, start: Array | None) -> None:
        self.equation, self.stretch = equation, stretch
        self.in_time, self.in_space = windows.in_time(len(stretch)), equation.windows
        self.pooled = None if equation.library.grid is not None else 0
        """The axes over which errors are alike: all on a grid, and only time for an ODE."""
        sums = equation.sums(stretch, start)
        self.sums = self.in_time.matrix @ sums
        self.single = np.ascontiguousarray(sums[..., self.in_space.groups[-1]])

        # The widest windows give sizes that noise hardly affects.
        terms = sums[1, 1 : len(equation.known) + 2, :, self.in_space.groups[0]]
        parts = np.sqrt((terms**2).mean(axis=(1, 2))) / self.in_space.area
        level = np.atleast_1d(np.sqrt((stretch.frames**2).mean(axis=self.pooled)))
        whole = level.max() + parts[-1] + np.abs(equation.known) @ parts[:-1]
        self.level = np.maximum(level, 1e-6 * whole)
        self.sizes = np.append(parts[equation.free], whole) / stretch.steps.mean()

        # A plant is most likely accurate (b = 1) and finer (c near 1), with our B (e = 0).
        self.centre = np.zeros(equation.size)
        self.centre[:2] = 1, 0.9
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
        theta, before, after = self._least_squares(theta, self.single)
        return theta if after <= EXACT * before else None

    def guess(self, start: Array | None) -> Array:
        """Return `start` if it fits the widest windows about as well as anything, or else their fit.

        Narrow windows can't be trusted with this. Noise in them favours a model without derivatives.
        """
        depth = self.in_time.members.argmax(axis=0)[:, None] + self.in_space.members.argmax(axis=0)
        enough = np.sort(depth, axis=None)[: 4 * len(self.sizes)][-1]
        wide = self.sums[:, :, None, depth <= enough]
        theta, _, best = self._least_squares(self.centre, wide)
        if start is not None and np.linalg.norm(self.at(start, wide)[-1]) < 1.5 * best:
            return start
        return theta

    def _least_squares(self, theta: Array, sums: Array) -> tuple[Array, float, float]:
        """Return θ with the μ that fits best, and the residual's norm before and after."""
        first = self.equation.tilt + 1
        X = self.at(theta, sums)[first:].reshape(len(self.sizes), -1)
        ridge = ROUNDING * self.level.max() * prior_rows(self.deviations[first:], 0)
        factor = triangle(X.T, ridge)
        theta = np.concatenate([theta[:first], theta[first:] + solve(factor)[0]])
        return theta, float(np.linalg.norm(X[-1])), abs(factor[-1, -1])

    def _equations(self) -> tuple[int, Array]:
        """Return how many equations there are, and how many the fit uses up: for an ODE, by state."""
        if self.pooled is None:
            return self.single[0, 0].size, np.array([len(self.sizes)])
        energy = (self.single[1, 1 + self.equation.free] ** 2).sum(axis=1)
        shares = energy / (energy.sum(axis=1, keepdims=True) + np.finfo(float).tiny)
        return len(self.stretch), shares.sum(axis=0) + 1 / energy.shape[1]
