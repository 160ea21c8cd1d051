"""Which readings of a sample are missing or faulty, and are set aside."""

from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ..checks import Array
from ..identification import Identifier
from ..models import Model
from . import tuning
from .clock import Sample
from .memory import Part
from .stand_ins import Neighbours, predict

ROUNDING = 1e-6  # of single precision, in which many sensors report
NAMED = 6  # the most readings that an event lists


class Quality(Enum):
    """What can be learnt from a screened sample."""

    MEASURED = auto()  # each value is a reading, or follows from its neighbours
    DOUBTFUL = auto()  # some value is the model's own prediction, or may be stuck
    JUMPED = auto()  # it doesn't follow from the last sample


@dataclass
class ScreenState:
    """What the next sample is compared with. Arrays have shape (n,), or (fields,) for `bound`.

    Attributes:
        y, x: The last sample as it came, and with its stand-ins.
        history: The latest samples, with NaN for each reading that was set aside.
        bound: The change up to which a field needs no closer look.
        span: The least and the largest values so far, where scalar fields are screened.
        counts: For how many samples each reading has repeated itself, been stuck, and been a
            glitch, shape (3, n). None while all are zero.
    """

    y: Array | None = None
    x: Array | None = None
    history: list[Array] = field(default_factory=list)
    bound: Array | float = 0.0
    span: list[Array] = field(default_factory=list)
    counts: Array | None = None


