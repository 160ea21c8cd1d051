"""Identification from recorded arrays."""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from .. import checks
from ..checks import Array
from ..errors import InputError
from ..linalg import single_thread
from ..models import Library
from . import priors
from .equation import Equation
from .evidence import Evidence
from .fit import fit
from .posterior import Posterior
from .selection import Selection
from .stretch import Stretch, Transition

LONGEST = 256
"""Transitions that are fitted at once."""

ROUNDS = 10

SPIKE = 5.0
"""How many times a usual step a frame must stand out from both neighbours to be left out."""

BRIDGE = 3
"""Steps that one transition may span, where frames are missing and the input stays the same."""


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
    m = library.model({}, B).inputs
    if inputs is None and m:
        raise InputError(
            "inputs is missing, but inputs act on this system; pass the recorded ones."
        )
    if inputs is not None and not m:
        raise InputError("inputs are given, but B is missing; pass it, or add a Term with B=.")

    transitions: list[Transition] = []
    skipped = 0
    for name, values, steps, held in _recordings(library, states, dt, inputs):
        frames = _frames(library, name, values)
        good = _sound(frames)
        skipped += int((~good).sum())
        T = len(frames) - 1
        transitions += _transitions(frames, good, _inputs(held, T, m), _steps(steps, T))
    if not len(equation.free):
        raise InputError("Every coefficient of the library is known; leave some out of known=.")
    if not transitions:
        raise InputError(
            f"states has no two successive frames to learn from ({skipped} had a missing value); "
            "pass a longer recording, with time as the first axis."
        )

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


def _recordings(library: Library, states: Any, dt: Any, inputs: Any) -> list[tuple[Any, ...]]:
    """Return the name, states, steps and inputs of each recording."""
    if not _several(library, states):
        return [("states", states, dt, inputs)]
    count = len(states)
    steps = [dt] * count if np.isscalar(dt) or getattr(dt, "ndim", 1) == 0 else dt
    held = [None] * count if inputs is None else inputs
    for name, values in ("dt", steps), ("inputs", held):
        if not hasattr(values, "__len__") or len(values) != count:
            raise InputError(f"states has {count} recordings; pass {name} for each, in a list.")
    return list(zip((f"states[{i}]" for i in range(count)), states, steps, held, strict=True))


def _several(library: Library, states: Any) -> bool:
    """Whether the first item of `states` is a recording, and not a frame."""
    if not isinstance(states, list | tuple | np.ndarray) or not np.iterable(states):
        return False
    first = checks.array("states[0]", states[0], finite=False) if len(states) else np.zeros(0)
    if library.grid is not None and len(library.grid.axes) == 2 and first.ndim == 2:
        return first.shape[1] in (library.states, np.prod([a.points for a in library.grid.axes]))
    # A column, as python-control and MATLAB give states, is still a frame.
    frame = first.ndim < 2 or (first.shape[1:] == (1,) and (library.states > 1 or len(first) == 1))
    return not frame or (
        first.ndim == 1 and library.states == 1 < len(first) and isinstance(states, list)
    )


def _frames(library: Library, name: str, values: Any) -> Array:
    values = checks.array(name, values, finite=False)
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    if values.ndim == 1 and library.states == 1:
        values = values[:, None]
    if values.ndim > 1:
        for turned, candidate in enumerate([values, np.moveaxis(values, -1, 0)]):
            frames = _unknowns(library, candidate)
            if frames is not None and not turned:
                return frames
            if frames is not None:
                raise InputError(
                    f"{name} has shape {values.shape}, which looks like space × time; time must be "
                    f"the first axis, so pass {'its transpose' if values.ndim == 2 else 'np.moveaxis(states, -1, 0)'}."
                )
    raise InputError(
        f"{name} has shape {values.shape}; pass time × space, with the {library.states} unknowns "
        f"of {library} in each frame."
    )


def _unknowns(library: Library, values: Array) -> Array | None:
    try:
        frames = library.grid.unknowns("states", values, finite=False) if library.grid else values
    except InputError:
        return None
    return frames if frames.shape == (len(values), library.states) else None


def _steps(dt: Any, T: int) -> Array:
    steps = checks.vector("dt", dt)
    if len(steps) not in (1, T):
        raise InputError(
            f"dt has {len(steps)} values for {T + 1} frames; pass one number, or the {T} steps "
            "between the frames, as np.diff(times) gives them."
        )
    checks.positive(
        "dt" if len(steps) == 1 else "The shortest dt", steps.min(initial=np.inf) if T else 1
    )
    return np.broadcast_to(steps, T)


def _inputs(inputs: Any, T: int, m: int) -> Array:
    if inputs is None:
        return np.zeros((T, 0))
    values = checks.array("inputs", inputs, finite=False)
    if values.ndim == 1 and m == 1:
        values = values[:, None]
    # A log often has an input beside the last frame too. It acted on nothing that was recorded.
    if values.shape not in ((T, m), (T + 1, m)):
        raise InputError(
            f"inputs has shape {values.shape}; pass time × inputs, with one row for each of the "
            f"steps between the {T + 1} frames, that is shape {(T, m)}."
        )
    return values[:T]


def _sound(frames: Array) -> Array:
    """Return which frames have no missing value, and are no lone spike such as a logger's −9999."""
    good = np.isfinite(frames).all(axis=1)
    x, places = frames[good], np.flatnonzero(good)
    if len(x) > 10:
        steps = np.abs(np.diff(x, axis=0)).max(axis=1)
        there_and_back = np.minimum(steps[1:], steps[:-1])
        for k in np.flatnonzero(there_and_back > SPIKE * (np.quantile(steps, 0.8) or np.inf)):
            if there_and_back[k] > SPIKE * np.abs(x[k + 2] - x[k]).max():
                good[places[k + 1]] = False
    return good


def _transitions(frames: Array, good: Array, inputs: Array, steps: Array) -> Iterator[Transition]:
    kept = np.flatnonzero(good).tolist()
    arrays = dict(zip(kept, (frames[k] for k in kept), strict=True))
    for first, last in pairwise(kept):
        u = inputs[first]
        if last - first <= BRIDGE and np.isfinite(u).all() and (inputs[first:last] == u).all():
            yield arrays[first], u, arrays[last], float(steps[first:last].sum())
