"""When to plan ahead on the model, how far, and towards what."""

import contextlib
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator

from .. import checks
from ..checks import Array, Matrix
from ..errors import InputError, RiccatiError
from ..models import Model
from ..optimal import (
    FAILED_TRIAL,
    Plan,
    Rosenbrock,
    SoftLimits,
    Task,
    best_plan,
    block_lengths,
    clipped_plan,
    open_limits,
)
from ..optimal.tuning import KEPT, MARGIN_STEPS
from ..riccati import GainSolver
from . import tuning
from .design import FrozenProblem, Law
from .estimators import Belief
from .memory import Part
from .record import StepRecord
from .reference import Reference
from .review import UNCERTAIN

NO_PLAN = "No plan within the limits was found, so the Riccati input was clipped."
SHORTENED = "No plan was found over the whole horizon, so a shorter one was used."
TOO_TIGHT = (
    "The inputs are at their limits and the state isn't nearing its aim; the limits may be too "
    "tight to stabilise the plant."
)
CLIPPING_FAILS = f'{TOO_TIGHT} Or clipping is to blame: try saturation="predictive".'
OUTSIDE = "The state is outside its limits."
UNAVOIDABLE = "No plan keeps the state within its limits, so the one that passes them least acted."
UNGUARDED = "The model isn't yet fit to plan with, so nothing kept the state within its limits."


@dataclass
class PlannerState:
    """The last step's `plan`, the `longest` horizon to try, and the progress towards `target`.

    `least` is the lowest Riccati value at the limits, reached `waited` steps ago. `grace` counts
    down the steps inside the limits after which it is forgotten; an oscillation passes through
    them in each period.
    """

    plan: Plan | None = None
    longest: float = np.inf
    target: Array | None = None
    least: float = np.inf
    waited: int = 0
    grace: float = 0.0


