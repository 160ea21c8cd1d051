"""The problems of the speed benchmark, and a user's own loop to time them in."""

import time
from dataclasses import dataclass, field

import numpy as np

from sdre_id import Grid, Library, OnlineRLController, Problem, Term, problems
from sdre_id.checks import Array
from sdre_id.linalg import to_dense
from sdre_id.problems.published import indicator


def published() -> list[Problem]:
    return [problems.allen_cahn(), problems.burgers(), problems.kdv()]


def others() -> list[Problem]:
    """Return other equations of the published size, from the same library."""

    def problem(name: str, grid: Grid, coefficients: dict, *patches: tuple) -> Problem:
        B = np.column_stack([indicator(grid.nodes, *patch) for patch in patches])
        x0 = np.exp(-2 * (grid.nodes - 2) ** 2) + 0.3 * np.sin(np.pi * grid.nodes / 2) ** 2
        library = Library(problems.SEVEN_TERMS, grid=grid)
        return Problem(library, coefficients, B=B, x0=x0, R=0.01, dt=0.02, t_end=1, name=name)

    return [
        problem(
            "Fisher-KPP with drift",
            Grid((0, 4), points=131),
            {"y_xx": 0.3, "y_x": 0.5, "y": 1.5, "y^2": -1.5},
            (0.5, 1.5),
            (2, 3),
        ),
        problem(
            "Nagumo, Neumann",
            Grid((0, 4), points=111, boundary="neumann"),
            {"y_xx": 0.2, "y": -0.6, "y^2": 2.6, "y^3": -2},
            (0.5, 1.5),
            (2.5, 3),
        ),
        problem(
            "KdV-Burgers, periodic",
            Grid((0, 4), points=128, boundary="periodic"),
            {"y_xx": 0.05, "y*y_x": -1, "y_xxx": -0.01},
            (1, 1.7),
            (2.6, 3),
        ),
    ]


def pendulums(count: int) -> Problem:
    """Return a row of inverted pendulums joined by springs, with a motor on every other one."""
    identity, zero, index = np.eye(count), np.zeros((count, count)), np.arange(count)
    springs = np.eye(count, k=1) + np.eye(count, k=-1) - 2 * identity

    def gravity(x: Array) -> Array:
        A = np.zeros((2 * count, 2 * count))
        A[count + index, index] = np.sin(angles := x[:count] + 1e-300) / angles
        return A

    linear = Term("linear", A=np.block([[zero, identity], [springs, -0.1 * identity]]))
    library = Library([linear, Term("gravity", A=gravity)], states=2 * count, known={"linear": 1})
    B, x0 = np.vstack([zero, identity])[:, ::2], np.append(np.linspace(1, 0.3, count), zero[0])
    return Problem(library, {"gravity": 3}, B=B, x0=x0, Q=1, R=0.1, dt=0.01, t_end=2)


@dataclass
class Run:
    """The time of each step, and for each step with a model, its equation and its gain."""

    seconds: list[float] = field(default_factory=list)
    equations: list[tuple] = field(default_factory=list)
    gains: list[Array] = field(default_factory=list)

    def dense(self, index: int) -> tuple[Array, ...]:
        return tuple(map(to_dense, self.equations[index]))


def run(problem: Problem, kind: type = OnlineRLController, steps: int | None = None) -> Run:
    """Step a new controller against the plant, under the process's own thread settings."""
    controller, x, record = kind.from_problem(problem), problem.x0, Run()
    for _ in range(steps or problem.steps):
        start = time.perf_counter()
        u = controller.step(x)
        record.seconds.append(time.perf_counter() - start)
        if "gain_error" in controller.diagnostics:
            record.equations.append((*controller.model.matrices(x), *problem.cost.at(x)))
            record.gains.append(controller.gain)
        x = problem.plant(x, u)
    return record


def mean_step(problem: Problem, kind: type = OnlineRLController, repeats: int = 5) -> float:
    """Return the mean time of a step, the first ones included, in the quickest of a few runs."""
    return min(float(np.mean(run(problem, kind).seconds)) for _ in range(repeats))


def distance(K: Array, reference: Array) -> float:
    return float(np.linalg.norm(K - reference) / np.linalg.norm(reference))
