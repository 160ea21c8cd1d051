"""What SDRE feedback is compared with."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Array
from ..models import Model
from ..problems import Problem
from .design import LQRDesign, SDREDesign
from .objective import Objective
from .sdre import SDREController


class LQRController(SDREController):
    """The fixed gain, shape (m, n), of the Jacobian at the origin, or at the steady state.

    It takes the arguments of `SDREController`. As a baseline, its `law` is not checked by default.
    """

    name = "LQR"

    def __init__(self, model: Model, *, law: str = "predicted", **options: Any) -> None:
        super().__init__(model, law=law, **options)

    def _design(self, law: str, solver: Any, objective: Objective) -> SDREDesign:
        return LQRDesign(law, solver, objective)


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

    def step(self, x: ArrayLike, t: Any = None, applied: ArrayLike | None = None) -> Array:
        """Return zeros, shape (m,)."""
        return np.zeros(self.inputs)
