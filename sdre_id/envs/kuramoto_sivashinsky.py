"""HypeRL's first benchmark: calm the Kuramoto-Sivashinsky equation under a forcing of size μ."""

from typing import Any

import numpy as np

from .. import checks
from ..checks import Array
from ..plants.spectral import SpectralPlant
from ..problems.kuramoto_sivashinsky import (
    COEFFICIENTS,
    DT,
    LENGTH,
    MU_RANGE,
    SETTLING_STEPS,
    STEPS,
    equation,
    noisy_step,
)
from .task import Plant, Task


class KuramotoSivashinsky(Task):
    """Reward −`Q` ‖y‖² − `R` ‖a‖², on the state before the action, with a in [−1, 1]⁸.

    The defaults are those of `problems.kuramoto_sivashinsky`. `profile`, shape (64,), is the
    forcing at μ = 1, and `B`, shape (64, m), holds the actuators. An episode starts after
    `settling` steps without control.
    """

    name, shape, steps, dt = "kuramoto_sivashinsky", (64,), STEPS, DT

    def __init__(
        self,
        *,
        profile: Any = None,
        B: Any = None,
        settling: int = SETTLING_STEPS,
        Q: float = 1 / 64,
        R: float = 0.1 / 8,
    ) -> None:
        library, actuators = equation(profile=profile)
        B = actuators if B is None else checks.input_matrix("B", B, 64)
        self.limits = np.outer([-1.0, 1.0], np.ones(B.shape[1]))
        self.ranges = {"forcing": MU_RANGE}
        self.training_mu = np.arange(-9, 10)[:, None] / 40
        self.settling = checks.count("settling", settling, 0)
        self.Q, self.R = checks.positive("Q", Q), checks.positive("R", R, zero=True)
        # With μ as one more input, a single plant steps episodes with different μ.
        forcing = library.model({"forcing": 1}).f(np.zeros(64))
        self._plant = SpectralPlant(library.model(COEFFICIENTS, np.column_stack([B, forcing])), DT)

    @classmethod
    def as_printed(cls) -> "KuramotoSivashinsky":
        """Return the task as the paper's text states it, which is not how its tables were made."""
        x = np.arange(64) * LENGTH / 64
        B = 0.5 * np.exp(-(((x[:, None] - x[4::8]) / 0.8) ** 2))
        return cls(profile=-np.cos(4 * np.pi * x / LENGTH), B=B, settling=100, Q=0.5, R=0.05)

    def start(self, rng: np.random.Generator, mu: Array) -> Array:
        plant, rest = self.plant(mu), np.zeros((len(mu), self.limits.shape[1]))
        x = noisy_step(rng, len(mu))
        for _ in range(self.settling):
            x = plant(x, rest)
        return x

    def plant(self, mu: Array) -> Plant:
        return lambda x, u: self._plant(x, np.concatenate([u, mu], axis=1))

    def costs(self, k: int, x: Array, u: Array, x_next: Array) -> tuple[Array, Array]:
        return self.Q * np.vecdot(x, x), self.R * np.vecdot(u, u)
