"""The weights and the limits that a controller works to."""

import copy
from typing import Any

import numpy as np

from .. import checks
from ..checks import Array, Matrix
from ..models import Model
from ..optimal import Cost, Limits, input_limits, read_state_limits
from ..riccati import input_weight, state_weight
from .estimators import Belief


class Objective:
    """The options `Q`, `R`, `limits` and `state_limits`, checked against a model's size.

    A model that is made of functions alone shows its size only at the first step. Until then,
    `cost` is None.
    """

    def __init__(self, model: Model, **options: Any) -> None:
        self.cost: Cost | None = None
        self.limits: Limits | None = None
        self.state_limits: Limits | None = None
        self.options: dict[str, Any] = {}
        self.change(model, **options)

    def change(self, model: Model, **options: Any) -> None:
        """Put some options in force, or none of them if one is refused."""
        given = dict(self.options)
        for name, value in options.items():  # the caller may change an array later
            given[name] = value if callable(value) else copy.deepcopy(value)
        if model.states is not None:
            cost = Cost(model.controlled(), given["Q"], given["R"])
            limits = input_limits(given["limits"], model.inputs)
            self.state_limits = read_state_limits(given["state_limits"], model.space)
            self.cost, self.limits = cost, limits
        else:  # each weight can be checked only against its own size
            for check, weight in (state_weight, given["Q"]), (input_weight, given["R"]):
                if weight is not None and not callable(weight):
                    check(weight, len(np.atleast_1d(checks.array("A weight", weight))))
        self.options = given

    def at(self, belief: Belief) -> tuple[Matrix, Array, Limits | None]:
        """Return Q (n, n) and R (m, m) at the believed state, and the limits."""
        if self.cost is None:
            self.change(belief.model)
        assert self.cost is not None
        return *self.cost.at(belief.x), self.limits
