"""The state at which a delayed input will begin to act."""

import contextlib
from dataclasses import replace
from typing import cast

import numpy as np

from .. import checks
from ..checks import Array
from ..models import LibraryModel, Model
from ..optimal import FAILED_TRIAL, Rosenbrock
from ..riccati import zero_order_hold
from .estimators import LARGEST_STATE, Belief
from .record import StepRecord

BLOWS_UP = "The model blows up within the delay, so the law acted on the present state."

EXPONENTIAL_UP_TO = 32
"""States up to which a matrix exponential takes no longer than a sparse step."""


def predicted(
    belief: Belief, inputs: list[Array], idle: Array, dt: float, record: StepRecord
) -> Belief:
    """Return the belief at the state and time after the `inputs`, each (m,) and held for dt.

    Without a usable model, x' = B (u − `idle`) stands in, as it does for the law.
    """
    model, x, t = belief.model, belief.x, belief.model.time
    belief = replace(belief, model=model.at(t + len(inputs) * dt))
    if not belief.usable:
        B = cast(LibraryModel, model).guessed_B(x, dt)
        return replace(belief, x=x + dt * B @ (inputs - idle).sum(axis=0))
    with contextlib.suppress(*FAILED_TRIAL), np.errstate(all="ignore"):
        for k, u in enumerate(inputs):
            x = x + _change(model.at(t + (k + 0.5) * dt), x, u, dt)
        if np.abs(x).max() < LARGEST_STATE:
            return replace(belief, x=x)
    record.events.append(BLOWS_UP)
    return belief


def _change(model: Model, x: Array, u: Array, dt: float) -> Array:
    """Return dt φ(dt J) f with φ(z) = (eᶻ − 1)/z, which is exact if the model is linear.

    A large system gets a rational φ. Both steps are of second order, and stable if stiff.
    """
    J, f = model.jacobian(x, u), model.f(x, u)
    if len(x) > EXPONENTIAL_UP_TO:
        return Rosenbrock(J, dt).change(f)
    size = np.abs(f).max() or 1.0  # a large column would cost the exponential its accuracy
    return size * zero_order_hold(checks.dense(J), f[:, None] / size, dt)[1][:, 0]
