"""Identification from recorded arrays."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import InputError
from ..linalg import single_thread
from ..models import Library
from . import priors
from .equation import Equation
from .evidence import Evidence
from .fit import fit
from .logs import read
from .posterior import Posterior
from .selection import Selection
from .stretch import Stretch, Transition

LONGEST = 256
"""Transitions that are fitted at once."""

ROUNDS = 10


def identify(
    library: Library,
    states: Any,
    *,
    dt: Any,
    inputs: Any = None,
    B: Any = None,
    prior: priors.Prior = None,
    signs: Mapping[str, float] | None = None,
) -> Posterior:
    """Return the posterior of μ in x' = Σ_j μ_j F_j(x, u) + Bu, given recorded states.

    Args:
        library: The candidate terms.
        states: A recording of shape (T + 1, n), with time first, or a list of recordings. A frame
            may include the Dirichlet ends, and in 2-D it may be rectangular. Frames with a NaN or
            a lone spike are skipped, and counted in the posterior's `skipped`.
        dt: The time between frames: one number, or the T steps, as `np.diff(times)` gives them.
        inputs: The input that was held over each step, shape (T, m).
        B: The inputs whose gain is known: an (n, m) array or a function of x.
        prior: An earlier posterior, or means and deviations by name: `{"y_xx": (1, 0.5)}`.
        signs: +1 or −1 by name, for coefficients whose sign is known.

    With a list of recordings, `inputs` is a list too, and `dt` one number or a list.
    """
    if not isinstance(library, Library):
        raise InputError(f"library is {library!r}; pass a Library of candidate terms.")
    equation, selection = Equation(library, B), Selection(library, prior, signs)
    if not len(equation.free):
        raise InputError("Every coefficient of the library is known; leave some out of known=.")
    transitions, skipped = read(library, library.model({}, B).inputs, states, dt, inputs)
    try:
        with single_thread(library.states), np.errstate(over="raise", invalid="raise"):
            evidence = _evidence(equation, transitions, selection.prior)
    except FloatingPointError as error:
        raise InputError(
            f"The terms can't be evaluated on states ({error}); cut off where the run diverges."
        ) from error
    return selection.posterior(evidence, skipped)


def _evidence(equation: Equation, transitions: list[Transition], evidence: Evidence) -> Evidence:
    """Add the evidence of all the transitions to `evidence`, one stretch at a time."""
    ends = np.linspace(0, len(transitions), math.ceil(len(transitions) / LONGEST) + 1).astype(int)
    waiting, theta = [transitions[start:stop] for start, stop in pairwise(ends)][::-1], None
    while waiting:
        stretch = Stretch.of(part := waiting.pop())
        if np.abs(stretch.frames).max() < 1e-100:
            continue
        if found := fit(equation, stretch, evidence, theta, ROUNDS):
            evidence, theta = evidence + found[0], found[1]
        elif len(part) >= LONGEST // 4:  # a short transient may hide in a long stretch of noise
            waiting += part[len(part) // 2 :], part[: len(part) // 2]
    return evidence
