"""The input within the limits, while the law asks for more than they allow."""

import contextlib
from dataclasses import dataclass

import numpy as np

from .. import checks
from ..checks import Array
from ..optimal import FAILED_TRIAL, Horizon, Plan
from . import tuning
from .design import FrozenProblem, Law
from .memory import Part
from .record import StepRecord

NO_PLAN = "No plan within the limits was found, so the Riccati input was clipped."
TOO_TIGHT = (
    "The inputs are at their limits and the state isn't nearing its aim; the limits may be too "
    "tight to stabilise the plant."
)
CLIPPING_FAILS = f'{TOO_TIGHT} Or clipping is to blame: try saturation="predictive".'


@dataclass
class PlannerState:
    """The last step's `plan`, the `longest` horizon to try, and the progress towards `target`.

    `least` is the lowest Riccati value at the limits, reached `waited` steps ago. `grace` counts
    down the steps inside the limits after which it is forgotten; an oscillation passes through
    them in each period.
    """

    plan: Plan | None = None
    longest: float = tuning.LONGEST_PLAN
    target: Array | None = None
    least: float = np.inf
    waited: int = 0
    grace: float = 0.0


class Planner(Part):
    """Finds an input within the limits, by a plan (`"predictive"`) or by `"clip"`."""

    state: PlannerState

    def __init__(self, saturation: str) -> None:
        self.saturation = checks.choice("saturation", saturation, ("predictive", "clip"))
        self.state = PlannerState()

    def within_limits(self, law: Law, problem: FrozenProblem, record: StepRecord) -> Array:
        """Return the law's input, shape (m,), if it is within the limits, and another if not."""
        if problem.limits is None:
            return law.u
        u, state = law.u.clip(*problem.limits), self.state
        if not law.planned:
            return u
        record.diagnostics["saturated"] = float(saturated := (u != law.u).any())
        if saturated:
            return self._at_limits(u, law, problem, record)
        state.plan, state.longest, state.grace = None, tuning.LONGEST_PLAN, state.grace - 1
        if state.grace < 0:
            state.least = np.inf
        return u

    def _at_limits(self, u: Array, law: Law, problem: FrozenProblem, record: StepRecord) -> Array:
        """Return the input to apply in place of the clipped one, u."""
        state, steady, e, R, dt = self.state, problem.steady, problem.error, problem.R, problem.dt
        allowed, wanted = u - steady.u, law.u - steady.u
        effort = allowed @ R @ allowed
        running = e @ (problem.Q @ e) + effort
        value = float(running * dt if law.P is None else e @ (law.P @ e))
        # The Riccati value falls at the rate of the running cost, so their ratio is a time.
        settling = max(value / running / dt, 0.0) if running else 0.0
        self._note_progress(value, max(tuning.PATIENCE, settling), record.target)
        stalled = state.waited >= state.grace or value > tuning.SETBACK * state.least
        if self.saturation == "clip":
            record.events += [CLIPPING_FAILS] * bool(stalled)
            return u

        # Braking with a fraction of the force takes the square root of that ratio longer.
        slowing = (wanted @ R @ wanted / effort) ** 0.25 if effort else 1.0
        steps = max(tuning.TIME_CONSTANTS * settling * slowing, tuning.SHORTEST_PLAN)
        assert problem.limits is not None
        model = problem.belief.model
        horizon = Horizon(model, steady, problem.Q, R, law.K, law.P, problem.limits, dt)
        state.plan = plan = self._plan(problem.belief.x, horizon, min(steps, state.longest))
        if plan is None:
            record.events.append(NO_PLAN)
        elif law.P is not None and plan.value <= tuning.PLANNED_PROGRESS * state.least:
            stalled = False
        record.events += [TOO_TIGHT] * bool(stalled)
        return u if plan is None else plan.inputs[0].copy()

    def _note_progress(self, value: float, patience: float, target: Array | None) -> None:
        state = self.state
        if not np.array_equal(target, state.target):  # type: ignore[arg-type]
            state.target, state.least = target, np.inf  # the distance may jump with the target
        state.waited, state.grace = state.waited + 1, patience
        if value < tuning.PROGRESS * state.least:
            state.least, state.waited = value, 0

    def _plan(self, x: Array, horizon: Horizon, steps: float) -> Plan | None:
        """Return the best plan, over a shorter horizon if none is found for this one."""
        state, last = self.state, self.state.plan
        state.longest = min(tuning.REGROWTH * state.longest, tuning.LONGEST_PLAN)
        while True:
            with contextlib.suppress(*FAILED_TRIAL), np.errstate(all="ignore"):
                guess = horizon.clipped(x, steps) if last is None else last.shifted(steps)
                return horizon.solve(x, guess)
            if last is None and steps <= 1:
                return None
            if last is None:
                steps = state.longest = max(steps / 2, 1.0)
            last = None
