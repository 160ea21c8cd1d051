"""Where a controller steers to: its target, the steady state that serves it, and its course."""

import contextlib
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .. import checks
from ..checks import Array
from ..errors import ConvergenceError
from ..models import Model
from ..optimal import SteadyState, open_limits, steady_state
from ..optimal.tuning import MISSED
from .clock import Clock
from .design import FrozenProblem
from .disturbed import Anchor, Disturbed
from .estimators import Belief
from .memory import Part
from .objective import Objective
from .preview import preview
from .record import StepRecord
from .tuning import (
    CLOSEST,
    COEFFICIENT_FLOOR,
    DENSE_UP_TO,
    DERIVATIVES,
    LOOKS,
    MODEL_ERROR,
    RATE_STEP,
    REPORTED_MISS,
    SAME_BRANCH,
    SHORTEST_PLAN,
    TURN,
    WARM_TOLERANCE,
)

OUT_OF_REACH = "The inputs can't hold the target, so the cheapest steady state was the aim."
NEARLY = "The inputs can hold the target only to within 1%, so a steady state near it was the aim."
CANNOT_FOLLOW = "The inputs can't follow the target exactly, so the closest course was the aim."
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


class Reference(Part):
    """Keeps the goal (x_s, u_s) up to date as the target r and the model change.

    It is the pair with f(x_s, u_s) = r' that serves r best: a steady state, unless r moves.
    `schedule` is r as a function of time, if it is one.
    """

    state: SetPointState

    def __init__(self, objective: Objective, clock: Clock) -> None:
        self.objective, self.dt, self.delay = objective, clock.dt, clock.delay
        self.state = SetPointState()
        self.schedule: Any = None
        self._moves = False
        self._solved_for: Model | None = None

    def reset(self) -> None:
        """Forget the steady state, and keep the target."""
        self.state, self._solved_for = SetPointState(self.state.target), None

    def aim(self, target: Any, model: Model, t: float) -> None:
        """Put a target in force, as a user gives it, for the time t."""
        schedule = target if callable(target) else None
        if schedule is not None:
            target = schedule(t)
        target, self.schedule = _checked(target, model), schedule
        if not np.array_equal(target, self.state.target):  # type: ignore[arg-type]
            self.state, self._solved_for = SetPointState(target), None

    def at(self, t: float, belief: Belief, record: StepRecord) -> SteadyState | None:
        """Return the state to steer to and the input that holds it, or None if both are zero."""
        model, self._moves = belief.model, False
        if self.schedule is not None:
            self.aim(self.schedule, model, t)
            self._now = t, model
            if belief.usable and (course := self._course(np.array([0, RATE_STEP]))) is not None:
                record.target = self.state.target
                return self._moving(belief, course[0], course[1], record)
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

    def comoving(self, problem: FrozenProblem) -> FrozenProblem:
        """Return the problem in a frame that moves with the goal, where that is a steady state."""
        if not self._moves:
            return problem
        belief, goal = problem.belief, problem.steady
        model: Any = Disturbed(
            belief.model, Anchor(goal.x, goal.u, 0 * goal.x, [belief.model.time] * 2)
        )
        return replace(problem, belief=replace(belief, model=model))

    def resolved(self, steps: float) -> float | None:
        """Return how many of the next `steps` a plan's few blocks can follow the target over.

        Returns None if the target doesn't move in that time, other than by a jump.
        """
        if (course := self._course(np.linspace(0, steps, LOOKS))) is None:
            return None
        first, second = (np.linalg.norm(np.diff(course, order, axis=0)) for order in (1, 2))
        if second <= TURN * first or steps <= SHORTEST_PLAN:
            return steps
        steps = max(steps * min(TURN * first / second, 1 - TURN), SHORTEST_PLAN)
        return self.resolved(steps) or steps

    def along(self, lengths: Array, model: Model, goal: SteadyState) -> tuple[Array, Array]:
        """Return a `Task`'s targets, (N + 1, n), and feedforward, (N, m), for its `lengths`, (N,).

        The goal moves along with the target, and its input changes by least squares to keep up.
        """
        ends, N = lengths.cumsum(), len(lengths)
        steps = np.r_[0, np.column_stack([ends - (lengths - 1) / 2, ends]).ravel()]
        course, inputs = self._course(steps), np.tile(goal.u, (N, 1))
        if course is None:
            course = np.broadcast_to(goal.x, (len(steps), len(goal.x)))
            if not model.depends_on_time:
                return course[: N + 1], inputs
        path = self._completed(goal.x + course[::2] - course[0], steps[::2] * self.dt, model, goal)
        for k, (s, end) in enumerate(zip(lengths, ends, strict=True)):
            then, x = model.at(model.time + (end - s / 2) * self.dt), (path[k] + path[k + 1]) / 2
            lacking = (path[k + 1] - path[k]) / (s * self.dt) - then.f(x, goal.u)
            inputs[k] += np.linalg.lstsq(then.B(x), lacking)[0]
        return np.vstack([course[1::2], path[-1]]), inputs

    def _completed(self, path: Array, times: Array, model: Model, goal: SteadyState) -> Array:
        """Return a path, shape (N + 1, n), whose states without weight fit f = x' at its `times`.

        So a target for a position alone gets its speed. Each pass reaches one derivative further.
        """
        assert self.objective.cost is not None
        free = np.flatnonzero(self.objective.cost.at(goal.x)[0].diagonal() == 0)
        if not len(free) or len(goal.x) > DENSE_UP_TO or len(times) < 3:
            return path
        slopes = checks.dense(model.jacobian(goal.x, goal.u))[:, free]
        inverse = np.linalg.pinv(np.hstack([slopes, model.B(goal.x)]))[: len(free)]
        for _ in range(min(len(free), DERIVATIVES)):
            rates = np.gradient(path, times, axis=0, edge_order=2)
            rates -= model.at(model.time + times).f(path, np.tile(goal.u, (len(path), 1)))
            path[:, free] += rates @ inverse.T
        return path

    def _course(self, steps: Array) -> Array | None:
        """Return the target so many `steps` after this input begins to act, or None if it stays."""
        if self.schedule is None:
            return None
        t, model = self._now

        def read(target: Any) -> Array:
            return model.space.profile(0 if target is None else target, "target")

        times = t + self.dt * np.r_[0, self.delay + steps]
        course = preview(lambda t: read(self.schedule(t)), read(self.state.target), times)
        return None if course is None else course[1:]

    def _moving(self, belief: Belief, r: Array, later: Array, record: StepRecord) -> SteadyState:
        """Return the goal for a target r, shape (n,), that will be `later` after a `RATE_STEP`."""
        model, cost, rate = belief.model, self.objective.cost, (later - r) / (RATE_STEP * self.dt)
        assert cost is not None
        (Q, R), goal = cost.at(r), SteadyState(r, np.zeros(model.inputs), 1.0)
        free = open_limits(len(R))  # the plan sees to the limits
        with contextlib.suppress(ConvergenceError):
            goal = steady_state(
                model, r, Q, CLOSEST * R, free, self.dt, present=belief.x, rate=rate
            )
        self.state.steady, self._solved_for, self._moves = goal, None, True
        record.diagnostics["target_miss"] = goal.miss
        beyond = (goal.u != goal.u.clip(*self.objective.limits or free)).any()
        record.events += [CANNOT_FOLLOW] * bool(goal.miss >= MISSED or beyond)
        return goal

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
