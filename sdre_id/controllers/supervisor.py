"""Which law acts: the design's, or a safer one."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..checks import Array
from ..errors import RiccatiError
from ..optimal import Rosenbrock
from . import tuning
from .design import FrozenProblem, GainSchedule, Law, SDREDesign
from .memory import Part
from .model_free import model_free_law
from .record import StepRecord
from .review import NO_GAIN, review
from .rivals import Rival, Rivals


@dataclass
class Monitor:
    """Cheap statistics that tell when the design's law needs a review.

    Attributes:
        cleared: The largest ‖K‖ that the last review saw, if the law passed it.
        ceiling: The running cost that brings a review.
        level: A running cost that has to halve within `patience` steps, of which `waited` are gone.
    """

    cleared: float = 0.0
    ceiling: float = 0.0
    level: float = 0.0
    waited: int = 0
    patience: int = tuning.ROLLOUT_STEPS

    def observe(self, law: Law, problem: FrozenProblem) -> bool:
        """Note a step, and return whether it gives cause for a review.

        The running cost is ℓ = eᵀQe + vᵀRv. It gives cause if it has risen far, or hasn't fallen
        for long. So do three signs, unless as strong a gain has passed a review already:

        - The effort vᵀRv / eᵀQe. It is at most about 1, unless v pays for predicted growth.
        - The lag |v + Ke|²_R / ℓ: how much continuous feedback would change v within a sample.
        - On a field, an input that feeds the error: eᵀQBv > 0. An ODE's often has to.
        """
        e, R = problem.error, problem.R
        v = law.u if problem.goal is None else law.u - problem.goal.u
        change = v + law.K.dot(e)
        weighted = problem.Q @ e
        size, effort, lag = e.dot(weighted), v.dot(R).dot(v), change.dot(R).dot(change)
        running, self.waited = float(size + effort), self.waited + 1
        if not self.ceiling or running < self.level / 2:
            self.ceiling, self.level, self.waited = (
                self.ceiling or tuning.FIRST_RISE * running,
                running,
                0,
            )
        if self.waited >= self.patience:
            self.patience *= tuning.PATIENCE_GROWTH
        elif running <= self.ceiling:
            mild = effort <= tuning.HIGH_EFFORT * size and lag <= tuning.HIGH_LAG * running
            matters = len(e) > tuning.FEW_STATES and running > tuning.NEGLIGIBLE * self.ceiling
            if mild and not (matters and weighted.dot(problem.B).dot(v) > 0):
                return False
            if np.linalg.norm(law.K) <= (1 + tuning.DRIFT) * self.cleared:
                return False
        self.ceiling, self.level, self.waited = max(self.ceiling, tuning.RISE * running), running, 0
        return True


@dataclass
class Takeover:
    """A `law` that acts in place of the design's, for a `reason`.

    Attributes:
        error, rate, B, coefficients: e, A e, B and the model's coefficients that the law is for.
        expected: The error that the frozen model predicts for the next sample.
        age, life: The steps since its review, and those after which the next is due.
        wait, pause: The reviews until the design is asked again, and how many it was last time.
        steps: The steps for which the design had been overruled before that review.
    """

    law: Rival
    reason: str
    error: Array
    rate: Array
    B: Array
    coefficients: Array
    expected: Array
    age: int = 0
    life: int = tuning.REVIEW_EVERY
    wait: int = 0
    pause: int = 0
    steps: int = 0

    def is_stale(self, problem: FrozenProblem) -> bool:
        """Say whether the frozen model has drifted from the one that the law is for."""
        return _has_drifted(problem.A @ self.error, self.rate) or _has_drifted(problem.B, self.B)

    def is_due(self, problem: FrozenProblem) -> bool:
        """Say whether its time is up, the posterior has moved on, or the state has jumped."""
        coefficients = problem.belief.model.coefficients
        return (
            self.age >= self.life
            or not np.array_equal(coefficients, self.coefficients)
            or (_has_drifted(problem.error, self.expected) and self.is_stale(problem))
        )

    def succeed(self, last: "Takeover") -> None:
        """Put off the next review, and the next cold gain, while they keep finding the same."""
        self.steps = last.steps + last.age
        if self.law.name == last.law.name and not _has_drifted(self.law.K, last.law.K):
            self.life = min(2 * last.life, tuning.ROLLOUT_STEPS)
        if last.wait:
            self.reason, self.wait, self.pause = last.reason, last.wait - 1, last.pause
        elif len(self.B) > tuning.DENSE_UP_TO and not _has_drifted(
            self.coefficients, last.coefficients
        ):
            self.wait = self.pause = 2 * last.pause + 1


@dataclass
class SupervisorState:
    """The `gain` that acted last, and what the reviews so far have found."""

    gain: Array | None = None
    monitor: Monitor = field(default_factory=Monitor)
    takeover: Takeover | None = None


class Supervisor(Part):
    """Lets the design's law act where it is sound, and a safer one elsewhere.

    A `review` takes as long as many steps. So it is held only when the `Monitor` gives cause, and
    its finding stands until the problem has changed. The textbook laws are not checked: for them
    the supervisor steps in only where there is no law at all.
    """

    state: SupervisorState

    def __init__(self, design: SDREDesign) -> None:
        self.design, self.checks, self.state = design, design.law == "checked", SupervisorState()

    def wants_design(self, problem: FrozenProblem) -> bool:
        """Say whether the design's law could act in this step, so that it is worth finding."""
        if (takeover := self.state.takeover) is None or len(problem.B) <= tuning.FEW_STATES:
            return problem.belief.usable
        due = not self.checks or (not takeover.wait and takeover.is_due(problem))
        return problem.belief.usable and due

    def choose(self, law: Law | None, problem: FrozenProblem, record: StepRecord) -> Law:
        """Return the law that is to act. `law` is the design's, if it has one."""
        state, belief = self.state, problem.belief
        if not belief.usable:
            law, state.takeover = model_free_law(problem), None
        elif law is None and not self.checks and state.gain is None and belief.posterior is None:
            raise RiccatiError(f"{self.design.refusal} Or leave out law=, to get a usable law.")
        elif law is None or (
            self.checks and (state.takeover or state.monitor.observe(law, problem))
        ):
            law = self._after_review(law, problem)
        state.gain = law.K
        if law.error is not None:
            record.diagnostics["gain_error"] = law.error
        if law.event:
            record.events.append(law.event)
        return law

    def _after_review(self, law: Law | None, problem: FrozenProblem) -> Law:
        """Return the law that the latest review chose, after a new review if one is due."""
        state, e = self.state, problem.error
        A, B, dt, last = problem.A, problem.B, problem.dt, state.takeover
        if last is None or (law and last.reason == NO_GAIN) or last.is_due(problem):
            own = None
            if law is not None:
                schedule = GainSchedule(self.design, problem, law.K)
                own = Rival(self.design.law, schedule(problem.belief.x), law.P, schedule=schedule)
            if (finding := review(own, problem, last.steps + last.age if last else 0)) is None:
                assert law is not None
                state.takeover, state.monitor.cleared = None, schedule.strongest
                return law
            takeover = Takeover(*finding, e, A @ e, B, problem.belief.model.coefficients, e)
            if last is not None:
                takeover.succeed(last)
            state.monitor = Monitor()
        elif last.is_stale(problem):
            takeover = replace(last, law=_renewed(last.law, problem), error=e, rate=A @ e, B=B)
        else:
            takeover = last
        rival, v = takeover.law, -takeover.law.K @ e
        takeover.expected = e + Rosenbrock(A, dt).change(A @ e + B @ v)
        state.takeover, takeover.age = takeover, takeover.age + 1
        event = f"{takeover.reason}, so {rival.name} was used."
        return Law(problem.steady.u + v, rival.K, rival.P, event=event, planned=rival.P is not None)


def _renewed(law: Rival, problem: FrozenProblem) -> Rival:
    """Return the same kind of law for this frozen problem, unless that would need a new review."""
    new = Rivals(problem).like(law) or law
    stronger = np.linalg.norm(new.K) > (1 + tuning.DRIFT) * np.linalg.norm(law.K)
    return law if stronger and law.horizon else new


def _has_drifted(now: Array, then: Array) -> bool:
    return bool(np.linalg.norm(now - then) > tuning.DRIFT * np.linalg.norm(then))
