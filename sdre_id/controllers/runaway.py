"""Noticing that feedback on a learnt model is driving the plant away."""

from dataclasses import dataclass

import numpy as np

from ..checks import Array
from ..models import Model
from . import tuning

RUNAWAY = "The state ran away against the model's predictions, so learning starts from the prior."


@dataclass
class Runaway:
    """A run of steps that grow ever longer, each against the direction that the model predicts.

    Under pure feedback the input follows the state, so the data can't tell a wrong sign of its gain
    from an unstable plant, and a fit may never mend it. A load doesn't look like this: its steps
    shorten as the feedback answers.

    Attributes:
        first, last: The lengths of the first and the latest step of the run.
        steps: How many it has.
    """

    first: float = 0.0
    last: float = 0.0
    steps: int = 0

    def note(self, model: Model, x: Array, u: Array, x_next: Array) -> None:
        """Take in a transition. The model is asked only once the run is long, to save time."""
        change = x_next - x
        length = float(np.sqrt(change.dot(change)))
        continues = length > self.last
        if continues and self.steps >= tuning.RUNAWAY_STEPS // 2:
            continues = bool(model.f((x + x_next) / 2, u).dot(change) < 0)
        self.first, self.steps = (self.first, self.steps + 1) if continues else (length, 0)
        self.last = length

    @property
    def is_certain(self) -> bool:
        """Whether the run is too long, and its steps have grown too much, for noise or a load."""
        return self.steps >= tuning.RUNAWAY_STEPS and self.last > tuning.RUNAWAY_GROWTH * self.first
