"""Plants that step a model on its own grid."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array
from ..integrators import accurate_step, implicit_euler
from ..models import Model

Plant: TypeAlias = Callable[[Array, Array], Any]
"""Maps x (n,) and u (m,) to the next state. If it has a `reset()`, each run calls that first."""


class _Stepper(ABC):
    """A model that is stepped over dt. It counts its steps, for the sake of terms in t."""

    def __init__(self, model: Model, dt: float) -> None:
        self.model, self.dt, self._steps = model, checks.duration("dt", dt), 0

    def reset(self) -> None:
        """Go back to time zero."""
        self._steps = 0

    def __call__(self, x: ArrayLike, u: ArrayLike, t: float | None = None) -> Array:
        """Return the state after x, shape (n,), under the input u, shape (m,).

        The step starts where the last one ended, or at the time `t`, which leaves that count alone.
        """
        x = self._step(self.model.at(self._steps * self.dt if t is None else t), x, u)
        self._steps += t is None
        return x

    @abstractmethod
    def _step(self, model: Model, x: ArrayLike, u: ArrayLike) -> Array: ...


class ImplicitEulerPlant(_Stepper):
    """x_{k+1} = x_k + dt f(x_{k+1}, u_k, t_{k+1}), solved with `implicit_euler`'s `options`."""

    name = "implicit Euler"

    def __init__(self, model: Model, dt: float, **options: Any) -> None:
        super().__init__(model, dt)
        self.options = options

    def _step(self, model: Model, x: ArrayLike, u: ArrayLike) -> Array:
        return implicit_euler(model, x, u, self.dt, **self.options).x


class AccuratePlant(_Stepper):
    """The continuous-time model, integrated over dt to `accurate_step`'s tolerances."""

    name = "accurate integration"

    def __init__(self, model: Model, dt: float, *, rtol: float = 1e-8, atol: float = 0.0) -> None:
        super().__init__(model, dt)
        self.rtol = checks.positive("rtol", rtol)
        self.atol = checks.positive("atol", atol, zero=True)

    def _step(self, model: Model, x: ArrayLike, u: ArrayLike) -> Array:
        return accurate_step(model, x, u, self.dt, rtol=self.rtol, atol=self.atol)
