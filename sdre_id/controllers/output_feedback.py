"""State feedback on an observer's estimate."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array
from ..errors import InputError
from ..problems import Problem
from .observer import SDREObserver
from .sdre import SDREController


class OutputFeedback:
    """The law u = controller(x̂), where an observer makes x̂ from the outputs y = C x.

    Args:
        controller: A controller with a known model, of n states and m inputs.
        observer: An `SDREObserver` of the same states, from q outputs.

    Attributes:
        events, diagnostics: What both parts reported about the latest step.
    """

    def __init__(self, controller: Any, observer: SDREObserver) -> None:
        if not isinstance(observer, SDREObserver) or not hasattr(controller, "step"):
            raise InputError(
                f"OutputFeedback got {controller!r} and {observer!r}; pass a controller, then an "
                "SDREObserver."
            )
        if hasattr(controller, "posterior"):
            raise InputError(
                "controller learns, and from estimates it would only learn the observer's own "
                "model; pass an SDREController, or measure the whole state."
            )
        if not np.isclose(dt := getattr(controller, "dt", observer.dt), observer.dt, 1e-9, 0):
            raise InputError(
                f"The controller's dt is {dt:g} and the observer's is {observer.dt:g}; pass the "
                "same to both."
            )
        self.controller, self.observer, self.dt = controller, observer, observer.dt
        self.name = f"{getattr(controller, 'name', type(controller).__name__)} with observer"
        self.reset()

    @classmethod
    def from_problem(cls, problem: Problem, **options: Any) -> Self:
        """Return SDRE feedback from the problem's `Sensor`. `options` go to the `SDREObserver`."""
        observer = SDREObserver.from_problem(problem, **options)
        return cls(SDREController.from_problem(problem), observer)

    @property
    def estimate(self) -> Array | None:
        """The latest x̂, shape (n,), or None before the first step."""
        return self.observer.estimate

    @property
    def target(self) -> Array | None:
        """The controller's target, shape (n,), or None. Assign to it to change it."""
        return getattr(self.controller, "target", None)

    @target.setter
    def target(self, value: ArrayLike | None) -> None:
        self.controller.target = value

    def reset(self, keep_model: bool = False) -> None:
        """Start a new episode."""
        self.controller.reset()
        self.observer.reset()
        self.events: list[str] = []
        self.diagnostics: dict[str, float] = {}
        self._held: Array | None = None
        self._time: float | None = None

    def step(self, y: ArrayLike, t: float | None = None, applied: ArrayLike | None = None) -> Array:
        """Return the input, shape (m,), to hold after the measurement y, shape (q,).

        `t` is the sample's time, if samples are not dt apart or one was rejected. `applied`, shape
        (m,), is the input that really acted since the last call, if not the one returned then.
        """
        t = None if t is None else checks.number("t", t)
        elapsed = None if t is None or self._time is None else t - self._time
        if elapsed is not None and elapsed <= 0:
            raise InputError(
                f"t is {t:g} after {self._time:g}; pass rising times, or call reset()."
            )
        x = self.observer.update(y, self._held if applied is None else applied, dt=elapsed)
        self._time = t
        self._held = np.array(self.controller.step(x, t=t))
        self.events = self.observer.events + list(getattr(self.controller, "events", ()))
        self.diagnostics = dict(getattr(self.controller, "diagnostics", {}))
        return self._held.copy()

    def __repr__(self) -> str:
        return f"OutputFeedback({self.controller!r}, {self.observer!r})"
