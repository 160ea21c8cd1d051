"""The SDRE observer: the dual of SDRE feedback."""

import contextlib
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import null_space

from .. import checks
from ..checks import Array, Matrix
from ..errors import InputError, RiccatiError
from ..integrators import accurate_step, implicit_euler
from ..linalg import factorize, single_thread
from ..models import Model
from ..plants import Sensor
from ..problems import Problem
from ..riccati import GainSolver, input_weight, state_weight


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
        events: Sentences about the latest sample, such as a fallback.
    """

    def __init__(
        self,
        model: Model,
        C: ArrayLike,
        *,
        dt: float,
        W: Any = None,
        V: Any = None,
        x0: ArrayLike | None = None,
        prediction: str | None = None,
        solver: str = "auto",
    ) -> None:
        if not isinstance(model, Model):
            raise InputError(f"model is {model!r}; pass a Model, such as library.model(mu, B).")
        C = np.atleast_2d(checks.array("C", C))
        if model.grid is not None:
            C = np.atleast_2d(model.grid.unknowns("C", C))
        self.C = checks.array("C", C, (None, model.states))
        if not self.C.any():
            raise InputError("C is zero, so nothing is measured; pass one row for each sensor.")
        q, n = self.C.shape
        self.model, self.dt = model.sized(n), checks.positive("dt", dt)
        if W is None:
            W = 1 if model.grid is None else 1 / model.grid.weights
        self.W = state_weight(W, n, name="W")
        self.V = input_weight((10 * self.dt) ** 2 if V is None else V, q, name="V")
        self.x0 = None if x0 is None else self.model.field(x0, "x0")
        if prediction is None:
            prediction = "accurate" if model.grid is None else "implicit Euler"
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
        self.estimate: Array | None = None
        self.gain: Array | None = None
        self.events: list[str] = []

    def update(self, y: ArrayLike, u: ArrayLike | None = None, *, dt: float | None = None) -> Array:
        """Return the estimate, shape (n,), after the measurement y, shape (q,).

        `u`, shape (m,), is the input held since the last sample; None means zero. `dt` is the time
        since then, if it is not the usual one.
        """
        y = checks.vector("The measurement y", y, len(self.C))
        if self.estimate is not None:
            self.estimate = self.correct(self.predict(self.estimate, u, dt=dt), y)
        elif self.x0 is not None:
            self.estimate = self.correct(self.x0, y)
        else:
            self.estimate = self._explain(y)
        return self.estimate.copy()

    def _explain(self, y: Array) -> Array:
        """Return a state with C x = y: the smallest for an ODE, and a smooth one on a grid.

        A constant term c, such as the air's temperature in kelvin, holds the system far from the
        origin. Then the state is one that is nearly at rest.
        """
        C, c = self.C, self.model.c
        driven = c is not None and c.any()
        if self.model.grid is None:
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
        if driven:  # A x + c + L (y − C x) = 0, where a slight leak lets A have an integrator
            assert c is not None
            solved = -factorize(A, 1e-9 / self.dt).solve(np.column_stack([c, L]))
            free, G = solved[:, 0], solved[:, 1:]
            x = free + G @ np.linalg.solve(np.eye(len(y)) + C @ G, y - C @ free)
        # The smallest profile is a spike at each sensor. PCᵀ(CPCᵀ)⁻¹y interpolates between them.
        return x + L @ np.linalg.lstsq(C @ L, y - C @ x, rcond=1e-6)[0]

    def predict(self, x: ArrayLike, u: ArrayLike | None, *, dt: float | None = None) -> Array:
        """Return the model's next state, shape (n,), from x (n,) under u (m,) or None."""
        dt = self.dt if dt is None else dt
        if self.prediction == "accurate":
            return accurate_step(self.model, x, u, dt)
        return implicit_euler(self.model, x, u, dt).x

    def correct(self, x: ArrayLike, y: ArrayLike) -> Array:
        """Return x + (I − dt (A − LC))⁻¹ dt L (y − Cx), shape (n,), for a prediction x and y (q,).

        This is an implicit Euler step of the correction, so a high gain can't overshoot.
        """
        x, y = self.model.state(x), checks.vector("The measurement y", y, len(self.C))
        A = self.model.matrices(x)[0]
        with single_thread(len(x)):
            # G = (I − dt A)⁻¹ dt L. The nudge avoids a round eigenvalue of A at 1 / dt.
            G = -factorize(A, (1 + 1e-8) / self.dt).solve(self._gain(A))
            return x + G @ np.linalg.solve(np.eye(len(y)) + self.C @ G, y - self.C @ x)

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
