"""HypeRL's second benchmark: make a cavity flow of viscosity μ follow a reference flow."""

from typing import Any

import numpy as np

from .. import checks
from ..checks import Array
from ..plants.navier_stokes import CavityPlant
from .task import Plant, Task

POINTS, STEPS = 21, 199


class NavierStokes(Task):
    """Reward −`Q` ‖y − y_ref‖² − `R` (a − 2)², on the state after the step.

    The input a is the speed of one wall, in [0, 5]. States have shape (21, 21, 2). y_ref is the
    flow from rest at μ = 0.1 under the wall `speeds`, one for each of its 200 frames: 4 − 0.01k.
    `wall` is "top" or "bottom". An episode starts from a constant velocity in [−5, 5]².
    """

    name, shape, steps, dt = "navier_stokes", (POINTS, POINTS, 2), STEPS, 0.001
    baseline_name = "replay of the reference"

    def __init__(
        self, *, speeds: Any = None, wall: str = "top", Q: float = 0.5 / POINTS**2, R: float = 0.005
    ) -> None:
        self.limits = np.array([[0.0], [5.0]])
        self.ranges = {"viscosity": (0.009, 0.12)}
        self.training_mu = np.array([[0.01], [0.025], [0.05], [0.075], [0.1]])
        self.Q, self.R = checks.positive("Q", Q), checks.positive("R", R, zero=True)
        self.wall = checks.choice("wall", wall, ["top", "bottom"])
        falling = 4 - 0.01 * np.arange(STEPS + 1)
        self.speeds = checks.vector("speeds", falling if speeds is None else speeds, STEPS + 1)
        plant, y = self.plant(np.array([[0.1]])), np.zeros((1, *self.shape))
        y[0, -1 if self.wall == "top" else 0, 1:-1, 0] = self.speeds[0]
        self.reference = np.concatenate([y := plant(y, a.reshape(1, 1)) for a in self.speeds[1:]])

    @classmethod
    def as_printed(cls) -> "NavierStokes":
        """Return the task as the paper's text states it, which is not how its tables were made."""
        return cls(speeds=3 - 5 * cls.dt * np.arange(STEPS + 1), wall="bottom", Q=0.5)

    def baseline(self, k: int, x: Array) -> Array:
        """Repeat the reference's wall speeds."""
        return np.full((len(x), 1), self.speeds[k + 1])

    def start(self, rng: np.random.Generator, mu: Array) -> Array:
        return np.zeros(self.shape) + rng.uniform(-5, 5, (len(mu), 1, 1, 2))

    def read_start(self, start: Any) -> Array:
        """A pair (u, v) stands for that velocity everywhere, or holds the two fields."""
        x = checks.array("start", start)
        if x.shape == (2, POINTS, POINTS):
            x = np.moveaxis(x, 0, -1)
        elif x.shape[-1:] == (2,) and x.ndim <= 2:
            x = np.zeros(self.shape) + x[..., None, None, :]
        return super().read_start(x)

    def plant(self, mu: Array) -> Plant:
        cavity = CavityPlant(mu[:, 0], dt=self.dt, points=POINTS)
        if self.wall == "top":
            return cavity
        return lambda x, u: _mirrored(cavity(_mirrored(x), u))

    def costs(self, k: int, x: Array, u: Array, x_next: Array) -> tuple[Array, Array]:
        error = (x_next - self.reference[k]).reshape(len(x), -1)
        return self.Q * np.vecdot(error, error), self.R * (u[:, 0] - 2) ** 2


def _mirrored(y: Array) -> Array:
    """Swap top and bottom, which turns the vertical velocity round."""
    return y[:, ::-1] * [1, -1]
