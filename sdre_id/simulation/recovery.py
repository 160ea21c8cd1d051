"""The starts from which a controller recovers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from .. import checks
from ..checks import Array
from ..errors import InputError, SdreIdError, SimulationError
from ..problems import Problem
from ..progress import progress_bar
from .loop import simulate

NEAR = 0.02
"""The default radius, as a fraction of the farthest start."""

MOST_POINTS = 2049


def recovers(
    problem: Problem, controller: Any, *, radius: float | None = None, escape: float | None = None
) -> bool:
    """Say whether `controller` brings the problem's x0, shape (n,), to the target or the origin.

    Every state has to come within `radius` of it, and stay there for a tenth of the horizon or to
    its end. The default is 2% of the start's distance. A run has failed once it diverges, or once
    a state is farther away than `escape`, which saves the time spent on hopeless starts.
    """
    goal = _goal(problem, controller)
    start = np.abs(problem.x0 - goal).max()
    radius = NEAR * start if radius is None else checks.positive("radius", radius)
    escape = np.inf if escape is None else checks.positive("escape", escape)
    inside = 0

    def decided(x: Array) -> bool:
        nonlocal inside
        distance = np.abs(x - goal).max()
        inside = inside + 1 if distance <= radius else 0
        return inside > problem.steps / 10 or distance > escape

    try:
        with np.errstate(all="ignore"):
            simulate(problem, controller, until=decided, progress=False)
    except SimulationError as error:
        cause = error.__cause__
        unfit = isinstance(cause, InputError) and not len(error.result.inputs)
        if unfit or not isinstance(cause, SdreIdError | OverflowError):
            raise  # a mistake in the set-up says nothing about this start
        return False
    return inside > 0


@dataclass(frozen=True, repr=False, eq=False)
class Region:
    """The starts, on a k × k lattice in the plane of two states, from which a controller recovers.

    Attributes:
        problem, controller: Their names.
        states: The indices of the two states.
        values: The lattice along each of them, shape (2, k).
        recovered: Booleans of shape (k, k), with the first state along the first axis.
        tested: Which starts were run, shape (k, k). The others take their neighbours' outcome.
    """

    problem: str
    controller: str
    states: tuple[int, ...]
    values: Array
    recovered: Array
    tested: Array

    def plot(self, *others: "Region", **options: Any) -> Any:
        """Return a Matplotlib figure of this region and any `others`. See `plots.regions`."""
        from .plots.regions import regions

        return regions([self, *others], **options)

    def __repr__(self) -> str:
        return (
            f"{self.problem}, {self.controller}: recovers from {self.recovered.mean():.1%} of "
            f"{self.recovered.size} starts ({self.tested.sum()} runs)"
        )


def recovery_region(
    problem: Problem,
    controller: Any,
    spans: Mapping[int, tuple[float, float]],
    *,
    points: int = 9,
    refine: int = 2,
    radius: float | None = None,
    escape: float | None = None,
) -> Region:
    """Return the `Region` of starts in a rectangle from which `controller` recovers.

    It runs every start of a coarse lattice, then halves the spacing and runs only those next to
    the region's edge. An island that falls between the coarse starts is missed.

    Args:
        problem: The `Problem`. Its horizon is the time allowed.
        controller: As for `simulate`.
        spans: {index: (low, high)} for two of the n states. The others start at the target.
        points: The coarse starts along each side.
        refine: How often the spacing is halved, which gives k = (points − 1) 2^refine + 1.
        radius, escape: As for `recovers`. The default radius is 2% of the farthest start.
    """
    goal = _goal(problem, controller)
    states, bounds = _spans(spans, len(goal))
    points, refine = checks.count("points", points, 2), checks.count("refine", refine, 0)
    if (k := (points - 1) * 2 ** min(refine, 30) + 1) > MOST_POINTS:
        raise InputError(
            f"points={points} and refine={refine} give more than {MOST_POINTS} starts along each "
            "side; lower one of them."
        )
    values = np.linspace(bounds[:, 0], bounds[:, 1], k, axis=1)
    if radius is None:
        radius = NEAR * np.abs(bounds.T - goal[states]).max()

    recovered, tested = np.zeros((k, k), bool), np.zeros((k, k), bool)
    for level in range(refine + 1):
        stride = 2 ** (refine - level)
        outcome, known = recovered[::stride, ::stride], tested[::stride, ::stride]  # views
        outcome[1::2] = outcome[:-1:2]  # a new start is first taken to be like its neighbour
        outcome[:, 1::2] = outcome[:, :-1:2]
        pending = _edge(outcome) & ~known if level else ~known
        while pending.any():
            for i, j in progress_bar(np.argwhere(pending), problem.name):
                x0 = goal.copy()
                x0[states] = values[0, i * stride], values[1, j * stride]
                trial = problem.replace(x0=x0)
                outcome[i, j] = recovers(trial, controller, radius=radius, escape=escape)
            known |= pending
            pending = _edge(outcome) & ~known
    name = "no control" if controller is None else type(controller).__name__
    name = str(getattr(controller, "name", name))
    return Region(problem.name, name, tuple(states), values, recovered, tested)


def _edge(outcome: Array) -> Array:
    """Return the points that differ from one of their four neighbours."""
    return ndimage.binary_dilation(outcome) & ndimage.binary_dilation(~outcome)


def _goal(problem: Problem, controller: Any) -> Array:
    if not isinstance(problem, Problem):
        raise InputError(f"problem is {problem!r}; pass a Problem, such as problems.f8().")
    targets = getattr(controller, "target", None), problem.target, np.zeros(len(problem.x0))
    return np.array(next(target for target in targets if target is not None))


def _spans(spans: Any, n: int) -> tuple[list[int], Array]:
    if not isinstance(spans, Mapping) or len(spans) != 2 or not all(i in range(n) for i in spans):
        raise InputError(
            f"spans is {spans!r}; pass {{index: (low, high)}} for two states from 0 to {n - 1}."
        )
    bounds = checks.array("spans", list(spans.values()), (2, 2))
    if (bounds[:, 0] >= bounds[:, 1]).any():
        raise InputError(f"spans is {spans!r}; pass (low, high) with low < high.")
    return [int(i) for i in spans], bounds
