"""Reading recorded arrays, as users have them, into transitions."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from .. import checks
from ..checks import Array
from ..errors import InputError
from ..models import Library
from .stretch import Transition

SPIKE = 5.0
"""How many times a usual step a frame must stand out from both neighbours to be left out."""

BRIDGE = 3
"""Steps that one transition may span, where frames are missing and the input stays the same."""


def read(
    library: Library, m: int, states: Any, dt: Any, inputs: Any
) -> tuple[list[Transition], int]:
    """Return the transitions in the arguments of `identify`, and the number of frames skipped."""
    if inputs is None and m:
        raise InputError("inputs is missing, but inputs act on this system; pass the logged ones.")
    if inputs is not None and not m:
        raise InputError("inputs are given, but B is missing; pass it, or add a Term with B=.")
    transitions: list[Transition] = []
    skipped = 0
    for name, values, steps, held in _recordings(library, states, dt, inputs):
        frames = _frames(library, name, values)
        good, T = _sound(frames), max(len(frames) - 1, 0)
        skipped += int((~good).sum())
        transitions += _transitions(frames, good, _inputs(held, T, m), _steps(steps, T))
    if not transitions:
        raise InputError(
            f"states has no two successive frames to learn from ({skipped} had a missing value); "
            "pass a longer recording, with time as the first axis."
        )
    return transitions, skipped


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
    listed = isinstance(states, list | tuple) and len(states) > 0
    if not listed and not (isinstance(states, np.ndarray) and states.ndim > 2 and len(states)):
        return False
    first = checks.array("states[0]", states[0], finite=False)
    points = math.prod(axis.points for axis in library.grid.axes) if library.grid else 0
    return first.size not in (library.states, points) and (first.ndim > 1 or library.states == 1)


def _frames(library: Library, name: str, values: Any) -> Array:
    values = checks.array(name, values, finite=False)
    if values.ndim == 3 and values.shape[2] == 1:  # each frame is a column
        values = values[..., 0]
    if values.ndim == 1 and library.states == 1:
        values = values[:, None]
    frames = _unknowns(library, values)
    turned = values.ndim > 1 and _unknowns(library, np.moveaxis(values, -1, 0)) is not None
    if turned and (frames is None or _fixed_end_runs_across(library, values)):
        raise InputError(
            f"{name} has shape {values.shape} and looks like space × time; time must be the "
            "first axis, so pass np.moveaxis(states, -1, 0)."
        )
    if frames is None:
        raise InputError(
            f"{name} has shape {values.shape}; pass time × space, with the {library.states} "
            f"unknowns of {library} in each frame."
        )
    _check_ends(library, name, values)
    return frames


def _check_ends(library: Library, name: str, values: Array) -> None:
    """Refuse a 1-D recording whose end columns are not at the grid's Dirichlet values."""
    if library.grid is None or len(library.grid.axes) > 1 or values.shape[1] == library.states:
        return
    values = values[np.isfinite(values).all(axis=1)]
    for side, end in enumerate(library.grid.axes[0].ends):
        if end.kind == "dirichlet" and end.input is None and len(values) > 2:
            seen = np.median(values[:, -side])
            if abs(seen - end.value) > 0.1 * np.ptp(values) + 1e-6 * abs(end.value):
                raise InputError(
                    f"{name} is about {seen:.4g} at the {('left', 'right')[side]} end, where the "
                    f"grid has {end.value:g}; pass Boundary('dirichlet', value={seen:.4g}) to it."
                )


def _unknowns(library: Library, values: Array) -> Array | None:
    if values.ndim < 2:
        return None
    if library.grid and values.shape[1:] != (library.states,):
        try:
            values = library.grid.unknowns("states", values, finite=False)
        except InputError:
            return None
    return values if values.shape[1:] == (library.states,) else None


def _fixed_end_runs_across(library: Library, values: Array) -> bool:
    """Whether a Dirichlet end shows as a row, where the shape allows either order of the axes."""
    if library.grid is None or values.ndim > 2 or len(values) == library.states:
        return False
    ends = [-side for side, end in enumerate(library.grid.axes[0].ends) if end.kind == "dirichlet"]
    return bool(ends) and 10 * values[ends].std(axis=1).max() < values[:, ends].std(axis=0).min()


def _steps(dt: Any, T: int) -> Array:
    steps = checks.vector("dt", dt)
    if len(steps) not in (1, T):
        raise InputError(
            f"dt has {len(steps)} values for {T + 1} frames; pass one number, or the {T} steps "
            "between the frames, as np.diff(times) gives them."
        )
    if (steps <= 0).any():
        raise InputError(f"dt is {steps.min():g} for some step; pass positive steps.")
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
    good: Array = np.array(np.isfinite(frames).all(axis=1))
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
