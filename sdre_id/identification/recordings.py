"""Identification from recorded arrays."""

from typing import Any

import numpy as np

from .. import checks
from .posterior import Posterior
from .weak_form import WeakFormIdentifier


def identify(library: Any, states: Any, *, dt: Any, inputs: Any = None, B: Any = None) -> Posterior:
    """Return the posterior after a recording of shape (T + 1, n), with inputs of shape (T, m)."""
    identifier = WeakFormIdentifier(library, B)
    states = checks.array("states", states, (None, library.states))
    inputs = np.zeros((len(states) - 1, 0)) if inputs is None else checks.array("inputs", inputs)
    for x, u, x_next in zip(states[:-1], inputs, states[1:], strict=True):
        identifier.update(x, u, x_next, checks.positive("dt", dt))
    return identifier.posterior
