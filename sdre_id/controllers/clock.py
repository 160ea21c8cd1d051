"""When each sample was taken, and which input acted since the one before."""

from dataclasses import dataclass, field
from typing import Any

from .. import checks
from ..checks import Array
from ..errors import InputError
from .memory import Part

SAME_STEP = 1e-9
"""The relative difference below which two time steps are the same but for rounding."""

LONGEST_DELAY = 10_000
"""In samples. Each step predicts through all of them."""


@dataclass(slots=True)
class Sample:
    """One call of `step`.

    Attributes:
        y: The measurement, as the caller gave it. The estimator checks it.
        t: Its time. If the caller gives none, samples are dt apart from 0.
        index: The number of steps before it in this episode.
        input: The input that acted since the last step that succeeded, or None before the first.
        interval: The time since that step.
        consecutive: Whether that step was the last call, so that no sample is missing in between.
    """

    y: Any
    t: float
    index: int
    input: Any
    interval: float
    consecutive: bool

    @property
    def dt(self) -> float:
        """The `interval`, for an estimator that integrates over it and so needs it positive."""
        if self.interval <= 0:
            raise InputError(
                f"t is {self.t:g} after {self.t - self.interval:g}; pass rising times, or call "
                "reset()."
            )
        return self.interval


@dataclass
class ClockState:
    """The last step that succeeded: its `time`, if one was given, and the `input` acting since.

    `origin` is what times are counted from, and `interrupted` says that a later step failed.
    `waiting` holds the inputs that a delay keeps from acting yet, the oldest first.
    """

    steps: int = 0
    time: float | None = None
    origin: str | None = None
    input: Array | None = None
    interrupted: bool = True
    waiting: list[Array] = field(default_factory=list)


class Clock(Part):
    """Opens each step with `read`, and closes it with `hold`.

    Samples are `dt` apart by default, and an input begins to act `delay` samples after its own.
    """

    state: ClockState

    def __init__(self, dt: Any, delay: int = 0) -> None:
        self.dt, self.state = checks.duration("dt", dt), ClockState()
        self.delay = checks.count("delay", delay, 0)
        if self.delay > LONGEST_DELAY:
            raise InputError(f"delay is {delay} samples, over {LONGEST_DELAY}; pass a larger dt.")
        self._waiting: list[Array] = []
        self._now: tuple[float | None, str | None] = None, None

    @property
    def next_time(self) -> float:
        """When the next sample is due."""
        state = self.state
        return state.steps * self.dt if state.time is None else state.time + self.dt

    def read(self, y: Any, t: Any, applied: Any) -> Sample:
        """Return the sample y at the time t. `applied`, unless None, is the input that acted."""
        last, interval = self.state, self.dt
        consecutive, last.interrupted = not last.interrupted, True
        self._now = t, _ = (None, last.origin) if t is None else checks.time("t", t, last.origin)
        if t is None:
            t = last.steps * self.dt
        elif last.time is not None and abs(t - last.time - self.dt) >= SAME_STEP * self.dt:
            interval = t - last.time
        held, self._waiting = last.input, last.waiting
        if last.waiting and not consecutive:  # over each failed step, the caller repeated its input
            for _ in range(min(round(interval / self.dt) - 1, self.delay)):
                held, *self._waiting = *self._waiting, self._waiting[-1]
        if applied is not None:
            held = applied if held is None else checks.vector("applied", applied, len(held))
        return Sample(y, t, last.steps, held, interval, consecutive)

    def under_way(self, idle: Array) -> list[Array]:
        """Return the `delay` inputs that act before this step's. At the start, all are `idle`."""
        self._waiting = self._waiting or [idle] * self.delay
        return self._waiting

    def hold(self, u: Array) -> Array:
        """Note that the step succeeded with the input u, shape (m,), and return a copy of it."""
        state = self.state
        state.time, state.origin = self._now
        state.steps, state.interrupted = state.steps + 1, False
        state.input, *state.waiting = (*self.under_way(0 * u), u) if self.delay else (u,)
        return u.copy()


def check_same_dt(controller: Any, dt: float, whose: str, remedy: str) -> None:
    """Refuse a controller whose time step, if it has one, is not that of a problem or observer."""
    if abs((own := checks.duration("dt", getattr(controller, "dt", dt))) - dt) > SAME_STEP * dt:
        raise InputError(f"The controller's dt is {own:g} and the {whose}'s is {dt:g}; {remedy}.")
