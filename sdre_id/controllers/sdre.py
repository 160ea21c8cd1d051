"""Algorithm 1: state-dependent Riccati feedback on a known model."""

import contextlib
import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.blas import dnrm2

from .. import checks, storage
from ..checks import Array, Matrix
from ..errors import InputError, RiccatiError
from ..linalg import single_thread
from ..models import Model
from ..optimal import Cost, Horizon, SteadyState, error_matrix, input_limits
from ..problems import Problem
from ..riccati import GainSolver, input_weight, state_weight
from . import memory
from .laws import predicted_input
from .saturation import Saturation
from .set_point import SetPoint

LARGEST_STATE = 1e40  # not far beyond, the terms and their squares overflow


def _tunable(name: str, read: Callable[[Any], Any]) -> Any:
    """Return the property for an option that may be assigned between steps."""
    doc = f"The checked option `{name}`. Assign to it at any time to change it."
    return property(read, lambda self, value: self._retune(name, value), doc=doc)


class SDREController:
    """Feedback with the gain K = R⁻¹BᵀP of AᵀP + PA − PBR⁻¹BᵀP + Q = 0, at A(x) and B(x).

    With a target or a constant term c, the input is u_s − K (x − x_s) for a steady state
    (x_s, u_s), and A is the matrix of the error x − x_s: the mean Jacobian from x_s to x.

    Args:
        model: The `Model` x' = A(x) x + B(x) u + c, with n states and m inputs.
        R, Q: The weights: numbers, diagonals, matrices or functions of x. Q defaults to the
            grid's weights, and to 1 for an ODE.
        dt: The time for which each input is held.
        target: The state to steer to: shape (n,), one number, or a function of time that returns
            the state. If no input holds it, the controller steers to the cheapest steady state.
        limits: (low, high), each one number or of shape (m,). Inputs never leave them.
        saturation: What replaces a Riccati input that breaks the limits. `"predictive"` plans
            ahead within them, and `"clip"` cuts it off.
        law: `"predicted"` applies u = −K x̂, with x̂ the model's next state. `"current"` applies
            u = −K x, which diverges when control is cheap.
        solver: `"auto"`, `"dense"`, or an object like `riccati.GainSolver`.

    Attributes:
        gain: The latest K, shape (m, n), or None before the first step.
        events: Sentences about the latest step, such as a fallback. Results keep them.
        diagnostics: Numbers about the latest step, such as `gain_error`. Results keep them.
    """

    name = "SDRE"
    Q = _tunable("Q", lambda self: self.cost.Q)
    R = _tunable("R", lambda self: self.cost.R)
    limits = _tunable("limits", lambda self: self._limits)

    def __init__(
        self,
        model: Model,
        *,
        R: Any,
        dt: float,
        Q: Any = None,
        target: Any = None,
        limits: Any = None,
        saturation: str = "predictive",
        law: str = "predicted",
        solver: Any = "auto",
    ) -> None:
        if not isinstance(model, Model):
            raise InputError(f"model is {model!r}; pass a Model, such as library.model(mu, B).")
        self.model, self.dt = model, checks.positive("dt", dt)
        self.law = checks.choice("law", law, ("predicted", "current"))
        self.solver = solver if hasattr(solver, "solve") else GainSolver(solver)
        self.saturation = checks.choice("saturation", saturation, ("predictive", "clip"))
        self._set_point, self._at_limits = SetPoint(), Saturation(self.saturation)
        self._set_point.aim(target, model)
        self._configure(Q=Q, R=R, limits=limits)
        self.reset()

    def _configure(self, **options: Any) -> None:
        """Put Q, R and the limits in force, or none of them if one is refused."""
        options = {k: v if callable(v) else copy.deepcopy(v) for k, v in options.items()}
        if self.model.states is not None:
            self._fit(self.model, options)
        else:  # a model that is made of functions alone shows its size only at the first step
            for check, weight in (state_weight, options["Q"]), (input_weight, options["R"]):
                if weight is not None and not callable(weight):
                    check(weight, len(np.atleast_1d(checks.array("A weight", weight))))
        self._options = options

    def _retune(self, name: str, value: Any) -> None:
        self._configure(**(self._options | {name: value}))
        self.solver.reset()
        self._set_point.reset()
        self._at_limits.reset()

    def _fit(self, model: Model, options: dict[str, Any]) -> None:
        """Check the options against the model's size."""
        cost = Cost(model.controlled(), options["Q"], options["R"])
        self.cost, self._limits = cost, input_limits(options["limits"], model.inputs)
        self._set_point.aim(self._set_point.schedule or self.target, model)
        self.model = model

    @property
    def target(self) -> Array | None:
        """The target in force, shape (n,), or None. Assign to it at any time to change it."""
        return self._set_point.target

    @target.setter
    def target(self, target: Any) -> None:
        self._aim(target, self._steps * self.dt)

    def _aim(self, target: Any, t: float) -> None:
        if self._set_point.aim(target, self.model, t):
            self._at_limits.watch_afresh()

    @property
    def steady_state(self) -> SteadyState | None:
        """The `.x` and `.u` that the latest step steered to, or None if both were zero."""
        return self._set_point.steady

    @classmethod
    def from_problem(cls, problem: Problem, **options: Any) -> Self:
        """Return the controller for a problem's true model. `options` override its settings."""
        options = cls._settings(problem) | options
        return cls(problem.model, **options)

    @staticmethod
    def _settings(problem: Problem) -> dict[str, Any]:
        """Return what any controller may know of a problem."""
        if not isinstance(problem, Problem):
            raise InputError(f"problem is {problem!r}; pass a Problem, or call the class itself.")
        optional = {"target": problem.target, "limits": problem.limits}
        given = {key: value for key, value in optional.items() if value is not None}
        return {"Q": problem.Q, "R": problem.R, "dt": problem.dt, **given}

    def reset(self, keep_model: bool = False) -> None:
        """Start a new episode. `keep_model` matters only to a controller that learns."""
        self.solver.reset()
        self._set_point.reset()
        self._at_limits.reset()
        self._steps = 0
        self._P: Any = None
        self.gain: Array | None = None
        self.events: list[str] = []
        self.diagnostics: dict[str, float] = {}

    def step(self, x: ArrayLike, t: float | None = None, applied: ArrayLike | None = None) -> Array:
        """Return the input, shape (m,), to hold from the state x, shape (n,).

        `t` is the time for a target that depends on it; by default, calls are dt apart from 0.
        `applied` matters only to a controller that learns.
        """
        x = self._begin(x, t)
        with single_thread(len(x)):
            u = self._feedback(x)
        self._steps += 1
        return u

    def _begin(self, x: ArrayLike, t: float | None) -> Array:
        x = self.model.state(x)
        if (size := dnrm2(x)) > LARGEST_STATE:
            raise InputError(f"x has norm {size:.3g}, so the plant has diverged; start it afresh.")
        if self.model.states is None:
            self._fit(self.model.sized(len(x)), self._options)
        if self._set_point.schedule is not None:
            now = self._steps * self.dt if t is None else checks.number("t", t)
            self._aim(self._set_point.schedule, now)
        self.events, self.diagnostics = [], {}
        return x

    def _feedback(self, x: Array) -> Array:
        self._set_point.update(self.model, self.cost, self.limits, self.dt, x)
        steady = self._set_point.steady
        A, B, self.gain = self._linear_law(x, steady)
        if steady is None:
            u = self._input(A, B, self.gain, x)
        else:
            u = steady.u + self._input(A, B, self.gain, x - steady.x)
            self.diagnostics["target_miss"] = steady.miss
            self.events += filter(None, [self._set_point.event])
        return u if self.limits is None else self._within_limits(u, x)

    def _linear_law(self, x: Array, steady: SteadyState | None) -> tuple[Matrix, Array, Array]:
        """Return A, B and K for the error from the steady state."""
        if steady is None:
            A, B = self.model.matrices(x)
        else:
            A, B = error_matrix(self.model, x, steady.x, steady.u), self.model.B(x)
        try:
            return A, B, self._solve(A, B, x)
        except RiccatiError as error:
            self._P = None
            return A, B, self._stand_in(x, error)

    def _linearised(self) -> tuple[Matrix, Array, Array]:
        """Return the Jacobian and B at the steady state, and that state."""
        steady = self.steady_state or self._origin()
        return self.model.jacobian(steady.x, steady.u), self.model.B(steady.x), steady.x

    def _origin(self) -> SteadyState:
        return SteadyState(np.zeros(self.model.states or 0), np.zeros(self.model.inputs))

    def _within_limits(self, u: Array, x: Array) -> Array:
        assert self.limits is not None and self.gain is not None
        saturated = bool((u < self.limits[0]).any() or (u > self.limits[1]).any())
        self.diagnostics["saturated"] = float(saturated)
        if not saturated:
            self._at_limits.free()
            return u
        steady = self.steady_state or self._origin()
        Q, R = self.cost.at(x)
        horizon = Horizon(self.model, steady, Q, R, self.gain, self._P, self.limits, self.dt)
        return self._at_limits.input(u, x, horizon, self.events)

    def _solve(self, A: Matrix, B: Array, x: Array) -> Array:
        gain = self.solver.solve(A, B, *self.cost.at(x))
        self.diagnostics["gain_error"], self._P = gain.error, gain.P
        if gain.fallback:
            self.events.append(gain.fallback)
        return gain.K

    def _stand_in(self, x: Array, error: RiccatiError) -> Array:
        """Return a gain for a state at which the frozen pair can't be stabilised."""
        if self.gain is not None:
            self.events.append("No stabilising gain exists at this state; the last one was kept.")
            return self.gain
        with contextlib.suppress(RiccatiError, InputError):
            K = self._solve(*self._linearised())
            whose = "origin's" if self.steady_state is None else "steady state's"
            self.events.append(f"No stabilising gain exists at this state; the {whose} was used.")
            return K
        raise error

    def _input(self, A: Matrix, B: Array, K: Array, x: Array) -> Array:
        return -K @ x if self.law == "current" else predicted_input(A, B, K, x, self.dt)

    def save(self, path: storage.PathLike) -> None:
        """Write the memory and the target, but no other setting, to a .npz file for `restore`."""
        memory.save(path, self._identity(), self._state())
        self.solver.reset()  # its warm start isn't stored, and both copies should round alike

    def restore(self, path: storage.PathLike) -> Self:
        """Continue from the file that a controller with the same settings saved."""
        state = memory.load(path, self._identity())
        self.reset()
        self._restore(state)
        return self

    def _identity(self) -> dict[str, Any]:
        return {"kind": self.name, "dt": self.dt}

    def _state(self) -> dict[str, Any]:
        return {
            "gain": self.gain,
            "steps": self._steps,
            "set_point": self._set_point.state(),
            "saturation": self._at_limits.state(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.gain, self._steps = state["gain"], state["steps"]
        self._set_point.restore(state["set_point"], self.model)
        self._at_limits.restore(state["saturation"])

    def __repr__(self) -> str:
        cost = f"{self.cost}, " if self.model.states else ""
        if self.model.states and self.limits is not None:
            low, high = (np.array2string(bound, threshold=4, edgeitems=1) for bound in self.limits)
            cost += f"limits = ({low}, {high}), "
        return f"{type(self).__name__}({cost}dt = {self.dt:g}, law = {self.law!r})"
