"""A plant whose input acts late."""

from collections import deque
from typing import Any

from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array
from .simulated import Plant


class Delayed:
    """Hands each input to a `plant` only `delay` calls later. Until then `idle`, (m,), acts.

    Attributes:
        acted: The input that acted in the last call, shape (m,).
    """

    def __init__(self, plant: Plant, delay: int, idle: Array) -> None:
        self.plant, self.delay, self.idle = plant, delay, idle
        self.coefficients = getattr(plant, "coefficients", None)
        self.acted, self._waiting = idle, deque([idle] * delay)

    def reset(self) -> None:
        """Drop the inputs under way, and reset the plant."""
        self.acted, self._waiting = self.idle, deque([self.idle] * self.delay)
        if hasattr(self.plant, "reset"):
            self.plant.reset()

    def __call__(self, x: ArrayLike, u: ArrayLike) -> Any:
        """Return the state after x, shape (n,), and send the input u, shape (m,), on its way."""
        u = checks.vector("u", u, len(self.idle))
        x_next = self.plant(x, self._waiting[0].copy())  # type: ignore[arg-type]
        self._waiting.append(u)
        self.acted = self._waiting.popleft()
        return x_next
