"""Algorithm 1: state-dependent Riccati feedback on a known model."""

import contextlib
import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import checks, storage
from ..checks import Array, Matrix
from ..errors import InputError, RiccatiError, StorageError
from ..linalg import single_thread
from ..models import Model
from ..optimal import Cost
from ..problems import Problem
from ..riccati import GainSolver, input_weight
from .laws import predicted_input

FORMAT_VERSION = 1


class SDREController:
    """Feedback with the gain K = R⁻¹BᵀP of AᵀP + PA − PBR⁻¹BᵀP + Q = 0, at A(x) and B(x).

    Args:
        model: The `Model` x' = A(x) x + B(x) u + c, with n states and m inputs.
        R, Q: The weights: numbers, diagonals, matrices or functions of x. Q defaults to the
            grid's weights, and to 1 for an ODE.
        dt: The time for which each input is held.
        law: `"predicted"` applies u = −K x̂, with x̂ the model's next state. `"current"` applies
            u = −K x, which diverges when control is cheap.
        solver: `"auto"`, `"dense"`, or an object like `riccati.GainSolver`.

    Attributes:
        gain: The latest K, shape (m, n), or None before the first step.
        events: Sentences about the latest step, such as a fallback. Results keep them.
        diagnostics: Numbers about the latest step, such as `gain_error`. Results keep them.
    """

    name = "SDRE"

    def __init__(
        self,
        model: Model,
        *,
        R: Any,
        dt: float,
        Q: Any = None,
        law: str = "predicted",
        solver: Any = "auto",
    ) -> None:
        if not isinstance(model, Model):
            raise InputError(f"model is {model!r}; pass a Model, such as library.model(mu, B).")
        self.model, self.dt = model, checks.positive("dt", dt)
        self.law = checks.choice("law", law, ("predicted", "current"))
        self.solver = solver if hasattr(solver, "solve") else GainSolver(solver)
        # A model that is made of functions alone shows its size only at the first step.
        self._options = {
            k: v if callable(v) else copy.deepcopy(v) for k, v in {"Q": Q, "R": R}.items()
        }
        if model.states is not None:
            self._fit(model)
        elif not callable(R):
            input_weight(R, len(np.atleast_1d(checks.array("R", R))))
        self.reset()

    def _fit(self, model: Model) -> None:
        """Check the options against the model's size."""
        self.cost = Cost(model.controlled(), self._options["Q"], self._options["R"])
        self.model = model

    @classmethod
    def from_problem(cls, problem: Problem, **options: Any) -> Self:
        """Return the controller for a problem's true model. `options` override its settings."""
        return cls(problem.model, **(cls._settings(problem) | options))

    @staticmethod
    def _settings(problem: Problem) -> dict[str, Any]:
        """Return what any controller may know of a problem."""
        optional = {"target": problem.target, "limits": problem.limits}
        given = {key: value for key, value in optional.items() if value is not None}
        return {"Q": problem.Q, "R": problem.R, "dt": problem.dt, **given}

    def reset(self, keep_model: bool = False) -> None:
        """Start a new episode. `keep_model` matters only to a controller that learns."""
        self.solver.reset()
        self.gain: Array | None = None
        self.events: list[str] = []
        self.diagnostics: dict[str, float] = {}

    def step(self, x: ArrayLike, t: float | None = None, applied: ArrayLike | None = None) -> Array:
        """Return the input, shape (m,), to hold from the state x, shape (n,).

        `t` and `applied` matter only to a controller that learns.
        """
        x = self._begin(x)
        with single_thread(len(x)):
            return self._feedback(x)

    def _begin(self, x: ArrayLike) -> Array:
        x = self.model.state(x)
        if self.model.states is None:
            self._fit(self.model.sized(len(x)))
        self.events, self.diagnostics = [], {}
        return x

    def _feedback(self, x: Array) -> Array:
        A, B = self.model.matrices(x)
        try:
            self.gain = self._solve(A, B, x)
        except RiccatiError as error:
            self.gain = self._stand_in(x, error)
        return self._input(A, B, self.gain, x)

    def _solve(self, A: Matrix, B: Array, x: Array) -> Array:
        gain = self.solver.solve(A, B, *self.cost.at(x))
        self.diagnostics["gain_error"] = gain.error
        if gain.fallback:
            self.events.append(gain.fallback)
        return gain.K

    def _stand_in(self, x: Array, error: RiccatiError) -> Array:
        """Return a gain for a state at which the frozen pair can't be stabilised."""
        if self.gain is not None:
            self.events.append("No stabilising gain exists at this state; the last one was kept.")
            return self.gain
        origin = np.zeros(len(x))
        with contextlib.suppress(RiccatiError, InputError):
            K = self._solve(*self.model.matrices(origin), origin)
            self.events.append("No stabilising gain exists at this state; the origin's was used.")
            return K
        raise error

    def _input(self, A: Matrix, B: Array, K: Array, x: Array) -> Array:
        return -K @ x if self.law == "current" else predicted_input(A, B, K, x, self.dt)

    def save(self, path: storage.PathLike) -> None:
        """Write the controller's memory to a .npz file, for `restore`. Settings are not stored."""
        content = {"identity": self._identity(), "state": self._state()}
        storage.save(path, "controller", FORMAT_VERSION, content)
        self.solver.reset()  # its warm start isn't stored, and both copies should round alike

    def restore(self, path: storage.PathLike) -> Self:
        """Continue from the file that a controller with the same settings saved."""
        content = storage.load(path, "controller", FORMAT_VERSION)
        for key, value in self._identity().items():
            if (found := content["identity"].get(key)) != value:
                raise StorageError(
                    f"{path} is from a controller whose {key} is {found!r}, and this one's is "
                    f"{value!r}. Make the controller as the saved one was made."
                )
        self.reset()
        self._restore(content["state"])
        return self

    def _identity(self) -> dict[str, Any]:
        return {"kind": self.name, "dt": self.dt}

    def _state(self) -> dict[str, Any]:
        return {"gain": self.gain}

    def _restore(self, state: dict[str, Any]) -> None:
        self.gain = state["gain"]

    def __repr__(self) -> str:
        cost = f"{self.cost}, " if self.model.states else ""
        return f"{type(self).__name__}({cost}dt = {self.dt:g}, law = {self.law!r})"
