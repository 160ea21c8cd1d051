"""Where a controller steers to: its target, and the steady state that serves that target."""

import contextlib
from dataclasses import asdict
from typing import Any

import numpy as np

from .. import checks
from ..checks import Array
from ..errors import ConvergenceError, InputError
from ..models import Model
from ..optimal import Cost, Limits, SteadyState, open_limits, steady_state
from ..optimal.steady import MISSED

OUT_OF_REACH = "The inputs can't hold the target, so the cheapest steady state was the aim."
NEARLY = "The inputs can hold the target only to within 1%, so a steady state near it was the aim."
NO_STEADY_STATE = "No steady state was found within the limits; they may be too tight."


class SetPoint:
    """Keeps the steady state up to date as the target and the model change.

    Attributes:
        target: The target in force, shape (n,), or None for the origin.
        schedule: The function of time that gives the target, if there is one.
        steady: The latest `SteadyState`, or None where the origin is at rest without an input.
        event: A sentence if that is not the target, and otherwise None.
    """

    def __init__(self) -> None:
        self.target: Array | None = None
        self.schedule: Any = None
        self.reset()

    def reset(self) -> None:
        """Forget the steady state, and keep the target."""
        self.steady: SteadyState | None = None
        self.event: str | None = None
        self._searched_at: Array | None = None
        self._solved_for: Model | None = None

    def aim(self, target: Any, model: Model, t: float = 0.0) -> bool:
        """Put a target in force, as a user gives it, for the time t. Say if it is another one."""
        schedule = target if callable(target) else None
        if schedule is not None:
            target = schedule(t)
            if model.grid is not None and target is not None and np.ndim(target) == 0:
                raise InputError(
                    f"target is a function that gives one number, {target!r}, so it may be meant "
                    "for the nodes. Pass target(grid.nodes), or return a profile for each time."
                )
        target, self.schedule = _checked(target, model), schedule
        if changed := not np.array_equal(target, self.target):  # type: ignore[arg-type]
            self.target = target
            self.reset()
        return changed

    def update(self, model: Model, cost: Cost, limits: Limits | None, dt: float, x: Array) -> None:
        """Find the steady state of this model, unless it is known. x is the present state."""
        if model is self._solved_for:
            return
        if (
            (self.target is None or not self.target.any())
            and (model.c is None or not model.c.any())
            and (limits is None or not (np.maximum(limits[0], -limits[1]) > 0).any())
        ):
            self.steady = self.event = None
        else:
            self._search(model, cost, limits or open_limits(model.inputs), dt, x)
        self._solved_for = model

    def _search(self, model: Model, cost: Cost, limits: Limits, dt: float, x: Array) -> None:
        target = np.zeros(model.states or 0) if self.target is None else self.target
        Q, R = cost.at(target)
        # An estimate that has hardly moved keeps its branch of steady states. One that has moved
        # may have found that branch by mistake, so the search starts afresh.
        now, then = getattr(model, "coefficients", None), self._searched_at
        near = now is not None and then is not None and _near(now, then)
        self._searched_at = then if near else now
        try:
            start, tolerance = (self.steady, 1e-3) if near else (None, 1e-9)
            self.steady = steady_state(model, target, Q, R, limits, dt, start, tolerance, x)
            miss = self.steady.miss
            self.event = None if miss <= 1e-3 else NEARLY if miss < MISSED else OUT_OF_REACH
        except ConvergenceError:
            self.steady, self.event = SteadyState(target, np.zeros(len(R)), 1.0), NO_STEADY_STATE
            with contextlib.suppress(ConvergenceError):
                self.steady = steady_state(model, target, Q, R, open_limits(len(R)), dt, present=x)

    def state(self) -> dict[str, Any]:
        """Return the memory, for `restore`."""
        steady = self.steady and asdict(self.steady)
        memory = {"event": self.event, "searched_at": self._searched_at}
        return {"target": self.target, "steady": steady, **memory}

    def restore(self, state: dict[str, Any], model: Model) -> None:
        """Continue from a `state`, whose steady state belongs to this model."""
        self.target = _checked(state["target"], model)
        self.steady = state["steady"] and SteadyState(**state["steady"])
        self.event, self._searched_at = state["event"], state["searched_at"]
        self._solved_for = None if self.steady is None else model


def _checked(target: Any, model: Model) -> Array | None:
    if target is None:
        return None
    # A model that is made of functions alone has no size yet, so the check comes again later.
    target = model.profile(target, "target") if model.states else checks.array("target", target)
    target.flags.writeable = False  # a change in place would go unnoticed
    return target


def _near(now: Array, then: Array) -> bool:
    size = np.abs(then)
    return bool((np.abs(now - then) <= 0.1 * size + 1e-3 * size.max()).all())