class Planner(Part):
    """Replaces the law's input by the first of a plan, where the law alone won't do.

    That is in every step if there is a `horizon`, a state limit or a moving target, and otherwise
    while the law asks for more than the limits allow. With `saturation="clip"` it never plans.
    """

    state: PlannerState

    def __init__(self, reference: Reference, saturation: str, horizon: int | None) -> None:
        self.saturation = checks.choice("saturation", saturation, ("predictive", "clip"))
        self.horizon = None if horizon is None else checks.count("horizon", horizon)
        self.reference, self.objective, self._solver = reference, reference.objective, GainSolver()
        self.check(self.objective.options["state_limits"])
        self.state = PlannerState()
        self.forget_terminal()

    def check(self, state_limits: object) -> None:
        """Refuse options that contradict each other."""
        if self.saturation == "clip" and (self.horizon or state_limits is not None):
            raise InputError(
                'saturation is "clip", which never plans, and horizon and state_limits need a '
                "plan; leave one of them out."
            )

    def reset(self) -> None:
        super().reset()
        self.forget_terminal()

    def forget_terminal(self) -> None:
        """Drop the terminal cost and its warm start, which aren't stored."""
        self._solver.reset()
        self._terminal: tuple[object, ...] = None, None, None

    def within_limits(self, law: Law, problem: FrozenProblem, record: StepRecord) -> Array:
        """Return the input, shape (m,): the law's, that one clipped, or the first of a plan."""
        u = law.u if problem.limits is None else law.u.clip(*problem.limits)
        always = bool(self.horizon or self.objective.state_limits)
        if problem.limits is None and not always and self.reference.schedule is None:
            return u
        state, saturated = self.state, bool((u != law.u).any())
        if law.planned and problem.limits is not None:
            record.diagnostics["saturated"] = float(saturated)
        if not saturated:
            state.grace -= 1
            state.least = np.inf if state.grace < 0 else state.least
        trusted = problem.belief.usable and not (law.event or "").startswith(UNCERTAIN)
        saturated &= law.planned
        if saturated or (trusted and (always or self.reference.schedule is not None)):
            return self._planned(u, law, problem, saturated, record)
        state.plan, state.longest = None, np.inf
        record.events += [UNGUARDED] * bool(self.objective.state_limits)
        return u

    def _planned(
        self, u: Array, law: Law, problem: FrozenProblem, saturated: bool, record: StepRecord
    ) -> Array:
        """Return the input to apply in place of the law's clipped one, u."""
        state, steady, e, R, dt = self.state, problem.steady, problem.error, problem.R, problem.dt
        allowed, wanted = u - steady.u, law.u - steady.u
        size, effort = e @ (problem.Q @ e), allowed @ R @ allowed
        running = float(size + effort)
        value = float(running * dt if law.P is None else e @ (law.P @ e))
        # The Riccati value falls at the rate of the running cost, so their ratio is a time.
        settling = max(value / running / dt, 0.0) if running else 0.0
        stalled = saturated and self._has_stalled(value, settling, record.target)
        if self.saturation == "clip":
            record.events += [CLIPPING_FAILS] * stalled
            return u

        terminal = law.P
        if isinstance(law.P, LinearOperator) and not self.horizon:  # each product costs a gain
            terminal = (value / size if size else 0.0) * problem.Q
        elif law.error is not None:  # the design's own law acts, and not a safer one
            terminal = self._value_at_goal(problem, law.P)
            if running and not self.horizon:  # P(x) is huge where the frozen pair is hard to steer
                settling = min(settling, e @ (terminal @ e) / running / dt)
        # Braking with a fraction of the force takes the square root of that ratio longer.
        slowing = (wanted @ R @ wanted / effort) ** 0.25 if effort else 1.0
        steps = tuning.TIME_CONSTANTS * settling * slowing
        if state.plan is not None and not saturated:
            steps = max(steps, tuning.SHRINKAGE * state.plan.lengths.sum())
        steps = self.horizon or min(max(steps, tuning.SHORTEST_PLAN), tuning.LONGEST_PLAN)
        soft = self._soft_limits(problem, running, record)
        moving = self.reference.resolved(steps)
        if not (saturated or self.horizon or soft or moving):
            state.plan, state.longest = None, np.inf
            return u
        if moving and steady.holds_target and not (saturated or self.horizon):
            steps = moving  # the feedforward is right, so finer blocks matter more than foresight
        blocks = tuning.FINE_BLOCKS if self.horizon or soft or moving else tuning.BLOCKS
        state.plan = plan = self._plan(problem, law.K, terminal, soft, steps, blocks)
        if plan is None:
            record.events += [NO_PLAN] + [TOO_TIGHT] * stalled
            return u
        moved = np.abs(plan.states[0] - problem.belief.x).max()
        if law.P is not None and moved * steps > tuning.STANDSTILL * np.abs(e).max():
            stalled &= plan.value > tuning.PLANNED_PROGRESS * state.least
        record.events += [TOO_TIGHT] * stalled + [UNAVOIDABLE] * (plan.excess > KEPT)
        record.events += [SHORTENED] * bool(self.horizon and plan.lengths.sum() < steps - 0.5)
        return plan.inputs[0].copy()

    def _has_stalled(self, value: float, settling: float, target: Array | None) -> bool:
        """Note the Riccati value of a step at the limits, and say whether it fails to fall."""
        state = self.state
        if not np.array_equal(target, state.target):  # type: ignore[arg-type]
            state.target, state.least = target, np.inf  # the distance may jump with the target
        state.waited, state.grace = state.waited + 1, max(tuning.PATIENCE, settling)
        if value < tuning.PROGRESS * state.least:
            state.least, state.waited = value, 0
        return bool(state.waited >= state.grace or value > tuning.SETBACK * state.least)

    def _value_at_goal(self, problem: FrozenProblem, fallback: Matrix) -> Matrix:
        """Return the Riccati solution where a plan should end: that of the goal's Jacobian."""
        model, goal = problem.belief.model, problem.steady
        if model is not self._terminal[0] or problem.goal is not self._terminal[1]:
            P = None
            with contextlib.suppress(RiccatiError):
                A, B = model.jacobian(goal.x, goal.u), model.B(goal.x)
                P = self._solver.solve(A, B, problem.Q, problem.R).P
            self._terminal = model, problem.goal, P
        return fallback if self._terminal[2] is None else self._terminal[2]

    def _soft_limits(
        self, problem: FrozenProblem, running: float, record: StepRecord
    ) -> SoftLimits | None:
        if (limits := self.objective.state_limits) is None:
            return None
        belief, steady, last = problem.belief, problem.steady, self.state.plan
        time = (MARGIN_STEPS + self.reference.delay) * problem.dt
        margin = _margin(belief, steady.u if last is None else last.inputs[0], time)
        sizes = belief.model.space, belief.x, steady.x, problem.Q, running
        soft = SoftLimits(limits, *sizes, tuning.PENALTY, margin)
        record.events += [OUTSIDE] * bool((soft.excess(belief.x) > KEPT * soft.unit).any())
        return soft

    def _plan(
        self,
        problem: FrozenProblem,
        K: Array,
        P: Matrix,
        soft: SoftLimits | None,
        steps: float,
        blocks: int,
    ) -> Plan | None:
        """Return the best plan, over a shorter horizon if none is found for this one."""
        state, last, x, dt = self.state, self.state.plan, problem.belief.x, problem.dt
        model: Model = problem.belief.model
        assert self.objective.cost is not None
        cost, limits = self.objective.cost.frozen(x), problem.limits or open_limits(len(K))
        steps, state.longest = min(steps, state.longest), tuning.REGROWTH * state.longest
        while True:
            lengths = block_lengths(steps, blocks)
            with contextlib.suppress(*FAILED_TRIAL), np.errstate(all="ignore"):
                course = self.reference.along(lengths, model, problem.steady)
                task = Task(model, cost, dt, lengths, *course, P, limits, soft)
                guess = clipped_plan(task, x, K) if last is None else last.shifted(lengths)
                return best_plan(task, x, guess)
            if last is None and steps <= 1:
                return None
            if last is None:
                steps = state.longest = max(steps / 2, 1.0)
            last = None


def _margin(belief: Belief, u: Array, time: float) -> Array:
    """Return a multiple of the deviation, shape (n,), of the state that is predicted `time` ahead.

    Its variance is that of the present state plus diag(G Σ Gᵀ), where Σ is the posterior's
    covariance and G the sensitivity of the prediction to the coefficients.
    """
    model, x = belief.model, belief.x
    variance = 0 * x + belief.variance
    if belief.posterior is not None:
        with contextlib.suppress(*FAILED_TRIAL):
            G = Rosenbrock(model.jacobian(x, u), time).change(model.parameter_jacobian(x, u))
            variance += np.abs((G @ belief.posterior.covariance * G).sum(axis=1))
    return tuning.MARGIN_DEVIATIONS * np.sqrt(variance)
