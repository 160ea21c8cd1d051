"""Where a controller steers to: its target, and the steady state that serves that target."""

import contextlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .. import checks
from ..checks import Array
from ..errors import ConvergenceError
from ..models import Model
from ..optimal import SteadyState, open_limits, steady_state
from ..optimal.tuning import MISSED
from .disturbed import Disturbed
from .estimators import Belief
from .memory import Part
from .objective import Objective
from .record import StepRecord
from .tuning import COEFFICIENT_FLOOR, MODEL_ERROR, REPORTED_MISS, SAME_BRANCH, WARM_TOLERANCE

OUT_OF_REACH = "The inputs can't hold the target, so the cheapest steady state was the aim."
NEARLY = "The inputs can hold the target only to within 1%, so a steady state near it was the aim."
NO_STEADY_STATE = "No steady state was found within the limits; they may be too tight."


@dataclass
class SetPointState:
    """The `target` in force, shape (n,), and the `steady` state for it. None is the origin.

    `event` says why the two differ, and `searched_at` holds the model's coefficients at the last
    search that started afresh.
    """

    target: Array | None = None
    steady: SteadyState | None = None
    event: str | None = None
    searched_at: Array | None = None


class SetPoint(Part):
    """Keeps the steady state up to date as the target and the model change."""

    state: SetPointState

    def __init__(self, objective: Objective, dt: float) -> None:
        self.objective, self.dt, self.state = objective, dt, SetPointState()
        self._schedule: Any = None
        self._solved_for: Model | None = None

    def reset(self) -> None:
        """Forget the steady state, and keep the target."""
        self.state, self._solved_for = SetPointState(self.state.target), None

    def aim(self, target: Any, model: Model, t: float) -> None:
        """Put a target in force, as a user gives it, for the time t."""
        schedule = target if callable(target) else None
        if schedule is not None:
            target = schedule(t)
        target, self._schedule = _checked(target, model), schedule
        if not np.array_equal(target, self.state.target):  # type: ignore[arg-type]
            self.state, self._solved_for = SetPointState(target), None

    def at(self, t: float, belief: Belief, record: StepRecord) -> SteadyState | None:
        """Return the state to steer to and the input that holds it, or None if both are zero."""
        model = belief.model
        if self._schedule is not None:
            self.aim(self._schedule, model, t)
        state = self.state
        if model is not self._solved_for:
            record.target = state.target = _checked(state.target, model)
            if not belief.usable:
                self.reset()
                return self._without_model(model)
            self._solve(model, belief.x)
            self._solved_for = model
        record.target = state.target
        if state.steady is not None:
            record.diagnostics["target_miss"] = state.steady.miss
            record.events += filter(None, [state.event])
        return state.steady

    def _without_model(self, model: Model) -> SteadyState | None:
        """Return the target, with the input at which the plant last rested if there is one."""
        target = self.state.target
        if isinstance(model, Disturbed):
            return SteadyState(0 * model.anchor.x if target is None else target, model.anchor.u)
        return None if target is None else SteadyState(target, np.zeros(model.inputs))

    def _solve(self, model: Model, x: Array) -> None:
        """Find the steady state of this model. x is the present state."""
        state, cost, dt = self.state, self.objective.cost, self.dt
        assert cost is not None
        target = np.zeros(len(x)) if state.target is None else state.target
        limits = self.objective.limits
        driven = model.c is not None and model.c.any()
        may_idle = limits is None or (np.maximum(limits[0], -limits[1]) <= 0).all()
        if may_idle and not driven and (state.target is None or not target.any()):
            state.steady = state.event = None
            return
        Q, R = cost.at(target)
        free = open_limits(len(R))
        slack = MODEL_ERROR * isinstance(model, Disturbed)
        search = partial(steady_state, model, target, Q, R, dt=dt, present=x, slack=slack)
        # An estimate that has hardly moved keeps its branch of steady states. One that has moved
        # may have found that branch by mistake, so the search starts afresh.
        now = model.coefficients
        if getattr(model, "anchor", None) is not getattr(self._solved_for, "anchor", None):
            state.searched_at = None
        warm: dict[str, Any] = {}
        if now.size and state.searched_at is not None and _near(now, state.searched_at):
            warm = {"start": state.steady, "tolerance": WARM_TOLERANCE}
        else:
            state.searched_at = now
        try:
            state.steady = search(limits or free, **warm)
            miss = state.steady.miss
            state.event = (
                None if miss <= REPORTED_MISS else NEARLY if miss < MISSED else OUT_OF_REACH
            )
        except ConvergenceError:
            state.steady, state.event = SteadyState(target, np.zeros(len(R)), 1.0), NO_STEADY_STATE
            with contextlib.suppress(ConvergenceError):
                state.steady = search(free)

    def resume(self, model: Model) -> None:
        """Note that a restored steady state belongs to this model."""
        self.state.target = _checked(self.state.target, model)
        self._solved_for = None if self.state.steady is None else model


def _checked(target: Any, model: Model) -> Array | None:
    if target is None:
        return None
    # A model that is made of functions alone has no size yet, so the check comes again later.
    target = (
        model.space.profile(target, "target") if model.states else checks.array("target", target)
    )
    target.flags.writeable = False  # a change in place would go unnoticed
    return target


def _near(now: Array, then: Array) -> bool:
    size = np.abs(then)
    return bool((np.abs(now - then) <= SAME_BRANCH * size + COEFFICIENT_FLOOR * size.max()).all())
