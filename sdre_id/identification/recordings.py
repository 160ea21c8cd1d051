"""Identification from recorded arrays, as users have them."""

import contextlib
import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from .. import checks
from ..checks import Array
from ..errors import ConvergenceError, InputError
from ..linalg import single_thread
from ..models import Boundary, Library, Space
from . import tuning
from .equation import Batch, Equation, Transition
from .fit import UNDERFLOW, fit
from .posterior import Posterior, Prior
from .selection import Selection
from .weak_form import Summary

SINGLE_PRECISION = 1e-6


def identify(
    library: Library,
    states: Any,
    *,
    dt: Any,
    inputs: Any = None,
    B: Any = None,
    t0: Any = 0.0,
    prior: Prior = None,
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
        t0: The time of the first frame, for equations with a term in t.
        prior: An earlier posterior, or means and deviations by name: `{"y_xx": (1, 0.5)}`. Each
            parameter that enters nonlinearly needs one.
        signs: +1 or −1 by name, for coefficients whose sign is known.

    With a list of recordings, `inputs` is a list too, and `dt` and `t0` one number or a list.
    """
    if not isinstance(library, Library):
        raise InputError(f"library is {library!r}; pass a Library of candidate terms.")
    selection = Selection(library, prior, signs)
    equation = Equation(library, B, selection.guess, selection.declared)
    if not len(equation.free):
        raise InputError(
            "Every coefficient of the library is known; leave some out of known=, or write a name "
            "in place of a number."
        )
    transitions, skipped = _read(library.space, equation.model.inputs, states, dt, inputs, t0)
    try:
        with single_thread(library.states), np.errstate(all="raise", under="ignore"):
            summary = _summarise(equation, transitions, selection.prior)
            _check_steps(equation, transitions, summary, selection.prior)
    except (FloatingPointError, np.linalg.LinAlgError) as error:
        raise InputError(
            f"The terms can't be evaluated on states ({error}); cut off where the run diverges."
        ) from error
    return selection.posterior(summary, skipped)


def _summarise(equation: Equation, transitions: list[Transition], summary: Summary) -> Summary:
    """Add what all the transitions say to `summary`, one batch at a time."""
    count = math.ceil(len(transitions) / tuning.OFFLINE_BATCH)
    ends = np.linspace(0, len(transitions), count + 1).astype(int)
    waiting, theta = [transitions[start:stop] for start, stop in pairwise(ends)][::-1], None
    while waiting:
        batch = Batch.of(part := waiting.pop())
        if np.abs(batch.frames).max() < UNDERFLOW:
            continue
        if equation.nonlinear.any() and not summary.has_data:
            equation = _continuation(equation, part, summary)
        if found := fit(equation, batch, summary, theta, tuning.OFFLINE_ROUNDS):
            summary, theta = summary + found.summary, found.theta
            equation = equation.at(equation.coefficients(theta))
        elif len(part) >= tuning.SHORTEST_SPLIT:  # a short transient may hide in a batch of noise
            waiting += part[len(part) // 2 :], part[: len(part) // 2]
    return summary


def _continuation(equation: Equation, transitions: list[Transition], prior: Summary) -> Equation:
    """Return the equation linearised at the end of fits to ever longer parts of the transitions.

    A long stretch may have many local minima, as for a frequency, where a short one has few.
    """
    for share in tuning.CONTINUATION:
        batch = Batch.of(transitions[: math.ceil(share * len(transitions))])
        with contextlib.suppress(ConvergenceError, FloatingPointError, np.linalg.LinAlgError):
            if found := fit(equation, batch, prior, None, tuning.ONLINE_ROUNDS):
                equation = equation.at(equation.coefficients(found.theta))
    return equation


def _check_steps(
    equation: Equation, transitions: list[Transition], summary: Summary, prior: Summary
) -> None:
    """Refuse steps that rise like times, unless they fit clearly better than their differences."""
    steps = np.array([each.dt for each in transitions])
    if len(steps) < 3 or (differences := np.diff(steps)).min() <= 0:
        return
    pairs = zip(transitions, [differences[0], *differences], strict=True)
    retimed = [each._replace(dt=dt) for each, dt in pairs]
    other = _summarise(equation, retimed, prior)
    if tuning.TIMING_RATIO * summary.misfit >= other.misfit:
        raise InputError(
            f"dt rises from {steps[0]:g} to {steps[-1]:g} and looks like the times of the frames; "
            "pass the steps between all of them, as np.diff(times) gives them."
        )


def _read(
    space: Space, m: int, states: Any, dt: Any, inputs: Any, t0: Any
) -> tuple[list[Transition], int]:
    """Return the transitions in the arguments of `identify`, and the number of frames skipped."""
    if inputs is None and m:
        raise InputError("inputs is missing, but inputs act on this system; pass the logged ones.")
    if inputs is not None and not m:
        raise InputError("inputs are given, but B is missing; pass it, or add a Term with B=.")
    transitions: list[Transition] = []
    skipped = complete = 0
    recordings = _recordings(space, states, checks.seconds("dt", dt), inputs)
    starts = checks.vector("t0", checks.seconds("t0", t0))
    if len(starts) not in (1, len(recordings)):
        raise InputError(f"t0 has {len(starts)} values; pass one, or one for each recording.")
    starts = np.broadcast_to(starts, len(recordings))
    for (name, values, steps, held), start in zip(recordings, starts, strict=True):
        frames = _frames(space, name, values, m)
        good, T = _sound(frames), max(len(frames) - 1, 0)
        skipped, complete = skipped + int((~good).sum()), complete + int(good.sum())
        transitions += _transitions(frames, good, _inputs(held, T, m), _steps(steps, T), start)
    if not transitions:
        remedy = "pass at least two frames in which every state is measured"
        if complete > 1:
            remedy = "pass just the complete frames, the steps between them, and finite inputs"
        raise InputError(
            f"states has no two successive frames to learn from ({skipped} had a missing value); "
            f"{remedy}."
        )
    return transitions, skipped


def _recordings(space: Space, states: Any, dt: Any, inputs: Any) -> list[tuple[Any, ...]]:
    """Return the name, states, steps and inputs of each recording."""
    if not _several(space, states):
        return [("states", states, dt, inputs)]
    count = len(states)
    steps = [dt] * count if np.isscalar(dt) or getattr(dt, "ndim", 1) == 0 else dt
    held = [None] * count if inputs is None else inputs
    for name, values in ("dt", steps), ("inputs", held):
        if not hasattr(values, "__len__") or len(values) != count:
            raise InputError(f"states has {count} recordings; pass {name} for each, in a list.")
    return list(zip((f"states[{i}]" for i in range(count)), states, steps, held, strict=True))


def _several(space: Space, states: Any) -> bool:
    """Whether the first item of `states` is a recording, and not a frame."""
    listed = isinstance(states, list | tuple) and len(states) > 0
    if not listed and not (isinstance(states, np.ndarray) and states.ndim > 2 and len(states)):
        return False
    first = checks.array("states[0]", space.ordered(states[0], "states[0]"), finite=False)
    return first.size not in map(math.prod, space.layouts) and (first.ndim > 1 or space.size == 1)


def _frames(space: Space, name: str, recording: Any, m: int) -> Array:
    values = checks.array(name, space.ordered(recording, name), finite=False)
    if values.ndim == 3 and values.shape[2] == 1:  # each frame is a column
        values = values[..., 0]
    if values.ndim == 1 and space.size == 1:
        values = values[:, None]
    fits, turned = values.shape[1:] in space.layouts, values.shape[:-1] in space.layouts
    # The end columns of a single field on a line, where the grid fixes their values.
    sides = space.axes[0].ends if len(space.axes) == len(space.fields) == 1 else ()
    ends = [-side for side, end in enumerate(sides) if end.kind == "dirichlet"]
    if fits and turned and ends and len(values) != space.size:  # the shape allows either order
        along, across = values[ends].std(axis=1).max(), values[:, ends].std(axis=0).min()
        fits = not tuning.END_CONTRAST * along < across
    if turned and not fits:
        raise InputError(
            f"{name} has shape {values.shape} and looks like space × time; time must be the "
            f"first axis, so pass np.moveaxis({name}, -1, 0)."
        )
    if not fits:
        raise InputError(
            f"{name} has shape {values.shape}; pass time × space, with the {space.size} unknowns "
            "of the library in each frame."
        )
    if ends and values.shape[1] != space.size:
        _check_ends(name, values[_sound(values)], {side: sides[side] for side in ends}, m)
    return space.trajectory(values, name, finite=False)


def _check_ends(name: str, values: Array, ends: dict[int, Boundary], m: int) -> None:
    """Refuse a recording whose end columns don't stay at the grid's Dirichlet values.

    An end varies if its usual distance from its median passes (1 + `END_CHANCE`/√T) times that of
    white noise with the same second differences, plus `END_DRIFT` of the recording's range.
    """
    faults, first_new = [], m
    for column, end in ends.items():
        if end.input is not None or len(values) < 3:
            continue
        y, span, side = values[:, column], np.ptp(values), "right" if column else "left"
        level, rounding = np.median(y), SINGLE_PRECISION * np.abs(y).max()
        spread = np.quantile(abs(y - level), tuning.USUAL_QUANTILE)
        noise = np.quantile(abs(np.diff(y, 2)), tuning.USUAL_QUANTILE) / 6**0.5
        allowed = (1 + tuning.END_CHANCE / len(y) ** 0.5) * noise + tuning.END_DRIFT * span
        if len(y) >= tuning.SHORTEST_SCREENED and spread > allowed + rounding:
            faults.append(
                f"varies from {y.min():.4g} to {y.max():.4g} at the {side} end, so give the grid "
                f"Boundary('dirichlet', input={m}) there, and pass that end's mean over each "
                f"step, (end[1:] + end[:-1]) / 2, as column {m} of inputs"
            )
            m += 1
        elif abs(level - end.value) > tuning.END_OFFSET * span + rounding:
            faults.append(
                f"is about {level:.7g} at the {side} end, where the grid has {end.value:g}, so "
                f"give the grid Boundary('dirichlet', value={level:.7g}) there"
            )
    if faults:
        columns = " Give each B a column of zeros for each new input." if m > first_new > 0 else ""
        raise InputError(f"{name} {'. It '.join(faults)}.{columns}")


def _steps(dt: Any, T: int) -> Array:
    steps = checks.vector("dt", dt)
    if len(steps) not in (1, T):
        raise InputError(
            f"dt has {len(steps)} values for {T + 1} frames; pass one number, or the {T} steps "
            "between the frames, as np.diff(times) gives them."
        )
    if (steps <= 0).any():
        raise InputError(
            f"dt is {steps.min():g} for some step; pass positive steps. If they come from times, "
            "pass np.diff(times), with the frames sorted by time and the repeated ones dropped."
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
    good: Array = np.array(np.isfinite(frames).all(axis=1))
    x, places = frames[good], np.flatnonzero(good)
    if len(x) >= tuning.SHORTEST_SCREENED:
        steps = np.abs(np.diff(x, axis=0)).max(axis=1)
        there_and_back = np.minimum(steps[1:], steps[:-1])
        usual = np.quantile(steps, tuning.USUAL_QUANTILE) or np.inf
        for k in np.flatnonzero(there_and_back > tuning.SPIKE * usual):
            if there_and_back[k] > tuning.SPIKE * np.abs(x[k + 2] - x[k]).max():
                good[places[k + 1]] = False
    return good


def _transitions(
    frames: Array, good: Array, inputs: Array, steps: Array, t0: float
) -> list[Transition]:
    """Return a transition between each two good frames, across a short gap if the input stays."""
    if len(kept := np.flatnonzero(good)) < 2:
        return []
    first, last = kept[:-1], kept[1:]
    changes = np.append(0, (inputs[1:] != inputs[:-1]).any(axis=1).cumsum())
    held = np.isfinite(inputs[first]).all(axis=1) & (changes[first] == changes[last - 1])
    used = held & (last - first <= tuning.LONGEST_GAP)
    dt, joined = np.add.reduceat(steps[: last[-1]], first), np.append(False, used[:-1])
    times = t0 + np.append(0, steps.cumsum())[first]
    parts = zip(first[used], last[used], dt[used], joined[used], times[used], strict=True)
    return [Transition(frames[i], inputs[i], frames[j], *rest) for i, j, *rest in parts]
