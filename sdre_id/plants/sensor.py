"""What a controller gets to see of the state."""

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array
from ..errors import InputError


class Sensor:
    """The measurement y = C x + v, with independent Gaussian v of standard deviation `noise`.

    `C` has shape (q, n), or (n,) for one output. Without it, the whole state is measured.
    """

    def __init__(self, C: ArrayLike | None = None, *, noise: float = 0.0, seed: int = 0) -> None:
        self.C = None if C is None else np.atleast_2d(checks.array("C", C))
        self.noise = checks.positive("noise", noise, zero=True)
        self.seed = checks.count("seed", seed, 0)
        self.reset()

    def reset(self) -> None:
        """Start the same noise again."""
        self._random = np.random.default_rng([self.seed, 1])

    def __call__(self, x: ArrayLike) -> Array:
        """Return the measurement, shape (q,), of the state x, shape (n,)."""
        y = checks.vector("x", x)
        if self.C is not None:
            if self.C.shape[1:] != y.shape:
                raise InputError(f"C has shape {self.C.shape}; pass shape (outputs, {len(y)}).")
            y = self.C @ y
        return y + self.noise * self._random.standard_normal(len(y))
