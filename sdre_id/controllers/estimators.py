"""From a sample to a belief about the model and the state."""

from dataclasses import dataclass
from typing import Any

from scipy.linalg.blas import dnrm2

from ..checks import Array
from ..errors import InputError
from ..identification import Identifier, Posterior
from ..models import LibraryModel, Model
from .clock import Sample
from .memory import Part
from .record import StepRecord

LARGEST_STATE = 1e40  # not far beyond, the terms and their squares overflow


@dataclass(slots=True)
class Belief:
    """What is known at a sample.

    Attributes:
        model: The `Model` to control with.
        x: The state, shape (n,).
        posterior: The uncertainty of the model's coefficients, or None if it is taken as exact.
        usable: Whether the model is fit to control with. If not, only its B is used.
    """

    model: Model
    x: Array
    posterior: Posterior | None = None
    usable: bool = True


@dataclass
class EstimatorState:
    """The state `x`, shape (n,), at the last sample."""

    x: Array | None = None


class Estimator(Part):
    """The case of a known `model` and a measured state, and the base of the other cases.

    A subclass overrides `update`, and assigns to `model` as it learns.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.state = model, EstimatorState()

    def update(self, sample: Sample, record: StepRecord) -> Belief:
        """Return the belief after a sample."""
        x = self.read(sample)
        return Belief(self.model, x)

    def read(self, sample: Sample) -> Array:
        """Return the measurement as a checked state, shape (n,)."""
        x = self.model.space.state(sample.y)
        if (size := dnrm2(x)) > LARGEST_STATE:
            raise InputError(f"x has norm {size:.3g}, so the plant has diverged; start it afresh.")
        if self.model.states is None:
            self.model = self.model.sized(len(x))
        return x

    def forget(self) -> None:
        """Go back to the prior. `reset` alone keeps what was learnt."""


class Learner(Estimator):
    """Hands each transition to an `identifier`, and takes the model at its posterior mean."""

    model: LibraryModel

    def __init__(self, model: LibraryModel, identifier: Identifier) -> None:
        super().__init__(model)
        self.identifier = identifier

    def update(self, sample: Sample, record: StepRecord) -> Belief:
        x, last, identifier = self.read(sample), self.state.x, self.identifier
        u = None if sample.input is None else self.model.input(sample.input, len(x), "applied")
        if sample.consecutive and last is not None and u is not None:
            identifier.update(last, u, x, sample.dt)
            record.events += identifier.events
        else:
            identifier.interrupt()
        self.state.x, record.posterior = x, self._follow()
        return Belief(self.model, x, record.posterior, identifier.usable)

    def _follow(self) -> Posterior:
        """Move the model to the posterior mean, and return the posterior."""
        posterior = self.identifier.posterior
        if posterior.mean is not self.model.coefficients:
            self.model = self.model.with_coefficients(posterior.mean)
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
