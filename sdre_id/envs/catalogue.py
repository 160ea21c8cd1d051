"""The built-in tasks, by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .. import checks, problems
from ..errors import InputError
from ..problems import Problem
from .kuramoto_sivashinsky import KuramotoSivashinsky
from .navier_stokes import NavierStokes
from .problem_task import ProblemTask
from .task import Task


def _published(name: str, bound: float, *, limits: Any = None, **options: Any) -> Task:
    problem = getattr(problems, name)(**options)
    return ProblemTask(problem, limits=(-bound, bound) if limits is None else limits, name=name)


# An agent needs bounded actions. Each bound leaves room for the largest input of SDRE feedback.
TASKS: dict[str, tuple[str, Callable[..., Task]]] = {
    "kuramoto_sivashinsky": ("KuramotoSivashinsky", KuramotoSivashinsky),
    "navier_stokes": ("NavierStokes", NavierStokes),
    "allen_cahn": ("AllenCahn", partial(_published, "allen_cahn", 4)),
    "burgers": ("Burgers", partial(_published, "burgers", 10)),
    "kdv": ("KdV", partial(_published, "kdv", 40)),
}
"""For each name, the one that Gymnasium knows it by, and what makes the task."""


def make_task(task: str | Problem | Task, **options: Any) -> Task:
    """Return the `Task` for a built-in task's name or for a problem. `options` go to its class."""
    if isinstance(task, Problem):
        return ProblemTask(task, **options)
    if not isinstance(task, Task):
        return TASKS[checks.choice("task", task, TASKS)][1](**options)
    if options:
        raise InputError(f"The task is already made; pass {list(options)} to its class instead.")
    return task
