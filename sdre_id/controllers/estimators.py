"""From a sample to a belief about the model and the state."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg.blas import dnrm2

from .. import checks
from ..checks import Array
from ..errors import InputError
from ..identification import Identifier, Posterior
from ..models import LibraryModel, Model
from . import tuning
from .clock import Sample
from .memory import Part
from .record import StepRecord
from .runaway import RUNAWAY, Runaway
from .screening import Quality, Screen

LARGEST_STATE = 1e40  # not far beyond, the terms and their squares overflow


@dataclass(slots=True)
class Belief:
    """What is known at a sample.

    Attributes:
        model: The `Model` to control with.
        x: The state, shape (n,).
        posterior: The uncertainty of the model's coefficients, or None if it is taken as exact.
        usable: Whether the model is fit to control with. If not, only its B is used.
        variance: That of each state, shape (n,), if x is an estimate. State limits allow for it.
    """

    model: Model
    x: Array
    posterior: Posterior | None = None
    usable: bool = True
    variance: Array | float = 0.0


@dataclass
class EstimatorState:
    """The last state `x` to learn from, shape (n,), the `time` since, and ∫u dt over that time."""

    x: Array | None = None
    time: float = 0.0
    impulse: Array | float = 0.0
    runaway: Runaway = field(default_factory=Runaway)


class Estimator(Part):
    """The case of a known `model` and a measured state, and the base of the other cases.

    A subclass overrides `update`, and assigns to `model` as it learns. The `screen`, which the
    textbook laws lack, sets faulty readings aside.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.state = model, EstimatorState()
        self.screen: Screen | None = None

    def update(self, sample: Sample, record: StepRecord) -> Belief:
        """Return the belief after a sample."""
        x, _ = self.screened(sample, record)
        return Belief(self.model, x)

    def read(self, sample: Sample) -> Array:
        """Return the measurement as a checked state, shape (n,)."""
        return self._state(sample.y)

    def screened(
        self, sample: Sample, record: StepRecord, learner: Identifier | None = None
    ) -> tuple[Array, Quality]:
        """Return the state, shape (n,), with estimates in place of missing and faulty readings."""
        if self.screen is None:
            return self.read(sample), Quality.MEASURED
        try:
            y = self.read(sample)
        except InputError:
            values = checks.array("x", self.model.space.ordered(sample.y, "x"), finite=False)
            y = self._state(np.where(missing := np.isnan(values), 0, values))
            if (missing := self._state(1.0 * missing) > 0).all():
                raise
            y[missing] = np.nan
        model = self.model.at(sample.t - sample.interval / 2)
        return self.screen.clean(y, sample, model, learner, record.events)

    def _state(self, y: Any) -> Array:
        x = self.model.space.state(y)
        if (size := dnrm2(x)) > LARGEST_STATE:
            raise InputError(f"x has norm {size:.3g}, so the plant has diverged; start it afresh.")
        if self.model.states is None:
            self.model = self.model.sized(len(x))
        return x

    def forget(self) -> None:
        """Go back to the prior. `reset` alone keeps what was learnt."""

    def reset(self) -> None:
        super().reset()
        if self.screen:
            self.screen.reset()

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"screen": self.screen and self.screen.saved()}

    def restore(self, saved: dict[str, Any]) -> None:
        saved = dict(saved)
        if (screen := saved.pop("screen", None)) and self.screen:
            self.screen.restore(screen)
        super().restore(saved)


class Learner(Estimator):
    """Hands each transition to an `identifier`, and takes the model at its predictive mean.

    The model must not learn from its own predictions. So a transition spans the samples that have
    any, with the mean of their inputs.
    """

    model: LibraryModel

    def __init__(self, model: LibraryModel, identifier: Identifier) -> None:
        super().__init__(model)
        self.identifier = identifier

    def update(self, sample: Sample, record: StepRecord) -> Belief:
        last, identifier = self.state, self.identifier
        u = sample.input
        u = None if u is None else self.model.input(u, self.model.library.states, "applied")
        x, quality = self.screened(sample, record, identifier)
        state = EstimatorState(None if quality is Quality.DOUBTFUL else x)
        if not sample.consecutive or last.x is None or u is None or quality is Quality.JUMPED:
            identifier.interrupt()
        elif quality is Quality.MEASURED:
            time = last.time + sample.dt
            mean = (last.impulse + sample.dt * u) / time if last.time else u
            start = {"t": sample.t - time} if self.model.depends_on_time else {}
            identifier.update(last.x, mean, x, time, **start)
            record.events += identifier.events
            if self.screen and identifier.usable:  # the textbook laws have nothing added
                state.runaway = last.runaway
                state.runaway.note(self.model, last.x, mean, x)
            if state.runaway.is_certain:
                identifier.reset()
                record.events.append(RUNAWAY)
                state.runaway = Runaway()
        elif last.time < tuning.LONGEST_GLITCH * sample.dt:
            state = EstimatorState(last.x, last.time + sample.dt, last.impulse + sample.dt * u)
        self.state, record.posterior = state, self._follow()
        return Belief(self.model, x, record.posterior, identifier.usable)

    def _follow(self) -> Posterior:
        """Move the model to the predictive mean, and return the posterior."""
        posterior = self.identifier.posterior
        if posterior.predictive_mean is not self.model.coefficients:
            self.model = self.model.with_coefficients(posterior.predictive_mean)
        return posterior

    def forget(self) -> None:
        self.identifier.reset()
        self._follow()

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"identifier": self.identifier.state()}

    def restore(self, saved: dict[str, Any]) -> None:
        saved = dict(saved)
        self.identifier.restore(saved.pop("identifier"))
        self._follow()
        super().restore(saved)
