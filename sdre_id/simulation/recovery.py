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
from ..problems.problem import check_problem
from ..progress import progress_bar
from .loop import simulate
from .trials import controller_name

NEAR = 0.02
"""The default radius, as a fraction of the farthest start."""
DWELL = 0.1
"""The share of the horizon for which a state has to stay near the target."""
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
    watch = _Watch(goal, radius, escape, DWELL * problem.steps)
    try:
        with np.errstate(all="ignore"):
            simulate(problem, controller, until=watch.update, progress=False)
    except SimulationError as error:
        cause = error.__cause__
        unfit = isinstance(cause, InputError) and not len(error.result.inputs)
        if unfit or not isinstance(cause, SdreIdError | OverflowError):
            raise  # a mistake in the set-up says nothing about this start
        return False
    return watch.steps_inside > 0


@dataclass
class _Watch:
    goal: Array
    radius: float
    escape: float
    dwell: float
    steps_inside: int = 0

    def update(self, x: Array) -> bool:
        """Count one more step, and return whether the run can end."""
        distance = np.abs(x - self.goal).max()
        self.steps_inside = self.steps_inside + 1 if distance <= self.radius else 0
        return self.steps_inside > self.dwell or distance > self.escape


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
        from .plots.regions import Area, regions

        if not all(isinstance(other, Region) for other in others):
            raise InputError(f"The regions are {others!r}; pass what recovery_region returns.")
        areas = [
            Area(r.problem, r.controller, r.states, r.values, r.recovered) for r in (self, *others)
        ]
        return regions(areas, **options)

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
    if (k := (points - 1) * 2 ** min(refine, MOST_POINTS) + 1) > MOST_POINTS:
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
    name = controller_name(controller)
    return Region(problem.name, name, tuple(states), values, recovered, tested)


def _edge(outcome: Array) -> Array:
    """Return the points that differ from one of their four neighbours."""
    return ndimage.binary_dilation(outcome) & ndimage.binary_dilation(~outcome)


def _goal(problem: Problem, controller: Any) -> Array:
    check_problem(problem)
    target = getattr(controller, "target", None)
    return (
        problem.target_at(problem.t_end)
        if target is None or callable(problem.target)
        else np.array(target)
    )


def _spans(spans: Any, n: int) -> tuple[list[int], Array]:
    given = dict(spans.items()) if hasattr(spans, "items") else {}  # here 0 and 1 are labels
    if len(given) != 2 or not all(i in range(n) for i in given):
        raise InputError(
            f"spans is {spans!r}; pass {{index: (low, high)}} for two states from 0 to {n - 1}."
        )
    bounds = checks.array("spans", list(given.values()), (2, 2))
    if (bounds[:, 0] >= bounds[:, 1]).any():
        raise InputError(f"spans is {spans!r}; pass (low, high) with low < high.")
    return [int(i) for i in given], bounds
