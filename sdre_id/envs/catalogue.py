"""The built-in tasks, by name."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from .. import checks, problems
from ..errors import InputError
from ..problems import Problem
from .kuramoto_sivashinsky import KuramotoSivashinsky
from .navier_stokes import NavierStokes
from .problem_task import ProblemTask
from .task import Task


class Entry(NamedTuple):
    """A task's name in Gymnasium, the length of its episodes, and what makes it."""

    title: str
    steps: int
    make: Callable[..., Task]


def _published(name: str, bound: float, *, limits: Any = None, **options: Any) -> Task:
    problem = getattr(problems, name)(**options)
    return ProblemTask(problem, limits=(-bound, bound) if limits is None else limits, name=name)


# An agent needs bounded actions. Each bound leaves room for the largest input of SDRE feedback.
TASKS = {
    "kuramoto_sivashinsky": Entry("KuramotoSivashinsky", 999, KuramotoSivashinsky),
    "navier_stokes": Entry("NavierStokes", 199, NavierStokes),
    "allen_cahn": Entry("AllenCahn", 50, partial(_published, "allen_cahn", 4)),
    "burgers": Entry("Burgers", 40, partial(_published, "burgers", 10)),
    "kdv": Entry("KdV", 80, partial(_published, "kdv", 40)),
}


def make_task(task: str | Problem | Task, **options: Any) -> Task:
    """Return the `Task` for a built-in task's name or for a problem. `options` go to its class."""
    if isinstance(task, Problem):
        return ProblemTask(task, **options)
    if not isinstance(task, Task):
        return TASKS[checks.choice("task", task, TASKS)].make(**options)
    if options:
        raise InputError(f"The task is already made; pass {list(options)} to its class instead.")
    return task
