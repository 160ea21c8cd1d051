"""Offset-free control: what the model lacks at rest is taken as a constant disturbance d."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np

from ..checks import Array
from ..linalg import solve_closed_loop
from ..models import LibraryModel, Model, zeros
from . import tuning
from .clock import Sample
from .design import FrozenProblem
from .disturbed import Anchor, Disturbed, mean_rate
from .estimators import Belief
from .memory import Part
from .observer import SDREObserver
from .record import StepRecord
from .windows import LATE, Window, extend

ESTIMATED = "The plant rests where its model wouldn't, so a disturbance was estimated."
AWAY = "The state stays {:.2g} away from the target, which is more than the noise."


@dataclass
class DisturbanceState:
    """The samples (x, u, t) of this episode, and what follows from them.

    Attributes:
        block, levels, count: The latest samples, the means of older ones, and their blocks.
        largest, farthest: The largest norms so far of the state, and of its error.
        first: The mean and the noise of the state in the first window, shape (2, n).
        anchor: The rate that the plant was last seen to have, which fixes d.
        level, bound: d follows the windows of this level while their miss is below the bound.
        miss, share: The last miss that changed d, and the share of the residual that d follows.
        away: How far the state stays from the target, or 0 if that is within the noise.
    """

    block: list[Any] = field(default_factory=list)
    levels: list[Array] = field(default_factory=list)
    count: int = 0
    largest: float = 0.0
    farthest: float = 0.0
    first: Array | None = None
    anchor: Anchor | None = None
    level: int | None = None
    bound: float = 0.0
    miss: Array | None = None
    share: float = 1.0
    away: float = 0.0


class Disturbance(Part):
    """Adds to d the residual r = x' − f(x, u) − d, averaged over a window in which x is at rest.

    At rest r has no error of discretisation, and u is the input that acted, so d can't wind up.
    Over the window's duration T, r moves the closed loop by the miss M T r, with

        M = (I − T (A − BK))⁻¹.

    It counts if that is more than the noise and than the drift of x, and if M is small, so that
    the loop has had time to settle. Behind an `observer`, x is its estimate fitted to the sensors.
    """

    state: DisturbanceState

    def __init__(self, enabled: bool, observer: SDREObserver | None = None) -> None:
        self.enabled, self.observer, self.state = enabled, observer, DisturbanceState()
        self._model: Disturbed | None = None

    @property
    def estimate(self) -> Array | None:
        """The d, shape (n,), that the latest step controlled with, or None."""
        return self._model.d if self._model and self.state.anchor else None

    def added_to(self, belief: Belief) -> Belief:
        """Return the belief with d in its model."""
        anchor, model = self.state.anchor, self._model
        if anchor is None:
            return belief
        if model is None or model.nominal is not belief.model or model.anchor is not anchor:
            self._model = model = Disturbed(belief.model, anchor)
        return replace(belief, model=cast(Model, model))

    def note(
        self, sample: Sample, x: Array, problem: FrozenProblem, K: Array, record: StepRecord
    ) -> None:
        """Take in a sample and its state x, shape (n,). K, shape (m, n), is the gain that acts."""
        state = self.state
        if not self.enabled or not sample.index:
            return
        if self.observer:  # the estimate shares the model's bias, and the sensors don't
            x = self.observer.through(x, sample.y)
        state.block += x, sample.input, (sample.t,)
        if len(state.block) == 3 * tuning.BLOCK:
            rows = np.concatenate(state.block).reshape(tuning.BLOCK, -1)
            state.block, state.count = [], state.count + 1
            for level in extend(state.levels, state.count, rows):
                if level == state.level or not state.count % 2:  # which saves time
                    window = Window(state.levels[level], problem.Q.diagonal())
                    self._examine(level, window, problem, K, record)
        if state.away:
            record.events.append(AWAY.format(state.away))

    def _examine(
        self, level: int, window: Window, problem: FrozenProblem, K: Array, record: StepRecord
    ) -> None:
        state, norm, x = self.state, window.norm, window.x
        offset = x if record.target is None else x - record.target
        error = x if problem.goal is None else x - problem.goal.x
        if state.first is None:
            state.first, start = np.array([x, window.noise]), window.states[0]
            state.largest, state.farthest = norm(start), norm(start - x + offset)
        distance = norm(offset)
        state.largest, state.farthest = max(state.largest, norm(x)), max(state.farthest, distance)
        if state.away and not level:
            peak = np.abs(offset[window.weights > 0]).max(initial=0)
            state.away *= float(abs(peak - state.away) < tuning.RESTATED * state.away)
        floor = tuning.RESOLUTION * max(state.largest, state.farthest)
        persists = max(distance, norm(error)) > max(norm(window.change), floor)
        if window.time <= 0 or not (level == state.level or (persists and window.drift < math.inf)):
            return
        if not problem.belief.usable:  # the law takes the plant for x' = B (u − u_s)
            B = cast(LibraryModel, problem.belief.model).guessed_B(x, problem.dt)
            problem = replace(problem, A=zeros(len(x)), B=B)
        M = partial(solve_closed_loop, problem.A, problem.B, K, dt=window.duration)
        noise = np.maximum(window.noise, Window(state.levels[0], window.weights).noise)
        if not state.away and max(window.drift, norm(M(error))) <= tuning.STAYS * distance:
            doubt = noise + tuning.SIGNIFICANT * window.noise / math.sqrt(LATE)
            sizes = np.abs(offset) * (window.weights > 0)
            if (sizes > doubt).any() and distance > tuning.REPORTED_MISS * state.farthest:
                state.away = float(sizes.max())
        if self._is_a_plant(window, norm(noise)):
            self._estimate(level, window, M, floor, problem, record)

    def _is_a_plant(self, window: Window, noise: float) -> bool:
        """Say whether the scatter is a sensor's noise, rather than that of states drawn at random.

        It is if it is small, or if the state has moved by more than it while it stayed the same.
        """
        state = self.state
        assert state.first is not None
        moved, first_noise = window.norm(window.x - state.first[0]), window.norm(state.first[1])
        small = noise <= tuning.SCATTER * max(state.largest, state.farthest)
        return small or noise < min(moved, 4 * first_noise) / 2

    def _estimate(
        self,
        level: int,
        window: Window,
        M: Callable[[Array], Array],
        floor: float,
        problem: FrozenProblem,
        record: StepRecord,
    ) -> None:
        state, rate, limits = self.state, window.change / window.time, problem.limits
        if limits and ((window.inputs <= limits[0]) | (window.inputs >= limits[1])).all():
            return  # no estimate could add to the inputs, and it would outlast the overload
        span = window.span - problem.dt / 2  # a row's input acted before its time
        if usable := problem.belief.usable:
            expected = mean_rate(problem.belief.model, window.x, window.u, span)
        else:
            expected = problem.B @ (window.u - problem.steady.u)
        if (expected[window.frozen] != 0).any() and window.norm(window.noise) > floor:
            return  # a stuck sensor would never answer, so d would grow without end
        miss = M(window.duration * (rate - expected))
        size, unsettled = window.norm(miss), window.norm(M(miss))
        chance = max(window.chance(unsettled / size) if size else 0, floor)
        following = level == state.level and size < state.bound
        if level == state.level:
            state.bound *= tuning.FOLLOWING
            state.level = level if following and state.bound > chance / 2 else None
        if not (following and size > chance / 2):
            if size <= chance or max(window.drift, unsettled) > tuning.AT_REST * size:
                return
            if size > 2 * state.bound:  # a new disturbance, rather than an overshoot
                state.miss, state.share = None, 1.0
            state.level, state.bound = level, size
            record.events.append(ESTIMATED)
        if size > max(2 * chance, tuning.RINGING * state.bound):  # its sign is clear, and matters
            if state.miss is not None and (window.weights * miss) @ state.miss < 0:
                state.share = max(tuning.SHARE_AFTER_OVERSHOOT * state.share, tuning.LEAST_SHARE)
            state.miss = miss
        rate = expected + state.share * (rate - expected) if usable else rate
        anchor = Anchor(window.x, window.u, rate, span)
        state.anchor = self.observer.adopt(anchor) if self.observer else anchor
