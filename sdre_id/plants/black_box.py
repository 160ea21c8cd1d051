"""A plant that the controller's model only approximates."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array
from ..integrators import accurate_step
from ..models import LibraryModel

ROUNDING = 1e-9  # of a time, in steps


class BlackBox:
    """A model's equation on a finer grid, integrated accurately and seen at the model's nodes.

    The fine state stays inside between calls. If a call's x is not the state last returned, the
    difference is interpolated onto it, as a disturbance.

    Args:
        model: The true model, from `Library.model`.
        dt: The time between calls.
        refine: How many times finer the plant's grid is. An ODE has no grid to refine.
        B: The input matrix on the fine grid. By default the model's is interpolated linearly.
        start: The first state, as a function of the nodes. By default the first x is interpolated.
        process_noise: The standard deviation of a random forcing, drawn for each of the model's
            nodes. It adds `process_noise`·√dt times a standard normal number after each step.
        changes: New coefficients by time, as in `{0.25: {"y*y_x": 1.5}}`. Each holds from the
            first step that starts at or after its time.
        seed: The seed of the process noise.
    """

    name = "black box"

    def __init__(
        self,
        model: LibraryModel,
        dt: float,
        *,
        refine: int = 4,
        B: ArrayLike | None = None,
        start: Callable[[Array], ArrayLike] | None = None,
        process_noise: float = 0.0,
        changes: Mapping[float, Mapping[str, float]] | None = None,
        seed: int = 0,
    ) -> None:
        self.model, self.dt = model, checks.duration("dt", dt)
        self.process_noise = checks.positive("process_noise", process_noise, zero=True)
        self.seed, refine = checks.count("seed", seed, 0), checks.count("refine", refine)
        self.changes = {
            checks.duration("A time in changes", t, zero=True): model.library.by_name("changes", mu)
            for t, mu in checks.mapping("changes", changes, "{0.25: {'y': 2}}").items()
        }
        self.fine_model = model.refined(refine, B)
        fine = self.fine_model.space
        self._seen = model.space.shared(fine)
        self._start = fine.initial(
            np.zeros(self.fine_model.states) if start is None else start, "start"
        )
        self.reset()

    def reset(self) -> None:
        """Go back to time zero, the first coefficients and the same noise."""
        self._state, self._steps = self._start, 0
        self._random = np.random.default_rng([self.seed, 2])

    def coefficients(self, t: float) -> Array:
        """Return the true coefficients, shape (p,), in the step that starts at time t."""
        library = self.model.library
        mu = dict(zip(library.names, self.model.coefficients, strict=True))
        for time in sorted(self.changes):
            if time <= t + ROUNDING * self.dt:
                mu |= self.changes[time]
        return library.vector(mu)

    def __call__(self, x: ArrayLike, u: ArrayLike) -> Array:
        """Return the state after x, shape (n,), under the input u, shape (m,)."""
        x = self.model.space.state(x)
        t = self._steps * self.dt
        model = self.fine_model.with_coefficients(self.coefficients(t)).at(t)
        state = self._state + self._lift(x - self._state[self._seen])
        state = accurate_step(model, state, u, self.dt)
        if self.process_noise:
            kick = self.process_noise * np.sqrt(self.dt) * self._random.standard_normal(len(x))
            state = state + self._lift(kick)
        self._state, self._steps = state, self._steps + 1
        return state[self._seen]

    def _lift(self, values: Array) -> Array | float:
        fine = self.fine_model.space
        return self.model.space.interpolate(values, fine, degree=3) if values.any() else 0.0
