"""A random signal on the inputs, from which an identifier can tell their effect."""

import numpy as np

from .. import checks
from ..checks import Array
from ..optimal import Limits

_STREAM = 3  # keeps the signs apart from those of a plant or a sensor with the same seed


class Dither:
    """Adds ± (`probe` + what the law asks for) to each input. The signs follow from the `seed`."""

    def __init__(self, probe: float = 0.0, seed: int = 0) -> None:
        self.probe = checks.positive("probe", probe, zero=True)
        self.seed = checks.count("seed", seed, 0)

    def add(self, u: Array, asked: Array | None, step: int, limits: Limits | None) -> Array:
        """Return u, shape (m,), with the signal of this step, and within the limits."""
        if asked is None and not self.probe:
            return u
        signs = 2.0 * np.random.default_rng([self.seed, _STREAM, step]).integers(2, size=len(u)) - 1
        u = u + signs * (self.probe if asked is None else self.probe + asked)
        return u if limits is None else u.clip(*limits)
