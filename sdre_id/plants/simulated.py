"""Plants that step a model on its own grid."""

from collections.abc import Callable
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array
from ..integrators import accurate_step, implicit_euler
from ..models import Model

Plant: TypeAlias = Callable[[Array, Array], Any]
"""Maps x (n,) and u (m,) to the next state. If it has a `reset()`, each run calls that first."""


class ImplicitEulerPlant:
    """x_{k+1} = x_k + dt f(x_{k+1}, u_k), solved with `implicit_euler`'s `options`."""

    def __init__(self, model: Model, dt: float, **options: Any) -> None:
        self.model, self.dt, self.options = model, checks.duration("dt", dt), options

    def __call__(self, x: ArrayLike, u: ArrayLike) -> Array:
        """Return the state after x, shape (n,), under the input u, shape (m,)."""
        return implicit_euler(self.model, x, u, self.dt, **self.options).x


class AccuratePlant:
    """The continuous-time model, integrated over dt to `accurate_step`'s tolerances."""

    def __init__(self, model: Model, dt: float, *, rtol: float = 1e-8, atol: float = 0.0) -> None:
        self.model, self.dt = model, checks.duration("dt", dt)
        self.rtol = checks.positive("rtol", rtol)
        self.atol = checks.positive("atol", atol, zero=True)

    def __call__(self, x: ArrayLike, u: ArrayLike) -> Array:
        """Return the state after x, shape (n,), under the input u, shape (m,)."""
        return accurate_step(self.model, x, u, self.dt, rtol=self.rtol, atol=self.atol)
