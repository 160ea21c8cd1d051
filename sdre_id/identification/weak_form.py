"""The default identifier."""

from typing import Any

from ..checks import Array
from .published import PublishedIdentifier


class WeakFormIdentifier(PublishedIdentifier):
    """For now, the pointwise regression with an estimated σ and no freeze."""

    def __init__(
        self, library: Any, B: Any = None, *, prior: Any = None, signs: Any = None
    ) -> None:
        self._informed = prior is not None
        super().__init__(library, B, prior=prior, sigma=None, tol_mu=0)

    def reset(self) -> None:
        super().reset()
        self.usable = self._informed

    def update(self, x: Array, u: Array, x_next: Array, dt: float) -> None:
        super().update(x, u, x_next, dt)
        self.usable = self._informed or bool(self._regression.state()["count"] > self._free.sum())

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.usable = self._informed or bool(self._regression.state()["count"] > self._free.sum())
