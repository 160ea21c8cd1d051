"""Algorithm 2: SDRE feedback on a model that is learnt on the way."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array
from ..errors import InputError, RiccatiError
from ..identification import Identifier, Posterior, PublishedIdentifier, WeakFormIdentifier
from ..linalg import single_thread
from ..models import Library, LibraryModel
from ..models.model import zeros
from ..problems import Problem
from .bootstrap import (
    BOLD,
    NO_GAIN,
    NO_MODEL,
    Boost,
    excitation,
    guessed_inputs,
    integrator_gain,
    is_bold,
    shaken,
)
from .sdre import SDREController


class OnlineRLController(SDREController):
    """Learns the coefficients of x' = Σ μ_j F_j(x, u) + B u while it steers.

    Args:
        library: The `Library` of the p candidate terms F_j.
        B: The inputs whose gain is known, shape (n, m). Leave it out if the inputs act only
            through terms or boundaries.
        prior: A `Posterior`, or {name: (mean, std)} for some of the terms.
        signs: {name: 1 or -1} for coefficients whose sign is known.
        probe: The amplitude of a random ± signal on every input, which helps to tell terms apart.
        seed: The seed of that signal.
        identifier: An `Identifier` to use in place of the weak form.
        options: `R`, `dt` and the other options of `SDREController`.
    """

    name = "online"
    model: LibraryModel

    def __init__(
        self,
        library: Library,
        B: Any = None,
        *,
        prior: Any = None,
        signs: Mapping[str, int] | None = None,
        probe: float = 0.0,
        seed: int = 0,
        identifier: Identifier | None = None,
        **options: Any,
    ) -> None:
        B = _known_inputs(library, B)
        if identifier is not None and (prior is not None or signs is not None):
            raise InputError("prior and signs belong to the identifier; pass them to yours.")
        self.identifier = identifier or WeakFormIdentifier(library, B, prior=prior, signs=signs)
        self.probe = checks.positive("probe", probe, zero=True)
        self.seed = checks.count("seed", seed, 0)
        super().__init__(library.model(self.posterior.mean, B), **options)

    @classmethod
    def from_problem(cls, problem: Problem, **options: Any) -> Self:
        """Return the controller for a problem's library, B and cost. It reads no coefficients."""
        options = cls._settings(problem) | options
        return cls(problem.library, problem.B, **options)

    @classmethod
    def as_published(
        cls,
        library: Library | Problem,
        B: Any = None,
        *,
        prior: Any = None,
        sigma: float | None = 1e-3,
        tol_mu: float = 1e-5,
        law: str = "current",
        **options: Any,
    ) -> Self:
        """Return the slides' method, for a library and B or for a problem.

        It regresses the implicit Euler residual with noise `sigma`, from a prior with mean 1 on
        `y_xx`, 0 elsewhere and variance 2e5, until no coefficient moves by `tol_mu`.
        """
        if isinstance(library, Problem):
            options = cls._settings(library) | options
            library, B = library.library, library.B if B is None else B
        assert not isinstance(library, Problem)
        B = _known_inputs(library, B)
        identifier = PublishedIdentifier(library, B, prior=prior, sigma=sigma, tol_mu=tol_mu)
        controller = cls(library, B, identifier=identifier, law=law, **options)
        controller.name = "as published"
        return controller

    @property
    def posterior(self) -> Posterior:
        """What is believed about the coefficients now."""
        return self.identifier.posterior

    def reset(self, keep_model: bool = False) -> None:
        """Start a new episode, from the prior or, with `keep_model`, from what was learnt."""
        super().reset()
        if keep_model:
            self.identifier.interrupt()
        else:
            self.identifier.reset()
        self.model = self.model.with_coefficients(self.posterior.mean)
        self._last: tuple[Array, Array, float | None] | None = None
        self._boost: Boost | None = Boost()  # None while there is a Riccati gain

    def step(self, x: ArrayLike, t: float | None = None, applied: ArrayLike | None = None) -> Array:
        """Learn from the transition to x, shape (n,), and return the next input, shape (m,).

        `t` is the sample's time, if samples are not dt apart. `applied`, shape (m,), is the input
        that really acted since the last call, if it is not the one returned then.
        """
        last, self._last = self._last, None  # if this step fails, nothing is learnt across it
        x = self._begin(x, t)
        t = None if t is None else checks.number("t", t)
        applied = None if applied is None else self.model.input(applied, len(x), "applied")
        with single_thread(len(x)):
            if last is None:
                self.identifier.interrupt()
            else:
                x_last, u_last, t_last = last
                held = u_last if applied is None else applied
                self.identifier.update(x_last, held, x, self._elapsed(t_last, t))
                self.events += self.identifier.events
            if (mean := self.posterior.mean) is not self.model.coefficients:
                self.model = self.model.with_coefficients(mean)
            if not self.identifier.usable:
                u = self._without_model(x, NO_MODEL)
            elif self.identifier.tentative and last:
                u = self._wary_feedback(x, last[1])
            else:
                u = self._feedback(x)
        if self.probe:
            u = self._shaken(u, self.probe)
        self._last, self._steps = (x, u, t), self._steps + 1
        return u.copy()

    def _elapsed(self, before: float | None, now: float | None) -> float:
        if before is None or now is None:
            return self.dt
        if now <= before:
            raise InputError(f"t is {now:g} after {before:g}; pass rising times, or call reset().")
        return self.dt if abs(now - before - self.dt) < 1e-9 * self.dt else now - before

    def _shaken(self, u: Array, amplitude: Array | float) -> Array:
        return shaken(u, amplitude, self.limits, np.random.default_rng([self.seed, 3, self._steps]))

    def _feedback(self, x: Array) -> Array:
        try:
            u = super()._feedback(x)
        except RiccatiError:
            return self._without_model(x, NO_GAIN)
        self._boost = None
        return u

    def _wary_feedback(self, x: Array, last: Array) -> Array:
        """Return an early model's input, unless it is far bolder than the `last` one."""
        waited = self._boost is not None and self._steps > 1
        u = self._feedback(x)
        if self._boost is None and is_bold(u, last, waited):
            return self._without_model(x, BOLD)
        return u

    def _stand_in(self, x: Array, error: RiccatiError) -> Array:
        if self._boost is not None:
            raise error
        return super()._stand_in(x, error)

    def _without_model(self, x: Array, reason: str) -> Array:
        """Return the LQR input of x' = Bu, which opposes the error whatever A is."""
        self.events.append(reason)
        self._set_point.reset()
        error = x if self.target is None else x - self.target
        B, (Q, R) = guessed_inputs(self.model, x, self.dt), self.cost.at(x)
        self.gain, self._boost = integrator_gain(B, Q, R), self._boost or Boost()
        u = self._input(zeros(len(x)), B, self.gain, error)
        signal = excitation(self.model, error, u, B, Q, R, self.dt)
        factor = self._boost.next(np.abs(u) + signal, x, error, Q, R)
        # Limits such as 293 K to 393 K would swallow an input that is counted from zero.
        idle = 0.0 if self.limits is None else np.clip(0.0, *self.limits)
        return self._shaken(idle + factor * u, factor * signal)

    def _identity(self) -> dict[str, Any]:
        library = self.model.library
        sizes: dict[str, Any] = {
            "number of states": library.states,
            "number of inputs": self.model.inputs,
        }
        axes = library.grid.axes if library.grid else ()
        sizes["grid's extent"] = [list(axis.domain) for axis in axes]
        terms = {"terms": list(library.names), "known": library.known}
        return super()._identity() | sizes | terms

    def _state(self) -> dict[str, Any]:
        return super()._state() | {
            "identifier": self.identifier.state(),
            "last": self._last,
            "boost": self._boost and asdict(self._boost),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.identifier.restore(state["identifier"])
        self.model = self.model.with_coefficients(self.posterior.mean)
        super()._restore(state)
        self._last = state["last"] and tuple(state["last"])
        self._boost = state["boost"] and Boost(**state["boost"])


def _known_inputs(library: Any, B: Any) -> Array | None:
    if not isinstance(library, Library):
        raise InputError(f"library is {library!r}; learning needs a Library of candidate terms.")
    if callable(B):
        raise InputError(
            "B is a function; put it in the library as Term('input', B=B), with known={'input': 1}."
        )
    return None if B is None else library.input_matrix(B)