class Screen(Part):
    """Sets aside the readings that are NaN, stuck or a glitch, and puts estimates in their place.

    A node of a grid is judged by its neighbours. A scalar field has none, so it is judged by the
    model, which assumes that the samples form a trajectory. Only a controller that learns assumes
    that: any other may be asked for its input at unrelated states.

    The `reference` has the target, which stands in for a value that has never been measured.
    """

    state: ScreenState

    def __init__(self, reference: Any) -> None:
        self.reference, self.state = reference, ScreenState()

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self._model.space)

    def clean(
        self, y: Array, sample: Sample, model: Model, learner: Identifier | None, events: list[str]
    ) -> tuple[Array, Quality]:
        """Return the state, shape (n,), for the readings y. A `learner` gave the model, if any."""
        state, self._model, x, quality = self.state, model, y, Quality.MEASURED
        if state.y is None or state.x is None or not (learner or model.space.axes):
            return self._unjudged(y, sample, bool(learner), events)

        neighbours, change, kept, before = self._neighbours, np.abs(y - state.y), y, state.x
        peaks = np.maximum.reduceat(change, neighbours.starts)
        usual = np.count_nonzero(peaks <= state.bound) + np.count_nonzero(change)
        if usual == len(peaks) + len(y) and state.counts is None:
            state.x = y
        else:
            x, aside, quality = self._examine(y, sample, learner, events)
            kept = np.where(aside, np.nan, y)
            peaks = np.maximum.reduceat(np.abs(x - before), neighbours.starts)
        if learner and len(peaks) > len(neighbours.grids):
            low, high = state.span or (before, before)
            state.span = [np.minimum(low, x), np.maximum(high, x)]
        state.bound = np.maximum(tuning.BOUND_DECAY * state.bound, tuning.JUMP * peaks)
        state.y, state.history = y, [*state.history[-tuning.HISTORY :], kept]
        return x, quality

    def _unjudged(
        self, y: Array, sample: Sample, learns: bool, events: list[str]
    ) -> tuple[Array, Quality]:
        """Return what `clean` does, for a sample that can't be compared with an earlier one."""
        state, x, quality = self.state, y, Quality.MEASURED
        aside = missing = np.isnan(y)
        if learns:
            aside = missing | (spikes := self._neighbours.spikes(y))
        if np.count_nonzero(aside):
            x = self._neighbours.fill(y, aside, self._prediction(sample))
            self._report(events, missing=missing, a_glitch=aside & ~missing)
            if learns and (spikes | self._neighbours.predicted(aside)).any():
                quality = Quality.DOUBTFUL
        state.y, state.x, state.history = y, x, [y]
        return x, quality

    def _examine(
        self, y: Array, sample: Sample, learner: Identifier | None, events: list[str]
    ) -> tuple[Array, Array, Quality]:
        """Return the state, which readings were set aside, and the sample's quality."""
        state, neighbours, model = self.state, self._neighbours, self._model
        before = state.x
        assert before is not None
        owner, scalar, missing = model.space.owner, neighbours.scalar, np.isnan(y)
        repeats, stuck, glitches = np.zeros((3, len(y))) if state.counts is None else state.counts
        repeated, change = y == state.y, np.abs(y - before)
        bound = (state.bound + np.zeros(len(neighbours.starts)))[owner]

        # A fault shows in a few readings of a field, while the others go on as usual.
        steady = ~repeated & (change <= bound + tuning.STEADY * np.abs(y))
        judged = (model.space.mean(1.0 * steady) > 0.5)[owner]
        judged[scalar], spikes = bool(learner), neighbours.spikes(y)
        suspect = judged & repeated & (not repeated.all())
        stuck = (stuck > 0) & (repeated | missing) & (judged | missing) | suspect & spikes
        glitch = judged & (scalar | spikes) & ((change > bound) | (glitches > 0)) & ~missing
        suspect &= ~stuck

        x, aside, quality = y, missing | stuck, Quality.MEASURED
        remembered = x
        if (aside | glitch | suspect).any():
            prediction, doubtful = self._prediction(sample), np.zeros_like(aside)
            if learner and (glitch & scalar).any():
                glitch &= ~scalar | self._unexpected(y, prediction, glitches + 1, sample, learner)
            if (glitch & ~scalar).any():  # an input may act on one node alone
                glitch &= ~np.any([neighbours.spikes(b) for b in model.B(before).T], axis=0)
            if suspect.any():
                chance, resolution = self._chance_of_a_repeat(y)
                x = neighbours.fill(y, aside | glitch | suspect, prediction)
                off = np.abs(x - y) > tuning.STUCK_STEPS * resolution
                stuck |= suspect & off & (chance ** (repeats + 1) < tuning.STUCK_CHANCE)
                doubtful = suspect & scalar & (chance**3 < tuning.STUCK_CHANCE)
            glitch &= ~stuck
            if (real := self._real(glitch, glitches, before, sample.interval)).any():
                glitch, quality = glitch & ~real, Quality.JUMPED
            x = neighbours.fill(y, aside := missing | stuck | glitch, prediction)
            remembered = np.where(doubtful, prediction, x)
            if (doubtful | neighbours.predicted(aside)).any():
                quality = Quality.DOUBTFUL
            self._report(events, missing=missing, stuck=stuck & ~missing, a_glitch=glitch)
        counts = np.array([suspect * (repeats + 1), stuck, glitch * (glitches + 1)])
        state.x, state.counts = remembered, counts if counts.any() else None
        return x, aside, quality

    def _prediction(self, sample: Sample) -> Array:
        x, model = self.state.x, self._model
        if x is None:
            return self._target()
        if sample.input is None or sample.interval <= 0:
            return x
        return predict(model, x, model.input(sample.input, len(x), "applied"), sample.interval)

    def _unexpected(
        self, y: Array, prediction: Array, steps: Array, sample: Sample, learner: Identifier
    ) -> Array:
        """Return which readings miss a prediction over so many `steps` by more than is allowed.

        That is the sum of Student's bound for the recent second differences, a part of the range
        so far, and multiples of the predicted change and of its deviation under the posterior. With
        few samples or no usable model there is no bound, and `ABSURD` times the state is the most.
        """
        state = self.state
        assert state.x is not None
        squares = np.diff(state.history, 2, axis=0) ** 2
        count = np.isfinite(squares).sum(axis=0)
        t = np.maximum(special.stdtrit(count, 1 - tuning.GLITCH_CHANCE / 2), tuning.GLITCH_SCORE)
        noise = t * np.sqrt(np.nansum(squares, axis=0) / np.maximum(count, 1))
        slopes = sample.interval * self._model.parameter_jacobian(state.x, sample.input)
        std = np.sqrt(np.abs((slopes @ learner.posterior.covariance * slopes).sum(axis=1)))
        drift = steps * tuning.JUMP * (np.abs(prediction - state.x) + std)
        span = np.ptp(state.span or [state.x], axis=0)
        size = max(np.abs(state.span or state.x).max(), np.abs(self._target()).max()) or np.inf
        proven = learner.usable and len(state.history) > tuning.LONGEST_GLITCH
        allowed = noise + drift + tuning.GLITCH_SHARE * span if proven else np.inf
        return np.abs(y - prediction) > np.fmin(allowed, tuning.ABSURD * size)

    def _target(self) -> Array:
        target = self.reference.state.target
        return np.zeros(len(self._model.space.owner)) if target is None else target

    def _chance_of_a_repeat(self, y: Array) -> tuple[Array, Array]:
        """Return q over the mean change, and the resolution q, of each state's field: each (n,).

        A sensor that rounds changes by multiples of q, so q is at most the least gap between them.
        """
        frames, space = np.array([*self.state.history, y]), self._model.space
        changes, result = np.abs(np.diff(frames, axis=0)), np.ones((2, len(space.fields)))
        for j, part in enumerate(each.states for each in space.fields):
            sizes = np.sort(np.append(0, changes[:, part][np.isfinite(changes[:, part])]))
            gaps, least = np.diff(sizes), ROUNDING * np.fmax(np.abs(frames[:, part]), 0).max()
            q = gaps[gaps > least].min(initial=np.inf)
            result[:, j] = q / max(sizes.mean(), q) if q < np.inf else 1, q
        return result[0, space.owner], result[1, space.owner]

    def _real(self, glitch: Array, lasted: Array, x: Array, dt: float) -> Array:
        """Return which of these jumps are the plant's own: those that last, or of most scalars.

        A spike on a grid stays a glitch if the model would have smoothed a real one out by now.
        """
        scalar, real = self._neighbours.scalar, glitch & (lasted >= tuning.LONGEST_GLITCH)
        if (real & ~scalar).any():
            real &= scalar | (-self._model.jacobian(x).diagonal() * lasted * dt < 1)
        return glitch if np.count_nonzero(glitch & scalar) > max(scalar.sum() / 2, 1) else real

    def _report(self, events: list[str], **faults: Array) -> None:
        space = self._model.space
        for fault, found in faults.items():
            if not len(where := np.flatnonzero(found)):
                continue
            names = [
                f"x[{i}]" + f" ({space.names[space.owner[i]]})" * space.named for i in where[:NAMED]
            ]
            more = f" and {len(where) - NAMED} more" * (len(where) > NAMED)
            events.append(f"Set aside as {fault.replace('_', ' ')}: {', '.join(names)}{more}.")
