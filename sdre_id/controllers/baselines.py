"""What SDRE feedback is compared with."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array, Matrix
from ..optimal import SteadyState
from ..problems import Problem
from .sdre import SDREController


class LQRController(SDREController):
    """The fixed gain, shape (m, n), of the Jacobian at the origin, or at the steady state.

    It takes the arguments of `SDREController`.
    """

    name = "LQR"

    def reset(self, keep_model: bool = False) -> None:
        super().reset()
        self._law: tuple[Matrix, Array, Array] | None = None
        self._around: SteadyState | None = None

    def _retune(self, name: str, value: Any) -> None:
        super()._retune(name, value)
        self._law = None

    def _linear_law(self, x: Array, steady: SteadyState | None) -> tuple[Matrix, Array, Array]:
        if self._law is None or steady is not self._around:
            A, B, rest = self._linearised()
            self._law, self._around = (A, B, self._solve(A, B, rest)), steady
        return self._law


class NoControl:
    """Returns zero for each of its `inputs`."""

    name = "no control"

    def __init__(self, inputs: int = 1) -> None:
        self.inputs = checks.count("inputs", inputs)

    @classmethod
    def from_problem(cls, problem: Problem) -> Self:
        """Return the controller with the problem's number of inputs."""
        return cls(problem.model.inputs)

    def reset(self, keep_model: bool = False) -> None:
        """Do nothing, since there is no memory."""

    def step(self, x: ArrayLike, t: float | None = None, applied: ArrayLike | None = None) -> Array:
        """Return zeros, shape (m,)."""
        return np.zeros(self.inputs)
