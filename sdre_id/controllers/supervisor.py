"""Which law acts: the design's, or a safer one."""

import contextlib
from dataclasses import dataclass, field, replace

import numpy as np

from ..checks import Array, Matrix
from ..errors import InputError, RiccatiError
from ..models import LibraryModel, zeros
from .design import FrozenProblem, Law, SDREDesign
from .memory import Part
from .model_free import excitation, integrator_gain
from .record import StepRecord

NO_MODEL = "The data give no usable model yet; the LQR of x' = Bu was used."
BOLD = "An early model asked for a bold input; the LQR of x' = Bu was used."
NO_GAIN = "The estimate has no stabilising gain; the LQR of x' = Bu was used."


@dataclass
class Boost:
    """Doubles the input in each step while the plant hardly answers it.

    The LQR of x' = Bu sees only where an input acts at once, which for a heated end is one node.
    Its input can be too weak ever to show above the sensors' noise.

    `start` is the first state, shape (n,), of the `steps` that have passed without a model.
    """

    start: Array | None = None
    steps: int = 0
    factor: float = 1.0

    def next(self, u: Array, x: Array, error: Array, Q: Matrix, R: Array) -> float:
        """Return the factor on u, shape (m,), at x. It raises u's cost at most to the error's."""
        self.start, self.steps = x if self.start is None else self.start, self.steps + 1
        moved, size, effort = x - self.start, error @ (Q @ error), u @ R @ u
        idle = self.steps > 2 and moved @ (Q @ moved) < 0.01 * size
        most = np.sqrt(size / effort) if effort else 1.0
        self.factor = max(1.0, min(self.factor * (2 if idle else 0.5), most))
        return self.factor


def is_bold(u: Array, last: Array, waited: bool) -> bool:
    """Say whether u reverses the last input or is over four times its size, both of shape (m,).

    A model from a few noisy steps can have an unstable mode that the inputs barely reach. Its gain
    is then huge, and one step of it can cost more than the whole run. Such a demand passes with
    the next data, while a plant that needs more input keeps asking. So once the controller has
    `waited` a step, the bound is twelve times.
    """
    return bool(u @ last <= 0 or u @ u > (12 if waited else 4) ** 2 * (last @ last))


@dataclass
class SupervisorState:
    """The `gain` that acted last, and its input. `boost` is None while that is a Riccati gain."""

    gain: Array | None = None
    input: Array | None = None
    boost: Boost | None = field(default_factory=Boost)


class Supervisor(Part):
    """Replaces a law that doesn't exist, or that rests on too few data."""

    state: SupervisorState

    def __init__(self, design: SDREDesign) -> None:
        self.design, self.state = design, SupervisorState()

    def choose(self, law: Law | None, problem: FrozenProblem, record: StepRecord) -> Law:
        """Return the law that is to act."""
        state, belief = self.state, problem.belief
        if not belief.usable:
            law = self._without_model(problem, NO_MODEL)
        elif law is None and belief.posterior is not None and state.boost is not None:
            law = self._without_model(problem, NO_GAIN)
        else:
            law = law or self._stand_in(problem)
            waited = state.boost is not None and state.boost.steps > 1
            u = law.u if problem.limits is None else law.u.clip(*problem.limits)
            if belief.tentative and state.input is not None and is_bold(u, state.input, waited):
                law = self._without_model(problem, BOLD)
            else:
                state.boost = None
        state.gain = law.K
        state.input = law.u if problem.limits is None else law.u.clip(*problem.limits)
        if law.error is not None:
            record.diagnostics["gain_error"] = law.error
        if law.event:
            record.events.append(law.event)
        return law

    def _stand_in(self, problem: FrozenProblem) -> Law:
        """Return a law for a state at which the frozen pair can't be stabilised."""
        K, refusal, event = self.state.gain, self.design.refusal, "the last one was kept"
        if K is None:
            model, rest = problem.belief.model, problem.steady
            event = (
                "the origin's was used" if problem.goal is None else "the steady state's was used"
            )
            with contextlib.suppress(InputError):
                there = replace(problem, A=model.jacobian(rest.x, rest.u), B=model.B(rest.x))
                K = law.K if (law := self.design.solve(there)) else None
        if K is None:
            raise RiccatiError(refusal)
        event = f"No stabilising gain exists at this state; {event}."
        return Law(self.design.input(problem, K), K, event=event)

    def _without_model(self, problem: FrozenProblem, reason: str) -> Law:
        """Return the LQR of x' = Bu, which opposes the error whatever A is."""
        model, x, Q, R, dt = (
            problem.belief.model,
            problem.belief.x,
            problem.Q,
            problem.R,
            problem.dt,
        )
        assert isinstance(model, LibraryModel)
        B, error = model.guessed_B(x, dt), problem.error
        K, boost = integrator_gain(B, Q, R), self.state.boost or Boost()
        u = self.design.input(replace(problem, A=zeros(len(x)), B=B), K) - problem.steady.u
        signal = excitation(model, error, u, B, Q, R, dt)
        factor, self.state.boost = boost.next(np.abs(u) + signal, x, error, Q, R), boost
        # Limits such as 293 K to 393 K would swallow an input that is counted from zero.
        idle = 0.0 if problem.limits is None else np.clip(0.0, *problem.limits)
        return Law(idle + factor * u, K, event=reason, dither=factor * signal, planned=False)
