"""The SDRE observer: the dual of SDRE feedback."""

import contextlib
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import null_space

from .. import checks
from ..checks import Array, Matrix
from ..errors import InputError, RiccatiError
from ..integrators import accurate_step, implicit_euler
from ..linalg import single_thread, solve_closed_loop
from ..models import Model
from ..plants import Sensor
from ..problems import Problem
from ..riccati import GainSolver, input_weight, state_weight
from .disturbed import Anchor, Disturbed
from .tuning import AVERAGED_SAMPLES, UNPLACED

FOR_EVER = 1e9
"""Samples after which every transient is taken to have decayed."""

SAME_SENSOR = 1e-6
"""The relative singular value of CPCᵀ below which sensors repeat each other."""


class SDREObserver:
    """The estimate x̂' = f(x̂, u) + L (y − C x̂), with L = PCᵀV⁻¹ and AP + PAᵀ − PCᵀV⁻¹CP + W = 0.

    A is A(x̂), so Lᵀ is the SDRE gain of (Aᵀ, Cᵀ, W, V). Each sample is first predicted by the
    model and then corrected.

    Args:
        model: The known `Model`, with n states and m inputs.
        C: The outputs y = C x, shape (q, n), or (n,) for one. See `point_sensors`.
        dt: The time between samples.
        W: The intensity of the process noise: a number, a diagonal or an (n, n) matrix. The
            default is 1, and on a grid 1 / `grid.weights`, which is white noise in space.
        V: The intensity of the sensors' noise, likewise, (q, q). Samples of deviation σ have
            V = σ² dt. The default (10 dt)² averages over about ten samples.
        x0: A guess of the first state, shape (n,). Without it, the first estimate is a state
            that gives the first measurement, small or nearly at rest, and on a grid smooth.
        prediction: `"accurate"` (the default for an ODE) or `"implicit Euler"` (on a grid).
        solver: `"auto"` or `"dense"`.

    Attributes:
        estimate: The latest x̂, shape (n,), or None before the first sample.
        gain: The latest L, shape (n, q), or None.
        anchor: What fixes the disturbance in the prediction, if `OutputFeedback` has found one.
        events: Sentences about the latest sample, such as a fallback.
    """

    def __init__(
        self,
        model: Model,
        C: ArrayLike,
        *,
        dt: Any,
        W: Any = None,
        V: Any = None,
        x0: ArrayLike | None = None,
        prediction: str | None = None,
        solver: str = "auto",
    ) -> None:
        if not isinstance(model, Model):
            raise InputError(f"model is {model!r}; pass a Model, such as library.model(mu, B).")
        self.C = model.space.output_matrix(C)
        if not self.C.any():
            raise InputError("C is zero, so nothing is measured; pass one row for each sensor.")
        q, n = self.C.shape
        self.model, self.dt = model.sized(n), checks.duration("dt", dt)
        space = self.model.space
        self.W = state_weight(1 / space.weights if W is None else space.weight(W, "W"), n, name="W")
        self.V = input_weight((AVERAGED_SAMPLES * self.dt) ** 2 if V is None else V, q, name="V")
        self.x0 = None if x0 is None else space.initial(x0, "x0")
        if prediction is None:
            prediction = "implicit Euler" if space.axes else "accurate"
        self.prediction = checks.choice("prediction", prediction, ("accurate", "implicit Euler"))
        self.solver = GainSolver(solver)
        self.reset()

    @classmethod
    def from_problem(cls, problem: Problem, **options: Any) -> Self:
        """Return the observer for a problem's true model and its `Sensor`. It doesn't read x0."""
        if not isinstance(problem.sensor, Sensor):
            raise InputError(
                f"The problem's sensor is {problem.sensor!r}; pass "
                "problem.replace(sensor=Sensor(C, noise=...))."
            )
        C = problem.sensor.C
        if C is None:
            checks.memory("An observer of every state", 200 * len(problem.x0) ** 2, "Pass a C")
            C = np.eye(len(problem.x0))
        options.setdefault("dt", problem.dt)
        return cls(problem.model, C, **options)

    def reset(self) -> None:
        """Forget every sample."""
        self.solver.reset()
        self.model = self.model.at(0)
        self.estimate: Array | None = None
        self.gain: Array | None = None
        self.anchor: Anchor | None = None
        self.events: list[str] = []

    def update(
        self, y: ArrayLike, u: ArrayLike | None = None, *, dt: Any = None, t: float | None = None
    ) -> Array:
        """Return the estimate, shape (n,), after the measurement y, shape (q,).

        `u`, shape (m,), is the input held since the last sample; None means zero. `dt` is the time
        since then, if it is not the usual one. `t` is the time for terms in t, by default from 0.
        """
        y = checks.vector("The measurement y", y, len(self.C))
        x, elapsed = self.x0, 0.0
        if self.estimate is not None:
            elapsed = self.dt if dt is None else checks.duration("dt", dt)
            x = self.predict(self.estimate, u, dt=elapsed)
        self.model = self.model.at(self.model.time + elapsed if t is None else t)
        self.estimate = self._first_estimate(y) if x is None else self.correct(x, y)
        return self.estimate.copy()

    def _first_estimate(self, y: Array) -> Array:
        """Return a state with C x = y: the smallest for an ODE, and a smooth one on a grid.

        A constant term c, such as the air's temperature in kelvin, holds the system far from the
        origin. Then the state is one that is nearly at rest.
        """
        C, c = self.C, self.model.c
        driven = c is not None and c.any()
        if not self.model.space.axes:
            x = np.linalg.lstsq(C, y)[0]
            A, B = self.model.matrices(x)
            self._gain(A)
            if not driven:
                return x
            hidden = null_space(C)  # these directions and the unknown input cancel most of f
            choice = np.linalg.lstsq(np.hstack([A @ hidden, B]), -self.model.f(x))[0]
            return x + hidden @ choice[: hidden.shape[1]]
        x = np.zeros(C.shape[1])
        level = np.linalg.lstsq(C.sum(axis=1, keepdims=True), y)[0] if driven else 0
        A = self.model.matrices(x + level)[0]
        L = self._gain(A)
        if driven:  # A x + c + L (y − C x) = 0, as the end of one very long implicit step
            assert c is not None
            x = solve_closed_loop(A, L, C, FOR_EVER * self.dt * (c + L @ y), FOR_EVER * self.dt)
        return self.through(x, y)

    def through(self, x: Array, y: ArrayLike) -> Array:
        """Return the likeliest state near x, shape (n,), that gives the measurement y, shape (q,).

        The smallest change is a spike at each sensor. PCᵀ(CPCᵀ)⁻¹ interpolates between them.
        """
        C, L, y = self.C, self.gain, checks.vector("The measurement y", y, len(self.C))
        assert L is not None
        return x + L @ np.linalg.lstsq(C @ L, y - C @ x, rcond=SAME_SENSOR)[0]

    def predict(self, x: ArrayLike, u: ArrayLike | None, *, dt: Any = None) -> Array:
        """Return the model's next state, shape (n,), from x (n,) under u (m,) or None."""
        dt = self.dt if dt is None else dt
        model: Any = self.model if self.anchor is None else Disturbed(self.model, self.anchor)
        if self.prediction == "accurate":
            return accurate_step(model, x, u, dt)
        return implicit_euler(model, x, u, dt).x

    def correct(self, x: ArrayLike, y: ArrayLike) -> Array:
        """Return x + (I − dt (A − LC))⁻¹ dt L (y − Cx), shape (n,), for a prediction x and y (q,).

        This is an implicit Euler step of the correction, so a high gain can't overshoot.
        """
        x, y = self.model.space.state(x), checks.vector("The measurement y", y, len(self.C))
        A = self.model.matrices(x)[0]
        with single_thread(len(x)):
            L = self._gain(A)
            return x + solve_closed_loop(A, L, self.C, self.dt * L @ (y - self.C @ x), self.dt)

    def adopt(self, anchor: Anchor) -> Anchor:
        """Predict with a disturbance from now on: the simplest that the sensors can't tell apart.

        A disturbance d shifts the estimate at rest by (LC − A)⁻¹d, of which the q sensors see only
        q numbers. These are explained by loads at the inputs and, on a grid, by a uniform load on
        each field. What remains goes to the columns of L. Returns the anchor for that choice.
        """
        space, L, h = self.model.space, self.gain, FOR_EVER * self.dt
        assert L is not None
        J, B = self.model.jacobian(anchor.x, anchor.u), self.model.B(anchor.x)
        uniform = [space.owner == j for j, field in enumerate(space.fields) if field.axes]
        loads = [Disturbed(self.model, anchor).d, *B.T, *uniform, *L.T]
        shifts = np.transpose([solve_closed_loop(J, L, self.C, h * d, h) for d in loads])
        seen = (self.C @ shifts) / np.sqrt(self.V.diagonal())[:, None]
        sizes = np.linalg.norm(seen[:, 1:], axis=0)
        prior = 1 / np.maximum(sizes, SAME_SENSOR**2 * sizes.max())
        prior[-len(self.C) :] *= UNPLACED
        amounts = prior * np.linalg.lstsq(seen[:, 1:] * prior, seen[:, 0], rcond=SAME_SENSOR)[0]
        self.anchor = replace(anchor, x=anchor.x + shifts[:, 1:] @ amounts - shifts[:, 0])
        return self.anchor

    def _gain(self, A: Matrix) -> Array:
        self.events = []
        try:
            self.gain = self._solve(A)
        except RiccatiError as error:
            self.gain = self._stand_in(error)
        return self.gain

    def _solve(self, A: Matrix) -> Array:
        dual = self.solver.solve(A.T, self.C.T, self.W, self.V)
        if dual.fallback:
            self.events.append(f"In the observer: {dual.fallback}")
        return dual.K.T

    def _stand_in(self, error: RiccatiError) -> Array:
        """Return a gain for an estimate at which the frozen pair (A, C) is not detectable."""
        if self.gain is not None:
            self.events.append("No observer gain exists at this estimate; the last one was kept.")
            return self.gain
        with contextlib.suppress(RiccatiError):
            L = self._solve(self.model.matrices(np.zeros(self.C.shape[1]))[0])
            self.events.append("No observer gain exists at this estimate; the origin's was used.")
            return L
        raise RiccatiError(
            "No observer gain exists: the sensors C don't see a mode of A that fails to decay, or "
            "W leaves out an undamped one. Add or move a sensor, or give W weight on every state."
        ) from error

    def __repr__(self) -> str:
        q, n = self.C.shape
        return f"SDREObserver({n} states from {q} outputs, dt = {self.dt:g})"
